//! What bodies, stages and tools tell their root.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_engine::actions::Action;
use callboard_engine::budget::Mark;
use callboard_engine::command::{Envelope, Verdict};
use callboard_engine::conversation::Entry;
use callboard_engine::ending::Ending;
use callboard_engine::event::{Call, NewNode, Warning};
use callboard_engine::machine::{Attempt, CallPolicy, Report, WindDown};
use callboard_engine::mailbox::QueuedMessage;
use callboard_engine::message::{Part, Usage};
use callboard_engine::readings::Readings;
use callboard_engine::sandbox::StageSetup;
use callboard_engine::signature::Signature;
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, Error, Json, NodeId, Phase, Result};
use callboard_store::Appended;
use callboard_workspace::worktree::Isolation;
use futures::future::BoxFuture;
use tokio::sync::oneshot;

use super::stage::Guest;
use crate::ctx::Place;
use crate::ctx::calls::Waiter;
use crate::ctx::mirror::Mirror;
use crate::{Options, ToolCall, Workflow};

pub(crate) enum RootMessage {
    /// From the body of this run.
    Requests(NodeId, Vec<Request>),
    /// Every body that a crash has killed is gone.
    BodiesStopped,
    ToolEnded(Attempt, Result<Json>),
    /// A stage's new entries. It gets those that it must add before it goes on, or nothing if it is over.
    StageReported(Attempt, Vec<Entry>, Report, oneshot::Sender<Vec<Entry>>),
    /// The work behind the errands that a stage is about to report, by their identities.
    Delegating(Attempt, Vec<(Digest, Arc<StageWork>)>),
    /// The other agent that a stage talks to now.
    Hosting(Attempt, Option<Arc<Guest>>),
    /// What a stage has turned to.
    Entered(Attempt, Phase),
    /// What a stage may do, and the files of its workflow.
    SetUp(Attempt, Arc<StageSetup>, Arc<[PathBuf]>),
    /// What a stage's tools did.
    Acted(NodeId, Vec<Action>),
    Warn(Warning),
    /// Something casts doubt on this stage's result.
    Flag(NodeId, Warning),
    /// A request of this stage to this model gave no reply, but is paid for.
    Wasted(NodeId, String, Usage),
    /// The run, or this child of it, may have come to its limit on time, or near it.
    WatchTime(NodeId),
    /// The time of the budget that it shares is up.
    RanOut(Mark),
    /// The number of requests that are held back has changed.
    CountWaiting,
    /// A tool's wait between attempts is over.
    Wake(NodeId),
    Command(Envelope, Option<oneshot::Sender<Verdict>>),
    WindDown(WindDown),
    /// Something that the run cannot do without has failed for good.
    Crash(callboard_engine::Error),
    /// Save the time, and so find out whether the run is still ours.
    Tick,
    /// Another process is watching this stage, or all of them if it is the root.
    Watched(NodeId),
    /// Look at the tree, which may be ahead of the journal.
    Inspect(Box<dyn FnOnce(&Tree) + Send>),
    /// The mailbox has been worked through, so a commit would now hold all that is ready.
    Flush,
    /// The actors that were last started have had a turn.
    DispatchMore,
    Appended(Appended),
}

/// What a body wants.
pub(crate) enum Request {
    Call(Target, CallPolicy, Asked, Option<Box<Notes>>),
    /// Add a stage that has no prompt yet.
    Declare(NewNode, NodeRef),
    /// The body's message with this number, for this stage.
    Send(NodeRef, u32, QueuedMessage),
    /// The hashes of such a message, which a replay tells of even if the turn has ended.
    Told(NodeRef, u32, Vec<Digest>),
    Abort(NodeRef),
    Warn(Warning),
    Flag(NodeId, Warning),
    /// Give this node's result to a call with another signature too.
    Keep(NodeId, Signature),
    /// The body makes this superseded call after all.
    Reinstate(NodeId),
    /// It has ended without making these saved calls.
    Drop(Vec<NodeId>),
    /// It has made all its saved calls again.
    CaughtUp,
    /// It has read these since it was handed the result of this node.
    Observe(NodeId, Readings),
    /// The body has read a file outside its tools, which was last written at the time `modified`.
    FileRead {
        path: std::path::PathBuf,
        digest: callboard_engine::Digest,
        modified: u64,
    },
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

/// What a later replay has to know of a call besides its key.
pub(crate) struct Notes {
    pub signature: Signature,
    pub arguments: Option<Arc<str>>,
    /// The hash of the path of a stage's output.
    pub output: Option<Digest>,
    /// The saved call in whose place it is made, and then any turns that followed that.
    pub supersedes: Vec<NodeId>,
}

/// The node that a call is for.
pub(crate) enum Target {
    New(NewNode, Option<NodeRef>),
    /// One that was declared, or left open by an earlier owner.
    Known {
        node: NodeRef,
        results_seen: u32,
        call: Call,
    },
}

/// A node's id, for requests that are made before the root has given it one.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeRef(Arc<OnceLock<NodeId>>);

/// A call that is not settled. It is plain data until it starts.
pub(crate) struct Asked {
    pub work: Work,
    pub waiter: Waiter,
}

#[derive(Clone)]
pub(crate) enum Work {
    Tool(ToolWork),
    Stage(Arc<StageWork>),
    Child(Box<(Workflow, Place)>),
    Question,
}

pub(crate) type ToolFn = dyn Fn(ToolCall) -> BoxFuture<'static, Result<Json>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct ToolWork {
    pub run: Arc<ToolFn>,
    pub timeout: Option<Duration>,
    /// Its run's path.
    pub path: Digest,
}

/// One turn of a stage.
#[derive(Clone)]
pub(crate) struct StageWork {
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
    pub mirror: Option<Arc<Mirror>>,
    pub purpose: Purpose,
    /// The first saved turn of the conversation that it is forked from which comes after it in the body.
    pub fork_before: Option<NodeId>,
}

/// What a turn is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A prompt of the workflow's.
    Prompt,
    /// A task from another stage's model, this many stages down from the workflow's own.
    Subagent { depth: u32 },
    /// Only a summary in place of the conversation.
    Compaction,
}

impl NodeRef {
    pub fn get(&self) -> Option<NodeId> {
        self.0.get().copied()
    }

    pub fn set(&self, id: NodeId) {
        self.0.get_or_init(|| id);
    }
}
