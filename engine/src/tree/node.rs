//! What the tree knows of one call.

use std::sync::Arc;

use crate::event::{CallSpec, NewNode, Outcome, Warning};
use crate::mailbox::Mailbox;
use crate::message::Usage;
use crate::question::ModelQuestion;
use crate::sandbox::StageSetup;
use crate::signature::Signature;
use crate::{CallKey, Digest, NodeId, NodeKind, NodeStatus};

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
    pub model_question: Option<Box<ModelQuestion>>,
    /// What casts doubt on its result, its further turns' included.
    pub warnings: Vec<Warning>,
    /// What its latest attempt was allowed. Format 1 did not save this.
    pub setup: Option<Arc<StageSetup>>,
    /// Whether its next attempt may do no more than that. A retry and a new sandbox mode lift this.
    pub(super) is_bound: bool,
}

/// What replay knows of a node besides its key. A plain tool has none of it.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// Format 1 saved none, and most calls need none: their key says it all.
    pub signature: Option<Arc<Signature>>,
    /// Those of other calls that have been given its result.
    pub kept_for: Vec<Arc<Signature>>,
    /// The start of a `once` tool's arguments.
    pub arguments: Option<Arc<str>>,
    /// The hash of the path of a stage's output.
    pub output: Option<Digest>,
    /// The files that a stage `reads`, with their hashes when it was asked for.
    pub reads: Vec<(std::path::PathBuf, Digest)>,
    /// The files that a stage's tools have changed.
    pub changed: std::collections::BTreeSet<std::path::PathBuf>,
    /// Whether a stage has run a command.
    pub has_run_command: bool,
    /// The hashes of the messages that the body has sent into a turn.
    pub told: Vec<Digest>,
    /// Whether the workflow no longer makes this call.
    pub is_superseded: bool,
    pub replaced_by: Option<NodeId>,
    pub replaces: Option<NodeId>,
    /// The order of the first ending of a child run that has been entered again.
    pub first_order: Option<u32>,
}

impl TreeNode {
    pub(super) fn pending(NewNode { run, key, name, call, results_seen }: NewNode, added_at: u64) -> Self {
        Self {
            run,
            key,
            name,
            stage: (call.kind() == NodeKind::Stage).then(Box::default),
            call,
            results_seen,
            status: NodeStatus::Pending,
            attempts: 0,
            failures: 0,
            cut_off: false,
            outcome: None,
            order: 0,
            settled_in: 0,
            added_at,
            started_at: None,
            ended_at: None,
            provenance: None,
        }
    }

    /// Holds a number that a fork does not use. It is in no run's list of calls.
    pub(super) fn vacant() -> Self {
        let key = CallKey { identity: Digest::default(), ordinal: 0 };
        let call = CallSpec::Tool { once: false, returns_failure: false };
        let new = NewNode { run: NodeId::ROOT, key, name: "".into(), call, results_seen: 0 };
        Self { status: NodeStatus::Cancelled, outcome: Some(Outcome::Cancelled), ..Self::pending(new, 0) }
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

    pub fn is_superseded(&self) -> bool {
        self.provenance.as_ref().is_some_and(|known| known.is_superseded)
    }

    /// The call that a changed workflow makes in its place.
    pub fn replaced_by(&self) -> Option<NodeId> {
        self.provenance.as_ref()?.replaced_by
    }

    pub fn signature(&self) -> Option<&Arc<Signature>> {
        self.provenance.as_ref()?.signature.as_ref()
    }

    /// What casts doubt on its result.
    pub fn warnings(&self) -> &[Warning] {
        self.stage.as_ref().map_or(&[], |stage| &stage.warnings)
    }
}
