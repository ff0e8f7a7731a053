//! What a pause covers, and what its release opens.
//!
//! A paused stage says so in its status. A paused run, root or child, also has a closed gate: none of
//! its calls starts, and no result reaches its body.

use std::collections::BTreeSet;

use super::Tree;
use crate::event::Scope;
use crate::{NodeId, NodeKind};

impl Tree {
    /// `id`, and then each child run that it is in, innermost first.
    fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| Some(self.get(id)?.run)).filter(|&id| id != NodeId::ROOT)
    }

    /// Whether `id` is the run `run`, or a call of it at any depth.
    pub fn is_within(&self, id: NodeId, run: NodeId) -> bool {
        run == NodeId::ROOT || self.lineage(id).any(|above| above == run)
    }

    pub fn is_child_run(&self, id: NodeId) -> bool {
        self.get(id).is_some_and(|node| node.call.kind() == NodeKind::Workflow)
    }

    /// Whether `id`, a run or a call, is behind a closed gate.
    pub fn is_held(&self, id: NodeId) -> bool {
        self.held
            || (!self.held_children.is_empty()
                && self.lineage(id).any(|run| self.held_children.contains(&run)))
    }

    /// Whether anything at all waits for a resume.
    pub fn has_pause(&self) -> bool {
        self.held || self.paused > 0 || !self.held_children.is_empty()
    }

    /// The stages that a pause of `scope` would hold.
    pub(crate) fn stages_in(&self, scope: &Scope) -> Vec<NodeId> {
        let stages_of = |run| self.open_nodes(run).into_iter().filter(|&id| self[id].is_stage()).collect();
        let Scope::Stages(named) = scope else { return stages_of(NodeId::ROOT) };
        let below = |&id: &NodeId| match self.get(id) {
            Some(_) if self.is_child_run(id) => stages_of(id),
            Some(_) => self.with_subagents(id),
            None => vec![id],
        };
        named.iter().flat_map(below).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether releasing `scope` would let a run go on, even with no stage paused.
    pub(crate) fn has_gate_in(&self, scope: &Scope) -> bool {
        let Scope::Stages(named) = scope else { return self.has_pause() };
        let is_closed =
            |run| self.is_held(run) || self.held_children.iter().any(|&held| self.is_within(held, run));
        named.iter().any(|&id| self.is_child_run(id) && is_closed(id))
    }

    pub(super) fn close_gates(&mut self, scope: &Scope) {
        let Scope::Stages(named) = scope else { return self.held = true };
        let children: Vec<_> = named.iter().copied().filter(|&id| self.is_child_run(id)).collect();
        self.held_children.extend(children);
    }

    /// Releasing anything lets the runs around it go on, while their other stages stay paused.
    pub(super) fn open_gates(&mut self, scope: &Scope) {
        let mut held = std::mem::take(&mut self.held_children);
        self.held = false;
        if let Scope::Stages(named) = scope {
            let around: BTreeSet<_> = named.iter().flat_map(|&id| self.lineage(id)).collect();
            let named: BTreeSet<_> = named.iter().collect();
            held.retain(|&run| !around.contains(&run) && !self.lineage(run).any(|id| named.contains(&id)));
            self.held_children = held;
        }
    }
}
