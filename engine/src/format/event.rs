//! What a run's journal holds. Every type here is stored: see [`crate::format`] before changing one.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::action::Action;
use super::command::CommandRecord;
use super::ending::Ending;
pub use super::launch::{LaterOption, LaunchRecord, RunOptions};
use super::message::Usage;
use super::question::Question;
use super::queue::{Boundary, QueuedMessage};
use super::readings::Readings;
use super::sandbox::StageSetup;
use super::signature::Signature;
pub use super::warning::Warning;
use super::work_period::WorkPeriod;
use crate::{CallKey, Code, Digest, Error, Json, NodeId, NodeKind, NodeStatus, Phase, Raise};

/// One fact about a run's tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Always first, and only first.
    Launched(Box<LaunchRecord>),
    /// The events that follow happened at this time, in milliseconds since 1970.
    Clock(u64),
    /// A process took the run.
    Claimed { owner: String },
    /// The run lost its owner, and with it the calls in flight.
    Released { crashed: bool },
    /// A resume changed the options.
    Configured(Box<RunOptions>),
    /// The body made a call. Nodes are numbered in the order of these events.
    Added(NewNode),
    /// A stage got its prompt after it was added, or a stage or a turn got a changed one.
    Prompted { node: NodeId, results_seen: u32, prompt: Digest },
    /// An attempt may be dispatched.
    Started(NodeId),
    /// An attempt failed, and another will follow.
    AttemptFailed { node: NodeId, error: Error },
    /// An attempt stopped through no fault of its own, and the node waits to carry on.
    Suspended(NodeId),
    /// A model replied to a stage.
    Spent { node: NodeId, model: Arc<str>, usage: Usage },
    /// A node ended.
    Settled { node: NodeId, outcome: Outcome },
    /// A resume took back the run's ending, and these nodes' outcomes.
    Reopened(Vec<NodeId>),
    /// Something that a person should know, which stops nothing.
    Warned(Warning),
    /// These were paused: they start nothing until they are `Unpaused`.
    Paused(PauseScope),
    /// The pause of these was lifted.
    Unpaused(PauseScope),
    /// A message joined a stage's mailbox.
    Queued { node: NodeId, message: Box<QueuedMessage> },
    /// A stage reached this point in its turn and took what its mailbox had for it.
    Delivered { node: NodeId, boundary: Boundary },
    /// A command was carried out or refused.
    Commanded(Box<CommandRecord>),
    /// The root run ended.
    Ended(Arc<Ending>),
    /// A stage's model put a question to a person, and the stage stopped to wait.
    Asked { node: NodeId, question: Box<Question> },
    /// That question got its answer.
    Answered { node: NodeId, answer: Json },
    /// That answer was added to the stage's conversation, so the question is closed.
    Heard(NodeId),
    /// This many requests to models are now waiting for a rate limit or a budget.
    Waiting(Waiting),
    /// The stage just added does work that `parent`'s model handed it. The run's body knows nothing of it.
    Delegated { parent: NodeId, subagent: NodeId },
    /// Follows `Released`: no worker is to claim this queued run until it is answered or resumed.
    Parked,
    /// The run goes on in this folder, which is its worker's.
    Moved(PathBuf),
    /// The run is a fork of the one with this id, whose results the events that follow repeat.
    Forked(String),
    /// Skip this many node ids, so that a fork keeps its source's ids.
    Vacated(u32),
    /// Sets `NewNode::results_seen` for a node that a fork has copied.
    Placed { node: NodeId, results_seen: u32 },
    /// A running stage entered this phase at this time. Only timelines use it.
    Entered { node: NodeId, phase: Phase, at: u64 },
    /// The run goes on with this version of its workflow's code.
    Versioned(Digest),
    /// Something casts doubt on this stage's result.
    Flagged { node: NodeId, warning: Warning },
    /// A fork reuses this call's result. `usage` is what it cost in the source run.
    Reused { node: NodeId, usage: Usage },
    /// A person has resumed the run. `retries` is whether that made failed calls pending again.
    Resumed { on_change: OnChange, retries: bool },
    /// The signature of an unsettled call, if that has more in it than the call's key.
    Signed { node: NodeId, signature: Arc<Signature> },
    /// The start of a `once` tool's arguments as text, to show how a changed call differs.
    Arguments { node: NodeId, text: Arc<str> },
    /// This call's result also goes to a call with another signature.
    Kept { node: NodeId, signature: Arc<Signature> },
    /// The workflow no longer makes this settled call. `by` is the call that it makes instead, if any.
    Superseded { node: NodeId, by: Option<NodeId> },
    /// Undoes `Superseded`: the workflow makes both this call and the one that had replaced it.
    Reinstated(NodeId),
    /// This run's body has made all its saved calls again.
    CaughtUp(NodeId),
    /// The times and random values that `run`'s body has read since it got the result of `after`, which is
    /// `NodeId::ROOT` before its first result.
    Observed { run: NodeId, after: NodeId, readings: Readings },
    /// The hash of the path of the file that this stage's answer is saved in.
    Output { node: NodeId, path: Digest },
    /// The hash of a message that the body has sent into this turn.
    Told { node: NodeId, message: Digest },
    /// A fork reuses this tool's result, which this version of the workflow's code returned.
    ReturnedBy { node: NodeId, code: Digest },
    /// What this stage or turn may do, and where.
    SetUp { node: NodeId, setup: Arc<StageSetup> },
    /// Further files that the workflow is made of, which no stage may write.
    Imports(Vec<PathBuf>),
    /// What a stage's tools did.
    Acted { node: NodeId, actions: Vec<Action> },
    /// The stage `reader` names this file in `reads`, or, if that is the root, a body has read it outside its tools.
    /// A relative path starts at the launch's folder. The hash of a folder or a large file is all zeros.
    FileRead { reader: NodeId, path: PathBuf, digest: Digest },
    /// The run goes on with these inputs, as those of its launch hold a credential that its launcher did not know.
    InputsMasked(Json),
    /// When the calls of `run` were at work in a fork's original, and the spans for which that was stopped.
    Inherited { run: NodeId, periods: Vec<WorkPeriod>, stops: Vec<(u64, u64)> },
}

/// How many of a run's requests to models are held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Waiting {
    /// By a rate limit, or a back-off after a fault.
    pub rate_limit: u32,
    /// Until the replies in flight show how much of the budget is left.
    pub budget: u32,
}

/// A call that a body made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewNode {
    /// The run whose body made it.
    pub run: NodeId,
    pub key: CallKey,
    pub name: Arc<str>,
    pub call: CallSpec,
    /// How many of that run's results the body had seen, which fixes the node's parents.
    pub results_seen: u32,
}

/// What a node does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CallSpec {
    /// A conversation, with a hash of its prompt once it has one.
    Stage { prompt: Option<Digest> },
    /// A further turn in that stage's conversation. It is replayed like a node, and never shown as one.
    Turn { stage: NodeId, prompt: Digest },
    /// A side effect.
    Tool { once: bool, returns_failure: bool },
    /// A question to a person.
    Prompt(Box<Question>),
    /// A child run.
    Workflow(Box<ChildSpec>),
}

/// Enough to start a child run anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildSpec {
    pub workflow: String,
    pub inputs: Json,
}

/// How a node ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// A tool's result, or a person's answer.
    Value(Json),
    /// A stage's answer.
    Answer(Arc<StageAnswer>),
    /// A child run's ending.
    Ending(Arc<Ending>),
    Failed(Error),
    /// No longer needed, for this reason.
    Skipped(String),
    Cancelled,
}

/// What a stage answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageAnswer {
    pub text: String,
    /// The value that met the stage's schema.
    pub structured: Option<Json>,
    pub model: String,
    /// Every model that was tried, if the stage named any.
    pub model_attempts: Vec<ModelAttempt>,
    /// Descriptions of what the stage left behind, such as a worktree's diff.
    pub artifacts: Vec<Json>,
    pub warnings: Vec<String>,
}

/// One model's try at a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct ModelAttempt {
    /// The model, as `provider/id`.
    pub model: String,
    /// How hard it was asked to think.
    pub thinking: Option<String>,
    /// Why it gave no answer.
    pub error: Option<String>,
}

/// What a person who resumes a run wants done with its changed calls. It is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnChange {
    /// Run them, unless that is costly or cannot be undone.
    #[default]
    Usual,
    Redo,
    /// Give them the saved results, by position.
    Keep,
}

/// What a pause or its release covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PauseScope {
    Run,
    /// Stages, and child runs with all that is in them.
    Stages(Vec<NodeId>),
}

impl StageAnswer {
    /// All of it as text, as an output file has it.
    pub fn whole(&self) -> String {
        self.structured.as_ref().map_or_else(|| self.text.clone(), Json::pretty)
    }
}

/// A model that a stage has tried, with its error if it failed.
pub fn model_attempt(model: String, thinking: Option<String>, error: Option<String>) -> ModelAttempt {
    ModelAttempt { model, thinking, error }
}

impl CallSpec {
    /// The hash of a stage's or a turn's prompt, which does not depend on the run's folder.
    pub fn prompt(&self) -> Option<Digest> {
        match *self {
            Self::Stage { prompt } => prompt,
            Self::Turn { prompt, .. } => Some(prompt),
            _ => None,
        }
    }

    pub fn kind(&self) -> NodeKind {
        match self {
            Self::Stage { .. } | Self::Turn { .. } => NodeKind::Stage,
            Self::Tool { .. } => NodeKind::Tool,
            Self::Prompt(_) => NodeKind::Prompt,
            Self::Workflow(_) => NodeKind::Workflow,
        }
    }
}

impl Outcome {
    pub fn status(&self) -> NodeStatus {
        match self {
            Self::Value(_) | Self::Answer(_) | Self::Ending(_) => NodeStatus::Completed,
            Self::Failed(_) => NodeStatus::Failed,
            Self::Skipped(_) => NodeStatus::Skipped,
            Self::Cancelled => NodeStatus::Cancelled,
        }
    }

    /// What a body that awaited a result gets instead.
    pub fn into_error(self) -> Error {
        match self {
            Self::Failed(error) => error,
            Self::Skipped(reason) => Error::new(Code::Skipped, format!("the call was skipped: {reason}")),
            Self::Cancelled => Error::new(Code::Cancelled, "the call was cancelled"),
            _ => super::codec::damaged("a call has another kind of call's result"),
        }
    }
}

impl Event {
    /// Roughly the bytes that it takes, to keep frames to a size that Postgres accepts.
    pub(crate) fn weight(&self) -> usize {
        let payload = match self {
            Self::Added(NewNode { call: CallSpec::Workflow(child), .. }) => child.inputs.as_str().len(),
            Self::Added(NewNode { call: CallSpec::Prompt(question), .. }) => question.message.len(),
            Self::Added(node) => node.name.len(),
            Self::Settled { outcome: Outcome::Value(value), .. } => value.as_str().len(),
            Self::Settled { outcome: Outcome::Answer(answer), .. } => {
                let values = answer.structured.iter().chain(&answer.artifacts);
                answer.text.len() + values.map(|value| value.as_str().len()).sum::<usize>()
            }
            Self::Settled { outcome: Outcome::Ending(ending), .. } => {
                ending.outputs.as_ref().map_or(0, |outputs| outputs.as_str().len())
            }
            Self::Settled { outcome: Outcome::Failed(error), .. } => error.message.len(),
            Self::Arguments { text, .. } => text.len(),
            Self::InputsMasked(inputs) => inputs.as_str().len(),
            Self::Inherited { periods, .. } => {
                periods.iter().map(|it| 64 * (1 + it.reads.len() + it.changed.len())).sum()
            }
            Self::Acted { actions, .. } => actions.iter().map(Action::weight).sum(),
            Self::SetUp { setup, .. } => setup.reads.iter().map(|path| path.as_os_str().len()).sum(),
            Self::Signed { signature, .. } => 17 * signature.facets.len(),
            Self::Observed { readings, .. } => 12 * readings.times.len() + 9 * readings.random.len(),
            Self::Asked { question, .. } => question.message.len(),
            Self::Answered { answer, .. } => answer.as_str().len(),
            Self::Queued { message, .. } => super::entry::weight(&message.content),
            _ => 0,
        };
        32 + payload
    }
}

#[test]
fn a_structured_answer_counts_toward_the_size_of_its_frame() {
    let answer = StageAnswer { structured: Json::of(&"x".repeat(1000)).ok(), ..StageAnswer::default() };
    let event = Event::Settled { node: NodeId(1), outcome: Outcome::Answer(answer.into()) };
    assert!(event.weight() >= super::codec::encode(&event).len());
}
