//! Telling apart saved calls that ask the same, such as one question that each branch of a body puts.
//!
//! Each goes to the call that the same results have led to. Where that leaves a choice, the earliest is
//! taken, and the match is a guess.

use std::collections::{HashMap, VecDeque};

use super::SavedCalls;
use super::results::{GENERATIONS, MARKS};
use crate::{Digest, NodeKind};

/// When a call is made, as far as that bears on which branch of the body makes it.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Differs between two calls if a timer or a file has woken the body in between.
    pub wakes: u32,
    /// Whether one has since its last result, and that result was not held for the calls that first came before it.
    pub is_out_of_step: bool,
}

/// How a saved call was chosen among those that ask the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    /// There was no other, or none that the same result had led to as directly.
    Clear,
    /// It is the earliest that was made after the same results.
    InPlace,
    Arbitrary,
}

/// Made on first need, as an unchanged body makes its calls in their saved order.
#[derive(Debug, Default)]
pub(super) struct Twins {
    /// The `results_seen` of each result's call, by the `results_seen` of the calls that followed the result.
    causes: HashMap<u32, u32>,
    /// For each hash, its listings under each result that led to them, the nearest first.
    descendants: HashMap<Digest, HashMap<u32, VecDeque<Descendant>>>,
    families: HashMap<Digest, Family>,
}

#[derive(Clone, Copy, Debug)]
struct Descendant {
    listing: usize,
    /// How many results lie between.
    generation: usize,
}

/// The saved calls of one hash.
#[derive(Debug)]
struct Family {
    /// Unless they have, it does not matter which call gets which.
    has_different_results: bool,
    /// The `results_seen` of the last one that was claimed, and [`Timing::wakes`] then.
    last: Option<(u32, u32)>,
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
        let (first, place, _) = self.listed(hash).next()?;
        let (results_seen, is_alone) = (lineage.peek().copied(), self.listed(hash).nth(1).is_none());
        let is_in_place = results_seen == Some(self.calls[place].results_seen);
        if (is_in_place || is_alone)
            && let Some(found) = wanted(self, first)
        {
            return Some((found, if is_in_place { Choice::InPlace } else { Choice::Clear }));
        }
        let mut twins = std::mem::take(&mut self.twins);
        let descendants = twins.of(self, hash);
        let related = lineage.enumerate().find_map(|(at, mark)| {
            let all = descendants.get_mut(&mark)?;
            while all.pop_front_if(|descendant| self.is_used(descendant.listing)).is_some() {}
            let unused = all.iter().filter(|descendant| !self.is_used(descendant.listing));
            let mut fitting = unused.filter_map(|one| Some((wanted(self, one.listing)?, one.generation)));
            let (found, generation) = fitting.next()?;
            let choice = if at < MARKS && generation == 0 {
                Choice::InPlace
            } else if fitting.next().is_some_and(|(_, other)| other == generation) {
                Choice::Arbitrary
            } else {
                Choice::Clear
            };
            Some((found, choice))
        });
        self.twins = twins;
        related.or_else(|| {
            let mut fitting = self.listed(hash).filter_map(|(listing, ..)| wanted(self, listing));
            let found = fitting.next()?;
            Some((found, fitting.next().map_or(Choice::Clear, |_| Choice::Arbitrary)))
        })
    }

    /// Whether the saved call at `place`, which is being claimed under `hash`, may be another branch's.
    pub(super) fn is_guess(
        &mut self,
        (hash, place): (Digest, usize),
        choice: Choice,
        timing: Timing,
    ) -> bool {
        if !self.twins.families.contains_key(&hash) {
            let outcome = |place: usize| self.calls[place].settlement.as_ref().map(|saved| &saved.outcome);
            if self.listed(hash).nth(1).is_none() {
                return false;
            }
            let has_different_results =
                self.listed(hash).any(|(_, other, _)| outcome(other) != outcome(place));
            self.twins.families.insert(hash, Family { has_different_results, last: None, is_guessed: false });
        }
        let Some(family) = self.twins.families.get_mut(&hash) else { return false };
        let results_seen = self.calls[place].results_seen;
        // Only the order of timers or files tells such calls apart, and a replay does not control that.
        let last = family.last.replace((results_seen, timing.wakes));
        // A stage has no closure, so it does not matter which of several at one point gets which answer.
        let is_raced = choice == Choice::InPlace
            && self.calls[place].call.kind() != NodeKind::Stage
            && last.is_some_and(|last| last.0 == results_seen && last.1 != timing.wakes);
        family.is_guessed |= choice == Choice::Arbitrary || is_raced || timing.is_out_of_step;
        family.is_guessed && family.has_different_results
    }
}

impl Twins {
    fn of(&mut self, saved: &SavedCalls, hash: Digest) -> &mut HashMap<u32, VecDeque<Descendant>> {
        let Self { causes, descendants, .. } = self;
        if causes.is_empty() {
            causes.extend(
                saved
                    .calls
                    .iter()
                    .filter_map(|call| Some((call.settlement.as_ref()?.order + 1, call.results_seen))),
            );
        }
        descendants.entry(hash).or_insert_with(|| {
            let mut by_cause: HashMap<u32, VecDeque<Descendant>> = HashMap::new();
            let mut marks: Vec<_> = saved
                .listed(hash)
                .map(|(listing, place, _)| (listing, saved.calls[place].results_seen))
                .collect();
            for generation in 0..GENERATIONS {
                for &(listing, mark) in &marks {
                    by_cause.entry(mark).or_default().push_back(Descendant { listing, generation });
                }
                marks = marks
                    .into_iter()
                    .filter_map(|(listing, mark)| Some((listing, *causes.get(&mark)?)))
                    .collect();
            }
            by_cause
        })
    }
}
