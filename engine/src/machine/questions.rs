//! Questions on their way to a person, and answers on their way back.
//!
//! A stage that asks gives up its actor and its slot. Once it is answered it starts again like any
//! other, finds the same call unanswered, and is handed the saved answer.

use super::{Attempt, Effect, RunMachine, WindDown};
use crate::command::{Handling, Receipt, Verdict};
use crate::conversation::Entry;
use crate::error::NextStep;
use crate::event::{Event, Outcome};
use crate::message::{Part, ToolResult};
use crate::question::{ASK_USER_QUESTION, Question};
use crate::{Code, Error, Json, NodeId, NodeKind, Raise, Result, limits};

impl RunMachine {
    pub(super) fn stage_asks(
        &mut self,
        attempt: Attempt,
        call_id: String,
        question: Box<Question>,
        may_ask: bool,
    ) {
        let id = attempt.node;
        let asked = self.tree[id].stage.as_ref().and_then(|stage| stage.model_question.as_ref());
        let saved = asked.filter(|asked| asked.question == *question);
        match saved.and_then(|asked| asked.answer.as_ref()?.decode::<String>().ok()) {
            Some(answer) => {
                let content = Part::only_text(format!("The user answered: {answer}"));
                let entries = vec![Entry::ToolResult(ToolResult::new(call_id, ASK_USER_QUESTION, content))];
                self.record(Event::Heard(id));
                self.write_page(id, entries.clone());
                self.draft.effects.push(Effect::Continue(attempt, entries));
            }
            None if may_ask => {
                self.immediate.push(Effect::Abort(id));
                self.slots.leave(id);
                self.record(Event::Asked { node: id, question });
                self.draft.effects.push(Effect::Notify);
            }
            None => self.draft.effects.push(Effect::Continue(attempt, Vec::new())),
        }
    }

    /// For a headless run: blocks it if `id` has an open question, so that it can still be answered. A
    /// workflow's question that has not been put to anyone fails instead, and replays as that failure.
    pub(super) fn refuse_if_asking(&mut self, id: NodeId) {
        let node = &self.tree[id];
        if self.tree.question(id).is_some() {
            let (run, stage) =
                (self.tree.launch.id.clone(), self.tree.graph_id(self.tree.conversation_of(id)));
            let (kind, name) = (node.call.kind(), &node.name);
            let message = format!("the {kind} {name:?} waits for an answer, and the run is headless");
            let step = NextStep::AnswerThenResume { run, stage };
            self.wind_down(WindDown::Block(Error::new(Code::UiUnavailable, message).with_next_step(step)));
        } else if node.call.kind() == NodeKind::Prompt && !node.is_settled() {
            let message = format!("ctx.ui.{} is unavailable in headless (non-interactive) mode", node.name);
            let mut error = self.add_help(
                Error::new(Code::UiUnavailable, message).with_next_step(NextStep::ResumeWithPerson),
            );
            error.node = Some(id);
            self.settle(id, Outcome::Failed(error));
        }
    }

    /// The value that `text` stands for, if it answers `question` and the run's language can hold it.
    pub(super) fn accept(&self, question: &Question, text: &str) -> Result<Json> {
        let answer = question.accept(text)?;
        (self.environment.check_answer)(&self.tree.launch, &answer)?;
        Ok(answer)
    }

    /// Closes the open question of `id`.
    pub(super) fn answer(&mut self, id: NodeId, answer: Json) {
        if !self.tree[id].is_stage() {
            return self.settle(id, Outcome::Value(answer));
        }
        self.record(Event::Answered { node: id, answer });
        self.wake(id);
    }

    pub(super) fn answer_prompt(&mut self, prompt: &str, text: &str) -> Verdict {
        limits::check_size("the answer", text.len())?;
        let tree = &self.tree;
        let open = tree.asking().find(|&id| tree.prompt_id(id) == prompt);
        let Some((id, question)) = open.and_then(|id| Some((id, tree.question(id)?))) else {
            let run = tree.launch.id.clone();
            let message = format!("run {run} has no open question {prompt:?}");
            return Err(
                Error::new(Code::QuestionNotOpen, message).with_next_step(NextStep::SeeQuestions { run })
            );
        };
        let node = tree.conversation_of(id);
        self.answer(id, self.accept(question, text)?);
        Ok(vec![Receipt { node, handling: Handling::Answered }])
    }
}
