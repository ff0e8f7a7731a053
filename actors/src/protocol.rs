//! What bodies, stages and tools tell their root.

use std::sync::Arc;

use callboard_engine::command::{Envelope, Verdict};
use callboard_engine::conversation::Entry;
use callboard_engine::machine::{Attempt, Input, StageReport};
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, NodeId};
use callboard_sdk::runtime::{BodyRequest, StageWork};
use callboard_store::Appended;
use ractor::ActorRef;
use tokio::sync::oneshot;

use crate::external_agent::ExternalAgent;

pub type RootRef = ActorRef<RootMessage>;

pub enum RootMessage {
    /// For the run's machine. The other messages also concern what the root keeps.
    Input(Input),
    /// From the body of this run.
    Requests(NodeId, Vec<BodyRequest>),
    /// Every body that a crash has killed is gone.
    BodiesStopped,
    /// A stage's new entries. It gets those that it must add before it goes on, or nothing if it is over.
    StageReported(Attempt, Vec<Entry>, StageReport, oneshot::Sender<Vec<Entry>>),
    /// The work behind the subagent calls that a stage is about to report, by their identities.
    Delegating(Attempt, Vec<(Digest, Arc<StageWork>)>),
    /// The other agent that a stage talks to now.
    ExternalAgentChanged(Attempt, Option<Arc<ExternalAgent>>),
    /// This child run may have come to its limit on time, or near it.
    CheckChildTime(NodeId),
    /// The number of requests that are held back has changed.
    CountWaiting,
    Command(Envelope, Option<oneshot::Sender<Verdict>>),
    /// Something that the run cannot do without has failed for good.
    Crash(callboard_engine::Error),
    /// Another process is watching this stage, or all of them if it is the root.
    Watched(NodeId),
    /// See [`inspect`].
    Inspect(Box<dyn FnOnce(&Tree) + Send>),
    /// The mailbox has been worked through, so a commit would now hold all that is ready.
    Flush,
    /// The actors that were last started have had a turn.
    DispatchMore,
    Appended(Appended),
}

impl From<Input> for RootMessage {
    fn from(input: Input) -> Self {
        Self::Input(input)
    }
}

/// Has `root` call `look` on its tree, which may be ahead of the journal. The receiver fails if the root has stopped.
pub fn inspect<T: Send + 'static>(
    root: &RootRef,
    look: impl FnOnce(&Tree) -> T + Send + 'static,
) -> oneshot::Receiver<T> {
    let (reply, seen) = oneshot::channel();
    let _ = root.cast(RootMessage::Inspect(Box::new(move |tree| drop(reply.send(look(tree))))));
    seen
}
