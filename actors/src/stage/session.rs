//! The agent loop of stages and chats: ask the model, run its tools and save each step, until it answers.

use callboard_engine::conversation::{Conversation, Entry, Page, Rules, Source, Step};
use callboard_engine::event::Warning;
use callboard_engine::machine::Report;
use callboard_engine::mailbox::Boundary;
use callboard_engine::{Phase, identity, mask};
use callboard_sdk::runtime::{Purpose, activity_of_entry, now};
use callboard_sdk::transcript;
use ractor::ActorCell;
use tokio::sync::oneshot;

use super::context::{Cue, Halt};
use super::models::Models;
use super::tools::Toolbox;
use crate::protocol::RootMessage;

/// A conversation, with what the root has not been told of it yet.
pub(super) struct Session {
    pub cue: Cue,
    pub conversation: Conversation,
    unsaved: Vec<Entry>,
    /// The transcript file's text.
    pub export: String,
}

impl Session {
    pub fn new(cue: Cue) -> Self {
        Self { cue, conversation: Conversation::default(), unsaved: Vec::new(), export: String::new() }
    }

    /// Goes on until the model has an answer, and gives its text and whether that is structured. `has_mail` says
    /// that the waiting messages have just been taken in, so that no commit is needed to look for more.
    pub async fn next_answer(
        &mut self,
        me: &ActorCell,
        models: &mut Models,
        toolbox: &Toolbox,
        mut has_mail: bool,
    ) -> Result<(String, bool), Halt> {
        let work = self.cue.work.clone();
        let prompt = Source::Prompt(self.cue.attempt.node, identity::told(&work.content));
        let rules = Rules {
            needs_structured: work.options.schema.is_some(),
            max_replies: self.cue.scope.settings().max_turns,
            max_tokens: work.options.max_tokens,
        };
        let is_prompted = !matches!(work.purpose, Purpose::Compaction | Purpose::Chat);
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
                (Step::Answer { text, structured }, _) => return Ok((text, structured)),
            }
        }
    }

    pub fn remember_saved(&mut self, pages: impl IntoIterator<Item = Page>) {
        for page in pages {
            // The process that saved them may not have known all of this one's credentials.
            let entries = self.cue.scope.secrets().masked(page.entries);
            entries.into_iter().for_each(|entry| self.remember(entry, page.at));
        }
    }

    /// All that a model is sent, and all that a transcript holds, comes through here or from the journal.
    pub fn add(&mut self, mut entry: Entry) {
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
    pub async fn report(&mut self, report: Report) -> Result<(), Halt> {
        let (reply, mail) = oneshot::channel();
        let entries = std::mem::take(&mut self.unsaved);
        let _ = self.cue.root.cast(RootMessage::StageReported(self.cue.attempt, entries, report, reply));
        mail.await.map_err(|_| Halt::Over)?.into_iter().for_each(|entry| self.remember(entry, now()));
        Ok(())
    }
}
