//! The Postgres journal, claims and inbox of callboard. All SQL is in this crate.
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

mod activity;
mod batches;
mod budgets;
mod bulk;
mod chats;
mod connection;
mod deletion;
mod errors;
mod executors;
mod inbox;
mod isolation;
mod journal;
mod keys;
mod lock_file;
mod locks;
mod lookup;
mod migrations;
mod owner;
mod parameters;
mod pool;
pub mod private;
mod projects;
mod queues;
mod retry;
mod runs;
mod session;
mod subscriptions;
mod transaction;

pub use activity::ActivityFeed;
pub use batches::{ActionKind, BatchRow, BatchTerms, Directive, Group, Member, MemberFilter, RowInfo};
pub use budgets::{Share, no_such_budget};
pub use chats::ChatPage;
pub use connection::{DedicatedConnection, Store};
pub use errors::is_refusal;
pub use executors::Registration;
pub use inbox::{InboxListener, Notification};
pub use journal::{Admission, Append, Appended, FrameRow};
pub use keys::{BatchKey, Lease, RunKey};
pub use locks::Lock;
pub use lookup::Found;
pub use owner::Owner;
pub use parameters::Selection;
pub use projects::LaunchFolder;
pub use queues::{Backlog, ClaimRequest, Unreservable};
pub use retry::{DatabaseRetry, retry};
pub use runs::{Claimant, RunRow, RunSources, no_such_run};
pub use transaction::Transaction;
