//! Launching, inspecting and controlling runs, from any process that can reach their database. Start at
//! [`Client`].
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

mod batch;
mod catalog;
mod client;
mod control;
mod follow;
mod fork;
mod handle;
mod inspect;
mod locate;
mod notices;
mod options;
mod project;
mod refusal;
mod report;
#[allow(missing_docs)]
pub mod rows;
mod settings;
mod start;
pub mod testing;
mod view;
mod worker;

pub use batch::{RowResult, Rows};
pub use callboard_actors::StageActivity;
pub use callboard_engine::command::Delivery;
pub use callboard_engine::event::{Waiting, Warning};
pub use callboard_engine::fork::Reason;
pub use callboard_engine::tree::Span;
pub use callboard_engine::{Counts, NodeKind, NodeStatus, Phase};
pub use client::{Client, ClientBuilder};
pub use follow::{PollInterval, RunCache, RunListCache, StatusTopic, Subscriber, Topic};
pub use fork::{ForkPlan, Redo};
pub use handle::RunHandle;
pub use options::{Batch, Fork, Launch, Resume};
pub use settings::{Notices, Settings, Trust, TrustedSetting};
pub use view::history::RunEvent;
pub use view::outline::{Join, Outline, OutlineNode};
pub use view::{
    Actions, BatchFigures, Failure, HeldMessage, Node, NodeDetail, OpenQuestion, Refusal, ResultWarning, Run,
    Sent, Usage,
};
pub use worker::{Serve, Worker};

/// What callboard's own fronts need beyond [`Client`]'s methods. Every method is part of the public API, so these
/// are functions, which the crate `callboard` does not export.
pub mod front {
    pub use crate::batch::results_page;
    pub use crate::client::compiled_in;
    pub use crate::control::commands::{release, run_id, unfinished, via};
    pub use crate::control::prune::{logs_of, older_than, prune};
    pub use crate::start::availability::{check_model, check_tool, default_model};
    pub use crate::start::queue::resumable;
    pub use crate::view::transcript_of;
}
