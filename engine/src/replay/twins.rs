//! Telling apart saved calls that ask the same, such as one question that each branch of a body puts.
//!
//! Each goes to the call that the same results have led to.

use std::collections::{HashMap, VecDeque};

use super::SavedCalls;
use crate::Digest;

/// How many results back the lineages of two calls are compared.
pub(super) const GENERATIONS: usize = 8;

/// Made on first need, as an unchanged body makes its calls in their saved order.
#[derive(Debug, Default)]
pub(super) struct Twins {
    /// The `saw` of each result's call, by the `saw` of the calls that followed the result.
    causes: HashMap<u32, u32>,
    /// For each hash, its listings under each result that led to them, the nearest first.
    descendants: HashMap<Digest, HashMap<u32, VecDeque<usize>>>,
}

impl SavedCalls {
    /// The listing under `hash` that is `wanted`, and shares the latest result with `lineage`.
    pub(super) fn nearest<T>(
        &mut self,
        hash: Digest,
        lineage: impl Iterator<Item = u32>,
        wanted: impl Fn(&Self, usize) -> Option<T>,
    ) -> Option<T> {
        let mut lineage = lineage.peekable();
        let (first, place, _) = self.listed(hash).next()?;
        let is_in_place = lineage.peek() == Some(&self.calls[place].saw);
        if (is_in_place || self.listed(hash).nth(1).is_none())
            && let Some(found) = wanted(self, first)
        {
            return Some(found);
        }
        let mut twins = std::mem::take(&mut self.twins);
        let descendants = twins.of(self, hash);
        let related = lineage.find_map(|mark| {
            let listings = descendants.get_mut(&mark)?;
            while listings.pop_front_if(|listing| self.is_used(*listing)).is_some() {}
            listings
                .iter()
                .filter(|&&listing| !self.is_used(listing))
                .find_map(|&listing| wanted(self, listing))
        });
        self.twins = twins;
        related.or_else(|| self.listed(hash).find_map(|(listing, ..)| wanted(self, listing)))
    }
}

impl Twins {
    fn of(&mut self, saved: &SavedCalls, hash: Digest) -> &mut HashMap<u32, VecDeque<usize>> {
        let Self { causes, descendants } = self;
        if causes.is_empty() {
            causes.extend(
                saved.calls.iter().filter_map(|call| Some((call.settlement.as_ref()?.order + 1, call.saw))),
            );
        }
        descendants.entry(hash).or_insert_with(|| {
            let mut by_cause: HashMap<u32, VecDeque<usize>> = HashMap::new();
            let mut generation: Vec<_> =
                saved.listed(hash).map(|(listing, place, _)| (listing, saved.calls[place].saw)).collect();
            for _ in 0..GENERATIONS {
                generation
                    .iter()
                    .for_each(|&(listing, mark)| by_cause.entry(mark).or_default().push_back(listing));
                generation = generation
                    .into_iter()
                    .filter_map(|(listing, mark)| Some((listing, *causes.get(&mark)?)))
                    .collect();
            }
            by_cause
        })
    }
}
