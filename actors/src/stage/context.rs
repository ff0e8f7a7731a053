//! What a stage's actor is started with, and how it tells of what it does.

use std::sync::Arc;

use callboard_engine::event::{RunOptions, Warning};
use callboard_engine::machine::{Attempt, Input};
use callboard_engine::sandbox::StageSetup;
use callboard_engine::tree::Tree;
use callboard_engine::{Error, NodeId};
use callboard_sdk::Activity;
use callboard_sdk::runtime::StageWork;
use callboard_workspace::Policy;

use crate::budget::StageAccounts;
use crate::external_agent::ExternalAgent;
use crate::protocol::RootRef;
use crate::scope::RunScope;

/// All that a stage's actor is started with.
pub(crate) struct StageContext {
    pub root: RootRef,
    pub scope: Arc<RunScope>,
    pub attempt: Attempt,
    /// Whose conversation it is.
    pub stage: NodeId,
    /// When the first attempt at that conversation began.
    pub started_at: u64,
    pub work: Arc<StageWork>,
    pub options: RunOptions,
    /// The other agent that was kept for it through a pause.
    pub external: Option<Arc<ExternalAgent>>,
    pub accounts: StageAccounts,
    /// What an earlier attempt, or else its parent, was allowed. It gets no more.
    pub earlier_setup: Option<Arc<StageSetup>>,
    /// What confines its tools, once it has started, unless its sandbox is off.
    pub policy: Option<Arc<Policy>>,
    pub is_read_only: bool,
}

/// Why a turn stops without another step.
pub(super) enum Halt {
    /// The root has the answer, or has stopped the stage.
    Over,
    Failed(Error),
    /// Every stage would fail in the same way, so the run waits instead.
    Blocked(Error),
    /// The run is winding down, and the stage's request had not gone out.
    CalledOff,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl StageContext {
    /// For an attempt at a node of `tree`, under no budget.
    pub fn new(
        root: RootRef,
        scope: Arc<RunScope>,
        tree: &Tree,
        attempt: Attempt,
        work: Arc<StageWork>,
    ) -> Self {
        let (node, stage) = (&tree[attempt.node], tree.conversation_of(attempt.node));
        Self {
            root,
            scope,
            attempt,
            stage,
            started_at: tree[stage].started_at.unwrap_or(tree.now),
            work,
            options: tree.launch.options.clone(),
            external: None,
            accounts: StageAccounts::default(),
            // A subagent may do no more than its parent.
            earlier_setup: node.binding_setup().or_else(|| tree[node.parent()?].binding_setup()).cloned(),
            policy: None,
            is_read_only: false,
        }
    }

    /// Tells whoever watches the stage.
    pub(super) fn show(&self, activity: Activity) {
        self.work.observer.iter().for_each(|observer| observer.show(&activity));
        self.scope.broadcaster.show(self.stage, activity);
    }

    /// Passes `input` to the run's machine.
    pub(super) fn tell(&self, input: Input) {
        let _ = self.root.cast(input.into());
    }

    pub(super) fn warn(&self, code: impl AsRef<str>, message: &str) {
        self.tell(Input::Warn(Warning::new(code, message)));
    }

    /// Warns of something that casts doubt on this stage's result.
    pub(super) fn flag(&self, code: impl AsRef<str>, message: &str) {
        self.tell(Input::Flag(self.attempt.node, Warning::new(code, message)));
    }
}
