//! Telling a new call from a changed one, once the body is idle.
//!
//! A call is changed if a saved call of its kind and name, made after the same results, is still unclaimed.
//! [`crate::revision`] says what becomes of it.

use std::collections::HashSet;

use super::call::State;
use super::{Basis, Fit, Saved, SavedCalls, Sought};
use crate::NodeId;
use crate::event::CallSpec;
use crate::message::Usage;
use crate::revision::{MOST_REDONE, OnChange, Revision, Ruling, Stake, rule};
use crate::signature::Facet;

/// A call that matched nothing when it was made.
pub struct Comparison<'a> {
    pub sought: &'a Sought,
    pub basis: Basis,
    /// The saved call that would have been the same, had its result not been stale.
    pub stale: Option<NodeId>,
    pub fit: &'a dyn Fn(&Saved) -> Fit,
}

/// How a call differs from the saved one in its place.
#[derive(Clone, Debug)]
pub struct Change {
    pub saved: Saved,
    /// Whether the prompt, arguments, inputs or question do.
    pub in_call: bool,
    pub in_options: Vec<Facet>,
    pub fit: Fit,
}

#[derive(Debug)]
pub enum Decision {
    New,
    /// It takes over the node of an unfinished call.
    Continue(Saved),
    /// It gets a saved result, as it differs only in what is tolerated or as a person has asked for that.
    Keep(Change),
    /// It runs, and supersedes a saved call and the further turns that followed that.
    Replace(Change, Vec<NodeId>),
}

/// Why the body cannot go on until a person decides.
#[derive(Clone, Debug)]
pub struct Blocked {
    /// Which of the calls, by its place, and how it has changed.
    pub call: usize,
    pub change: Change,
    /// How many other calls have changed.
    pub others: usize,
    pub revision: Option<Revision>,
    /// Set if it is only the number of finished stages that blocks.
    pub cost: Option<Cost>,
    /// Whether it is a `once` tool that has started in another run of the tree.
    pub has_moved: bool,
}

/// The finished stages that a resume is at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// How many it has redone.
    pub redone: u32,
    /// How many have changed now, and what they used.
    pub changed: (u32, Usage),
    /// The same for those that it has yet to come to, which may change with them.
    pub later: (u32, Usage),
}

/// The saved call with which a present one is paired.
#[derive(Clone, Copy)]
struct Pair {
    index: usize,
    matched: Match,
}

#[derive(Clone, Copy, PartialEq)]
enum Match {
    /// They differ only in what is tolerated.
    Alike,
    /// It was made after the same results.
    InPlace,
    /// It is a `once` tool of the same name, whose arguments an edit or a retry may have changed.
    Namesake,
}

impl Change {
    fn of(call: &Comparison, saved: &Saved) -> Self {
        let own = saved.signature.as_deref();
        let hash = saved.hash();
        let same_call = call.sought.signatures().filter(|signature| Some(signature.call) == hash);
        let differences = |signature| own.map(|own| own.differences(signature)).unwrap_or_default();
        let in_options = same_call.map(differences).min_by_key(Vec::len);
        Self {
            saved: saved.clone(),
            in_call: in_options.is_none(),
            in_options: in_options.unwrap_or_else(|| differences(&call.sought.signature)),
            fit: (call.fit)(saved),
        }
    }

    /// Whether the saved result still answers the call.
    pub fn is_tolerated(&self) -> bool {
        // An unfinished conversation may hold an answer that only the former schema accepts.
        let is_tolerated =
            |facet: &Facet| facet.is_tolerated() && (*facet != Facet::Schema || self.saved.stages > 0);
        !self.in_call && self.fit == Fit::Yes && self.in_options.iter().all(is_tolerated)
    }
}

impl SavedCalls {
    /// Decides on all the calls that an idle body has waiting. If any blocks, none is decided.
    ///
    /// `redone` is how many finished stages the revision has had redone, to which this adds.
    pub fn compare(&mut self, calls: &[Comparison], redone: &mut u32) -> Result<Vec<Decision>, Box<Blocked>> {
        // Close matches are paired first, so that a looser match takes no other call's saved one.
        let mut pairs: Vec<_> = calls.iter().map(|call| self.reserve(call, Self::alike)).collect();
        for (call, pair) in calls.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            *pair = self.reserve(call, Self::in_place);
        }
        for (call, pair) in calls.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            *pair = self.reserve(call, Self::namesake);
        }
        let rulings: Vec<_> =
            calls.iter().zip(&pairs).map(|(call, pair)| Some(self.ruling(call, (*pair)?))).collect();
        let checked = self.check(calls, &pairs, &rulings, redone);
        for (call, pair) in calls.iter().zip(&pairs).filter(|_| checked.is_err()) {
            if let (Some(pair), None) = (pair, call.stale) {
                (self.calls[pair.index].state, self.by_name) = (State::Unclaimed, None);
            }
        }
        checked?;
        let decide = |((call, pair), ruling): ((&Comparison, Option<Pair>), _)| match pair.zip(ruling) {
            Some((pair, ruling)) => self.decide(call, pair, ruling),
            None => Decision::New,
        };
        Ok(calls.iter().zip(pairs).zip(rulings).map(decide).collect())
    }

    /// Has nothing block, so that every change that the body comes to is found.
    pub fn rehearse(&mut self) {
        self.revision = Some(Revision { up_to: NodeId(u32::MAX), approval: Some(OnChange::Redo), redone: 0 });
    }

    fn reserve(
        &mut self,
        call: &Comparison,
        find: fn(&mut Self, &Comparison) -> Option<Pair>,
    ) -> Option<Pair> {
        let stale = call.stale.map(|node| Pair { index: self.index_of(node), matched: Match::InPlace });
        stale.or_else(|| find(self, call)).inspect(|pair| self.calls[pair.index].state = State::Reserved)
    }

    fn alike(&mut self, call: &Comparison) -> Option<Pair> {
        let next_turn = call.sought.turn_of().map(|stage| self.next_turn(stage));
        let listed = call.sought.signatures().flat_map(|signature| self.listed(signature.call));
        let index = listed.map(|(_, index, _)| index).find(|&index| {
            let saved = &self.calls[index];
            saved.state == State::Unclaimed
                && next_turn
                    .map_or(call.basis.marks().contains(&saved.results_seen), |next| next == Some(index))
                && Change::of(call, saved).is_tolerated()
        })?;
        Some(Pair { index, matched: Match::Alike })
    }

    fn in_place(&mut self, call: &Comparison) -> Option<Pair> {
        let Comparison { sought, basis, .. } = call;
        let index = match sought.turn_of() {
            Some(stage) => self.next_turn(stage),
            None => {
                let placed = basis.marks().into_iter().find_map(|results_seen| {
                    self.first_unclaimed(sought, results_seen..=results_seen, |_| true)
                });
                // A stage's `results_seen` is not settled until it has a prompt.
                let is_unprompted = |saved: &Saved| {
                    saved.identity == sought.identity && saved.call == CallSpec::Stage { prompt: None }
                };
                let is_stage = matches!(sought.call, CallSpec::Stage { .. });
                placed.or_else(|| {
                    is_stage.then(|| self.first_unclaimed(sought, 0..=u32::MAX, is_unprompted))?
                })
            }
        };
        Some(Pair { index: index?, matched: Match::InPlace })
    }

    fn namesake(&mut self, call: &Comparison) -> Option<Pair> {
        let up_to = self.revision?.up_to;
        if !matches!(call.sought.call, CallSpec::Tool { once: true, .. } | CallSpec::Workflow(_)) {
            return None;
        }
        let has_effect = |saved: &Saved| saved.has_effect && saved.node <= up_to;
        Some(Pair {
            index: self.first_unclaimed(call.sought, 0..=u32::MAX, has_effect)?,
            matched: Match::Namesake,
        })
    }

    fn revision_of(&self, saved: &Saved) -> Option<Revision> {
        self.revision.filter(|revision| saved.node <= revision.up_to)
    }

    fn ruling(&self, call: &Comparison, Pair { index, matched }: Pair) -> Ruling {
        let saved = &self.calls[index];
        let stake = match call.sought.call {
            _ if matched == Match::Alike => return Ruling::Keep,
            _ if saved.has_effect => Stake::Effect,
            _ if !saved.has_results => return Ruling::Run,
            CallSpec::Tool { once: true, .. } => Stake::Effect,
            CallSpec::Tool { .. } => Stake::Nothing,
            _ => Stake::Answer,
        };
        match rule(self.revision_of(saved), stake) {
            // The saved result does not meet the call's schema, so it cannot be kept.
            Ruling::Keep if (call.fit)(saved) == Fit::No => Ruling::Run,
            ruling => ruling,
        }
    }

    /// The saved calls that running a call in place of the one at `index` does away with.
    fn superseded_with(&self, index: usize) -> Vec<usize> {
        match self.calls[index].call {
            CallSpec::Turn { stage, .. } => self.turns_of(stage).collect(),
            _ => std::iter::once(index).chain(self.turns_of(self.calls[index].node)).collect(),
        }
    }

    fn cost_of(&self, indexes: impl Iterator<Item = usize>) -> (u32, Usage) {
        let (mut stages, mut usage) = (0, Usage::default());
        for saved in indexes.map(|index| &self.calls[index]).filter(|saved| saved.stages > 0) {
            stages += saved.stages;
            usage += saved.usage;
        }
        (stages, usage)
    }

    fn check(
        &self,
        calls: &[Comparison],
        pairs: &[Option<Pair>],
        rulings: &[Option<Ruling>],
        redone: &mut u32,
    ) -> Result<(), Box<Blocked>> {
        let ruled = |wanted| {
            let all = pairs.iter().zip(rulings).enumerate();
            all.filter_map(move |(call, (pair, ruling))| {
                Some((call, pair.filter(|_| *ruling == Some(wanted))?.index))
            })
        };
        let blocked = |(call, index): (usize, usize), others, cost| {
            let saved = &self.calls[index];
            let (change, revision) = (Change::of(&calls[call], saved), self.revision_of(saved));
            Err(Box::new(Blocked { call, change, others, revision, cost, has_moved: false }))
        };
        if let Some(first) = ruled(Ruling::Block).next() {
            return blocked(first, ruled(Ruling::Block).count() - 1, None);
        }
        for (call, comparison) in calls.iter().enumerate().filter(|&(call, _)| pairs[call].is_none()) {
            if let Some(saved) = self.moved_effect(comparison.sought) {
                let (change, revision) = (Change::of(comparison, saved), self.revision);
                let moved = Blocked { call, change, others: 0, revision, cost: None, has_moved: true };
                return Err(Box::new(moved));
            }
        }
        let costly: Vec<_> = ruled(Ruling::Run).filter(|&(_, index)| self.calls[index].stages > 0).collect();
        let lost: HashSet<_> = costly.iter().flat_map(|&(_, index)| self.superseded_with(index)).collect();
        let changed = self.cost_of(lost.iter().copied());
        let is_usual = self.revision.is_some_and(|revision| revision.approval == Some(OnChange::Usual));
        if let Some(&first) = costly.first().filter(|_| is_usual && *redone + changed.0 > MOST_REDONE) {
            let is_later = |index: &usize| self.calls[*index].is_unreached() && !lost.contains(index);
            let later = self.cost_of((0..self.calls.len()).filter(is_later));
            return blocked(first, costly.len() - 1, Some(Cost { redone: *redone, changed, later }));
        }
        *redone += changed.0;
        Ok(())
    }

    fn decide(&mut self, call: &Comparison, Pair { index, matched }: Pair, ruling: Ruling) -> Decision {
        let change = Change::of(call, &self.calls[index]);
        let Saved { is_blank, identity, ref settlement, .. } = change.saved;
        if ruling == Ruling::Keep || (is_blank && identity == call.sought.identity) {
            self.claim(index);
            // A finished result can serve both this call and its original one. An unfinished node serves only one.
            if settlement.is_some() {
                return Decision::Keep(change);
            }
            self.unlist(index);
            return Decision::Continue(change.saved);
        }
        if matched == Match::Namesake {
            (self.calls[index].state, self.by_name) = (State::Unclaimed, None);
            return Decision::New;
        }
        if call.sought.turn_of().is_some() {
            let turns = self.superseded_with(index);
            turns.iter().for_each(|&turn| _ = self.set_state(turn, State::Superseded));
            return Decision::Replace(change, turns[1..].iter().map(|&turn| self.calls[turn].node).collect());
        }
        let asks_the_same = !change.in_call && change.in_options.is_empty();
        self.set_state(index, if asks_the_same { State::Superseded } else { State::Displaced });
        self.displace_predecessors(index);
        Decision::Replace(change, Vec::new())
    }
}
