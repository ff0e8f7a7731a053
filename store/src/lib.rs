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
mod draft;
mod executors;
mod inbox;
mod isolation;
mod journal;
mod locks;
mod migrations;
mod owner;
mod pool;
pub mod private;
mod projects;
mod queues;
mod refusals;
mod retry;
mod runs;
mod session;
mod subscriptions;

pub use activity::Feed;
pub use batches::{ActionKind, BatchKey, BatchRow, BatchTerms, Directive, Group, Listing, Member, Which};
pub use budgets::{Share, no_such_budget};
pub use chats::ChatPage;
pub use connection::{Line, Store};
pub use draft::Draft;
pub use executors::Registration;
pub use inbox::{Doorbell, Ring};
pub use journal::{Admission, Append, Appended, Row};
pub use locks::Lock;
pub use owner::Owner;
pub use projects::{Folder, Selection};
pub use queues::{Backlog, Demand, Unreservable};
pub use refusals::is_refusal;
pub use retry::{Retry, retry};
pub use runs::{Claimant, Found, Lease, RunKey, RunRow, Sources, no_such_run};

/// `figure` as a parameter. Postgres has no unsigned numbers.
fn bigint(figure: impl TryInto<i64>) -> i64 {
    figure.try_into().unwrap_or(i64::MAX)
}
