//! A conversation that the workflow can prompt, steer and come back to.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::event::{CallSpec, Outcome};
use callboard_engine::mailbox::{Queue, QueuedMessage};
use callboard_engine::message::Part;
use callboard_engine::replay::Settlement;
use callboard_engine::{Code, Digest, Error, NodeId, Raise, Result, conversation, identity, limits};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::task::Prepared;
use crate::ctx::calls::{Calls, Pending};
use crate::ctx::expectation::Expectation;
use crate::ctx::lazy::Lazy;
use crate::ctx::{Ctx, Options, Subscription, Task, TaskResult};
use crate::model::{Candidate, ModelChoice, Thinking};
use crate::runtime::{BodyRequest, NodeRef, Purpose, StageObserver, StageWork};
use crate::{Activity, TranscriptEntry};

/// A stage from [`Ctx::stage`]. Its first prompt settles its node; later ones are further turns of the
/// same conversation, saved and replayed like it.
#[derive(Clone)]
pub struct Stage(Arc<Inner>);

/// A call of [`Stage::prompt`]. Await it for the answer.
#[must_use = "a call does nothing until it is awaited"]
pub struct Turn(Lazy<(Stage, Task), Result<TaskResult>>);

type SharedTurn = Shared<BoxFuture<'static, Result<(Settlement, Arc<StageWork>)>>>;

struct Inner {
    ctx: Ctx,
    name: Arc<str>,
    options: Mutex<Options>,
    observer: Arc<StageObserver>,
    state: Arc<Mutex<State>>,
    /// Each turn waits for the one before it.
    last_turn: Mutex<Option<SharedTurn>>,
}

#[derive(Default)]
struct State {
    /// Whether it has a node before its prompt. A stage that may match a saved one waits for that.
    is_declared: bool,
    node: NodeRef,
    /// The node that takes messages now, if any does.
    listener: Option<Listener>,
    /// Messages for the next turn, each with its hashes.
    waiting: Vec<(QueuedMessage, Vec<Digest>)>,
    /// What it has been sent since its last turn, which is as much a part of the next as the prompt is.
    told: Vec<Part>,
    /// Turns that have been asked for and have not ended.
    open_turns: u32,
    has_session: bool,
    /// Whether the last turn to begin only summarises.
    is_compacting: bool,
    /// The model of the last answer, unless another has been set since.
    answered_by: Option<String>,
}

struct Listener {
    node: NodeRef,
    /// A turn whose answer is saved has had its messages.
    replayed: bool,
    sent: u32,
}

impl Ctx {
    /// Adds a stage, which does nothing until it is prompted.
    pub fn stage(&self, name: impl AsRef<str>, options: Options) -> Result<Stage> {
        let (name, mut state): (Arc<str>, _) = (name.as_ref().into(), State::default());
        let mut calls = self.open_calls()?;
        calls.note_work();
        let saved_name = self.scope().secrets().masked(name.clone());
        let sought = self.sought(saved_name, CallSpec::Stage { prompt: None }, |_| identity::stage(&name));
        if !calls.replay.saved.has_namesake(&sought) {
            calls.declare(sought, state.node.clone());
            state.is_declared = true;
            state.listener = Some(Listener { node: state.node.clone(), replayed: false, sent: 0 });
        }
        let (options, state) = (Mutex::new(options), Arc::new(Mutex::new(state)));
        let (observer, last_turn) = Default::default();
        Ok(Stage(Arc::new(Inner { ctx: self.clone(), name, options, observer, state, last_turn })))
    }
}

impl Stage {
    /// The stage's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Runs a turn, after any that is under way.
    pub fn prompt(&self, text: impl Into<String>) -> Turn {
        Turn(Lazy::new((self.clone(), Task::new(&self.0.name, text))))
    }

    /// Whether a turn is under way.
    pub fn is_streaming(&self) -> bool {
        self.0.state.lock().open_turns > 0
    }

    /// Calls `listener` with all that the stage does from now on. It must not block.
    ///
    /// A turn whose answer is replayed shows only its start and its end.
    pub fn subscribe(&self, listener: impl Fn(&Activity) + Send + Sync + 'static) -> Subscription {
        self.0.observer.subscribe(Arc::new(listener))
    }

    /// The conversation so far. After a replayed turn, the first call blocks to read it from the journal.
    pub fn messages(&self) -> Result<Vec<TranscriptEntry>> {
        self.session().map_or(Ok(Vec::new()), |stage| self.0.observer.messages(&**self.0.ctx.scope(), stage))
    }

    /// Names the conversation among those of all runs, once it has begun.
    pub fn session_id(&self) -> Option<String> {
        self.session().map(|stage| format!("{}:{stage}", self.0.ctx.place().id))
    }

    /// Where the conversation is written as JSON Lines at each answer, once it has begun.
    pub fn session_file(&self) -> Option<PathBuf> {
        let dir = self.0.options.lock().session_dir.as_ref().map(|dir| self.0.ctx.cwd().join(dir));
        self.session().map(|stage| self.0.ctx.scope().transcript_path_in(dir.as_deref(), stage))
    }

    /// The model that was last set or last answered, as `provider/id`. Before either, the one that the
    /// stage names.
    pub fn model(&self) -> Option<String> {
        let answered_by = self.0.state.lock().answered_by.clone();
        answered_by.or_else(|| Some(self.named_model()?.id))
    }

    /// Uses this model from the next turn on.
    pub fn set_model(&self, model: impl Into<String>) -> Result<()> {
        let model = model.into();
        self.resolve(model.clone())?;
        self.0.options.lock().model = Some(model);
        self.0.state.lock().answered_by = None;
        Ok(())
    }

    /// How hard the model is asked to think, unless that is left to its provider.
    pub fn thinking_level(&self) -> Option<String> {
        let suffix = self.named_model().and_then(|model| model.thinking);
        suffix.map(|level| level.as_str().to_owned()).or_else(|| self.0.options.lock().thinking_level.clone())
    }

    /// Asks for this much thinking from the next turn on: `off`, `minimal`, `low`, `medium`, `high`,
    /// `xhigh` or `max`.
    pub fn set_thinking_level(&self, level: &str) -> Result<()> {
        level.parse::<Thinking>()?;
        // A level after the model's id would beat this one.
        let bare = self.named_model().filter(|model| model.thinking.is_some()).map(|model| model.id);
        let mut options = self.0.options.lock();
        options.model = bare.or(options.model.take());
        options.thinking_level = Some(level.to_owned());
        Ok(())
    }

    fn session(&self) -> Option<NodeId> {
        let state = self.0.state.lock();
        state.node.get().filter(|_| state.has_session)
    }

    fn named_model(&self) -> Option<Candidate> {
        let model = self.0.options.lock().model.clone()?;
        self.resolve(model).ok()?.into_iter().next()
    }

    fn resolve(&self, model: String) -> Result<Vec<Candidate>> {
        let choice = ModelChoice { model: Some(model), ..ModelChoice::default() };
        self.0.ctx.scope().candidates(&choice, None)
    }

    /// Queues a message into the turn, after its tool calls under way. It starts no turn.
    pub fn steer(&self, text: impl Into<String>) -> Result<()> {
        self.queue(Part::only_text(text), true)
    }

    /// Queues a message for after the turn. It starts no turn.
    pub fn follow_up(&self, text: impl Into<String>) -> Result<()> {
        self.queue(Part::only_text(text), false)
    }

    /// Queues a message if a turn is under way, as steering or else as a follow-up. Otherwise it
    /// runs a turn with it.
    pub async fn send_user_message(&self, content: Vec<Part>, steer: bool) -> Result<()> {
        if self.is_streaming() {
            return self.queue(content, steer);
        }
        let (texts, images): (Vec<_>, _) =
            content.into_iter().partition(|part| matches!(part, Part::Text(_)));
        let mut task = Task::new(&self.0.name, Part::text_of(&texts));
        task.options.images = Some(images);
        self.clone().take_turn(task).await.map(drop)
    }

    /// Has the model summarise the conversation, after any turn that is under way. Later turns see the
    /// summary in its place, with the prompts and `keep_context` spans. It is saved and replayed like a turn.
    pub async fn compact(&self) -> Result<()> {
        if self.0.last_turn.lock().is_none() {
            return Ok(());
        }
        let turn = self.enqueue(Task::new(&self.0.name, ""), Purpose::Compaction)?;
        match turn.await?.0.outcome {
            Outcome::Answer(_) => Ok(()),
            other => Err(other.into_error()),
        }
    }

    /// Stops the turn under way, which fails as cancelled.
    pub fn abort(&self) {
        let state = self.0.state.lock();
        if let Some(listener) =
            state.listener.as_ref().filter(|listener| !listener.replayed && state.open_turns > 0)
        {
            self.0.ctx.calls().request(BodyRequest::Abort(listener.node.clone()));
        }
    }

    /// Stops the summary under way, if any. Its [`compact`](Self::compact) fails as cancelled.
    pub fn abort_compaction(&self) {
        if self.0.state.lock().is_compacting {
            self.abort();
        }
    }

    fn queue(&self, content: Vec<Part>, steer: bool) -> Result<()> {
        limits::check_size("a message", conversation::weight(&content))?;
        let mut state = self.0.state.lock();
        let mut calls = self.0.ctx.open_calls()?;
        let queue = if steer { Queue::Steer } else { Queue::FollowUp };
        if state.open_turns == 0 {
            state.told.extend(content.iter().cloned());
        }
        let hashes = self.0.ctx.message_hashes(&content);
        state.waiting.push((QueuedMessage { queue, content, from_author: true }, hashes));
        state.post(&mut calls);
        Ok(())
    }

    async fn take_turn(self, task: Task) -> Result<TaskResult> {
        let (mut settlement, work) = self.enqueue(task, Purpose::Prompt)?.await?;
        // The result names the conversation, which further turns share.
        settlement.node = self.0.state.lock().node.get().unwrap_or(settlement.node);
        self.0.ctx.task_result(&work, settlement)
    }

    fn enqueue(&self, mut task: Task, purpose: Purpose) -> Result<SharedTurn> {
        let Inner { ctx, name, options, observer, state, last_turn } = &*self.0;
        task.options = task.options.or(&options.lock());
        let told = std::mem::take(&mut state.lock().told);
        let mut prepared = ctx.prepare(task, None, &told)?;
        (prepared.work.observer, prepared.work.purpose) = (Some(observer.clone()), purpose);
        let mut last_turn = last_turn.lock();
        if purpose == Purpose::Prompt && last_turn.is_some() && prepared.work.options.schema.is_some() {
            let message = format!("the stage {name:?} has a schema, so it takes one prompt");
            return Err(Error::new(Code::InvalidOption, message)
                .with_help("start another stage, forked from this one if it needs the conversation"));
        }
        state.lock().open_turns += 1;
        let turn = run_turn(last_turn.take(), ctx.clone(), state.clone(), observer.clone(), prepared);
        Ok(last_turn.insert(turn.boxed().shared()).clone())
    }
}

async fn run_turn(
    earlier: Option<SharedTurn>,
    ctx: Ctx,
    state: Arc<Mutex<State>>,
    observer: Arc<StageObserver>,
    prepared: Prepared,
) -> Result<(Settlement, Arc<StageWork>)> {
    let begun = async {
        let stage = match earlier {
            Some(earlier) => earlier.await.map(|_| state.lock().node.get())?,
            None => None,
        };
        state.lock().begin(&mut ctx.calls(), stage, prepared)
    };
    let (pending, work) = begun.await.inspect_err(|_| state.lock().open_turns -= 1)?;
    observer.show(&Activity::Started);
    let settlement = pending.settlement().await;
    state.lock().end(settlement.as_ref().ok());
    if let Some(turn) = settlement.as_ref().ok().filter(|settlement| settlement.replayed) {
        observer.skip_through(turn.node);
    }
    observer.show(&Activity::Ended);
    Ok((settlement?, work))
}

impl State {
    /// Admits the first turn, or a further one of `stage`.
    fn begin(
        &mut self,
        calls: &mut Calls,
        stage: Option<NodeId>,
        turn: Prepared,
    ) -> Result<(Pending, Arc<StageWork>)> {
        calls.check_open()?;
        self.is_compacting = turn.work.purpose == Purpose::Compaction;
        let prompt = turn.work.digest;
        let (identity, call, node) = match stage {
            Some(stage) => (identity::turn(stage), CallSpec::Turn { stage, prompt }, NodeRef::default()),
            None => (
                identity::stage(&turn.work.name),
                CallSpec::Stage { prompt: Some(prompt) },
                self.node.clone(),
            ),
        };
        let (mut unsent, work) = turn.into_call(identity, call, calls.limit);
        (unsent.node, unsent.declared) = (Some(node.clone()), stage.is_none() && self.is_declared);
        if self.is_compacting {
            unsent.expects = Expectation::Nothing;
        }
        let pending = calls.submit(unsent);
        self.listener.get_or_insert(Listener { node, replayed: pending.is_replayed, sent: 0 });
        self.has_session = true;
        self.post(calls);
        Ok((pending, work))
    }

    fn end(&mut self, settlement: Option<&Settlement>) {
        (self.listener, self.open_turns) = (None, self.open_turns - 1);
        if let Some(Settlement { outcome: Outcome::Answer(answer), .. }) = settlement {
            self.answered_by = Some(answer.model.clone());
        }
    }

    fn post(&mut self, calls: &mut Calls) {
        let Some(listener) = &mut self.listener else { return };
        for (message, hashes) in self.waiting.drain(..) {
            listener.sent += 1;
            calls.request(BodyRequest::Told(listener.node.clone(), listener.sent, hashes));
            if !listener.replayed {
                calls.request(BodyRequest::Send(listener.node.clone(), listener.sent, message));
            }
        }
    }
}

impl Turn {
    option_setters!(|call| &mut call.0.plan().1.options);
}

impl_future!(Turn, Result<TaskResult>, |(stage, task)| stage.take_turn(task));
