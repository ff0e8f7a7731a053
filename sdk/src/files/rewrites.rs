//! Which files have been written again since a saved stage read them.
//!
//! A body is normally handed a result only if that had settled when the stages after it started. One that
//! settled under a later claim has been redone or retried, and what it wrote is new to them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use callboard_engine::replay::Settlement;

use super::{FILE_CLOCK_LAG, changed_at, entries};

/// What the calls did whose results a replaying body has been handed.
#[derive(Clone, Debug, Default)]
pub struct Rewrites {
    /// When each was at work, by the claim under which it settled. That finds what a model's tools wrote.
    spans: HashMap<u32, Vec<(u64, u64)>>,
    /// The latest claim under which each output, and each folder above one, was written.
    outputs: HashMap<PathBuf, u32>,
    /// The latest claim under which a stage was redone.
    redone_in: u32,
}

impl Rewrites {
    pub fn note_work(&mut self, settlement: &Settlement) {
        self.spans.entry(settlement.claim).or_default().push(settlement.worked);
        if settlement.is_redone_stage() {
            self.redone_in = self.redone_in.max(settlement.claim);
        }
    }

    pub fn has_redone_stage_since(&self, claim: u32) -> bool {
        self.redone_in > claim
    }

    pub fn note_files<'a>(&mut self, claim: u32, paths: impl IntoIterator<Item = &'a Path>) {
        for path in paths {
            let latest = self.outputs.entry(path.to_owned()).or_default();
            *latest = claim.max(*latest);
        }
    }

    pub fn has_work_since(&self, claim: u32) -> bool {
        self.spans.keys().any(|&later| later > claim)
    }

    pub fn has_written_since(&self, claim: u32, path: &Path) -> bool {
        if !self.has_work_since(claim) {
            return false;
        }
        let later = || self.spans.iter().filter(|(later, _)| **later > claim).flat_map(|(_, spans)| spans);
        let is_within =
            |at| later().any(|&(from, to)| (from..=to + FILE_CLOCK_LAG).contains(&(at + FILE_CLOCK_LAG)));
        self.outputs.get(path).is_some_and(|&later| later > claim)
            || entries(path, false).any(|(_, about)| is_within(changed_at(&about)))
    }
}
