//! The actor of one turn of a stage: it sets the stage up, runs the agent loop and hands in the answer.

mod ask_user;
mod chat;
mod context;
mod doubts;
mod files;
mod guest;
mod intercepted;
mod models;
mod request;
mod sandbox;
mod session;
mod structured;
mod subagent;
mod system_prompt;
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
pub use chat::answer_chat;
pub(crate) use context::Cue;
use context::Halt;
pub use guest::Guest;
use models::Models;
use ractor::ActorCell;
use session::Session;
pub use subagent::Subagent;
use tokio::sync::oneshot;
use tools::Toolbox;

use crate::protocol::{RootMessage, RootRef};
use crate::purse::Purses;
use crate::scope::RunScope;

impl Cue {
    pub async fn perform(self, me: ActorCell) {
        let mut session = Session::new(self);
        let halt = contain("the stage", async { Ok(session.converse(&me).await.err()) }).await;
        let report = match halt.unwrap_or_else(|panic| Some(Halt::Failed(panic))) {
            None | Some(Halt::Over) => return,
            Some(Halt::Failed(error)) => Report::Failed(error),
            Some(Halt::Blocked(error)) => Report::Blocked(error),
            Some(Halt::CalledOff) => Report::At(Boundary::BeforeRequest),
        };
        let _ = session.report(report).await;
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
        let mut has_mail = work.purpose == Purpose::Compaction;
        if has_mail {
            Box::pin(self.compact(&mut models, &toolbox)).await?;
        }
        // The root takes the answer and stops the stage, unless a message has come meanwhile.
        loop {
            let (text, structured) = self.next_answer(me, &mut models, &toolbox, has_mail).await?;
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
            let answer = Answer { text, structured, model, model_attempts, warnings: Vec::new(), artifacts };
            self.report(Report::Answered(Box::new(answer))).await?;
            has_mail = true;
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
        self.remember_saved(pages);
        Ok(())
    }
}
