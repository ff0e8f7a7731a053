//! Which waiting node starts next.
//!
//! A stage first needs room under its [`ConcurrencyLimit`], which is its run's or its `parallel` call's own, and
//! then room under the cap on the whole tree. Both are given in order of arrival.

use std::collections::VecDeque;

use crate::{NodeId, NodeMap};

/// Stages that share a limit on how many run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConcurrencyLimit {
    /// Tells apart the limits of one run.
    pub number: u32,
    pub width: u32,
}

type LimitId = (NodeId, u32);

#[derive(Debug, Default)]
struct Occupancy {
    inside: u32,
    waiting: VecDeque<(NodeId, u64)>,
}

#[derive(Debug)]
struct Entrant {
    limit: LimitId,
    /// A node that leaves is not removed from its queue. This number tells such a stale entry from its new one.
    ticket: u64,
    is_within_limit: bool,
    running: bool,
}

#[derive(Debug, Default)]
pub(super) struct Slots {
    limits: foldhash::HashMap<LimitId, Occupancy>,
    entrants: NodeMap<Entrant>,
    /// Stages that are within their limit and wait for the cap.
    ready: VecDeque<(NodeId, u64)>,
    /// Nodes that need no slot.
    free: VecDeque<NodeId>,
    /// Nodes whose turn came while their child run was paused.
    aside: Vec<NodeId>,
    running: u32,
    tickets: u64,
}

impl Slots {
    pub fn enter(&mut self, node: NodeId, run: NodeId, limit: Option<ConcurrencyLimit>) {
        let Some(ConcurrencyLimit { number, width }) = limit else {
            return self.free.push_back(node);
        };
        self.leave(node);
        self.tickets += 1;
        let occupancy = self.limits.entry((run, number)).or_default();
        let is_within_limit = occupancy.inside < width.max(1);
        occupancy.inside += u32::from(is_within_limit);
        if is_within_limit { &mut self.ready } else { &mut occupancy.waiting }
            .push_back((node, self.tickets));
        self.entrants.insert(
            node,
            Entrant { limit: (run, number), ticket: self.tickets, is_within_limit, running: false },
        );
    }

    /// Gives up whatever `node` holds or waits for.
    pub fn leave(&mut self, node: NodeId) {
        let Some(entrant) = self.entrants.remove(&node).filter(|entrant| entrant.is_within_limit) else {
            return;
        };
        self.running -= u32::from(entrant.running);
        let Some(occupancy) = self.limits.get_mut(&entrant.limit) else { return };
        while let Some((next, ticket)) = occupancy.waiting.pop_front() {
            if let Some(entrant) = self.entrants.get_mut(&next).filter(|entrant| entrant.ticket == ticket) {
                entrant.is_within_limit = true;
                return self.ready.push_back((next, ticket));
            }
        }
        occupancy.inside -= 1;
        if occupancy.inside == 0 {
            self.limits.remove(&entrant.limit);
        }
    }

    /// Stops `node` from waiting for a slot, until [`Self::take_aside`].
    pub fn set_aside(&mut self, node: NodeId) {
        self.leave(node);
        self.aside.push(node);
    }

    pub fn take_aside(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.aside)
    }

    pub fn next(&mut self, cap: Option<u32>) -> Option<NodeId> {
        if let Some(node) = self.free.pop_front() {
            return Some(node);
        }
        while cap.is_none_or(|cap| self.running < cap) {
            let (node, ticket) = self.ready.pop_front()?;
            if let Some(entrant) = self.entrants.get_mut(&node).filter(|entrant| entrant.ticket == ticket) {
                entrant.running = true;
                self.running += 1;
                return Some(node);
            }
        }
        None
    }
}
