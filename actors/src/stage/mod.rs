//! The actor of one turn of a stage: it sets the stage up, runs the agent loop and hands in the answer.

mod agent_loop;
mod ask_user;
mod chat;
mod context;
mod doubts;
mod external;
mod files;
mod inputs;
mod intercepted;
mod models;
mod permit;
mod sandbox;
mod session;
mod structured;
mod subagent;
mod system_prompt;
mod tool_names;
mod tools;
mod worktree;

pub use ask_user::AskUser;
use callboard_engine::conversation::Entry;
use callboard_engine::event::StageAnswer;
use callboard_engine::machine::StageReport;
use callboard_engine::mailbox::Boundary;
use callboard_engine::{Code, Json, limits};
use callboard_sdk::runtime::{Purpose, contain};
pub use chat::answer_chat;
use context::Halt;
pub(crate) use context::StageContext;
use models::ModelChain;
use ractor::ActorCell;
use session::StageSession;
pub use subagent::Subagent;
use tools::Toolbox;

impl StageContext {
    pub async fn run(self, me: ActorCell) {
        let mut session = StageSession::new(self);
        let halt = contain("the stage", async { Ok(session.take_turn(&me).await.err()) }).await;
        let report = match halt.unwrap_or_else(|panic| Some(Halt::Failed(panic))) {
            None | Some(Halt::Over) => return,
            Some(Halt::Failed(error)) => StageReport::Failed(error),
            Some(Halt::Blocked(error)) => StageReport::Blocked(error),
            Some(Halt::CalledOff) => StageReport::At(Boundary::BeforeRequest),
        };
        let _ = session.report(report).await;
    }
}

impl StageSession {
    async fn take_turn(&mut self, me: &ActorCell) -> Result<(), Halt> {
        let mut models = ModelChain::choose(&mut self.context)?;
        let setup = self.context.set_up()?;
        let worktree = Box::pin(self.enter_worktree()).await?;
        self.context.confine(&setup);
        let work = self.context.work.clone();
        tool_names::check(&work.options)?;
        let toolbox = Toolbox::assemble(&self.context).await?;
        self.load().await?;
        let mut has_messages = work.purpose == Purpose::Compaction;
        if has_messages {
            Box::pin(self.compact(&mut models, &toolbox)).await?;
        }
        // The root takes the answer and stops the stage, unless a message has come meanwhile.
        loop {
            let (text, structured) = self.next_answer(me, &mut models, &toolbox, has_messages).await?;
            if self.conversation.has_doubtful_join() && !structured {
                let (name, stage) = (&work.name, self.context.stage);
                let message = format!(
                    "the answer of {name} ({stage}) was cut off and continued, and its pieces may not join exactly"
                );
                self.context.flag(Code::ReplyCut, &message);
            }
            limits::check_size("the model's answer", text.len())?;
            let structured = structured.then(|| Json::parse(&text)).transpose()?;
            let whole = structured.as_ref().map_or_else(|| text.clone(), Json::pretty);
            files::write(&self.context, whole, self.export.clone()).await?;
            let (model, model_attempts) = models.outcome(self.conversation.messages());
            let text = if structured.is_some() { String::new() } else { text };
            self.flag_answer(&text);
            let artifacts = worktree::artifacts(&self.context, worktree.as_ref()).await?;
            // The root adds its warnings, as it has those of earlier attempts too.
            let answer =
                StageAnswer { text, structured, model, model_attempts, warnings: Vec::new(), artifacts };
            self.report(StageReport::Answered(Box::new(answer))).await?;
            has_messages = true;
        }
    }

    /// A turn that only shortens the conversation. It returns only if messages have come meanwhile.
    async fn compact(&mut self, models: &mut ModelChain, toolbox: &Toolbox) -> Result<(), Halt> {
        if let Some(summary) = models.compact(&self.context, &self.conversation, toolbox.specs()).await? {
            self.add(summary);
        }
        let (model, _) = models.outcome(self.conversation.messages());
        // A structured answer is final: no nudge follows a pause.
        let answer = StageAnswer { structured: Some(Json::null()), model, ..StageAnswer::default() };
        self.report(StageReport::Answered(Box::new(answer))).await
    }

    /// Reads what earlier attempts and turns saved, or else what the stage is forked from.
    async fn load(&mut self) -> Result<(), Halt> {
        let StageContext { scope, attempt, stage, work, .. } = &self.context;
        let is_new = attempt.number == 1 && attempt.node == *stage;
        let pages = if is_new { Vec::new() } else { files::conversation(scope, *stage).await? };
        work.observer.iter().for_each(|observer| observer.clear());
        if let Some(file) = work.options.fork_from.as_ref().filter(|_| pages.is_empty()) {
            let inherited = files::inherit(scope, file, work.fork_before).await?;
            inherited.into_iter().for_each(|message| self.add(Entry::Inherited(message)));
        }
        self.remember_saved(pages);
        Ok(())
    }
}
