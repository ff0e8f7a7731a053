//! The supervision tree of callboard, its authoring API ([`Ctx`]) and its [`Client`].

mod activity;
#[doc(hidden)]
pub mod atomic;
mod catalog;
mod client;
mod config_files;
mod ctx;
mod history;
mod notices;
#[doc(hidden)]
pub mod rows;
mod runtime;
mod settings;
mod telemetry;
pub mod testing;
#[doc(hidden)]
pub mod text_file;
mod transcript;
mod view;
mod workflow;
mod worktree;

pub use activity::{Activity, StageActivity};
pub use callboard_agent::{
    AgentTool, Model, ModelCall, ModelError, ModelInfo, NoTools, ToolInput, ToolOutput, ToolSpec,
};
/// What it takes to run another agent runtime as a stage. See [`ClientBuilder::adapter`].
pub mod adapter {
    pub use callboard_agent::{Adapter, AdapterSession, ModelErrorKind, Opening, QueueHold, Turn};
}

pub use callboard_engine::budget::Budget;
pub use callboard_engine::command::Delivery;
pub use callboard_engine::event::{ModelAttempt, Waiting, Warning};
pub use callboard_engine::fork::Reason;
pub use callboard_engine::message::{Message, Part, Reply};
pub use callboard_engine::prompt::{MaxOutput, Previous, keep_context};
pub use callboard_engine::retry::Retry;
pub use callboard_engine::schema::Field;
pub use callboard_engine::tree::Span;
pub use callboard_engine::{
    Counts, Error, ErrorDetails, ErrorKind, Json, NodeKind, NodeStatus, Phase, Result, RunStatus,
};
pub use catalog::{Diagnostic, Listing, Source};
pub use client::{Batch, BatchFigures, Fork, ForkPlan, Redo, RowResult};
pub use client::{Client, ClientBuilder, Launch, Resume, RunHandle, Sent};
pub use client::{Join, Outline, OutlineNode, Watch};
pub use client::{Roster, Rows};
pub use client::{Serve, Worker};
pub use ctx::Reduce;
pub use ctx::Subscription;
pub use ctx::{
    Bridge, Chain, Child, ChildResult, Ctx, Exit, McpServers, Models, Options, OutputMode, Parallel, Stage,
    Task, TaskCall, TaskResult, Tool, ToolCall, ToolOutcome, Turn, Ui,
};
pub use history::RunEvent;
pub use notices::Notices;
pub use settings::Settings;
pub use transcript::{Role, TranscriptCall, TranscriptEntry};
pub use view::{Failure, HeldMessage, Node, NodeDetail, OpenQuestion, Run, Usage};
pub use workflow::Workflow;
pub use worktree::{GitWorktree, setup_git_worktree};
