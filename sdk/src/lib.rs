//! What the authors of workflows write against: [`Workflow`], [`Ctx`] and its calls. It saves nothing and asks no
//! model. A body turns its calls into requests, which a [`runtime`] serves.
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

mod activity;
mod actor_waker;
mod agent_tool;
pub mod console;
mod ctx;
mod executable;
mod files;
mod former_locations;
mod help;
mod model;
mod notice_kinds;
mod numbers;
pub mod open_files;
mod panics;
mod process;
mod sandbox;
#[allow(missing_docs, reason = "only `runtime` exports it")]
mod scope;
mod source;
mod time;
pub mod transcript;

pub use activity::Activity;
pub use agent_tool::{AgentTool, NoTools, ToolInput, ToolOutput, ToolSpec};
pub use callboard_engine::budget::Budget;
pub use callboard_engine::event::ModelAttempt;
pub use callboard_engine::message::Part;
pub use callboard_engine::prompt::{MaxOutput, Previous, keep_context};
pub use callboard_engine::retry::Retry;
pub use callboard_engine::sandbox::SandboxMode;
pub use callboard_engine::schema::Field;
pub use callboard_engine::{
    BoxError, Code, Error, ErrorDetails, ErrorKind, HasCode, Json, Raise, Result, RunStatus,
};
pub use callboard_workspace::worktree::{GitWorktree, setup_git_worktree};
pub use ctx::{
    Chain, Child, ChildResult, Ctx, Exit, McpServers, Models, Options, OutputMode, Parallel, Reduce, Stage,
    Subscription, Task, TaskCall, TaskResult, Tool, ToolCall, ToolOutcome, Turn, Ui, Workflow,
};
pub use model::{ModelInfo, Thinking};
pub use process::ProcessGroup;
pub use sandbox::Sandbox;
pub use source::{Diagnostic, Listing, Source};
pub use transcript::{Role, TranscriptCall, TranscriptEntry};

/// What the built-in workflows use besides the public API. Authors see none of it.
///
/// A release may reword a built-in's prompts, which must not make stored runs pay again. An author's edit of a
/// prompt is meant to count as a change.
pub mod builtin {
    pub use callboard_workspace::WritableFolders;

    pub use crate::ctx::{MatchedBy, PromptData, writable_folders};
    pub use crate::process::find_program;
}

/// What it takes to serve bodies. Authors see none of it.
pub mod runtime {
    pub use crate::activity::activity_of_entry;
    pub use crate::agent_tool::{Recorded, SandboxedInput};
    pub use crate::ctx::body::{Body, Results};
    pub use crate::ctx::calls::{Blockage, too_costly};
    pub use crate::ctx::protocol::{
        Asked, BodyRequest, NodeRef, Purpose, StageWork, Target, ToolWork, Waiter, Work,
    };
    pub use crate::ctx::stage_observer::StageObserver;
    pub use crate::ctx::stages::paths::write_output;
    pub use crate::ctx::workflow::{Hosted, Launchable};
    pub use crate::ctx::{Bridge, RunPlace};
    pub use crate::files::overwrites::{Overwrites, ReadingCall, paths_in};
    pub use crate::files::{Edit, OwnWork, changed_at, edited_files, has_edited_body_file};
    pub use crate::help::{add_help, unpriced, wording};
    pub use crate::model::{BYTES_PER_TOKEN, Candidate, ModelChoice};
    pub use crate::notice_kinds::NoticeKinds;
    pub use crate::numbers::{check_answer, check_numbers};
    pub use crate::panics::{contain, panicked};
    pub use crate::process::{find_program, in_turn};
    pub use crate::sandbox::{permissions, remedy};
    pub use crate::scope::{RunDefaults, RunInfo, Runtime};
    pub use crate::time::now;
}
