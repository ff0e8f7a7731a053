//! Which waiting node starts next.
//!
//! A stage first needs room in its lane, which is its run's or its `parallel` call's own, and then
//! room under the cap on the whole tree. Both are given in order of arrival.

use std::collections::VecDeque;

use crate::{NodeId, NodeMap};

/// Stages that share a limit on how many run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConcurrencyLimit {
    /// Tells apart the lanes of one run.
    pub number: u32,
    pub width: u32,
}

type LaneId = (NodeId, u32);

#[derive(Debug, Default)]
struct Occupancy {
    inside: u32,
    waiting: VecDeque<(NodeId, u64)>,
}

#[derive(Debug)]
struct Seat {
    limit: LaneId,
    /// Tells this wait from an earlier one of the same node that is still in a queue.
    ticket: u64,
    in_lane: bool,
    running: bool,
}

#[derive(Debug, Default)]
pub(super) struct Slots {
    lanes: foldhash::HashMap<LaneId, Occupancy>,
    seats: NodeMap<Seat>,
    /// Stages that are in their lane and wait for the cap.
    admitted: VecDeque<(NodeId, u64)>,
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
        let occupancy = self.lanes.entry((run, number)).or_default();
        let in_lane = occupancy.inside < width.max(1);
        occupancy.inside += u32::from(in_lane);
        if in_lane { &mut self.admitted } else { &mut occupancy.waiting }.push_back((node, self.tickets));
        self.seats.insert(node, Seat { limit: (run, number), ticket: self.tickets, in_lane, running: false });
    }

    /// Gives up whatever `node` holds or waits for.
    pub fn leave(&mut self, node: NodeId) {
        let Some(seat) = self.seats.remove(&node).filter(|seat| seat.in_lane) else { return };
        self.running -= u32::from(seat.running);
        let Some(occupancy) = self.lanes.get_mut(&seat.limit) else { return };
        while let Some((next, ticket)) = occupancy.waiting.pop_front() {
            if let Some(seat) = self.seats.get_mut(&next).filter(|seat| seat.ticket == ticket) {
                seat.in_lane = true;
                return self.admitted.push_back((next, ticket));
            }
        }
        occupancy.inside -= 1;
        if occupancy.inside == 0 {
            self.lanes.remove(&seat.limit);
        }
    }

    /// Takes `node` out of line, until [`Self::take_aside`].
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
            let (node, ticket) = self.admitted.pop_front()?;
            if let Some(seat) = self.seats.get_mut(&node).filter(|seat| seat.ticket == ticket) {
                seat.running = true;
                self.running += 1;
                return Some(node);
            }
        }
        None
    }
}
