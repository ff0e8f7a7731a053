//! Keeping the rounds of a loop apart, when each passes its data through a file and then makes the same call.
//!
//! In `for c of companies { fetch(c); summarise("page.txt") }`, every summary asks the same. If Acme's fetch is
//! retried, the summary that follows it is new: the saved ones belong to the fetches that are still to come.

use std::collections::{HashMap, HashSet};

use super::call::State;
use super::{Novelty, SavedCalls};
use crate::Digest;

#[derive(Debug, Default)]
pub(super) struct Loops {
    /// The place of each result's call, by the `results_seen` of the calls that followed it. Made on first need.
    causes: HashMap<u32, usize>,
    /// The hashes of the calls that a round has made ahead of their saved ones.
    added: HashSet<Digest>,
}

impl SavedCalls {
    /// Call it before [`Self::is_of_later_round`].
    pub(super) fn index_causes(&mut self) {
        if self.loops.causes.is_empty() {
            let settled = self.calls.iter().enumerate();
            let causes =
                settled.filter_map(|(place, call)| Some((call.settlement.as_ref()?.order + 1, place)));
            self.loops.causes.extend(causes);
        }
    }

    /// Whether the call at `place` followed a namesake of the newer result `last`, which is still to come.
    pub(super) fn is_of_later_round(&self, place: usize, last: &Novelty) -> bool {
        let cause = self.loops.causes.get(&self.calls[place].results_seen).map(|&cause| &self.calls[cause]);
        cause.is_some_and(|cause| {
            let is_older = cause.settlement.as_ref().is_some_and(|saved| saved.claim < last.claim);
            cause.state == State::Unclaimed && cause.name == last.name && is_older
        })
    }

    /// Whether `last` is of a round that a retry has added. After an edit, a call may only have moved.
    pub(super) fn is_added_round(&self, last: &Novelty) -> bool {
        last.is_retried_tool || !self.loops.added.is_empty()
    }

    pub(super) fn note_added(&mut self, hash: Digest) {
        self.loops.added.insert(hash);
    }

    /// Notes if the call at `place`, which is being claimed, is one that an earlier start added in that way.
    pub(super) fn note_if_added(&mut self, hash: Digest, place: usize) {
        let claim = |place: usize| Some(self.calls[place].settlement.as_ref()?.claim);
        let first = self.listed(hash).next().and_then(|(_, first, _)| claim(first));
        if !self.calls[place].is_redo && first.is_some() && first < claim(place) {
            self.note_added(hash);
        }
    }

    /// Whether an added round has written the files that the saved calls with `hash` read, for its own call.
    pub(super) fn has_added(&self, hash: Digest) -> bool {
        self.loops.added.contains(&hash)
    }
}
