//! Tells callboard what a command changes and is refused, each thing once.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::net::{SendFlags, send};

use crate::command::job::JobReport;
use crate::effect::SandboxRefusal;

const MOST_REFUSALS: usize = 20;
/// After this many, a file's folder stands for it.
const MOST_CHANGES: usize = 20_000;

pub(super) struct Reporter {
    pub connection: UnixStream,
    told: Mutex<Told>,
}

#[derive(Default)]
struct Told {
    refused: HashSet<String>,
    changed: HashSet<String>,
    new_folders: HashSet<PathBuf>,
    if_it_fails: Option<SandboxRefusal>,
    /// By port, with nothing for one that the command has reached.
    on_loopback: BTreeMap<u16, Option<SandboxRefusal>>,
}

impl Reporter {
    pub fn new(connection: UnixStream) -> Self {
        Self { connection, told: Mutex::default() }
    }

    pub fn refused(&self, refusal: SandboxRefusal) {
        let mut told = self.told.lock();
        if told.refused.len() < MOST_REFUSALS && told.refused.insert(refusal.action.clone()) {
            self.send(&JobReport::Refused(refusal));
        }
    }

    /// For what working commands try too, such as a call to a server of theirs that is not up yet.
    pub fn refused_if_it_fails(&self, refusal: SandboxRefusal) {
        self.told.lock().if_it_fails = Some(refusal);
    }

    /// The command has found no server of its own on this port. It may have meant one of the machine's.
    pub fn missed(&self, port: u16, refusal: SandboxRefusal) {
        self.refused_if_it_fails(refusal.clone());
        self.told.lock().on_loopback.entry(port).or_insert(Some(refusal));
    }

    pub fn reached(&self, port: u16) {
        self.told.lock().on_loopback.insert(port, None);
    }

    pub fn changed(&self, path: &Path, is_new: bool) {
        let mut told = self.told.lock();
        let (path, is_new) = match path.parent() {
            Some(folder) if told.changed.len() >= MOST_CHANGES => (folder, told.new_folders.contains(folder)),
            _ => (path, is_new),
        };
        let path = path.to_string_lossy().into_owned();
        if told.changed.insert(path.clone()) {
            self.send(&JobReport::Changed { path, is_new });
        }
    }

    pub fn made_folder(&self, path: &Path) {
        self.told.lock().new_folders.insert(path.to_owned());
    }

    pub fn moved_folder(&self, from: &Path) {
        let is_new = self.told.lock().new_folders.contains(from);
        self.changed(from, is_new);
    }

    pub fn ended(&self, status: i32) {
        let mut told = self.told.lock();
        if let Some(refusal) = told.if_it_fails.take().filter(|_| status != 0) {
            self.send(&JobReport::Refused(refusal));
        }
        let missed = told.on_loopback.iter().filter_map(|(port, refusal)| Some((*port, refusal.clone()?)));
        let missed: Vec<_> = missed.collect();
        if !missed.is_empty() {
            self.send(&JobReport::Missed(missed));
        }
        self.send(&JobReport::Ended(status));
    }

    /// If callboard is gone, so are we in a moment.
    pub fn send(&self, report: &JobReport) {
        let line = serde_json::to_string(report).unwrap_or_default() + "\n";
        let mut rest = line.as_bytes();
        while !rest.is_empty()
            && let Ok(sent) = send(&self.connection, rest, SendFlags::NOSIGNAL)
        {
            rest = &rest[sent..];
        }
    }
}
