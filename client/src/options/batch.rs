//! The rows and options of a batch.

use std::path::PathBuf;

use callboard_engine::{Json, Result};
use serde::Serialize;

/// The rows for [`Launch::each`](crate::Launch::each).
#[derive(Clone, Debug)]
#[must_use]
pub struct Batch {
    pub(crate) source: RowSource,
    pub(crate) jobs: Option<u32>,
    pub(crate) limit: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum RowSource {
    /// With the name of its encoding.
    File(PathBuf, Option<String>),
    Rows(Result<Vec<Json>>),
}

impl Batch {
    /// One run for each of these objects of inputs.
    pub fn new(rows: impl IntoIterator<Item: Serialize>) -> Self {
        let rows = rows.into_iter().map(|row| Json::of(&row)).collect();
        Self { source: RowSource::Rows(rows), jobs: None, limit: None }
    }

    /// One run for each row of a CSV or JSON Lines file. `-` is stdin.
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        Self { source: RowSource::File(path.into(), None), jobs: None, limit: None }
    }

    /// Reads a file that has no byte order mark in this encoding, such as `windows-1252`, in place of UTF-8.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        if let RowSource::File(_, encoding) = &mut self.source {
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
