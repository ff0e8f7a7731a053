//! Launching, inspecting and controlling runs, from any process that can reach their database. Start at
//! [`Client`].
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

mod availability;
mod batch;
mod budget;
mod catalog;
mod chat;
mod child;
mod client;
mod control;
mod follow;
mod fork;
mod handle;
mod history;
mod inspect;
mod launch;
mod notices;
mod outline;
mod project;
mod prune;
mod queue;
mod refusal;
mod relocation;
mod reporter;
mod resume;
mod revision;
#[allow(missing_docs)]
pub mod rows;
mod settings;
mod status_file;
pub mod testing;
mod unowned;
mod view;
mod worker;

pub use batch::{Batch, RowResult, Rows};
pub use callboard_actors::StageActivity;
pub use callboard_engine::command::Delivery;
pub use callboard_engine::event::{Waiting, Warning};
pub use callboard_engine::fork::Reason;
pub use callboard_engine::tree::Span;
pub use callboard_engine::{Counts, NodeKind, NodeStatus, Phase};
pub use client::{Client, ClientBuilder};
pub use follow::{Pace, RunCache, RunListCache, StatusTopic, Subscriber, Topic};
pub use fork::{Fork, ForkPlan, Redo};
pub use handle::RunHandle;
pub use history::RunEvent;
pub use launch::Launch;
pub use notices::Notices;
pub use outline::{Join, Outline, OutlineNode};
pub use resume::Resume;
pub use settings::{Settings, Trust, TrustedSetting};
pub use view::{
    Actions, BatchFigures, Failure, HeldMessage, Node, NodeDetail, OpenQuestion, Refusal, ResultWarning, Run,
    Sent, Usage,
};
pub use worker::{Serve, Worker};

/// What callboard's own fronts need beyond [`Client`]'s methods. Every method is part of the public API, so these
/// are functions, which the crate `callboard` does not export.
pub mod front {
    pub use crate::availability::{check_model, check_tool, default_model};
    pub use crate::batch::results_page;
    pub use crate::client::compiled_in;
    pub use crate::control::{release, run_id, unfinished, via};
    pub use crate::prune::{logs_of, older_than, prune};
    pub use crate::queue::resumable;
    pub use crate::view::transcript_of;
}
