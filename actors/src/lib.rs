//! The supervision tree of callboard, its authoring API ([`Ctx`]) and its [`Client`].
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

mod activity;
#[doc(hidden)]
pub mod atomic;
mod catalog;
mod client;
mod config_files;
#[doc(hidden)]
pub mod console;
mod ctx;
mod executable;
mod history;
mod notices;
#[doc(hidden)]
pub mod rows;
mod runtime;
mod sandbox;
mod settings;
mod telemetry;
pub mod testing;
#[doc(hidden)]
pub mod text_file;
mod transcript;
mod view;
mod workflow;

pub use activity::{Activity, StageActivity};
pub use callboard_agent::{
    AgentTool, IN_STAGE, ModelInfo, NoTools, ProcessGroup, ToolInput, ToolOutput, ToolSpec,
};
pub use callboard_engine::budget::Budget;
pub use callboard_engine::command::Delivery;
pub use callboard_engine::event::{ModelAttempt, Waiting, Warning};
pub use callboard_engine::fork::Reason;
pub use callboard_engine::message::Part;
pub use callboard_engine::prompt::{MaxOutput, Previous, keep_context};
pub use callboard_engine::retry::Retry;
pub use callboard_engine::sandbox::SandboxMode;
pub use callboard_engine::schema::Field;
pub use callboard_engine::tree::Span;
pub use callboard_engine::{
    BoxError, Code, Counts, Error, ErrorDetails, ErrorKind, Json, NodeKind, NodeStatus, Phase, Result,
    RunStatus,
};
#[doc(hidden)]
pub use callboard_workspace::WritableFolders;
pub use callboard_workspace::worktree::{GitWorktree, setup_git_worktree};
pub use catalog::{Diagnostic, Listing, Source};
pub use client::{
    Batch, Client, ClientBuilder, Fork, ForkPlan, Join, Launch, Outline, OutlineNode, Redo, Resume, Roster,
    RowResult, Rows, RunHandle, Serve, Watch, Worker,
};
pub use ctx::{
    Bridge, Chain, Child, ChildResult, Ctx, Exit, McpServers, Models, Options, OutputMode, Parallel,
    PromptData, Reduce, Stage, Subscription, Task, TaskCall, TaskResult, Tool, ToolCall, ToolOutcome, Turn,
    Ui,
};
pub use history::RunEvent;
pub use notices::Notices;
pub use sandbox::Sandbox;
pub use settings::{Settings, Trust, TrustedSetting};
pub use transcript::{Role, TranscriptCall, TranscriptEntry};
pub use view::{
    Actions, BatchFigures, Failure, HeldMessage, Node, NodeDetail, OpenQuestion, Refusal, ResultWarning, Run,
    Sent, Usage,
};
pub use workflow::Workflow;

/// What a provider of models is made of.
pub mod model {
    pub use callboard_agent::{Model, ModelCall, ModelError, ModelErrorKind, Request, Thinking};
    pub use callboard_engine::message::{Message, Reply, ToolCall, ToolResult, Usage};
}

/// What it takes to run another agent runtime as a stage.
pub mod adapter {
    pub use callboard_agent::{Adapter, AdapterSession, Opening, QueueHold, Turn};
}
