//! Following runs as they change, from any process.
//!
//! A [`Subscriber`] gives the next change of a [`Topic`], and alone decides how often the database is read.
//! Every topic of a single run is built on a [`Cursor`], which is a sequence number in the run's journal.

mod cursor;
mod events;
mod run_cache;
mod run_list_cache;
mod status;
mod subscriber;
mod wait;

pub(crate) use cursor::Cursor;
pub use run_cache::RunCache;
pub use run_list_cache::RunListCache;
pub use status::StatusTopic;
pub use subscriber::{PollInterval, Subscriber, Topic};
