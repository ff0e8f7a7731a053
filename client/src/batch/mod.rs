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

use std::path::PathBuf;

pub(crate) use blocked::holds_up_batch;
use callboard_engine::{Code, Json, Result};
use callboard_store::BatchTerms;
pub(crate) use driver::Driving;
pub use results::results_page;
pub use results::{RowResult, Rows};
use serde::Serialize;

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

/// The rows for [`Launch::each`](crate::Launch::each).
#[derive(Clone, Debug)]
#[must_use]
pub struct Batch {
    source: Source,
    jobs: Option<u32>,
    limit: Option<usize>,
}

#[derive(Clone, Debug)]
enum Source {
    /// With the name of its encoding.
    File(PathBuf, Option<String>),
    Rows(Result<Vec<Json>>),
}

impl Batch {
    /// One run for each of these objects of inputs.
    pub fn new(rows: impl IntoIterator<Item: Serialize>) -> Self {
        let rows = rows.into_iter().map(|row| Json::of(&row)).collect();
        Self { source: Source::Rows(rows), jobs: None, limit: None }
    }

    /// One run for each row of a CSV or JSON Lines file. `-` is stdin.
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        Self { source: Source::File(path.into(), None), jobs: None, limit: None }
    }

    /// Reads a file that has no byte order mark in this encoding, such as `windows-1252`, in place of UTF-8.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        if let Source::File(_, encoding) = &mut self.source {
            *encoding = Some(name.into());
        }
        self
    }

    /// Runs this many rows at once, in place of 8, or of as many as a queue's workers have room for.
    pub fn jobs(self, rows: u32) -> Self {
        Self { jobs: Some(rows), ..self }
    }

    /// Runs only the first rows. All are checked.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }
}
