//! The actor of one turn of a stage: ask the model, run its tools, save each step, until it answers.

mod ask_user;
mod doubts;
mod files;
mod guest;
mod intercepted;
mod models;
mod request;
mod sandbox;
mod structured;
mod subagent;
pub mod system_prompt;
mod tool_names;
mod tools;
mod workplace;

use std::sync::Arc;

pub use ask_user::AskUser;
use callboard_engine::conversation::{Conversation, Entry, Rules, Source, Step};
use callboard_engine::event::{Answer, RunOptions, Warning};
use callboard_engine::machine::{Attempt, Input, Report};
use callboard_engine::mailbox::Boundary;
use callboard_engine::sandbox::StageSetup;
use callboard_engine::{Code, Error, Json, NodeId, Phase, identity, limits, mask};
use callboard_sdk::runtime::{Purpose, StageWork, activity_of_entry, contain, now};
use callboard_sdk::{Activity, transcript};
use callboard_workspace::Policy;
pub use guest::Guest;
use models::Models;
use ractor::ActorCell;
pub use sandbox::chat_tools;
pub use subagent::Subagent;
use tokio::sync::oneshot;
use tools::Toolbox;

use crate::protocol::{RootMessage, RootRef};
use crate::purse::Purses;
use crate::scope::RunScope;

/// All that a stage's actor is started with.
pub(crate) struct Cue {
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
    pub guest: Option<Arc<Guest>>,
    pub purses: Purses,
    /// What an earlier attempt, or else its parent, was allowed. It gets no more.
    pub earlier_setup: Option<Arc<StageSetup>>,
    /// What confines its tools, once it has started, unless its sandbox is off.
    pub policy: Option<Arc<Policy>>,
    pub is_read_only: bool,
}

/// Why a turn stops without another step.
enum Halt {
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

/// A conversation, with what the root has not been told of it yet.
struct Session {
    cue: Cue,
    conversation: Conversation,
    unsaved: Vec<Entry>,
    /// The transcript file's text.
    export: String,
}

impl Cue {
    pub async fn perform(self, me: ActorCell) {
        let mut session = Session {
            cue: self,
            conversation: Conversation::default(),
            unsaved: Vec::new(),
            export: String::new(),
        };
        let halt = contain("the stage", async { Ok(session.converse(&me).await.err()) }).await;
        let report = match halt.unwrap_or_else(|panic| Some(Halt::Failed(panic))) {
            None | Some(Halt::Over) => return,
            Some(Halt::Failed(error)) => Report::Failed(error),
            Some(Halt::Blocked(error)) => Report::Blocked(error),
            Some(Halt::CalledOff) => Report::At(Boundary::BeforeRequest),
        };
        let _ = session.report(report).await;
    }

    /// Tells whoever watches the stage.
    fn show(&self, activity: Activity) {
        self.work.mirror.iter().for_each(|mirror| mirror.show(&activity));
        self.scope.audience.show(self.stage, activity);
    }

    fn enter(&self, phase: Phase) {
        let _ = self.root.cast(Input::Entered(self.attempt, phase).into());
    }

    fn warn(&self, code: impl AsRef<str>, message: &str) {
        let _ = self.root.cast(Input::Warn(Warning::new(code, message)).into());
    }

    /// Warns of something that casts doubt on this stage's result.
    fn flag(&self, code: impl AsRef<str>, message: &str) {
        let _ = self.root.cast(Input::Flag(self.attempt.node, Warning::new(code, message)).into());
    }
}

impl Session {
    async fn converse(&mut self, me: &ActorCell) -> Result<(), Halt> {
        let mut models = Models::choose(&mut self.cue)?;
        let setup = self.cue.set_up()?;
        let worktree = Box::pin(self.enter_worktree()).await?;
        self.cue.confine(&setup);
        let work = self.cue.work.clone();
        tool_names::check(&work.options)?;
        let toolbox = Toolbox::assemble(&self.cue).await?;
        self.load().await?;
        let prompt = Source::Prompt(self.cue.attempt.node, identity::told(&work.content));
        let rules = Rules {
            needs_structured: work.options.schema.is_some(),
            max_replies: self.cue.scope.settings().max_turns,
            max_tokens: work.options.max_tokens,
        };
        // Whether the mailbox has been emptied since the last step.
        let mut has_mail = false;
        let is_prompted = work.purpose != Purpose::Compaction;
        if !is_prompted {
            Box::pin(self.compact(&mut models, &toolbox)).await?;
            has_mail = true;
        }
        loop {
            // A changed prompt goes in after the saved turns, which are paid for.
            if is_prompted
                && !self.conversation.has_prompt(prompt)
                && !self.conversation.has_unanswered_calls()
            {
                self.add(Entry::User { content: work.content.clone(), source: prompt });
                has_mail = self.report(Report::At(Boundary::Opening)).await.map(|()| true)?;
            }
            match (self.conversation.next_step(rules), std::mem::take(&mut has_mail)) {
                (Step::Add(entry), _) => self.add(entry),
                (Step::RunTools(calls), _) => {
                    self.cue.enter(Phase::Tool);
                    toolbox.run(self, me, calls).await?;
                    self.cue.enter(Phase::Model);
                }
                // A message, or the nudge of a resume, gives a stage that has run out of tries new ones.
                (Step::Ask | Step::Fail(_), false) => {
                    self.report(Report::At(Boundary::BeforeRequest)).await?;
                    has_mail = true;
                }
                (Step::Ask, true) => {
                    for entry in models.ask(&self.cue, &self.conversation, toolbox.specs()).await? {
                        toolbox.flag_missing(&self.cue);
                        self.add(entry);
                    }
                }
                (Step::Fail(error), true) => return Err(error.into()),
                // A waiting message would lead to another answer, and this one would not be handed on.
                (Step::Answer { text, structured: false }, false) if self.output_cut(&text).is_some() => {
                    self.report(Report::At(Boundary::Answered { structured: false })).await?;
                    has_mail = true;
                }
                (Step::Answer { text, structured }, _) => {
                    if self.conversation.has_doubtful_join() && !structured {
                        let (name, stage) = (&work.name, self.cue.stage);
                        let message = format!(
                            "the answer of {name} ({stage}) was cut off and continued, and its pieces may not join exactly"
                        );
                        self.cue.flag(Code::ReplyCut, &message);
                    }
                    limits::check_size("the model's answer", text.len())?;
                    let structured = structured.then(|| Json::parse(&text)).transpose()?;
                    let whole = structured.as_ref().map_or_else(|| text.clone(), Json::pretty);
                    files::write(&self.cue, whole, self.export.clone()).await?;
                    let (model, model_attempts) = models.outcome(self.conversation.messages());
                    let text = if structured.is_some() { String::new() } else { text };
                    self.flag_answer(&text);
                    let artifacts = workplace::artifacts(&self.cue, worktree.as_ref()).await?;
                    // The root adds its warnings, as it has those of earlier attempts too.
                    let answer =
                        Answer { text, structured, model, model_attempts, warnings: Vec::new(), artifacts };
                    self.report(Report::Answered(Box::new(answer))).await?;
                    has_mail = true;
                }
            }
        }
    }

    /// A turn that only shortens the conversation. It returns only if messages have come meanwhile.
    async fn compact(&mut self, models: &mut Models, toolbox: &Toolbox) -> Result<(), Halt> {
        if let Some(summary) = models.compact(&self.cue, &self.conversation, toolbox.specs()).await? {
            self.add(summary);
        }
        let (model, _) = models.outcome(self.conversation.messages());
        // A structured answer is final: no nudge follows a pause.
        let answer = Answer { structured: Some(Json::null()), model, ..Answer::default() };
        self.report(Report::Answered(Box::new(answer))).await
    }

    /// Reads what earlier attempts and turns saved, or else what the stage is forked from.
    async fn load(&mut self) -> Result<(), Halt> {
        let Cue { scope, attempt, stage, work, .. } = &self.cue;
        let is_new = attempt.number == 1 && attempt.node == *stage;
        let pages = if is_new { Vec::new() } else { files::conversation(scope, *stage).await? };
        work.mirror.iter().for_each(|mirror| mirror.clear());
        if let Some(file) = work.options.fork_from.as_ref().filter(|_| pages.is_empty()) {
            files::inherit(scope, file, work.fork_before)
                .await?
                .into_iter()
                .for_each(|message| self.add(Entry::Inherited(message)));
        }
        for page in pages {
            // The process that saved them may not have known all of this one's credentials.
            let entries = self.cue.scope.secrets().masked(page.entries);
            entries.into_iter().for_each(|entry| self.remember(entry, page.at));
        }
        Ok(())
    }

    /// All that a model is sent, and all that a transcript holds, comes through here or from the journal.
    fn add(&mut self, mut entry: Entry) {
        if self.cue.scope.secrets().apply(&mut entry)
            && matches!(entry, Entry::User { .. } | Entry::Assistant(_))
        {
            let Warning { code, message, .. } = mask::warning("a stage's prompt or reply");
            self.cue.flag(&code, &message);
        }
        self.remember(entry.clone(), now());
        activity_of_entry(&entry).into_iter().for_each(|activity| self.cue.show(activity));
        self.unsaved.push(entry);
    }

    fn remember(&mut self, entry: Entry, at: u64) {
        transcript::export(&entry, at, &mut self.export);
        self.cue.work.mirror.iter().for_each(|mirror| mirror.push(&entry, at));
        self.conversation.push(entry);
    }

    /// Has the root save the new entries, and takes in the messages that it hands back.
    async fn report(&mut self, report: Report) -> Result<(), Halt> {
        let (reply, mail) = oneshot::channel();
        let entries = std::mem::take(&mut self.unsaved);
        let _ = self.cue.root.cast(RootMessage::StageReported(self.cue.attempt, entries, report, reply));
        mail.await.map_err(|_| Halt::Over)?.into_iter().for_each(|entry| self.remember(entry, now()));
        Ok(())
    }
}
