//! Tells callboard what a command changes and is refused, each thing once.

use std::collections::HashSet;
use std::os::unix::net::UnixStream;
use std::path::Path;

use parking_lot::Mutex;
use rustix::net::{SendFlags, send};

use crate::command::job::Report;
use crate::effect::Refusal;

const MOST_REFUSALS: usize = 20;
const MOST_CHANGES: usize = 20_000;

pub(super) struct Reporter {
    pub connection: UnixStream,
    told: Mutex<Told>,
}

#[derive(Default)]
struct Told {
    refused: HashSet<String>,
    changed: HashSet<String>,
    if_it_fails: Option<Refusal>,
}

impl Reporter {
    pub fn new(connection: UnixStream) -> Self {
        Self { connection, told: Mutex::default() }
    }

    pub fn refused(&self, refusal: Refusal) {
        let mut told = self.told.lock();
        if told.refused.len() < MOST_REFUSALS && told.refused.insert(refusal.action.clone()) {
            self.send(&Report::Refused(refusal));
        }
    }

    /// For what working commands try too, such as a call to a server of theirs that is not up yet.
    pub fn refused_if_it_fails(&self, refusal: Refusal) {
        self.told.lock().if_it_fails = Some(refusal);
    }

    pub fn changed(&self, path: &Path, is_new: bool) {
        let (mut told, path) = (self.told.lock(), path.to_string_lossy().into_owned());
        if told.changed.len() < MOST_CHANGES && told.changed.insert(path.clone()) {
            self.send(&Report::Changed { path, is_new });
        }
    }

    pub fn ended(&self, status: i32) {
        let mut told = self.told.lock();
        if let Some(refusal) = told.if_it_fails.take().filter(|_| status != 0) {
            self.send(&Report::Refused(refusal));
        }
        self.send(&Report::Ended(status));
    }

    /// If callboard is gone, so are we in a moment.
    pub fn send(&self, report: &Report) {
        let line = serde_json::to_string(report).unwrap_or_default() + "\n";
        let mut rest = line.as_bytes();
        while !rest.is_empty()
            && let Ok(sent) = send(&self.connection, rest, SendFlags::NOSIGNAL)
        {
            rest = &rest[sent..];
        }
    }
}
