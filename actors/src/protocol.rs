//! What bodies, stages and tools tell their root.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::actions::Action;
use callboard_engine::budget::Mark;
use callboard_engine::command::{Envelope, Verdict};
use callboard_engine::conversation::Entry;
use callboard_engine::event::Warning;
use callboard_engine::machine::{Attempt, Report, WindDown};
use callboard_engine::message::Usage;
use callboard_engine::sandbox::StageSetup;
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, Json, NodeId, Phase, Result};
use callboard_sdk::runtime::{Request, StageWork};
use callboard_store::Appended;
use ractor::ActorRef;
use tokio::sync::oneshot;

use crate::stage::Guest;

pub type RootRef = ActorRef<RootMessage>;

pub enum RootMessage {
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
