//! One run for each row of a table, started, watched and controlled as one.
//!
//! Every row is an ordinary run, saved as `pending` before any starts. Its id is a hash of its inputs,
//! so a row is found again wherever it moves in the file. The process that owns the batch claims them
//! in order, as a worker would.

mod admit;
mod control;
mod driver;
mod fork;
mod inspect;

use std::path::PathBuf;

use callboard_engine::{Json, Result};
pub(super) use driver::Driving;
pub use inspect::page::Rows;
pub use inspect::{BatchFigures, RowResult};
use serde::Serialize;

/// How many rows run at once, unless the batch says otherwise.
const DEFAULT_JOBS: u32 = 8;
/// How many rows are read with one statement.
const PAGE: u32 = 200;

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
    File(PathBuf),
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
        Self { source: Source::File(path.into()), jobs: None, limit: None }
    }

    /// Runs this many rows at once, in place of 8.
    pub fn jobs(self, rows: u32) -> Self {
        Self { jobs: Some(rows), ..self }
    }

    /// Runs only the first rows. All are checked.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }
}
