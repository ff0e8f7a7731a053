//! The call protocol: what a body asks of the runtime that serves it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_engine::ending::Ending;
use callboard_engine::event::{CallSpec, NewNode, Warning};
use callboard_engine::machine::{BodyInput, CallPolicy, Notes};
use callboard_engine::mailbox::QueuedMessage;
use callboard_engine::message::Part;
use callboard_engine::replay::Settlement;
use callboard_engine::{CallKey, Digest, Error, Json, NodeId, Result, identity};
use callboard_workspace::worktree::Isolation;
use futures::channel::oneshot;
use futures::future::BoxFuture;

use super::{Options, RunPlace, Workflow};
use crate::files::{changed_at, hash};
use crate::model::ModelChoice;
use crate::runtime::{Overwrites, StageObserver};

/// What a body wants.
pub enum BodyRequest {
    Call(Target, CallPolicy, Asked, Option<Box<Notes>>),
    /// Add a stage that has no prompt yet.
    Declare(NewNode, NodeRef),
    /// The body's message with this number, for this stage.
    Send(NodeRef, u32, QueuedMessage),
    /// The hashes of such a message, which a replay tells of even if the turn has ended.
    Told(NodeRef, u32, Vec<Digest>),
    Abort(NodeRef),
    Warn(Warning),
    Flag(NodeRef, Warning),
    /// A stage, or else the body outside its tools, reads a file that was last written at the time `modified`.
    FileRead {
        stage: Option<NodeRef>,
        path: PathBuf,
        digest: Digest,
        modified: u64,
    },
    /// For the run's machine, with nothing for the runtime to keep.
    Input(BodyInput),
    /// It has made all its saved calls again.
    CaughtUp,
    Finish(Box<Ending>),
    /// The body's process has died.
    Crash(Error),
    /// Only in a rehearsal: this call has a saved result.
    Replayed(NodeId, Work),
    /// Only in a rehearsal: the saved result of this node does not answer the call in its place.
    Differs(NodeId, Option<Work>),
    /// Only in a rehearsal: the body has done all that it can with the results that it has.
    Idle,
}

/// The node that a call is for.
pub enum Target {
    New(NewNode, Option<NodeRef>),
    /// One that was declared, or left open by an earlier owner.
    Known {
        node: NodeRef,
        results_seen: u32,
        call: CallSpec,
    },
}

/// A node's id, for requests that are made before the root has given it one.
#[derive(Clone, Debug, Default)]
pub struct NodeRef(Arc<OnceLock<NodeId>>);

/// A call that is not settled. It is plain data until it starts.
pub struct Asked {
    pub work: Work,
    pub waiter: Waiter,
}

/// Whoever awaits one call.
#[derive(Debug)]
pub struct Waiter {
    pub(super) sender: oneshot::Sender<Settlement>,
    /// Its place among the run's calls.
    pub(super) number: u32,
    /// How many results the body had been handed when it made the call.
    pub(super) position: u32,
    pub(super) kind: CallRole,
}

/// What a call means for the end of its run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CallRole {
    /// The run waits for it.
    Work,
    /// As `Work`, and its failure fails the run.
    Tool { returns_failure: bool },
    /// The run does not wait for a question that its body has walked away from.
    Question,
}

#[derive(Clone)]
pub enum Work {
    Tool(ToolWork),
    Stage(Arc<StageWork>),
    Child(Box<(Workflow, RunPlace)>),
    Question,
}

pub type ToolFn = dyn Fn(ToolCall) -> BoxFuture<'static, Result<Json>> + Send + Sync;

#[derive(Clone)]
pub struct ToolWork {
    pub run: Arc<ToolFn>,
    pub timeout: Option<Duration>,
    /// Its run's path.
    pub path: Digest,
}

/// What a tool knows of the attempt that it is.
#[derive(Clone, Copy, Debug)]
pub struct ToolCall {
    attempt: u32,
    run: Digest,
    key: CallKey,
}

impl ToolCall {
    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The same for every attempt of this call, and for no other call. Hand it to a service that
    /// drops repeats, and an attempt that a crash cut off does no harm.
    pub fn idempotency_key(&self) -> String {
        self.run.descend(self.key).to_string()
    }
}

/// One turn of a stage.
#[derive(Clone)]
pub struct StageWork {
    pub name: Arc<str>,
    /// The whole prompt.
    pub content: Vec<Part>,
    pub digest: Digest,
    pub cwd: PathBuf,
    /// Relative only if it goes in the stage's own folder.
    pub output: Option<PathBuf>,
    pub isolation: Option<Isolation>,
    /// The top of the worktree that holds `cwd`.
    pub worktree: Option<PathBuf>,
    /// The files that its prompt names.
    pub reads: Vec<PathBuf>,
    /// The files of its workflow.
    pub imports: Arc<[PathBuf]>,
    /// Whether it is read-only by default, even outside a batch.
    pub is_read_only: bool,
    pub options: Options,
    /// What the stage's handle sees of it, if it has one.
    pub observer: Option<Arc<StageObserver>>,
    pub purpose: Purpose,
    /// The first saved turn of the conversation that it is forked from which comes after it in the body.
    pub fork_before: Option<NodeId>,
    pub overwrites: Overwrites,
}

/// What a turn is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A prompt of the workflow's.
    Prompt,
    /// A task from another stage's model, this many stages down from the workflow's own.
    Subagent { depth: u32 },
    /// Only a summary in place of the conversation.
    Compaction,
    /// A person's messages to a stage that has completed.
    Chat,
}

impl BodyRequest {
    /// Records what `path` holds as `stage`, or else a body, reads it.
    pub(super) fn file_read(stage: Option<NodeRef>, path: &Path) -> Self {
        let modified = path.metadata().map_or(0, |about| changed_at(&about));
        Self::FileRead { stage, path: path.into(), digest: hash(path).unwrap_or_default(), modified }
    }
}

impl NodeRef {
    pub fn of(id: NodeId) -> Self {
        Self(Arc::new(id.into()))
    }

    pub fn get(&self) -> Option<NodeId> {
        self.0.get().copied()
    }

    pub fn set(&self, id: NodeId) {
        self.0.get_or_init(|| id);
    }
}

impl ToolWork {
    /// Makes the attempt of this number at the call `key`.
    pub fn attempt(&self, attempt: u32, key: CallKey) -> BoxFuture<'static, Result<Json>> {
        (self.run)(ToolCall { attempt, run: self.path, key })
    }
}

impl StageWork {
    /// A turn in `cwd`, with no options and no files of its own.
    pub fn new(name: Arc<str>, content: Vec<Part>, cwd: PathBuf, purpose: Purpose) -> Self {
        Self {
            name,
            digest: identity::told(&content),
            content,
            cwd,
            output: None,
            isolation: None,
            worktree: None,
            reads: Vec::new(),
            imports: Arc::default(),
            is_read_only: false,
            options: Options::new(),
            observer: None,
            purpose,
            fork_before: None,
            overwrites: Overwrites::default(),
        }
    }

    pub fn model_choice(&self) -> ModelChoice {
        ModelChoice {
            model: self.options.model.clone(),
            fallback_models: self.options.fallback_models.clone().unwrap_or_default(),
            thinking_level: self.options.thinking_level.clone(),
            fallback_thinking_levels: self.options.fallback_thinking_levels.clone().unwrap_or_default(),
        }
    }
}
