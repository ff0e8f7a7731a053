//! What the machine hands to the actors: events to save, and what to do then.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::actions::ActionCounts;
use crate::command::Verdict;
use crate::conversation::{Entry, EntryPage};
use crate::event::Event;
use crate::message::Usage;
use crate::tree::Tree;
use crate::{Counts, Digest, NodeId, RunStatus};

/// One try at a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub node: NodeId,
    /// From 1.
    pub number: u32,
}

/// Something for the actors to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Start the node's actor, if [`super::RunMachine::is_running`] still holds.
    Dispatch(Attempt),
    /// Stop the node's actor.
    Abort(NodeId),
    /// Let a stage go on, with these entries added to its conversation.
    Continue(Attempt, Vec<Entry>),
    /// Send [`super::Input::Wake`] after this long.
    WaitToRetry(NodeId, Duration),
    /// Have the time of this run, the root or a child, checked after this long. It replaces an earlier timer.
    CheckTimeAfter(NodeId, Duration),
    /// Hand the node's outcome to its run's body.
    Deliver(NodeId),
    /// Tell the command's sender.
    Acknowledge(u128, Verdict),
    /// The run has ended or asked a question, which someone may want to be told.
    Notify,
    /// Steering waits for this stage.
    Alert(NodeId),
}

/// What one frame of the journal holds, and what waits for it.
#[derive(Debug, Default)]
pub struct Commit {
    pub events: Vec<Event>,
    /// What each stage's conversation gains.
    pub pages: BTreeMap<NodeId, EntryPage>,
    /// False if it holds only starts of repeatable calls, which need not wait for the disk.
    pub needs_flush: bool,
    pub effects: Vec<Effect>,
    pub(super) weight: usize,
}

/// The state of a run after a commit, for its row in the database.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub status: RunStatus,
    /// Whether the run could ever do more.
    pub open: bool,
    pub owned: bool,
    pub counts: Counts,
    pub usage: Usage,
    /// Whether it has completed with a warning on its result.
    pub warned: bool,
    pub reused_usage: Usage,
    pub code: Option<Digest>,
    pub actions: Option<ActionCounts>,
    /// Its [`Tree::input_files_hash`], once it has completed.
    pub input_files: Option<Digest>,
}

impl Summary {
    pub fn of(tree: &Tree) -> Self {
        let (status, open, owned) = (tree.status(), tree.is_open(), tree.owner.is_some());
        let Tree { counts, usage, reused_usage, code, .. } = *tree;
        let warned = status == RunStatus::Completed && tree.result_warnings().next().is_some();
        let actions = tree.run(NodeId::ROOT).actions.as_ref().map(|log| log.counts);
        let input_files = (status == RunStatus::Completed).then(|| tree.input_files_hash()).flatten();
        Self { status, open, owned, counts, usage, warned, reused_usage, code, actions, input_files }
    }

    /// Whether only the counts of nodes have changed since `earlier`.
    pub fn differs_only_in_counts(&self, earlier: &Self) -> bool {
        *self == Self { counts: self.counts, ..*earlier }
    }
}
