//! Where each node's time went.
//!
//! Most nodes only wait, work and end, and a node already has the times of those three. The tree lists only
//! the other changes of phase, so such a node takes no memory here.

use std::collections::HashMap;

use serde::Serialize;

use super::{Tree, TreeNode};
use crate::event::CallSpec;
use crate::{NodeId, NodeStatus, Phase};

/// A stretch of a node's time, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Span {
    /// What it was doing.
    pub phase: Phase,
    /// When that began.
    pub from: u64,
    /// When it ended, if it has.
    pub to: Option<u64>,
}

/// A node's change of phase. It has none from a failure until the resume that retries it.
#[derive(Clone, Copy, Debug)]
pub(super) struct PhaseChange {
    node: NodeId,
    phase: Option<Phase>,
    has_started: bool,
    at: u64,
}

impl TreeNode {
    fn phase_when(&self, status: NodeStatus) -> Option<Phase> {
        match status {
            NodeStatus::Pending => Some(Phase::Waiting),
            NodeStatus::Running if self.is_stage() => Some(Phase::Model),
            NodeStatus::Running if matches!(self.call, CallSpec::Prompt(_)) => Some(Phase::Person),
            NodeStatus::Running => Some(Phase::Tool),
            NodeStatus::AwaitingInput => Some(Phase::Person),
            NodeStatus::Paused => Some(Phase::Paused),
            _ => None,
        }
    }

    fn spans(&self, phase_changes: &[PhaseChange]) -> Vec<Span> {
        let (before, after) =
            phase_changes.split_at(phase_changes.partition_point(|change| !change.has_started));
        let mark = |change: &PhaseChange| (change.at, change.phase);
        let marks = std::iter::once((self.added_at, Some(Phase::Waiting)))
            .chain(before.iter().map(mark))
            .chain(self.started_at.map(|at| (at, self.phase_when(NodeStatus::Running))))
            .chain(after.iter().map(mark))
            .chain(self.ended_at.filter(|_| self.is_settled()).map(|at| (at, None)));
        let (mut spans, mut latest) = (Vec::<Span>::new(), 0);
        for (at, phase) in marks {
            // The clocks of two owners can disagree.
            latest = at.max(latest);
            spans.last_mut().into_iter().for_each(|last| _ = last.to.get_or_insert(latest));
            let Some(phase) = phase else { continue };
            spans.pop_if(|last| last.to == Some(last.from));
            match spans.last_mut().filter(|last| last.phase == phase && last.to == Some(latest)) {
                Some(last) => last.to = None,
                None => spans.push(Span { phase, from: latest, to: None }),
            }
        }
        spans
    }
}

impl Tree {
    /// The spans of each node that people see, oldest first. A stage's include its further turns'.
    pub fn timelines(&self) -> HashMap<NodeId, Vec<Span>> {
        let (mut phase_changes, mut timelines) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        self.phase_changes
            .iter()
            .for_each(|change| phase_changes.entry(change.node).or_default().push(*change));
        for (id, node) in self.nodes().filter(|(_, node)| !node.is_vacant()) {
            let spans = node.spans(phase_changes.get(&id).map_or(&[], Vec::as_slice));
            timelines.entry(self.conversation_of(id)).or_default().extend(spans);
        }
        timelines
    }

    pub(crate) fn change_phase(&mut self, id: NodeId, phase: Option<Phase>, at: u64) {
        self.phase_changes.push(PhaseChange { node: id, phase, has_started: self[id].attempts > 0, at });
    }

    /// Notes that the status of `id` has just changed.
    pub(super) fn note_status_change(&mut self, id: NodeId) {
        let node = &self[id];
        let is_first_start =
            node.attempts == 0 && matches!(node.status, NodeStatus::Running | NodeStatus::AwaitingInput);
        let Some(phase) = node.phase_when(node.status).filter(|_| !is_first_start) else { return };
        if let Some(failed_at) = node.ended_at.filter(|_| node.is_settled()) {
            self.change_phase(id, None, failed_at);
        }
        self.change_phase(id, Some(phase), self.now);
    }
}
