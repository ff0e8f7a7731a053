#![doc = include_str!("lib.md")]
#![warn(missing_docs)]

mod app;
mod commands;
mod control;
mod diagram;
mod follow;
mod inputs;
mod mcp;
mod output;
mod process;
mod prompts;
mod report;
mod startup;
mod terminal;
pub mod testing;
mod web;

// Defining workflows, and what a body hands to its `Ctx`.
pub use callboard_engine::budget::Budget;
pub use callboard_engine::prompt::keep_context;
pub use callboard_engine::retry::Retry;
pub use callboard_engine::sandbox::SandboxMode;
pub use callboard_sdk::{Ctx, Exit, Options, Sandbox, Task, TaskResult, ToolCall, Workflow};
pub use callboard_typescript::WorkflowFiles;

// Running them.
pub use app::App;
pub use callboard_client::{
    Batch, Client, ClientBuilder, Fork, Launch, Notices, Resume, Run, RunHandle, Serve, Settings, Trust,
    Worker,
};
pub use callboard_engine::RunStatus;
pub use callboard_engine::command::Delivery;
pub use startup::threads::runtime;

// Values and errors.
pub use callboard_engine::{BoxError, Error, ErrorDetails, ErrorKind, Json, Result};

/// The calls that a [`Ctx`] makes, with their options and results.
///
/// A body seldom names these: it sets options on a call, and awaits it.
pub mod call {
    pub use callboard_engine::event::ModelAttempt;
    pub use callboard_engine::prompt::{MaxOutput, Previous};
    pub use callboard_sdk::{
        Chain, Child, ChildResult, McpServers, Models, NoTools, OutputMode, Parallel, ProcessGroup, Reduce,
        Stage, Subscription, TaskCall, Tool, ToolOutcome, Turn, Ui,
    };
    pub use callboard_workspace::worktree::{GitWorktree, setup_git_worktree};
}

/// What a [`Client`] tells of runs and their nodes. These serialise to what `--json` prints.
pub mod view {
    pub use callboard_client::{
        Actions, BatchFigures, Failure, ForkPlan, HeldMessage, Node, NodeDetail, OpenQuestion, Redo, Refusal,
        ResultWarning, RowResult, RunEvent, Sent, StageActivity, TrustedSetting, Usage,
    };
    pub use callboard_engine::event::{Waiting, Warning};
    pub use callboard_engine::fork::Reason;
    pub use callboard_engine::{Counts, NodeKind, NodeStatus};
    pub use callboard_sdk::{Activity, Role, TranscriptCall, TranscriptEntry};
}

/// Where workflows are found, and what they take and give.
///
/// A `Vec<Workflow>` and [`WorkflowFiles`] are sources. Implement [`Source`] for any other place, and add it
/// with [`App::source`].
pub mod source {
    pub use callboard_engine::schema::Field;
    pub use callboard_sdk::{Diagnostic, Listing, Source};
}

/// Your own providers of models, and your own tools for models to call.
///
/// Add a [`Model`](model::Model) with [`App::provider`], and give a stage an [`AgentTool`] with
/// [`Options::custom_tool`].
///
/// ```
/// use callboard::model::{BoxFuture, Message, Model, ModelCall, ModelError, Part, Reply};
///
/// /// Says what it was last told.
/// struct Parrot;
///
/// impl Model for Parrot {
///     fn reply<'a>(&'a self, call: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
///         Box::pin(async move {
///             let text = match call.request.messages.last() {
///                 Some(Message::User(parts)) => Part::text_of(parts),
///                 _ => String::new(),
///             };
///             call.stream(&text);
///             Ok(Reply::new(text))
///         })
///     }
/// }
///
/// // Its models are `parrot/<anything>`.
/// let app = callboard::App::new().provider("parrot", Parrot);
/// ```
pub mod model {
    pub use callboard_agent::{Model, ModelCall, ModelError, ModelErrorKind, Request};
    pub use callboard_engine::message::{Message, Part, Reply, ToolCall, ToolResult, Usage};
    pub use callboard_sdk::{AgentTool, ModelInfo, Thinking, ToolInput, ToolOutput, ToolSpec};
    pub use futures::future::BoxFuture;
}

/// Other agent runtimes as stages. Such an agent keeps its own conversation and runs its own tools.
///
/// Add an [`Adapter`](adapter::Adapter) with [`App::adapter`]. Its replies and errors are those of [`model`].
pub mod adapter {
    pub use callboard_agent::{Adapter, AdapterSession, Opening, QueueHold, Turn};
}

/// The built-in workflows, to launch with a [`Client`] or to run as children with [`Ctx::workflow`].
pub mod builtin {
    pub use callboard_workflows::{
        adversarial_verification, all, classify_and_act, fan_out_and_synthesize, generate_and_filter, goal,
        loop_until_done, open_claude_design, ralph, tournament,
    };
}

/// The crates whose types are part of this API, in the versions that it uses.
pub mod reexports {
    #[doc(no_inline)]
    pub use {futures, schemars, serde, serde_json, tokio};
}

/// glibc's allocator grows a thread's heap a page at a time, which slows the start of a wide fan-out.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Compiles and runs the Rust in the README and in the pages.
#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/budgets.md")]
    struct Budgets;

    #[doc = include_str!("../docs/builtins.md")]
    struct Builtins;

    #[doc = include_str!("../docs/deploying.md")]
    struct Deploying;

    #[doc = include_str!("../docs/rust.md")]
    struct RustGuide;
}
