//! The agent loop of stages and chats: ask the model, run its tools and save each step, until it answers.

use callboard_engine::conversation::{Entry, MessageSource, Step, TurnRules};
use callboard_engine::machine::{Input, StageReport};
use callboard_engine::mailbox::Boundary;
use callboard_engine::{Phase, identity};
use callboard_sdk::runtime::Purpose;
use ractor::ActorCell;

use super::context::Halt;
use super::models::ModelChain;
use super::session::StageSession;
use super::tools::Toolbox;

impl StageSession {
    /// Goes on until the model has an answer, and gives its text and whether that is structured. `has_messages` says
    /// that the waiting messages have just been taken in, so that no commit is needed to look for more.
    pub async fn next_answer(
        &mut self,
        me: &ActorCell,
        models: &mut ModelChain,
        toolbox: &Toolbox,
        mut has_messages: bool,
    ) -> Result<(String, bool), Halt> {
        let work = self.context.work.clone();
        let prompt = MessageSource::Prompt(self.context.attempt.node, identity::told(&work.content));
        let rules = TurnRules {
            needs_structured: work.options.schema.is_some(),
            max_replies: self.context.scope.settings().max_turns,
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
                has_messages = self.report(StageReport::At(Boundary::Opening)).await.map(|()| true)?;
            }
            match (self.conversation.next_step(rules), std::mem::take(&mut has_messages)) {
                (Step::Add(entry), _) => self.add(entry),
                (Step::RunTools(calls), _) => {
                    self.context.tell(Input::Entered(self.context.attempt, Phase::Tool));
                    toolbox.run(self, me, calls).await?;
                    self.context.tell(Input::Entered(self.context.attempt, Phase::Model));
                }
                // A message, or the nudge of a resume, gives a stage that has run out of tries new ones.
                (Step::Ask | Step::Fail(_), false) => {
                    self.report(StageReport::At(Boundary::BeforeRequest)).await?;
                    has_messages = true;
                }
                (Step::Ask, true) => {
                    for entry in models.ask(&self.context, &self.conversation, toolbox.specs()).await? {
                        toolbox.flag_missing(&self.context);
                        self.add(entry);
                    }
                }
                (Step::Fail(error), true) => return Err(error.into()),
                // A waiting message would lead to another answer, and this one would not be handed on.
                (Step::Answer { text, structured: false }, false) if self.output_cut(&text).is_some() => {
                    self.report(StageReport::At(Boundary::Answered { structured: false })).await?;
                    has_messages = true;
                }
                (Step::Answer { text, structured }, _) => return Ok((text, structured)),
            }
        }
    }
}
