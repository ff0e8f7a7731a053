//! What a pause covers, and what its release opens.
//!
//! A paused stage says so in its status. A paused run, root or child, also has a closed gate: none of
//! its calls starts, and no result reaches its body.

use std::collections::BTreeSet;

use super::Tree;
use crate::event::PauseScope;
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

    /// Whether `id` is a child run whose body has made a call.
    pub(crate) fn has_calls(&self, id: NodeId) -> bool {
        self.is_child_run(id) && !self.run(id).nodes.is_empty()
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
    pub(crate) fn stages_in(&self, scope: &PauseScope) -> Vec<NodeId> {
        let stages_of = |run| self.open_nodes(run).into_iter().filter(|&id| self[id].is_stage()).collect();
        let PauseScope::Stages(named) = scope else { return stages_of(NodeId::ROOT) };
        let below = |&id: &NodeId| match self.get(id) {
            Some(_) if self.is_child_run(id) => stages_of(id),
            Some(_) => self.with_subagents(id),
            None => vec![id],
        };
        named.iter().flat_map(below).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether releasing `scope` would let a run go on, even with no stage paused.
    pub(crate) fn has_gate_in(&self, scope: &PauseScope) -> bool {
        let PauseScope::Stages(named) = scope else { return self.has_pause() };
        let is_closed =
            |run| self.is_held(run) || self.held_children.iter().any(|&held| self.is_within(held, run));
        named.iter().any(|&id| self.is_child_run(id) && is_closed(id))
    }

    /// The time that `run` has spent running since it first started, up to a moment after the last event.
    pub(crate) fn elapsed_in(&self, run: NodeId, now: u64) -> u64 {
        let run = self.run(run);
        run.held_since.unwrap_or_else(|| self.elapsed_at(now)).saturating_sub(run.began_ms)
    }

    /// The time that the child run has taken without its pauses: up to its end, or else up to `now`.
    pub fn elapsed_of_child(&self, child: NodeId, now: u64) -> u64 {
        match &self[child] {
            node if node.started_at.is_none() => 0,
            node if node.is_settled() => self.run(child).took_ms,
            _ => self.elapsed_in(child, now),
        }
    }

    /// `child`, and the unfinished runs below it.
    fn with_runs_below(&self, child: NodeId) -> Vec<NodeId> {
        let below = self.open_nodes(child).into_iter().filter(|&id| self.is_child_run(id));
        below.chain([child]).collect()
    }

    pub(super) fn close_gates(&mut self, scope: &PauseScope) {
        let PauseScope::Stages(named) = scope else { return self.held = true };
        let children: Vec<_> = named.iter().copied().filter(|&id| self.is_child_run(id)).collect();
        children.into_iter().for_each(|child| self.close_gate(child));
    }

    /// Releasing anything lets the runs around it go on, while their other stages and child runs stay paused.
    pub(super) fn open_gates(&mut self, scope: &PauseScope) {
        let opened: BTreeSet<_> = match scope {
            PauseScope::Run => self.runs.keys().copied().collect(),
            PauseScope::Stages(named) => {
                let around = named.iter().flat_map(|&id| self.lineage(id));
                let inside = named.iter().filter(|&&id| self.is_child_run(id));
                let all = around.chain(inside.flat_map(|&child| self.with_runs_below(child)));
                let opened = all.filter(|&id| self.is_child_run(id)).chain([NodeId::ROOT]).collect();
                self.hold_children_beside(&opened);
                opened
            }
        };
        self.held = false;
        opened.into_iter().for_each(|run| self.open_gate(run));
    }

    /// Gives a gate of its own to each child that is behind one which is about to open.
    fn hold_children_beside(&mut self, opened: &BTreeSet<NodeId>) {
        let calls = opened.iter().filter(|&&run| self.is_held(run)).flat_map(|&run| &self.run(run).nodes);
        let stays = |id: &NodeId| self.is_child_run(*id) && !self[*id].is_settled() && !opened.contains(id);
        let beside: Vec<_> = calls.copied().filter(stays).collect();
        beside.into_iter().for_each(|child| self.close_gate(child));
    }

    fn close_gate(&mut self, child: NodeId) {
        self.held_children.insert(child);
        for run in self.with_runs_below(child) {
            self.runs.entry(run).or_default().held_since.get_or_insert(self.elapsed_ms);
        }
    }

    pub(super) fn open_gate(&mut self, run: NodeId) {
        self.held_children.remove(&run);
        if let Some(run) = self.runs.get_mut(&run)
            && let Some(since) = run.held_since.take()
        {
            run.began_ms = run.began_ms.saturating_add(self.elapsed_ms.saturating_sub(since));
        }
    }
}

#[test]
fn the_clock_of_a_child_stands_still_behind_any_closed_gate() {
    use crate::event::{CallSpec, ChildSpec, Event, LaunchRecord, NewNode};
    use crate::{CallKey, Digest, Json};

    let mut tree = Tree::new(LaunchRecord::default());
    let children @ [outer, inner, other] = [1, 2, 3].map(NodeId);
    let add = |run, call| {
        let key = CallKey { identity: Digest::default(), ordinal: 1 };
        Event::Added(NewNode { run, key, name: "call".into(), call, results_seen: 0 })
    };
    let mut events = vec![Event::Claimed { owner: "owner".into() }];
    for (id, run) in children.into_iter().zip([NodeId::ROOT, outer, NodeId::ROOT]) {
        let child = ChildSpec { workflow: "child".into(), inputs: Json::empty_object() };
        events.extend([add(run, CallSpec::Workflow(Box::new(child))), Event::Started(id)]);
    }
    let tool = CallSpec::Tool { once: false, returns_failure: false };
    events.extend([add(NodeId::ROOT, tool), Event::Started(NodeId(4))]);
    events.iter().for_each(|event| tree.apply(event).unwrap());

    let only = |run| PauseScope::Stages(vec![run]);
    for (event, elapsed) in [
        (Event::Paused(only(outer)), [0, 0, 1]),
        (Event::Unpaused(only(inner)), [1, 1, 2]),
        (Event::Paused(PauseScope::Run), [1, 1, 2]),
        (Event::Unpaused(only(other)), [1, 1, 3]),
        (Event::Unpaused(PauseScope::Run), [2, 2, 4]),
    ] {
        tree.apply(&event).unwrap();
        tree.apply(&Event::Clock(tree.now + 1)).unwrap();
        assert_eq!(children.map(|run| tree.elapsed_in(run, tree.now)), elapsed, "after {event:?}");
    }
    tree.apply(&Event::Settled { node: inner, outcome: crate::event::Outcome::Cancelled }).unwrap();
    assert_eq!(children.map(|run| tree.elapsed_of_child(run, tree.now + 10)), [12, 2, 14]);
}
