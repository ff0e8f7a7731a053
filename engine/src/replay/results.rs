//! Handing a body its results in the order that it first had them, and knowing which it has had.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::NodeId;
use crate::event::Outcome;
use crate::readings::Readings;
use crate::tree::Tree;

/// How many results back a lineage goes, and how many marks it has for each.
pub(super) const GENERATIONS: usize = 8;
pub(super) const MARKS: usize = 3;

/// A node's outcome, as its run's body gets it.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub node: NodeId,
    pub name: Arc<str>,
    /// Its place in its run's log.
    pub order: u32,
    pub attempts: u32,
    pub outcome: Outcome,
    /// Whether it was saved before this body started.
    pub replayed: bool,
    /// The value of [`Tree::claims`] when it settled.
    pub claim: u32,
    /// From when and until when it was at work.
    pub worked: (u64, u64),
    /// If its call was redone: the call that it last replaced, that one's order, and the first version's order.
    replaces: Option<(NodeId, u32, u32)>,
}

/// The results after which a call is made, in each way that a saved call's `results_seen` could name them.
///
/// An edit adds results, so the calls after it have seen more than their saved counterparts had. To pair them
/// still, a redone result counts as the one that it replaces, and an added call's result is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Basis {
    /// How much of the log the body has seen, which is what its new calls save.
    pub seen: u32,
    /// The same, had no call been redone or added.
    saved_seen: u32,
    /// As `saved_seen`, but counting only the last result, for a branch that a redone call has delayed.
    last: u32,
}

/// One result that the body has been handed.
#[derive(Clone, Copy, Debug, Default)]
struct HandedResult {
    node: NodeId,
    replaces: Option<NodeId>,
    basis: Basis,
    /// The `results_seen` of the calls that followed it, those that it replaces, and the earliest of those.
    marks: [u32; MARKS],
    /// The position at which its call was made.
    made_at: u32,
    /// The last of the results that led to it, itself included, that is replayed and is no redone stage.
    saved_cause: NodeId,
    /// Whether a tool has run since that, on the way to it.
    follows_fresh_tool: bool,
}

/// The result of a redone tool, or any that the body got before an older saved result.
#[derive(Clone, Debug)]
pub struct FreshResult {
    pub name: Arc<str>,
    /// The value of [`Tree::claims`] when it settled.
    pub claim: u32,
    /// Whether it is the value of a tool that ran in the place of another, or of one that had failed.
    pub is_redone_tool: bool,
    pub is_retried_tool: bool,
}

/// `W` is whatever the caller uses to find who waits for a result.
#[derive(Debug)]
pub struct ResultQueue<W> {
    /// The orders of the saved results that the body has not asked for.
    unasked: BTreeSet<u32>,
    /// By order, and then by arrival: one result can be kept for two calls.
    ready: BTreeMap<(u32, u32), (W, Settlement)>,
    offered: u32,
    /// A *position* is an index here. The first stands for the body's start.
    delivered: Vec<HandedResult>,
    /// By position.
    fresh_results: HashMap<u32, FreshResult>,
    last_saved: NodeId,
    /// By the result that they followed.
    readings: HashMap<NodeId, Readings>,
    /// The first position whose readings have been neither given nor passed over.
    unread_from: usize,
    /// The saved random values that the body has had. An edit can save one under two positions, and it is given once.
    drawn: HashSet<u64>,
}

impl Settlement {
    /// The settlement of `id`, if it has settled.
    pub fn of(tree: &Tree, id: NodeId, replayed: bool) -> Option<Self> {
        let node = &tree[id];
        let (outcome, ended) = (node.outcome.clone()?, node.ended_at?);
        let reopened = tree.reopened_at.filter(|&at| at <= ended);
        let began = node.started_at.max(reopened).unwrap_or(ended);
        let latest = tree.predecessors(id).next().zip(tree.predecessors(id).last());
        let reentered =
            node.provenance.as_ref().and_then(|known| known.first_order).map(|first| (id, first, first));
        Some(Self {
            node: id,
            name: node.name.clone(),
            order: node.order,
            attempts: node.attempts,
            outcome,
            replayed,
            claim: node.settled_in,
            worked: (began, ended),
            replaces: latest
                .map(|(latest, first)| (latest, tree[latest].order, tree[first].order))
                .or(reentered),
        })
    }

    /// Whether it is the answer of a stage that was made in the place of a changed one.
    pub fn is_redone_stage(&self) -> bool {
        self.replaces.is_some() && matches!(self.outcome, Outcome::Answer(_))
    }
}

impl Basis {
    pub(super) fn marks(self) -> [u32; 3] {
        [self.last, self.saved_seen, self.seen]
    }
}

impl<W> ResultQueue<W> {
    pub(super) fn of(tree: &Tree, run: NodeId) -> Self {
        let state = tree.run(run);
        let settled =
            state.nodes.iter().map(|&id| &tree[id]).filter(|node| node.is_authored() && node.is_settled());
        Self {
            unasked: settled.map(|node| node.order).collect(),
            ready: BTreeMap::new(),
            offered: 0,
            delivered: vec![HandedResult::default()],
            fresh_results: HashMap::new(),
            last_saved: state.nodes.last().copied().unwrap_or(NodeId::ROOT),
            readings: state.readings.clone(),
            unread_from: 0,
            drawn: HashSet::new(),
        }
    }

    /// Queues a result that the body has asked for, saved or new.
    pub fn offer(&mut self, waiter: W, settlement: Settlement) {
        self.unasked.remove(&settlement.order);
        self.offered += 1;
        self.ready.insert((settlement.order, self.offered), (waiter, settlement));
    }

    /// The earliest result that has been asked for. A body that is still busy might yet ask for an
    /// earlier one, so it gets nothing while there is such a one.
    ///
    /// `made_at` gives the position at which a waiter's call was made.
    pub fn release(&mut self, body_is_idle: bool, made_at: fn(&W) -> u32) -> Option<(W, Settlement)> {
        let (_, next) = self.can_release(body_is_idle).then(|| self.ready.pop_first())??;
        let Settlement { node, order, replaces, claim, ref outcome, .. } = next.1;
        let mut basis = self.basis(self.position());
        basis.seen = basis.seen.max(order + 1);
        let stands_for = replaces.map(|(_, latest, first)| (latest, first));
        if let Some((latest, first)) = stands_for.or((node <= self.last_saved).then_some((order, order))) {
            (basis.last, basis.saved_seen) = (latest + 1, basis.saved_seen.max(first + 1));
        }
        let (latest, first) = stands_for.unwrap_or((order, order));
        let (made_at, is_value) = (made_at(&next.0), matches!(outcome, Outcome::Value(_)));
        let overtakes = self.unasked.first().is_some_and(|&earlier| earlier < order);
        let before = self.delivered[made_at as usize];
        let (saved_cause, follows_fresh_tool) = if next.1.replayed && (is_value || replaces.is_none()) {
            (node, false)
        } else {
            (before.saved_cause, before.follows_fresh_tool || is_value)
        };
        self.delivered.push(HandedResult {
            node,
            replaces: replaces.map(|(node, ..)| node),
            basis,
            marks: [order + 1, latest + 1, first + 1],
            made_at,
            saved_cause,
            follows_fresh_tool,
        });
        let (is_redone_tool, is_retried_tool) =
            (is_value && replaces.is_some(), is_value && next.1.attempts > 1);
        if is_redone_tool || overtakes {
            let fresh_result =
                FreshResult { name: next.1.name.clone(), claim, is_redone_tool, is_retried_tool };
            self.fresh_results.insert(self.position(), fresh_result);
        }
        Some(next)
    }

    /// The order of the next result, if that was saved before this body started.
    pub fn next_saved(&self) -> Option<u32> {
        self.ready.values().next().filter(|(_, next)| next.replayed).map(|(_, next)| next.order)
    }

    /// What led to a call at `position`, each as a `results_seen`: the last result, the one that led to its call, and so on.
    pub fn lineage(&self, position: u32) -> impl Iterator<Item = u32> {
        let earlier = |&at: &u32| (at > 0).then(|| self.delivered[at as usize].made_at);
        let positions = std::iter::successors(Some(position), earlier).take(GENERATIONS);
        positions.flat_map(|at| self.delivered[at as usize].marks)
    }

    /// The last result at `position`, if it has replaced a saved one or overtaken one.
    pub fn fresh_result(&self, position: u32) -> Option<&FreshResult> {
        self.fresh_results.get(&position)
    }

    /// The last replayed result that led to a call at `position`, or the root, and whether a tool has run since.
    pub fn saved_cause(&self, position: u32) -> (NodeId, bool) {
        let delivered = &self.delivered[position as usize];
        (delivered.saved_cause, delivered.follows_fresh_tool)
    }

    /// The least `results_seen` that a call which needs the result at `position` can have been saved with.
    pub fn least_results_seen(&self, position: u32) -> u32 {
        let delivered = &self.delivered[position as usize];
        delivered.marks.into_iter().fold(delivered.basis.last, u32::min)
    }

    pub fn can_release(&self, body_is_idle: bool) -> bool {
        let overtakes = |next: u32| self.unasked.first().is_some_and(|&earlier| earlier < next);
        self.ready.first_key_value().is_some_and(|(&(next, _), _)| body_is_idle || !overtakes(next))
    }

    /// Gives up the waiters of a body that will get no more results.
    pub fn abandon(&mut self) -> Vec<W> {
        std::mem::take(&mut self.ready).into_values().map(|(waiter, _)| waiter).collect()
    }

    /// How many results the body has been handed.
    pub fn position(&self) -> u32 {
        self.delivered.len() as u32 - 1
    }

    pub fn basis(&self, position: u32) -> Basis {
        self.delivered[position as usize].basis
    }

    /// The result that the body had last been handed at `position`. The root stands for none.
    pub fn last_at(&self, position: u32) -> NodeId {
        self.delivered[position as usize].node
    }

    pub fn has_readings(&self) -> bool {
        !self.readings.is_empty()
    }

    /// What the body read at `position` before, and whether that is saved under this very position.
    ///
    /// While it `is_replaying`, readings outlast a redone, retried or added call before them. Otherwise each
    /// later call that has them in it would differ, and be paid for again.
    pub fn readings(&mut self, position: u32, is_replaying: bool) -> (Readings, bool) {
        let (mut readings, are_saved) = self.take_readings(position as usize, is_replaying);
        readings.random.retain(|&value| self.drawn.insert(value));
        (readings, are_saved)
    }

    fn take_readings(&mut self, position: usize, is_replaying: bool) -> (Readings, bool) {
        let from = std::mem::replace(&mut self.unread_from, position + 1).min(position);
        if let Some(own) = self.readings.remove(&self.delivered[position].node) {
            return (own, true);
        }
        let passed = self.delivered[from..=position].iter().filter(|_| is_replaying);
        let mut anchors = passed.flat_map(|delivered| delivered.replaces.into_iter().chain([delivered.node]));
        (anchors.find_map(|anchor| self.readings.remove(&anchor)).unwrap_or_default(), false)
    }
}
