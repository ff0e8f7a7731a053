//! Letting go of a queue's run that only waits for a person.

use super::RunMachine;
use crate::event::Event;
use crate::{NodeId, NodeKind, NodeStatus};

impl RunMachine {
    /// Parks the run if it only waits for an answer or a resume, as it did when this was last called.
    /// The time between two calls is what its body gets to make another call.
    pub(super) fn park_if_idle(&mut self) {
        let mark = self.only_waits().then_some((self.tree.now, self.asked.len()));
        if std::mem::replace(&mut self.idle_mark, mark) == mark && mark.is_some() {
            self.release();
            self.record(Event::Parked);
        }
    }

    fn only_waits(&self) -> bool {
        if !self.is_owned() || self.tree.working > 0 || self.winding_down.is_some() {
            return false;
        }
        let waits = |id: NodeId| {
            matches!(self.tree[id].status, NodeStatus::AwaitingInput | NodeStatus::Paused)
                || self.tree.is_held(id)
        };
        // A child run waits if it has calls of its own, which are judged like any other.
        let waits_within = |id: NodeId| {
            self.tree[id].call.kind() == NodeKind::Workflow && !self.tree.open_nodes(id).is_empty()
        };
        // Only what the body has asked for counts: until it has replayed that far, it has work to do.
        let asked = || self.asked.keys().copied();
        self.tree.held || (asked().any(waits) && asked().all(|id| waits(id) || waits_within(id)))
    }
}
