//! What a run's agents did with their tools, for the people who answer for it.

use std::collections::{BTreeMap, BTreeSet};

pub use crate::format::action::Action;

const MOST_COMMANDS: usize = 20;
const MOST_REFUSALS: usize = 1000;

/// How many of each a run has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ActionCounts {
    pub files: u64,
    pub commands: u64,
    pub fetches: u64,
    pub refusals: u64,
}

/// The actions of one run and of the runs below it.
#[derive(Clone, Debug, Default)]
pub struct ActionLog {
    pub counts: ActionCounts,
    pub files: BTreeSet<String>,
    /// The first few that differ.
    pub commands: Vec<String>,
    pub hosts: BTreeMap<String, u64>,
    /// For each setting, the first action that it would have allowed, and how many it would.
    pub refused: BTreeMap<String, (String, u64)>,
}

impl ActionLog {
    pub(crate) fn add(&mut self, action: &Action) {
        match action {
            Action::Changed(path) => self.counts.files += u64::from(self.files.insert(path.clone())),
            Action::Ran(command) => {
                self.counts.commands += 1;
                if self.commands.len() < MOST_COMMANDS && !self.commands.contains(command) {
                    self.commands.push(command.clone());
                }
            }
            Action::Fetched(host) => {
                self.counts.fetches += 1;
                *self.hosts.entry(host.clone()).or_default() += 1;
            }
            Action::Refused { action, setting } => {
                self.counts.refusals += 1;
                if self.refused.len() < MOST_REFUSALS || self.refused.contains_key(setting) {
                    self.refused.entry(setting.clone()).or_insert_with(|| (action.clone(), 0)).1 += 1;
                }
            }
        }
    }
}
