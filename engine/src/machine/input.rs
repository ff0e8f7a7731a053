//! Everything that can be said to a run's machine.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Attempt, ConcurrencyLimit};
use crate::actions::Action;
use crate::budget::{Budget, Holder, Mark};
use crate::command::Envelope;
use crate::conversation::Entry;
use crate::ending::Ending;
use crate::event::{NewNode, RunOptions, StageAnswer, Waiting, Warning};
use crate::mailbox::{Boundary, QueuedMessage};
use crate::mask::Mask;
use crate::message::Usage;
use crate::question::Question;
use crate::readings::Readings;
use crate::retry::Retry;
use crate::revision::OnChange;
use crate::sandbox::StageSetup;
use crate::signature::Signature;
use crate::{Digest, Error, Json, NodeId, Phase, Result};

/// One thing that has happened to a run. [`super::RunMachine::handle`] says what each leads to.
#[derive(Debug)]
pub enum Input {
    /// A person resumes the run, which retries its failed calls. With `retry_unknown`, `once` tools that were cut
    /// off run again too.
    Resume { retry_unknown: bool, on_change: OnChange },
    /// The run goes on with these options.
    Configure(Box<RunOptions>),
    /// The run goes on in this folder.
    Move(PathBuf),
    /// The process that is about to claim the run has these credentials, which its launcher may not have known.
    MaskInputs(Mask),
    /// Calls in these finished child runs have changed, so their bodies are to be replayed.
    ReopenChildren(Vec<NodeId>),
    /// The process `owner` takes the run, to go on with this version of the workflow's code.
    Claim { owner: String, code: Digest },
    /// The process that was about to claim the run blocks it instead.
    Decline(Error),

    /// Let the calls in flight finish, and then block the run with this error.
    Block(Error),
    /// Let the calls in flight finish, and then leave the run to another process.
    HandOver,
    /// Let go of the run now, and cut off the calls in flight.
    Release,
    /// Let go of the run if it has only been waiting for a person since the previous `ParkIfIdle`.
    ParkIfIdle,
    /// The process of the run's bodies has died, but the owner has not.
    Restart,
    /// Save the time. The write also shows whether another process has taken the run.
    Tick,

    /// An order from a person or a program. A run takes it with or without an owner.
    Command(Envelope),
    /// From the body of this run: the root, or a child.
    Body(NodeId, BodyInput),

    /// An attempt at a tool has ended.
    ToolEnded(Attempt, Result<Json>),
    /// A tool's wait between attempts is over.
    Wake(NodeId),
    /// A stage has added these entries to its conversation.
    StageReported(Attempt, Vec<Entry>, StageReport),
    /// A stage has begun another phase of its timeline.
    Entered(Attempt, Phase),
    /// A stage has started in this sandbox, in a workflow that is made of these files.
    SetUp(Attempt, Arc<StageSetup>, Arc<[PathBuf]>),
    /// A stage's tools have done these things.
    Acted(NodeId, Vec<Action>),
    /// A stage's request to this model gave no reply, but is paid for.
    Wasted(NodeId, Arc<str>, Usage),
    /// This many requests to models are held back now.
    Waiting(Waiting),
    /// A warning about the run.
    Warn(Warning),
    /// A warning about this stage's result.
    Flag(NodeId, Warning),

    /// Compare the run's time with its limit.
    CheckTime,
    /// Compare the time of this child run with the limit of its own budget.
    CheckChildTime(NodeId, Budget, Holder),
    /// The time of a budget that the run shares with others is up.
    OutOfTime(Mark, Holder),
}

/// What a workflow's body does.
#[derive(Debug)]
pub enum BodyInput {
    /// It adds a stage that has no prompt yet. The node's id is [`super::RunMachine::next_node`].
    Declare(NewNode),
    /// It makes a new call, whose id is given in the same way, and waits for the result.
    Call(NewNode, CallPolicy, Option<Box<Notes>>),
    /// It waits for a call that it declared, or that an earlier owner left open. A stage comes with the count of
    /// results that the body has seen, and the hash of its present prompt.
    Await { node: NodeId, prompt: Option<(u32, Digest)>, policy: CallPolicy, notes: Option<Box<Notes>> },
    /// It sends a stage its message with this number. A replay sends the same messages again.
    Send(NodeId, u32, QueuedMessage),
    /// The hashes of such a message, now and in the run's former folders. These come even if the turn has ended.
    Told(NodeId, u32, Vec<Digest>),
    /// It stops one of its calls.
    Abort(NodeId),
    /// It takes this node's result for a call with another signature.
    Keep(NodeId, Signature),
    /// It makes this superseded call after all.
    Reinstate(NodeId),
    /// It has ended without making these saved calls.
    Drop(Vec<NodeId>),
    /// It has made every saved call again, so no edit or retry explains a later change.
    CaughtUp,
    /// It has read the clock or random values since it was handed the result of this node.
    Observe(NodeId, Readings),
    /// Its stage `reader` reads a file that was last written at the time `modified`. The root stands for the body.
    FileRead { reader: NodeId, path: PathBuf, digest: Digest, modified: u64 },
    /// It has ended.
    Finish(Box<Ending>),
}

/// How a body wants a call run. This is not saved, as a replayed body says it again.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallPolicy {
    /// The limit that a stage counts against.
    pub limit: Option<ConcurrencyLimit>,
    /// The stages of one run with the same number here are skipped once one of them fails.
    pub fail_fast: Option<u32>,
    /// A tool's retries.
    pub retry: Option<Retry>,
}

/// What a later replay has to know of a call besides its key.
#[derive(Debug)]
pub struct Notes {
    pub signature: Signature,
    /// The arguments of a `once` tool, so that a change of them can be shown.
    pub arguments: Option<Arc<str>>,
    /// The hash of the path of a stage's output, so that a replay can tell which stages write one file.
    pub output: Option<Digest>,
    /// The saved call in whose place it is made, and then any turns that followed that.
    pub supersedes: Vec<NodeId>,
}

/// Where a stage stands after the entries that it reports.
#[derive(Debug)]
pub enum StageReport {
    /// It waits to go on.
    At(Boundary),
    /// It is done, unless its mailbox has more for it.
    Answered(Box<StageAnswer>),
    /// Its model has put a question to a person. The saved answer comes back, if there is one. If
    /// not, the stage stops until there is, provided that it may ask.
    Asks {
        call_id: String,
        question: Box<Question>,
        may_ask: bool,
    },
    /// Its model has called subagents. The results come back if all are in. If not, the stage stops
    /// until they are.
    Delegates(Vec<SubagentCall>),
    Failed(Error),
    /// No stage can go on until this is put right.
    Blocked(Error),
}

/// One call of the `subagent` tool.
#[derive(Clone, Debug)]
pub struct SubagentCall {
    pub call_id: String,
    /// Tells it from the stage's other such calls, and is the same in every attempt.
    pub identity: Digest,
}
