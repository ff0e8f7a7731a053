//! The part of the fold that replay relies on: signatures, superseded calls, and what may explain a change.

use super::{Provenance, Tree, TreeNode};
use crate::event::Outcome;
use crate::revision::{OnChange, Revision};
use crate::{Digest, NodeId, NodeStatus, Result, codec};

/// The latest revision, and what will make the next when the run is claimed.
#[derive(Clone, Debug, Default)]
pub(super) struct Revisions {
    latest: Option<Revision>,
    /// Whether there has been an edit or a retry since the run was last claimed for a person's resume.
    is_unapproved: bool,
    resumed: Option<OnChange>,
}

impl Tree {
    /// The revision that the body of `run` has yet to catch up with.
    pub fn revision(&self, run: NodeId) -> Option<Revision> {
        self.revisions.latest.filter(|_| !self.run(run).has_caught_up)
    }

    /// What to do with changed calls, if a person has resumed the run and it has not been claimed since.
    pub fn pending_resume(&self) -> Option<OnChange> {
        self.revisions.resumed
    }

    /// The calls in whose place `id` was made, the latest first.
    pub fn predecessors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let earlier = |id: &NodeId| self[*id].provenance.as_ref()?.replaces;
        std::iter::successors(earlier(&id), earlier)
    }

    /// Whether `id` is superseded, or belongs to a stage or a child run that is.
    pub fn is_in_superseded(&self, id: NodeId) -> bool {
        let stages =
            std::iter::successors(Some(id), |&id| self[id].parent()).map(|id| self.conversation_of(id));
        stages.chain([id]).chain(self.runs_around(id)).any(|id| self[id].is_superseded())
    }

    /// The settled calls that a replay of the same code would make again.
    pub fn saved_results(&self) -> impl Iterator<Item = NodeId> {
        let settled = self.nodes().filter(|(_, node)| node.is_settled() && node.is_authored());
        settled.map(|(id, _)| id).filter(|&id| !self.is_in_superseded(id))
    }

    /// `id` with all that it stands for: a child run's calls, at any depth.
    pub fn with_calls_below(&self, id: NodeId) -> Vec<NodeId> {
        let below = if self.is_child_run(id) { &self.run(id).nodes[..] } else { &[] };
        std::iter::once(id).chain(below.iter().flat_map(|&call| self.with_calls_below(call))).collect()
    }

    /// Whether `id` is a child run whose body has come to its end, and was not stopped.
    pub fn is_ended_child(&self, id: NodeId) -> bool {
        self.is_child_run(id) && matches!(self[id].outcome, Some(Outcome::Ending(_) | Outcome::Failed(_)))
    }

    /// Whether `id` is a stage or a turn of the workflow's own that has its answer.
    pub fn is_finished_stage(&self, id: NodeId) -> bool {
        let node = &self[id];
        node.is_stage() && node.is_authored() && node.status == NodeStatus::Completed
    }

    pub(super) fn provenance_mut(&mut self, id: NodeId) -> Result<&mut Provenance> {
        self.known(id)?;
        Ok(self.node_mut(id).provenance.get_or_insert_default())
    }

    pub(super) fn adopt_version(&mut self, code: Digest) {
        self.save_tool_versions();
        // A run that format 1 saved counts as unchanged, and so does one that has only waited on a queue.
        if self.code.replace(code).is_some() && self.claims > 0 {
            self.revisions.is_unapproved = true;
            self.begin_revision(None);
        }
    }

    pub(super) fn note_resume(&mut self, on_change: OnChange, retries: bool) {
        self.revisions.is_unapproved |= retries;
        self.revisions.resumed = Some(on_change);
    }

    /// A resume counts for the code with which the run is next claimed, which on a queue is a worker's.
    pub(super) fn note_claim(&mut self) {
        if let Some(on_change) = self.revisions.resumed.take()
            && (std::mem::take(&mut self.revisions.is_unapproved) || on_change != OnChange::Usual)
        {
            self.begin_revision(Some(on_change));
        }
    }

    fn begin_revision(&mut self, approval: Option<OnChange>) {
        self.revisions.latest =
            Some(Revision { up_to: NodeId(self.nodes.len() as u32), approval, redone: 0 });
        self.runs.values_mut().for_each(|run| run.has_caught_up = false);
    }

    pub(super) fn catch_up(&mut self, run: NodeId) -> Result<()> {
        self.run_mut(run)?.has_caught_up = true;
        self.revisions.is_unapproved &= !self.runs_are_caught_up();
        Ok(())
    }

    fn runs_are_caught_up(&self) -> bool {
        self.run(NodeId::ROOT).has_caught_up
            && self
                .runs
                .iter()
                .all(|(&id, run)| run.has_caught_up || self.get(id).is_some_and(TreeNode::is_settled))
    }

    pub(super) fn supersede(&mut self, id: NodeId, by: Option<NodeId>) -> Result<()> {
        let node = self.known(id)?;
        if !node.is_settled() || node.is_superseded() || by.is_some_and(|by| by <= id) {
            return Err(codec::damaged(format!("{id} cannot be superseded")));
        }
        if let Some(by) = by {
            self.provenance_mut(by)?.replaces = Some(id);
            self.hand_over_messages(id, by);
            self.count_redone(id, 1);
        }
        let known = self.provenance_mut(id)?;
        (known.is_superseded, known.replaced_by) = (true, by);
        Ok(())
    }

    /// The call that was taken to replace `id` has turned out to be an addition.
    pub(super) fn reinstate(&mut self, id: NodeId) -> Result<()> {
        let known = self.provenance_mut(id)?;
        let Some(by) = known.replaced_by.take() else {
            return Err(codec::damaged(format!("{id} is reinstated without having been replaced")));
        };
        known.is_superseded = false;
        self.provenance_mut(by)?.replaces = None;
        self.count_redone(id, -1);
        Ok(())
    }

    fn count_redone(&mut self, id: NodeId, sign: i32) {
        let stages = self.with_calls_below(id).into_iter().filter(|&id| self.is_finished_stage(id)).count();
        if let Some(revision) = &mut self.revisions.latest {
            revision.redone = revision.redone.saturating_add_signed(sign * stages as i32);
        }
    }

    /// What people have sent to a stage that never finished goes to the one that does its work now.
    fn hand_over_messages(&mut self, from: NodeId, to: NodeId) {
        if self[from].status != NodeStatus::Skipped || !self[to].is_stage() {
            return;
        }
        let messages = self.node_mut(from).stage.as_mut().map(|stage| stage.mailbox.take_from_people());
        if let Some(stage) = &mut self.node_mut(to).stage {
            messages.into_iter().flatten().for_each(|message| stage.mailbox.push(message));
        }
    }
}
