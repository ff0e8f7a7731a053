//! What a fork of a run reuses, and what it does again.
//!
//! A call follows every result that its body had seen when it was made. So in each run, the earliest
//! result that is done again is one cut in the log, and no edge has to be walked.

mod journal;

use std::collections::HashSet;

use serde::Serialize;

use crate::event::Outcome;
pub use crate::format::relocation::{Occurrences, Relocation};
use crate::tree::Tree;
use crate::{NodeId, NodeStatus, RunStatus};

/// Why a fork does not reuse a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Reason {
    /// It was asked for by name.
    Named,
    /// It failed.
    Failed,
    /// Its prompt, options or schema are no longer the same.
    PromptChanged,
    /// It would now go to another model.
    ModelChanged,
    /// A file that it `reads` has been edited since.
    FileChanged,
    /// It comes after one that is done again.
    Follows,
    /// It has no result.
    Unfinished,
    /// The workflow no longer makes the call, or only after a new one.
    NotReached,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Reused,
    /// A child run that keeps some of its results, and whose body runs again.
    Reentered,
    Redone(Reason),
}

/// The fate of each node of a run in its fork.
#[derive(Debug)]
pub struct Plan<'a> {
    tree: &'a Tree,
    fates: Vec<Fate>,
}

impl<'a> Plan<'a> {
    /// Does `chosen` again, with what follows them and whatever a resume would do.
    pub fn new(tree: &'a Tree, chosen: impl IntoIterator<Item = (NodeId, Reason)>) -> Self {
        let mut plan = Self::whole(tree);
        let has_failed = |status| matches!(status, RunStatus::Failed | RunStatus::Blocked);
        if tree.ending.as_ref().is_some_and(|ending| has_failed(ending.status)) {
            tree.worth_retrying().into_iter().for_each(|id| plan.retry(id));
        }
        for (mut id, reason) in chosen {
            while let Some(parent) = tree[id].parent() {
                id = parent;
            }
            if tree[id].is_superseded() {
                continue;
            }
            // A child run whose outputs no longer fit keeps its calls.
            let is_reentered = reason == Reason::PromptChanged && tree.is_child_run(id);
            if reason == Reason::Failed || is_reentered {
                plan.retry(id)
            } else {
                plan.set(id, Fate::Redone(reason))
            }
        }
        let runs = plan.runs();
        for &run in runs.iter().rev() {
            plan.cut(run);
        }
        for &run in &runs[1..] {
            if let Fate::Redone(reason) = plan.fate(run) {
                tree.run(run).nodes.iter().for_each(|&id| plan.redo_unless_redone(id, reason));
            }
        }
        plan
    }

    /// Keeps every result, failures included.
    pub fn whole(tree: &'a Tree) -> Self {
        let mut plan = Self { tree, fates: vec![Fate::Reused; tree.nodes().len()] };
        for (id, node) in tree.nodes() {
            // What a subagent found is in its parent's conversation.
            if !node.is_authored() || node.is_superseded() {
                plan.set(id, Fate::Redone(Reason::NotReached));
            } else if !node.is_settled() {
                plan.retry(id);
            }
        }
        plan
    }

    /// Whether the fork has this node's result.
    pub fn reuses(&self, id: NodeId) -> bool {
        self.tree.get(id).is_some() && self.fate(id) == Fate::Reused
    }

    /// Whether the fork has this node, with or without its result.
    pub fn keeps(&self, id: NodeId) -> bool {
        self.tree.get(id).is_some() && !matches!(self.fate(id), Fate::Redone(_))
    }

    /// The calls that are done again. A child run's calls stand for it.
    pub fn redone(&self) -> impl Iterator<Item = (NodeId, Reason)> {
        self.calls().filter_map(|id| match self.fate(id) {
            Fate::Redone(reason)
                if self.tree[id].is_shown() || self.reuses(self.tree.conversation_of(id)) =>
            {
                Some((id, reason))
            }
            _ => None,
        })
    }

    /// The calls whose results are reused.
    pub fn reused(&self) -> impl Iterator<Item = NodeId> {
        self.calls().filter(|&id| self.tree[id].is_shown() && self.reuses(id))
    }

    fn calls(&self) -> impl Iterator<Item = NodeId> {
        let tree = self.tree;
        let ids = tree.nodes().map(|(id, _)| id);
        ids.filter(move |&id| tree[id].is_authored() && !tree.is_in_superseded(id) && !tree.has_calls(id))
    }

    /// The root and every child run, each before those inside it.
    fn runs(&self) -> Vec<NodeId> {
        let children = self.tree.nodes().map(|(id, _)| id).filter(|&id| self.tree.is_child_run(id));
        std::iter::once(NodeId::ROOT).chain(children).collect()
    }

    /// Decides the fates in `run`, given those of its child runs.
    fn cut(&mut self, run: NodeId) {
        let (tree, ids) = (self.tree, &self.tree.run(run).nodes);
        if run != NodeId::ROOT && self.reuses(run) {
            if ids.iter().all(|&id| self.reuses(id) || !tree[id].is_authored()) {
                return;
            }
            self.set(run, Fate::Reentered);
        }
        // Calls that were only stopped, by the end of their run or by a failure that is taken back.
        let built_on = ids.iter().map(|&id| tree[id].results_seen).max().unwrap_or(0);
        let taken_back = ids.iter().filter(|&&id| tree[id].status == NodeStatus::Failed && self.changes(id));
        let seen_by_failed: HashSet<u32> = taken_back.map(|&id| tree[id].results_seen).collect();
        for &id in ids {
            let node = &tree[id];
            if matches!(node.outcome, Some(Outcome::Skipped(_) | Outcome::Cancelled))
                && self.reuses(id)
                && (node.order >= built_on || seen_by_failed.contains(&node.results_seen))
            {
                self.retry(id);
                if self.tree.is_child_run(id) {
                    self.cut(id);
                }
            }
        }
        // The original may itself have redone a call. What followed its earlier version is redone with it too.
        let changed = ids.iter().filter(|&&id| tree[id].is_settled() && self.changes(id));
        let cut = changed
            .flat_map(|&id| tree.predecessors(id).chain([id]))
            .map(|id| tree[id].order)
            .min()
            .unwrap_or(u32::MAX);
        // A turn follows the turns before it, even if the body did not wait for them.
        let mut interrupted = HashSet::new();
        for &id in ids {
            if tree[id].results_seen > cut || interrupted.contains(&tree.conversation_of(id)) {
                self.redo_unless_redone(id, Reason::Follows);
            }
            if tree[id].is_stage() && !self.reuses(id) && !tree[id].is_superseded() {
                interrupted.insert(tree.conversation_of(id));
            }
        }
    }

    /// Takes back a result that is no success. A child run keeps what it had done.
    fn retry(&mut self, id: NodeId) {
        let failed = self.tree[id].status == NodeStatus::Failed;
        let reason = if failed { Reason::Failed } else { Reason::Unfinished };
        if self.reuses(id) {
            self.set(id, if self.tree.has_calls(id) { Fate::Reentered } else { Fate::Redone(reason) });
        }
    }

    fn redo_unless_redone(&mut self, id: NodeId, reason: Reason) {
        // The rehearsal stops at a changed call, which is then why it has not reached those after it.
        let is_explained = self.fate(id) == Fate::Redone(Reason::NotReached)
            && self.tree[id].is_authored()
            && !self.tree[id].is_superseded();
        if self.keeps(id) || is_explained {
            self.set(id, Fate::Redone(reason));
        }
    }

    /// Whether what comes after this node may get another result from it.
    fn changes(&self, id: NodeId) -> bool {
        !matches!(self.fate(id), Fate::Reused | Fate::Redone(Reason::NotReached))
    }

    fn fate(&self, id: NodeId) -> Fate {
        self.fates[id.0 as usize - 1]
    }

    fn set(&mut self, id: NodeId, fate: Fate) {
        self.fates[id.0 as usize - 1] = fate;
    }
}
