//! One run for each row of a table, started, watched and controlled as one.
//!
//! Every row is an ordinary run, saved as `pending` before any starts. Its id is a hash of its inputs,
//! so a row is found again wherever it moves in the file. The process that owns the batch claims them
//! in order, as a worker would. A queue's batch has no owner, and its workers do that.

mod admit;
mod blocked;
mod control;
mod driver;
mod fork;
mod inspect;
mod projection;
mod queued;
mod results;
mod versions;

pub(crate) use blocked::holds_up_batch;
use callboard_engine::{Code, HasCode, Result};
use callboard_store::BatchTerms;
pub use results::{RowResult, Rows, results_page};

/// How many rows one process runs at once, unless the batch says otherwise.
const DEFAULT_JOBS: u32 = 8;
/// How many rows are read with one statement.
const PAGE: u32 = 200;

/// The most rows in flight.
fn jobs_of(terms: &BatchTerms) -> Option<u32> {
    terms.jobs.or(terms.launch.options.queue.is_none().then_some(DEFAULT_JOBS))
}

/// Whether a row has no stage to take a resume's message. It is then resumed without.
fn has_no_listener<T>(resumed: &Result<T>) -> bool {
    resumed.as_ref().is_err_and(|error| error.is(Code::StageNotOpen))
}
