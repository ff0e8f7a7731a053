//! Workflows, and what their bodies call. A call can run another workflow, so the two are one module.

#[macro_use]
mod lazy;
#[macro_use]
mod options;

pub(crate) mod body;
mod bridge;
pub(crate) mod calls;
mod child;
mod clock;
mod exit;
mod expectation;
mod models;
#[allow(missing_docs, reason = "only `runtime` exports it")]
pub(crate) mod protocol;
mod signing;
#[allow(missing_docs, reason = "only `runtime` exports it")]
pub(crate) mod stage_observer;
pub(crate) mod stages;
mod task_result;
mod tool;
mod ui;
pub(crate) mod workflow;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use bridge::Bridge;
use callboard_engine::event::{LaunchRecord, Warning};
use callboard_engine::replay::Saved;
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, Json, NodeId, Result};
use callboard_workspace::WritableFolders;
use callboard_workspace::worktree::Reusable;
use calls::Calls;
pub use child::{Child, ChildResult};
pub use exit::Exit;
pub use models::Models;
pub use options::{McpServers, Options, OutputMode};
use parking_lot::{Mutex, MutexGuard};
pub use protocol::ToolCall;
pub use signing::{MatchedBy, PromptData};
pub use stage_observer::Subscription;
pub use stages::group::{Chain, Parallel};
pub use stages::handle::{Stage, Turn};
pub use stages::reduce::Reduce;
pub use stages::task::{Task, TaskCall};
pub use task_result::TaskResult;
pub use tool::{Tool, ToolOutcome};
pub use ui::Ui;
pub use workflow::Workflow;

use crate::files::overwrites::Overwrites;
use crate::files::rewrites::Rewrites;
use crate::runtime::BodyRequest;
use crate::scope::Runtime;

/// A workflow's way to do durable work.
///
/// A call begins when it is first awaited, and its result is saved before the body sees it. On a
/// resume the body runs again from the top, and calls that had finished return what they saved, in
/// the order that they first did. Keep side effects and reads of the world inside [`Ctx::tool`].
///
/// | To | Call |
/// |-|-|
/// | Ask a model once | [`task`](Self::task) |
/// | Run several tasks | [`chain`](Self::chain), [`parallel`](Self::parallel) |
/// | Merge more results than fit in a model's window | [`reduce`](Self::reduce) |
/// | Hold a conversation | [`stage`](Self::stage) |
/// | Run your own code once | [`tool`](Self::tool) |
/// | Ask a person | [`ui`](Self::ui) |
/// | Run another workflow | [`workflow`](Self::workflow) |
/// | Read the clock, or draw a number | [`now`](Self::now), [`random`](Self::random) |
/// | End early | [`exit`](Self::exit) |
#[derive(Clone)]
pub struct Ctx {
    inner: Arc<Inner>,
    propagates_steering: bool,
}

struct Inner {
    scope: Arc<dyn Runtime>,
    place: RunPlace,
    calls: Mutex<Calls>,
    earlier_readings: Mutex<clock::EarlierReadings>,
}

/// Where a run stands in its tree, and what it was given.
#[allow(missing_docs, reason = "only `runtime` exports it")]
#[derive(Clone, Debug)]
pub struct RunPlace {
    pub run: NodeId,
    pub id: String,
    /// What its calls' idempotency keys are made from.
    pub path: Digest,
    pub depth: u32,
    pub cwd: PathBuf,
    /// The worktree that holds `cwd`, if the run or one above it asked for one.
    pub worktree: Option<Arc<Reusable>>,
    /// Whether its stages are read-only by default.
    pub is_read_only: bool,
    /// The files of its workflow and of those above it.
    pub imports: Arc<[PathBuf]>,
    pub inputs: Json,
    /// What had been written again when its parent called it.
    pub rewrites: Rewrites,
    /// The `once` tools that had started in the runs around it, and that those had not asked for again.
    pub effects: Vec<Saved>,
    /// What later calls of the runs around it may have overwritten.
    pub overwrites: Overwrites,
}

impl RunPlace {
    /// The place of the outermost body of `launch`.
    pub fn root(launch: &LaunchRecord, inputs: Json) -> Self {
        Self {
            run: NodeId::ROOT,
            id: launch.id.clone(),
            path: launch.uid,
            depth: 0,
            cwd: launch.cwd.clone(),
            worktree: None,
            is_read_only: false,
            imports: Arc::default(),
            rewrites: Default::default(),
            effects: Vec::new(),
            overwrites: Default::default(),
            inputs,
        }
    }

    /// The place that a body gave its child, once that has the node `run`.
    pub fn of_child(self, tree: &Tree, run: NodeId) -> Self {
        Self { run, id: tree.run_id(run), path: self.path.descend(tree[run].key), ..self }
    }
}

impl Ctx {
    pub(crate) fn new(scope: Arc<dyn Runtime>, place: RunPlace, calls: Calls) -> Self {
        let inner = Inner { scope, place, calls: Mutex::new(calls), earlier_readings: Mutex::default() };
        Self { inner: Arc::new(inner), propagates_steering: false }
    }

    /// This run's id.
    pub fn run_id(&self) -> &str {
        self.scope().former.note_id_read();
        &self.inner.place.id
    }

    /// The folder that the run works in.
    pub fn cwd(&self) -> &Path {
        &self.inner.place.cwd
    }

    /// The run's inputs, with defaults filled in.
    pub fn inputs(&self) -> &Json {
        &self.inner.place.inputs
    }

    /// A folder for this run's files, which is created if need be and is the same after a resume.
    pub fn run_dir(&self) -> Result<PathBuf> {
        let (root, run) = (self.scope().create_dir()?, self.inner.place.run);
        let dir = if run == NodeId::ROOT { root.to_owned() } else { self.scope().node_dir(run) };
        std::fs::create_dir_all(&dir)?;
        Ok(dir)
    }

    /// Tells the person who watches the run, and keeps it in `status`. A repeat is dropped.
    pub fn warn(&self, code: impl AsRef<str>, message: impl Into<String>) {
        self.calls().request(BodyRequest::Warn(Warning::new(code, message)));
    }

    pub(crate) fn scope(&self) -> &Arc<dyn Runtime> {
        &self.inner.scope
    }

    pub(crate) fn place(&self) -> &RunPlace {
        &self.inner.place
    }

    pub(crate) fn calls(&self) -> MutexGuard<'_, Calls> {
        self.inner.calls.lock()
    }

    /// The same, to make a call. It fails once the body has exited or the run has ended.
    fn open_calls(&self) -> Result<MutexGuard<'_, Calls>> {
        let calls = self.calls();
        calls.check_open().map(|()| calls)
    }
}

/// Reads and writes files where a stage may have left a link.
pub fn writable_folders(ctx: &Ctx) -> Arc<WritableFolders> {
    ctx.scope().note_stage(None, ctx.cwd());
    ctx.scope().writable_folders().clone()
}

impl std::fmt::Debug for Ctx {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Ctx").field(&self.place().id).finish()
    }
}
