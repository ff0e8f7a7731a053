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
mod refusals;
mod retry;
mod runs;
mod session;
mod subscriptions;

pub use activity::Feed;
pub use batches::{ActionKind, BatchRow, BatchTerms, Directive, Group, Listing, Member, Which};
pub use budgets::{Share, no_such_budget};
pub use chats::ChatPage;
pub use connection::{Line, Store};
pub use draft::Draft;
pub use executors::Registration;
pub use inbox::{Doorbell, Ring};
pub use journal::{Admission, Append, Appended, Row};
pub use keys::{BatchKey, Lease, RunKey};
pub use locks::Lock;
pub use lookup::Found;
pub use owner::Owner;
pub use parameters::Selection;
pub use projects::Folder;
pub use queues::{Backlog, Demand, Unreservable};
pub use refusals::is_refusal;
pub use retry::{Retry, retry};
pub use runs::{Claimant, RunRow, Sources, no_such_run};
