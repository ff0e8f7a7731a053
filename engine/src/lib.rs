//! The events and state machines of callboard. Nothing here reads a clock or does I/O.
//!
//! A run's journal is a list of [`event::Event`]s, which [`tree::Tree`] folds into its state. While a
//! run has an owner, a [`machine::RunMachine`] turns what happens into further events, and into
//! effects to carry out once those are committed.
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

pub mod actions;
pub mod budget;
pub mod conversation;
pub mod ending;
#[warn(missing_docs)]
pub mod error;
pub mod fork;
pub mod format;
pub mod graph;
mod ids;
#[warn(missing_docs)]
pub mod json;
pub mod limits;
pub mod machine;
pub mod mailbox;
pub mod mask;
mod names;
#[warn(missing_docs)]
pub mod prompt;
pub mod replay;
#[warn(missing_docs)]
pub mod retry;
pub mod revision;
pub mod run_status;
pub mod schema;
#[warn(missing_docs)]
mod status;
pub mod text;
pub mod tree;

pub use error::{BoxError, Code, Error, ErrorDetails, ErrorKind, HasCode, Raise, Result, describe};
pub use format::{codec, command, event, identity, message, question, readings, sandbox, signature};
pub use ids::{CallKey, Digest, NodeId, NodeMap};
pub use json::Json;
pub use names::{check_run_id, normalize_name, split_child_id};
pub use status::{Counts, NodeKind, NodeStatus, Phase, RunStatus};
