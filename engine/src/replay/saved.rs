//! The calls that a body made before, and finding the one that is the same as a present call.
//!
//! Calls that ask the same need more. `twins` chooses among several saved ones, `loops` keeps a retried round of
//! a loop from taking a later round's, and `rivals` notices when another branch may own the one that was chosen.

mod loops;
mod rivals;
mod twins;

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use self::rivals::Claims;
pub use self::rivals::Timing;
use self::twins::Twins;
use super::call::{Fit, Saved, Sought, State};
use super::results::FreshResult;
use crate::event::{CallSpec, Outcome, StageAnswer};
use crate::revision::Revision;
use crate::signature::Signature;
use crate::tree::Tree;
use crate::{Digest, NodeId, NodeKind};

#[derive(Debug)]
pub enum SavedMatch {
    Same(Saved),
    /// The same, but it had been superseded.
    Reinstated(Saved),
    /// The saved call with this id is the same, but its result is stale.
    Stale(NodeId),
    Nothing,
}

/// One signature under which a saved call is found. Those with one hash form a list, earliest first.
#[derive(Debug)]
struct SignatureEntry {
    index: usize,
    /// Unless it has no options, or format 1 did not save them.
    signature: Option<Arc<Signature>>,
    is_used: bool,
    next: Option<usize>,
}

/// The `results_seen` and index of the calls of each kind and name.
pub(super) type CallsByName = HashMap<(NodeKind, Arc<str>), BTreeSet<(u32, usize)>>;

/// The saved calls of one run.
#[derive(Debug)]
pub struct SavedCalls {
    /// In the order of their ids.
    pub(super) calls: Vec<Saved>,
    listings: Vec<SignatureEntry>,
    first_listing: HashMap<Digest, usize>,
    /// The further turns of each stage that have not been claimed, in order.
    turns: HashMap<NodeId, VecDeque<usize>>,
    /// The stages that wrote each output, by the hash of its path, if any may be redone.
    writers: HashMap<Digest, Vec<usize>>,
    /// Made on first need, as an unchanged body has none.
    pub(super) by_name: Option<CallsByName>,
    twins: Twins,
    /// The hashes of the calls that a retried round of a loop has run anew, leaving the saved ones to later rounds.
    added: HashSet<Digest>,
    claims: Claims,
    /// The index of each result's call, by the `results_seen` of the calls that followed it. Made on first need.
    causes: OnceCell<HashMap<u32, usize>>,
    /// A stack of the calls that the body may not have made again yet, with the earliest on top.
    expected: Vec<usize>,
    /// After an edit or a retry, the `once` tools that had started, each with its own place or its child run's.
    pub(super) effects: Vec<(usize, Saved)>,
    pub(super) inherited_effects: Vec<Saved>,
    /// The highest ordinal of each identity.
    ordinals: foldhash::HashMap<Digest, u32>,
    unclaimed: usize,
    /// The identities of the calls that have been displaced.
    displaced: HashSet<Digest>,
    pub(super) revision: Option<Revision>,
}

impl SavedCalls {
    pub(super) fn of(tree: &Tree, run: NodeId) -> Self {
        let ids = tree.run(run).nodes.iter().copied().filter(|&id| tree[id].is_authored());
        let calls: Vec<_> = ids.map(|id| Saved::of(tree, id)).collect();
        let mut all = Self {
            listings: Vec::with_capacity(calls.len()),
            first_listing: HashMap::with_capacity(calls.len()),
            turns: HashMap::new(),
            writers: HashMap::new(),
            by_name: None,
            twins: Twins::default(),
            added: HashSet::new(),
            claims: Claims::default(),
            causes: OnceCell::new(),
            expected: Vec::new(),
            effects: Vec::new(),
            inherited_effects: Vec::new(),
            ordinals: calls.iter().map(|call| (call.identity, tree[call.node].key.ordinal)).collect(),
            unclaimed: calls.iter().filter(|call| call.state == State::Unclaimed).count(),
            displaced: HashSet::new(),
            revision: tree.revision(run).filter(|_| !calls.is_empty()),
            calls,
        };
        // A redone call comes where the one that it replaces did, among others that ask the same.
        let mut indexes: Vec<_> = (0..all.calls.len()).collect();
        let first_id = |id| tree.predecessors(id).last().unwrap_or(id);
        indexes.sort_by_key(|&index| first_id(all.calls[index].node));
        for index in indexes.into_iter().rev() {
            let call = &all.calls[index];
            let (id, hash, own) = (call.node, call.hash(), call.signature.clone());
            if let (CallSpec::Turn { stage, .. }, State::AwaitingStage) = (&call.call, call.state) {
                all.turns.entry(*stage).or_default().push_front(index);
            }
            if let Some(path) = all.revision.and_then(|_| tree[id].provenance.as_ref()?.output) {
                all.writers.entry(path).or_default().push(index);
            }
            hash.into_iter().for_each(|hash| all.list(hash, index, own.clone()));
            for other in tree[id].provenance.iter().flat_map(|known| &known.kept_for) {
                all.list(other.call, index, Some(other.clone()));
            }
            if all.calls[index].has_effect && all.revision.is_some_and(|revision| id <= revision.up_to) {
                let tools = tree
                    .with_calls_below(id)
                    .into_iter()
                    .filter(|&id| tree[id].call.kind() == NodeKind::Tool);
                let started = tools.map(|id| Saved::of(tree, id)).filter(|tool| tool.has_effect);
                all.effects.extend(started.map(|tool| (index, tool)));
            }
        }
        // Once a call has been replaced, the saved order is no longer one that any body had.
        if all.calls.iter().all(|call| call.state != State::Superseded) {
            all.expected
                .extend((0..all.calls.len()).rev().filter(|&index| all.calls[index].hash().is_some()));
            all.expected.sort_by_key(|&index| std::cmp::Reverse(all.calls[index].results_seen));
        }
        all
    }

    fn list(&mut self, hash: Digest, index: usize, signature: Option<Arc<Signature>>) {
        let next = self.first_listing.insert(hash, self.listings.len());
        self.listings.push(SignatureEntry { index, signature, is_used: false, next });
    }

    /// The unused listings under `hash`, each with its call's place and its signature.
    pub(super) fn listed(&self, hash: Digest) -> impl Iterator<Item = (usize, usize, Option<&Signature>)> {
        let all = std::iter::successors(self.first_listing.get(&hash).copied(), |&at| self.listings[at].next);
        all.map(|at| (at, &self.listings[at]))
            .filter(|(_, listing)| !listing.is_used)
            .map(|(at, listing)| (at, listing.index, listing.signature.as_deref()))
    }

    pub(super) fn is_used(&self, listing: usize) -> bool {
        self.listings[listing].is_used
    }

    /// Claims the saved call that is the same as `sought`. Its [lineage](super::ResultQueue::lineage) decides among several.
    pub fn find<L: Iterator<Item = u32>>(
        &mut self,
        sought: &Sought,
        (lineage, last, is_out_of_step): (impl Fn() -> L, Option<&FreshResult>, bool),
        fit: impl Fn(&Saved) -> Fit,
    ) -> SavedMatch {
        if self.calls.is_empty() {
            return SavedMatch::Nothing;
        }
        let next_turn = sought.turn_of().map(|stage| self.next_turn(stage));
        let (added_round, passed_over) = (last.filter(|last| self.is_added_round(last)), Cell::new(None));
        let same = sought.signatures().filter_map(|wanted| {
            self.nearest(wanted.call, lineage(), |all, listing| {
                let SignatureEntry { index, ref signature, .. } = all.listings[listing];
                let saved = &all.calls[index];
                let is_same = matches!(saved.state, State::Unclaimed | State::Claimed | State::Displaced)
                    && next_turn.is_none_or(|next| next == Some(index))
                    && signature.as_ref().is_none_or(|signature| signature.facets == wanted.facets);
                if is_same && added_round.is_some_and(|last| all.is_of_later_round(index, last)) {
                    passed_over.set(Some(wanted.call));
                    return None;
                }
                let fit = is_same.then(|| fit(saved)).filter(|&fit| fit != Fit::No)?;
                Some((index, Some((wanted.call, listing)), fit))
            })
        });
        let (same, choice) = same.min_by_key(|&((index, ..), _)| index).unzip();
        let Some((index, listing, mut fit)) = same.or_else(|| self.find_by_name(sought, fit)) else {
            passed_over.get().into_iter().for_each(|hash| _ = self.added.insert(hash));
            return SavedMatch::Nothing;
        };
        let (node, state) = (self.calls[index].node, self.calls[index].state);
        let mut is_guess = last.is_some_and(|last| self.is_of_later_round(index, last));
        if let Some(((hash, _), choice)) = listing.zip(choice) {
            // An added round has written the files that the saved call read, for a call of its own.
            if fit == Fit::Stale && self.added.contains(&hash) {
                (fit, is_guess) = (Fit::Yes, true);
            }
            self.note_if_added(hash, index);
            is_guess |= self.is_guess((hash, index), choice, is_out_of_step);
        }
        if fit == Fit::Stale && state != State::Unclaimed {
            return SavedMatch::Nothing;
        }
        listing.into_iter().for_each(|(hash, listing)| self.use_up(hash, listing));
        if fit == Fit::Stale {
            self.calls[index].state = State::Reserved;
            return SavedMatch::Stale(node);
        }
        self.claim(index);
        if listing.is_none() {
            self.unlist(index);
        }
        let saved = Saved { is_guess, ..self.calls[index].clone() };
        if state == State::Displaced { SavedMatch::Reinstated(saved) } else { SavedMatch::Same(saved) }
    }

    fn find_by_name<T>(
        &mut self,
        sought: &Sought,
        fit: impl Fn(&Saved) -> Fit,
    ) -> Option<(usize, Option<T>, Fit)> {
        if !sought.matches_by_name || !self.has_unclaimed() {
            return None;
        }
        let is_old = |saved: &Saved| saved.signature.is_none() && saved.identity == sought.identity;
        let index = self.first_unclaimed(sought, 0..=u32::MAX, is_old)?;
        Some((index, None, fit(&self.calls[index]))).filter(|(.., fit)| *fit != Fit::No)
    }

    /// Keeps any later call from finding the one at `index` by its own signature.
    pub(super) fn unlist(&mut self, index: usize) {
        let Some(hash) = self.calls[index].hash() else { return };
        let own = self.listed(hash).find(|&(_, listed, _)| listed == index).map(|(listing, ..)| listing);
        own.into_iter().for_each(|listing| self.use_up(hash, listing));
    }

    fn use_up(&mut self, hash: Digest, listing: usize) {
        self.listings[listing].is_used = true;
        let first = self.listed(hash).next().map(|(first, ..)| first);
        match first {
            Some(first) => self.first_listing.insert(hash, first),
            None => self.first_listing.remove(&hash),
        };
    }

    pub(super) fn claim(&mut self, index: usize) {
        let before = self.set_state(index, State::Claimed);
        if before == State::Claimed {
            return;
        }
        for turn in self.turns.get(&self.calls[index].node).into_iter().flatten() {
            (self.calls[*turn].state, self.unclaimed) = (State::Unclaimed, self.unclaimed + 1);
        }
        self.displace_predecessors(index);
    }

    /// Lets the calls in whose place the one at `index` was made be reinstated.
    pub(super) fn displace_predecessors(&mut self, mut index: usize) {
        while let Some(earlier) = self.calls[index].replaces {
            index = self.index_of(earlier);
            // The conversation has been rewound past a superseded turn.
            if self.calls[index].state == State::Superseded
                && !matches!(self.calls[index].call, CallSpec::Turn { .. })
            {
                self.set_state(index, State::Displaced);
            }
        }
    }

    /// Gives the call at `index` another state, and says which it had.
    pub(super) fn set_state(&mut self, index: usize, state: State) -> State {
        let before = std::mem::replace(&mut self.calls[index].state, state);
        if state == State::Displaced {
            self.displaced.insert(self.calls[index].identity);
        }
        if matches!(before, State::Unclaimed | State::Reserved) {
            self.unclaimed -= 1;
            if let CallSpec::Turn { stage, .. } = self.calls[index].call {
                self.turns.get_mut(&stage).map(VecDeque::pop_front);
            }
        }
        before
    }

    pub(super) fn index_of(&self, node: NodeId) -> usize {
        self.calls.partition_point(|call| call.node < node)
    }

    pub fn all(&self) -> impl Iterator<Item = &Saved> {
        self.calls.iter()
    }

    pub fn get(&self, node: NodeId) -> Option<&Saved> {
        self.calls.get(self.index_of(node)).filter(|saved| saved.node == node)
    }

    /// Whether `node` is a saved call that the body has yet to make again.
    pub fn is_unreached(&self, node: NodeId) -> bool {
        self.get(node).is_some_and(Saved::is_unreached)
    }

    /// The call whose result was the last that a saved call with this `results_seen` followed.
    pub(super) fn cause_of(&self, results_seen: u32) -> Option<&Saved> {
        let causes = self.causes.get_or_init(|| {
            let all = self.calls.iter().enumerate();
            all.filter_map(|(index, call)| Some((call.settlement.as_ref()?.order + 1, index))).collect()
        });
        causes.get(&results_seen).map(|&index| &self.calls[index])
    }

    /// The first further turn of `stage` that the body has yet to make again.
    pub fn unreached_turn(&self, stage: NodeId) -> Option<NodeId> {
        self.next_turn(stage).map(|index| self.calls[index].node)
    }

    /// If an edit may have removed the next turn of `stage`: its result's order, and the last node before the edit.
    pub fn removed_turn(&self, stage: NodeId) -> Option<(u32, NodeId)> {
        Some((self.calls[self.next_turn(stage)?].settlement.as_ref()?.order, self.revision?.up_to))
    }

    /// Whether the body has yet to make a call that it had made before it got the result with this `order`.
    pub fn expects_call_before(&mut self, order: u32) -> bool {
        let calls = &self.calls;
        while self.expected.pop_if(|index| !calls[*index].is_unreached()).is_some() {}
        self.expected.last().is_some_and(|&index| calls[index].results_seen <= order)
    }

    /// For how many milliseconds the body first waited outside `ctx` between that call and the same call before it,
    /// as a loop that polls does. It is 0 if the call came straight after a result.
    pub fn wait_before_expected_call(&self) -> u64 {
        /// A body that takes longer over a result has awaited something.
        const PROMPT_MS: u64 = 100;
        /// How far back to look, so that a wide run costs little.
        const MOST_BETWEEN: usize = 1000;
        let Some((call, earlier)) = self.expected.last().and_then(|&at| self.calls[..=at].split_last())
        else {
            return 0;
        };
        let since = |other: &Saved| Some(call.made_at.saturating_sub(other.settlement.as_ref()?.worked.1));
        let has_waited = self.cause_of(call.results_seen).and_then(since).is_some_and(|ms| ms > PROMPT_MS);
        let twin = earlier.iter().rev().take(MOST_BETWEEN).find(|other| other.identity == call.identity);
        twin.filter(|_| has_waited).and_then(since).unwrap_or(0)
    }

    pub(super) fn next_turn(&self, stage: NodeId) -> Option<usize> {
        self.turns_of(stage).next()
    }

    pub(super) fn turns_of(&self, stage: NodeId) -> impl Iterator<Item = usize> {
        self.turns.get(&stage).into_iter().flatten().copied()
    }

    /// The first unclaimed call of `sought`'s kind and name that is `wanted`, and whose `results_seen` is in `range`.
    pub(super) fn first_unclaimed(
        &mut self,
        sought: &Sought,
        range: std::ops::RangeInclusive<u32>,
        wanted: impl Fn(&Saved) -> bool,
    ) -> Option<usize> {
        let calls = &self.calls;
        let families = self.by_name.get_or_insert_with(|| {
            let mut families = CallsByName::new();
            for (index, saved) in calls.iter().enumerate() {
                if saved.state == State::Unclaimed && !matches!(saved.call, CallSpec::Turn { .. }) {
                    families
                        .entry((saved.call.kind(), saved.name.clone()))
                        .or_default()
                        .insert((saved.results_seen, index));
                }
            }
            families
        });
        let (family, mut gone) = (families.get_mut(&(sought.call.kind(), sought.name.clone()))?, Vec::new());
        let members = family.range((*range.start(), 0)..=(*range.end(), usize::MAX)).copied();
        let mut unclaimed = members.filter(|&member| {
            let is_unclaimed = calls[member.1].state == State::Unclaimed;
            gone.extend((!is_unclaimed).then_some(member));
            is_unclaimed
        });
        let found = unclaimed.find(|&(_, index)| wanted(&calls[index]));
        gone.iter().for_each(|member| _ = family.remove(member));
        found.map(|(_, index)| index)
    }

    /// Whether a saved call of the kind and name of `sought` is unclaimed, or could be reinstated.
    pub fn has_namesake(&mut self, sought: &Sought) -> bool {
        self.displaced.contains(&sought.identity)
            || (self.has_unclaimed() && self.first_unclaimed(sought, 0..=u32::MAX, |_| true).is_some())
    }

    /// Whether the body made calls before that it has not made again.
    pub fn has_unclaimed(&self) -> bool {
        self.unclaimed > 0
    }

    /// Those calls, oldest first.
    pub fn unclaimed(&self) -> impl Iterator<Item = &Saved> {
        self.calls.iter().filter(|saved| saved.state == State::Unclaimed)
    }

    /// The answers that stages which the body has yet to come to have saved under the path with this hash.
    pub fn later_answers(&self, path: Digest) -> impl Iterator<Item = &StageAnswer> {
        let writers = self.writers.get(&path).into_iter().flatten().map(|&index| &self.calls[index]);
        writers.filter(|saved| saved.is_unreached()).filter_map(|saved| match saved.outcome()? {
            Outcome::Answer(answer) => Some(&**answer),
            _ => None,
        })
    }

    /// The revision that the body has yet to catch up with.
    pub fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// Says once that the body has caught up with a revision.
    pub fn catch_up(&mut self) -> bool {
        !self.has_unclaimed() && self.revision.take().is_some()
    }

    /// The ordinal of a new call of this identity.
    pub fn next_ordinal(&mut self, identity: Digest) -> u32 {
        *self.ordinals.entry(identity).and_modify(|ordinal| *ordinal += 1).or_insert(1)
    }
}
