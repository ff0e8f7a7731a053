//! What a run's journal holds. Every type here is stored: see [`crate::codec`] before changing one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::actions::Action;
use crate::budget::Budget;
use crate::command::CommandRecord;
use crate::ending::Ending;
use crate::mailbox::{Boundary, QueuedMessage};
use crate::message::Usage;
use crate::question::Question;
use crate::readings::Readings;
use crate::revision::OnChange;
use crate::sandbox::{SandboxMode, StageSetup};
use crate::signature::Signature;
use crate::{CallKey, Code, Digest, Error, Json, NodeId, NodeKind, NodeStatus, Phase};

/// One fact about a run's tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Always first, and only first.
    Launched(Box<Launch>),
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
    /// The gate closed on these.
    Paused(Scope),
    /// The gate opened for these.
    Unpaused(Scope),
    /// A message joined a stage's mailbox.
    Queued { node: NodeId, message: Box<QueuedMessage> },
    /// A stage reached this point in its turn and took what its mailbox had for it.
    Delivered { node: NodeId, boundary: Boundary },
    /// A command got its verdict.
    Commanded(Box<CommandRecord>),
    /// The root run ended.
    Ended(Arc<Ending>),
    /// A stage's model put a question to a person, and the stage stopped to wait.
    Asked { node: NodeId, question: Box<Question> },
    /// That question got its answer.
    Answered { node: NodeId, answer: Json },
    /// The answer entered the stage's conversation.
    Heard(NodeId),
    /// This many requests are held back now.
    Waiting(Waiting),
    /// The stage just added does work that `parent`'s model handed it. The run's body knows nothing of it.
    Delegated { parent: NodeId, subagent: NodeId },
    /// A queue's run that has just been let go needs no worker until it is answered or resumed.
    Parked,
    /// The run goes on in this folder, which is its worker's.
    Moved(PathBuf),
    /// The run is a fork of the one with this id, whose results the events that follow repeat.
    Forked(String),
    /// The next so many numbers are not used: their nodes were left out of this fork.
    Vacated(u32),
    /// A node of a fork had seen this much of its run's log.
    Placed { node: NodeId, results_seen: u32 },
    /// A running stage turned to something else at this time. Nothing is decided by it.
    Entered { node: NodeId, phase: Phase, at: u64 },
    /// The run goes on with this version of its workflow's code.
    Versioned(Digest),
    /// Something casts doubt on this stage's result.
    Flagged { node: NodeId, warning: Warning },
    /// A fork reuses this call's result, which took this much in the run that paid for it.
    Reused { node: NodeId, usage: Usage },
    /// A person has resumed the run, and with `retries` has had failed calls taken back.
    Resumed { on_change: OnChange, retries: bool },
    /// What this unsettled call asks for, where its key does not say it all.
    Signed { node: NodeId, signature: Arc<Signature> },
    /// The start of a `once` tool's arguments.
    Arguments { node: NodeId, text: Arc<str> },
    /// This call's result also goes to a call with another signature.
    Kept { node: NodeId, signature: Arc<Signature> },
    /// The workflow no longer makes this settled call. It may make the one just added in its place.
    Superseded { node: NodeId, by: Option<NodeId> },
    /// It makes that call after all, beside the other.
    Reinstated(NodeId),
    /// This run's body has made all its saved calls again.
    CaughtUp(NodeId),
    /// This run's body has read these since it was handed the result of `after`, or if that is the root since it began.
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
    /// A body has read this file outside its tools. A relative path starts at the launch's folder.
    FileRead { path: PathBuf, digest: Digest },
}

/// What a run was asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub id: String,
    /// Random, so that a reused id does not repeat idempotency keys.
    pub uid: Digest,
    pub workflow: String,
    /// The file that defines the workflow, unless it is compiled in.
    pub file: Option<PathBuf>,
    /// Validated, with defaults filled in.
    pub inputs: Json,
    pub cwd: PathBuf,
    pub options: RunOptions,
    pub at: u64,
}

impl Launch {
    /// Changes its folder. A workflow file inside that goes along.
    pub fn move_to(&mut self, cwd: &Path) {
        if let Some(inside) = self.file.as_ref().and_then(|file| file.strip_prefix(&self.cwd).ok()) {
            self.file = Some(cwd.join(inside));
        }
        self.cwd = cwd.to_owned();
    }
}

/// Settings of one run that outlast its process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunOptions {
    /// The model of stages that name none.
    pub model: Option<String>,
    /// The most stages in flight in the whole tree.
    pub concurrency: Option<u32>,
    /// The only agent tools allowed.
    pub tools: Option<Vec<String>>,
    /// The queue whose workers run it.
    pub queue: Option<String>,
    /// The limits that a person set, which beat the workflow's.
    pub budget: Budget,
    /// The workflow's own limits, as they were when the run was last taken up.
    pub workflow_budget: Budget,
    /// The name of a further budget, which it shares with other runs.
    pub shared_budget: Option<String>,
    /// Where further options go, since a stored struct cannot gain a field.
    pub later: Vec<LaterOption>,
}

/// An option of a run that format 1 does not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LaterOption {
    /// The mode that a person chose for its stages.
    Sandbox(SandboxMode),
    /// It is a fork of one row of a batch, so its stages are confined as a row's are.
    ForkOfRow,
}

/// How many of a run's requests to models are held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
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
    pub call: Call,
    /// How many of that run's results the body had seen, which fixes the node's parents.
    pub results_seen: u32,
}

/// What a node does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    /// A conversation, with a hash of its prompt once it has one.
    Stage { prompt: Option<Digest> },
    /// A further turn in that stage's conversation. It is replayed like a node, and never shown as one.
    Turn { stage: NodeId, prompt: Digest },
    /// A side effect.
    Tool { once: bool, returns_failure: bool },
    /// A question to a person.
    Prompt(Box<Question>),
    /// A child run.
    Workflow(Box<Child>),
}

/// Enough to start a child run anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub workflow: String,
    pub inputs: Json,
}

/// How a node ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// A tool's result, or a person's answer.
    Value(Json),
    /// A stage's answer.
    Answer(Arc<Answer>),
    /// A child run's ending.
    Ending(Arc<Ending>),
    Failed(Error),
    /// No longer needed, for this reason.
    Skipped(String),
    Cancelled,
}

/// What a stage answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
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
pub struct ModelAttempt {
    /// The model, as `provider/id`.
    pub model: String,
    /// How hard it was asked to think.
    pub thinking: Option<String>,
    /// Why it gave no answer.
    pub error: Option<String>,
}

/// Something that a person should know, which stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name that scripts may match.
    pub code: String,
    /// What happened.
    pub message: String,
}

/// What a pause or its release covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    Run,
    /// Stages, and child runs with all that is in them.
    Stages(Vec<NodeId>),
}

impl Default for Launch {
    fn default() -> Self {
        let (id, uid, workflow, file, cwd, options, at) = Default::default();
        Self { id, uid, workflow, file, inputs: Json::empty_object(), cwd, options, at }
    }
}

impl RunOptions {
    /// The limits on this run alone.
    pub fn own_budget(&self) -> Budget {
        self.budget.or(self.workflow_budget)
    }

    /// The mode that a person chose for its stages.
    pub fn sandbox(&self) -> Option<SandboxMode> {
        self.later.iter().find_map(|option| match option {
            LaterOption::Sandbox(mode) => Some(*mode),
            _ => None,
        })
    }

    pub fn set_sandbox(&mut self, mode: SandboxMode) {
        self.later.retain(|option| !matches!(option, LaterOption::Sandbox(_)));
        self.later.insert(0, LaterOption::Sandbox(mode));
    }
}

impl Answer {
    /// All of it as text, as an output file has it.
    pub fn whole(&self) -> String {
        self.structured.as_ref().map_or_else(|| self.text.clone(), Json::pretty)
    }
}

impl ModelAttempt {
    #[doc(hidden)]
    pub fn new(model: String, thinking: Option<String>, error: Option<String>) -> Self {
        Self { model, thinking, error }
    }
}

impl Warning {
    /// A warning with this code and message.
    pub fn new(code: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self { code: code.as_ref().to_owned(), message: message.into() }
    }

    /// Whether it has this code.
    pub fn is(&self, code: Code) -> bool {
        self.code == code.as_ref()
    }
}

impl Call {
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
            _ => crate::codec::damaged("a call has another kind of call's result"),
        }
    }
}

impl Event {
    /// Roughly the bytes that it takes, to keep frames to a size that Postgres accepts.
    pub(crate) fn weight(&self) -> usize {
        let payload = match self {
            Self::Added(NewNode { call: Call::Workflow(child), .. }) => child.inputs.as_str().len(),
            Self::Added(NewNode { call: Call::Prompt(question), .. }) => question.message.len(),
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
            Self::Acted { actions, .. } => actions.iter().map(Action::weight).sum(),
            Self::SetUp { setup, .. } => setup.reads.iter().map(|path| path.as_os_str().len()).sum(),
            Self::Signed { signature, .. } => 17 * signature.facets.len(),
            Self::Observed { readings, .. } => 12 * readings.times.len() + 9 * readings.random.len(),
            Self::Asked { question, .. } => question.message.len(),
            Self::Answered { answer, .. } => answer.as_str().len(),
            Self::Queued { message, .. } => crate::conversation::weight(&message.content),
            _ => 0,
        };
        32 + payload
    }
}

#[test]
fn a_structured_answer_counts_toward_the_size_of_its_frame() {
    let answer = Answer { structured: Json::of(&"x".repeat(1000)).ok(), ..Answer::default() };
    let event = Event::Settled { node: NodeId(1), outcome: Outcome::Answer(answer.into()) };
    assert!(event.weight() >= crate::codec::encode(&event).len());
}
