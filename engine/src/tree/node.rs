//! What the tree knows of one call.

use std::sync::Arc;

use super::Provenance;
use crate::event::{CallSpec, Outcome, Warning};
use crate::mailbox::Mailbox;
use crate::message::Usage;
use crate::question::ModelQuestion;
use crate::sandbox::StageSetup;
use crate::{CallKey, NodeId, NodeKind, NodeStatus};

/// One call of a body.
#[derive(Clone, Debug)]
pub struct TreeNode {
    pub run: NodeId,
    pub key: CallKey,
    pub name: Arc<str>,
    pub call: CallSpec,
    /// How much of its run's log the body had seen.
    pub results_seen: u32,
    pub status: NodeStatus,
    pub attempts: u32,
    /// Failed attempts since it was added or reopened.
    pub failures: u32,
    /// Whether its last attempt may have taken effect without saying so.
    pub cut_off: bool,
    pub outcome: Option<Outcome>,
    /// The place of its outcome in its run's log.
    pub order: u32,
    /// The value of [`super::Tree::claims`] when it settled.
    pub settled_in: u32,
    pub added_at: u64,
    pub started_at: Option<u64>,
    pub ended_at: Option<u64>,
    pub stage: Option<Box<StageState>>,
    pub provenance: Option<Box<Provenance>>,
}

/// What only a stage has.
#[derive(Clone, Debug, Default)]
pub struct StageState {
    pub mailbox: Mailbox,
    /// Its further turns' included.
    pub usage: Usage,
    /// What this one call took, in this run or in the one that a fork has its result from.
    pub call_usage: Usage,
    pub model: Option<Arc<str>>,
    /// The value of [`super::Tree::claims`] when it first started.
    pub started_in: Option<u32>,
    pub last_turn: Option<NodeId>,
    pub subagents: Vec<NodeId>,
    pub parent: Option<NodeId>,
    pub inquiry: Option<Box<ModelQuestion>>,
    /// What casts doubt on its result, its further turns' included.
    pub warnings: Vec<Warning>,
    /// What its latest attempt was allowed. Format 1 did not save this.
    pub setup: Option<Arc<StageSetup>>,
    /// Whether its next attempt may do no more than that. A retry and a new sandbox mode lift this.
    pub(super) is_bound: bool,
}

impl TreeNode {
    /// Holds a number that a fork does not use. It is in no run's list of calls.
    pub(super) fn vacant() -> Self {
        Self {
            run: NodeId::ROOT,
            key: CallKey { identity: Default::default(), ordinal: 0 },
            name: "".into(),
            call: CallSpec::Tool { once: false, returns_failure: false },
            results_seen: 0,
            status: NodeStatus::Cancelled,
            attempts: 0,
            failures: 0,
            cut_off: false,
            outcome: Some(Outcome::Cancelled),
            order: 0,
            settled_in: 0,
            added_at: 0,
            started_at: None,
            ended_at: None,
            stage: None,
            provenance: None,
        }
    }

    pub(super) fn is_vacant(&self) -> bool {
        self.key.ordinal == 0
    }

    pub fn is_settled(&self) -> bool {
        self.outcome.is_some()
    }

    /// Whether people see it. A further turn shows as part of its stage.
    pub fn is_shown(&self) -> bool {
        !matches!(self.call, CallSpec::Turn { .. }) && !self.is_vacant()
    }

    /// Whether its run's body made it.
    pub fn is_authored(&self) -> bool {
        self.parent().is_none() && !self.is_vacant()
    }

    /// The stage whose model handed it its work, if it is a subagent.
    pub fn parent(&self) -> Option<NodeId> {
        self.stage.as_ref()?.parent
    }

    /// What its latest attempt was allowed.
    pub fn setup(&self) -> Option<&Arc<StageSetup>> {
        self.stage.as_ref()?.setup.as_ref()
    }

    /// The most that its next attempt may be allowed.
    pub fn binding_setup(&self) -> Option<&Arc<StageSetup>> {
        self.stage.as_ref().filter(|stage| stage.is_bound)?.setup.as_ref()
    }

    pub fn is_stage(&self) -> bool {
        self.call.kind() == NodeKind::Stage
    }
}
