//! Keeping the rounds of a loop apart, when each passes its data through a file and then makes the same call.
//!
//! In `for c of companies { fetch(c); summarise("page.txt") }`, every summary asks the same. If Acme's fetch is
//! retried, the summary that follows it is new: the saved ones belong to the fetches that are still to come.

use super::SavedCalls;
use crate::Digest;
use crate::replay::FreshResult;
use crate::replay::call::State;

impl SavedCalls {
    /// Whether the call at `index` followed an older, still unclaimed call with the name of `last`.
    pub(super) fn is_of_later_round(&self, index: usize, last: &FreshResult) -> bool {
        let cause = self.cause_of(self.calls[index].results_seen);
        cause.is_some_and(|cause| {
            let is_older = cause.settlement.as_ref().is_some_and(|saved| saved.claim < last.claim);
            cause.state == State::Unclaimed && cause.name == last.name && is_older
        })
    }

    /// Whether `last` is of a round that a retry has added. After an edit, a call may only have moved.
    pub(super) fn is_added_round(&self, last: &FreshResult) -> bool {
        last.is_retried_tool || !self.added.is_empty()
    }

    /// Notes if the call at `index`, which is being claimed, is one that an earlier start added in that way.
    pub(super) fn note_if_added(&mut self, hash: Digest, index: usize) {
        let claim = |index: usize| Some(self.calls[index].settlement.as_ref()?.claim);
        let first = self.listed(hash).next().and_then(|(_, first, _)| claim(first));
        if !self.calls[index].is_redo && first.is_some() && first < claim(index) {
            self.added.insert(hash);
        }
    }
}
