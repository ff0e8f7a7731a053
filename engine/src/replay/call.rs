//! The two sides of a match: a call as it was saved, and as the body makes it now.

use std::sync::Arc;

use super::Settlement;
use crate::event::{CallSpec, Outcome};
use crate::message::Usage;
use crate::revision::REPLACED;
use crate::signature::Signature;
use crate::tree::{Tree, WorkPeriod};
use crate::{Digest, NodeId, NodeKind, NodeStatus, identity};

/// A call that an earlier start of the body made.
#[derive(Clone, Debug)]
pub struct Saved {
    pub node: NodeId,
    pub name: Arc<str>,
    pub call: CallSpec,
    pub settlement: Option<Settlement>,
    pub signature: Option<Arc<Signature>>,
    /// The start of a `once` tool's arguments.
    pub arguments: Option<Arc<str>>,
    /// The value of [`Tree::claims`] when a stage first started.
    pub started_in: Option<u32>,
    pub period: Option<WorkPeriod>,
    /// How many finished stages it stands for, and what they used.
    pub stages: u32,
    pub usage: Usage,
    /// Set when it is found, if another saved call that asks the same could as well have been.
    pub is_guess: bool,
    pub(super) identity: Digest,
    pub results_seen: u32,
    /// When the body made it.
    pub(super) made_at: u64,
    /// Whether it is, or is a child run that has, a `once` tool that has started.
    pub(super) has_effect: bool,
    /// Whether it has settled, or is a child run with a call that has.
    pub(super) has_results: bool,
    /// Whether it is a stage that nothing has been said to, so that its node could serve another prompt.
    pub(super) is_blank: bool,
    /// The call that it replaced, unless that asked the same and was only stale.
    pub(super) replaces: Option<NodeId>,
    /// Whether it was made in the place of any call.
    pub(super) is_redo: bool,
    pub(super) state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Unclaimed,
    /// A call that waits is compared with it.
    Reserved,
    Claimed,
    /// A turn of a stage that has not been claimed.
    AwaitingStage,
    Superseded,
    /// Superseded by a call that this body has made. If it makes this one too, that was an addition.
    Displaced,
}

/// A present call.
#[derive(Debug)]
pub struct Sought {
    pub name: Arc<str>,
    pub call: CallSpec,
    /// What its key is made of.
    pub identity: Digest,
    pub signature: Signature,
    /// Its signatures in the run's former folders and under its former ids, and as format 1 knew it.
    pub former: Vec<Signature>,
    /// Those that take the run's id for a former one where both could be ordinary words, such as `v4` and `v3`.
    pub renamed: Vec<Signature>,
    /// Whether a stage that format 1 saved needs only the same name.
    pub matches_by_name: bool,
}

/// Whether a saved call's result can serve a call with the same signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Yes,
    /// It is not of the shape that the call asks for.
    No,
    /// A file that it read has been written again since.
    Stale,
}

impl Saved {
    pub(super) fn of(tree: &Tree, id: NodeId) -> Self {
        let (node, known) = (&tree[id], tree[id].provenance.as_deref());
        let was_stopped =
            node.is_superseded() && matches!(&node.outcome, Some(Outcome::Skipped(why)) if why == REPLACED);
        let differs = |earlier: &NodeId| !Self::ask_the_same(tree, id, *earlier);
        let mut saved = Self {
            node: id,
            name: node.name.clone(),
            call: node.call.clone(),
            settlement: Settlement::of(tree, id, true).filter(|_| !was_stopped),
            signature: node.signature().cloned(),
            arguments: known.and_then(|known| known.arguments.clone()),
            started_in: node.stage.as_ref().and_then(|stage| stage.started_in),
            period: tree.work_period(id),
            stages: 0,
            usage: Usage::default(),
            is_guess: false,
            identity: node.key.identity,
            results_seen: node.results_seen,
            made_at: node.added_at,
            has_effect: false,
            has_results: false,
            is_blank: node.stage.as_ref().is_some_and(|stage| {
                let is_unused = node.attempts == 0 && stage.mailbox.count_from_author() == 0;
                !node.is_settled() && (is_unused || node.call.prompt().is_none())
            }),
            replaces: tree.predecessors(id).next().filter(differs),
            is_redo: tree.predecessors(id).next().is_some(),
            state: match node.call {
                _ if node.is_superseded() => State::Superseded,
                CallSpec::Turn { .. } => State::AwaitingStage,
                _ => State::Unclaimed,
            },
        };
        if tree.is_child_run(id) {
            tree.with_calls_below(id).into_iter().for_each(|call| saved.count(tree, call));
        } else {
            saved.count(tree, id);
        }
        saved
    }

    fn count(&mut self, tree: &Tree, id: NodeId) {
        let node = &tree[id];
        self.has_effect |= matches!(node.call, CallSpec::Tool { once: true, .. }) && node.attempts > 0;
        self.has_results |= matches!(node.status, NodeStatus::Completed | NodeStatus::Failed);
        if tree.is_finished_stage(id) {
            self.stages += 1;
            self.usage += tree.usage_of_call(id);
        }
    }

    fn ask_the_same(tree: &Tree, later: NodeId, earlier: NodeId) -> bool {
        match (tree[later].signature(), tree[earlier].signature()) {
            (Some(later), Some(earlier)) => later == earlier,
            _ => tree[later].is_stage() && tree[later].call == tree[earlier].call,
        }
    }

    /// Whether the body has yet to make it again.
    pub(super) fn is_unreached(&self) -> bool {
        matches!(self.state, State::Unclaimed | State::AwaitingStage)
    }

    pub(super) fn outcome(&self) -> Option<&Outcome> {
        self.settlement.as_ref().map(|settlement| &settlement.outcome)
    }

    /// The hash of its own signature. A stage has none until it is prompted.
    pub(super) fn hash(&self) -> Option<Digest> {
        match &self.signature {
            Some(signature) => Some(signature.call),
            None if self.call.kind() == NodeKind::Stage => {
                Some(identity::prompted(self.identity, self.call.prompt()?))
            }
            None => Some(self.identity),
        }
    }
}

impl Sought {
    pub(super) fn signatures(&self) -> impl Iterator<Item = &Signature> {
        std::iter::once(&self.signature).chain(&self.former).chain(&self.renamed)
    }

    /// Whether it is the same as `saved` only if a word in it is the run's id.
    pub fn is_renamed(&self, saved: &Saved) -> bool {
        let is_same = |signature: &Signature| {
            let differences = |own: &Arc<Signature>| own.differences(signature);
            Some(signature.call) == saved.hash()
                && saved.signature.iter().flat_map(differences).all(|facet| facet.is_tolerated())
        };
        self.renamed.iter().any(is_same) && !std::iter::once(&self.signature).chain(&self.former).any(is_same)
    }

    pub(super) fn turn_of(&self) -> Option<NodeId> {
        if let CallSpec::Turn { stage, .. } = self.call { Some(stage) } else { None }
    }
}
