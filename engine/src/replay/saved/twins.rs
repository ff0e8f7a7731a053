//! Telling apart saved calls that ask the same, such as one question that each branch of a body puts.
//!
//! Each goes to the call that the same results have led to. Where that leaves a choice, the earliest is
//! taken, and the match is a guess.

use std::collections::{HashMap, VecDeque};

use super::SavedCalls;
use crate::Digest;
use crate::replay::results::{GENERATIONS, MARKS};

/// How a saved call was chosen among those that ask the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    /// There was no other, or it is the one that the same results led to most directly.
    Clear,
    /// Another was as likely.
    Arbitrary,
}

/// Made on first need, as an unchanged body makes its calls in their saved order.
#[derive(Debug, Default)]
pub(super) struct Twins {
    /// For each hash, its listings under each result that led to them, the nearest first.
    descendants: HashMap<Digest, HashMap<u32, VecDeque<Descendant>>>,
    groups: HashMap<Digest, TwinGroup>,
}

#[derive(Clone, Copy, Debug)]
struct Descendant {
    listing: usize,
    /// How many results lie between.
    generation: usize,
}

/// The saved calls of one hash.
#[derive(Debug)]
struct TwinGroup {
    /// Unless they have, it does not matter which call gets which.
    has_different_results: bool,
    is_guessed: bool,
}

impl SavedCalls {
    /// The listing under `hash` that is `wanted`, and shares the latest result with `lineage`.
    pub(super) fn nearest<T>(
        &mut self,
        hash: Digest,
        lineage: impl Iterator<Item = u32>,
        wanted: impl Fn(&Self, usize) -> Option<T>,
    ) -> Option<(T, Choice)> {
        let mut lineage = lineage.peekable();
        let (first, index, _) = self.listed(hash).next()?;
        let (results_seen, is_alone) = (lineage.peek().copied(), self.listed(hash).nth(1).is_none());
        let is_in_place = results_seen == Some(self.calls[index].results_seen);
        if (is_in_place || is_alone)
            && let Some(found) = wanted(self, first)
        {
            return Some((found, Choice::Clear));
        }
        let mut twins = std::mem::take(&mut self.twins);
        let descendants = twins.of(self, hash);
        let related = lineage.enumerate().find_map(|(at, mark)| {
            let all = descendants.get_mut(&mark)?;
            while all.pop_front_if(|descendant| self.is_used(descendant.listing)).is_some() {}
            let unused = all.iter().filter(|descendant| !self.is_used(descendant.listing));
            let mut fitting = unused.filter_map(|one| Some((wanted(self, one.listing)?, one.generation)));
            let (found, generation) = fitting.next()?;
            // Calls that directly follow the same result are made in their saved order.
            let is_in_order = at < MARKS && generation == 0;
            let is_tied = !is_in_order && fitting.next().is_some_and(|(_, other)| other == generation);
            let choice = if is_tied { Choice::Arbitrary } else { Choice::Clear };
            Some((found, choice))
        });
        self.twins = twins;
        related.or_else(|| {
            let mut fitting = self.listed(hash).filter_map(|(listing, ..)| wanted(self, listing));
            let found = fitting.next()?;
            Some((found, fitting.next().map_or(Choice::Clear, |_| Choice::Arbitrary)))
        })
    }

    /// Whether the saved call at `index`, which is being claimed under `hash`, may be another branch's.
    pub(super) fn is_guess(
        &mut self,
        (hash, index): (Digest, usize),
        choice: Choice,
        is_out_of_step: bool,
    ) -> bool {
        if !self.twins.groups.contains_key(&hash) {
            let outcome = |index: usize| self.calls[index].outcome();
            if self.listed(hash).nth(1).is_none() {
                return false;
            }
            let has_different_results =
                self.listed(hash).any(|(_, other, _)| outcome(other) != outcome(index));
            self.twins.groups.insert(hash, TwinGroup { has_different_results, is_guessed: false });
        }
        let Some(group) = self.twins.groups.get_mut(&hash) else { return false };
        group.is_guessed |= choice == Choice::Arbitrary || is_out_of_step;
        group.is_guessed && group.has_different_results
    }
}

impl Twins {
    fn of(&mut self, saved: &SavedCalls, hash: Digest) -> &mut HashMap<u32, VecDeque<Descendant>> {
        self.descendants.entry(hash).or_insert_with(|| {
            let mut by_cause: HashMap<u32, VecDeque<Descendant>> = HashMap::new();
            let mut marks: Vec<_> = saved
                .listed(hash)
                .map(|(listing, index, _)| (listing, saved.calls[index].results_seen))
                .collect();
            for generation in 0..GENERATIONS {
                for &(listing, mark) in &marks {
                    by_cause.entry(mark).or_default().push_back(Descendant { listing, generation });
                }
                marks = marks
                    .into_iter()
                    .filter_map(|(listing, mark)| Some((listing, saved.cause_of(mark)?.results_seen)))
                    .collect();
            }
            by_cause
        })
    }
}
