//! Asking a stage's model, making room in its window, and moving on to the next when it is not available.

use std::sync::Arc;

use callboard_agent::{BuildRequest, ModelError, Recovery, Request, SUMMARY_TOKENS};
use callboard_engine::conversation::{Conversation, Entry};
use callboard_engine::event::{ModelAttempt, model_attempt};
use callboard_engine::message::{Message, Reply};
use callboard_engine::{Code, Error, ErrorKind, budget, limits};
use callboard_sdk::ToolSpec;
use callboard_sdk::runtime::{Candidate, Purpose};

use super::permit::Permit;
use super::{Halt, StageContext, system_prompt};
use crate::external_agent::ExternalAgent;
use crate::protocol::RootMessage;

#[derive(Default)]
pub(super) struct ModelChain {
    candidates: Vec<Candidate>,
    /// One for each candidate that has been given up on.
    failures: Vec<ModelAttempt>,
    /// The fallbacks so far. They cast doubt on the result only once the model that they led to replies.
    fallbacks: Vec<String>,
    /// Why a model that serves others could not serve this stage.
    own_fault: Option<ModelError>,
    were_named: bool,
    /// The conversation with the present candidate, if that is another agent.
    external: Option<Arc<ExternalAgent>>,
    /// The room that the next reply needs, after a budget has cut the last one off.
    least_output: u32,
}

/// Why a request came to nothing.
pub(super) enum AskError {
    Model(ModelError),
    Halt(Halt),
}

impl ModelChain {
    pub fn choose(context: &mut StageContext) -> Result<Self, Halt> {
        let choice = context.work.model_choice();
        let default =
            context.options.model.as_deref().or(context.scope.settings().run_defaults.model.as_deref());
        let mut candidates = context.scope.services.agent.candidates(&choice, default).map_err(|error| {
            if error.kind == ErrorKind::Environment { Halt::Blocked(error) } else { Halt::Failed(error) }
        })?;
        let were_named = choice.model.is_some() || !choice.fallback_models.is_empty();
        if !were_named && default.is_none() && !context.scope.services.agent.has_named_default() {
            let how = "choose another with --model or CALLBOARD_MODEL";
            let message = format!("no model is named, so {} is used; {how}", candidates[0].id);
            context.warn(Code::DefaultModel, &message);
        }
        // An agent that was kept through a pause carries on, although it may have been a fallback.
        let place = |external: Arc<ExternalAgent>| {
            Some((candidates.iter().position(|it| it.id == external.model)?, external))
        };
        let (passed, external) = context.external.take().and_then(place).unzip();
        candidates.drain(..passed.unwrap_or(0));
        Ok(Self { were_named, external, ..Self::of(candidates) })
    }

    pub fn of(candidates: Vec<Candidate>) -> Self {
        Self { candidates, ..Self::default() }
    }

    fn present(&self) -> &Candidate {
        &self.candidates[self.failures.len()]
    }

    fn is_on_last(&self) -> bool {
        self.failures.len() + 1 == self.candidates.len()
    }

    /// One reply, or else something to save before asking again. The next model carries on the
    /// same conversation, so nothing saved is redone.
    pub async fn ask(
        &mut self,
        context: &StageContext,
        conversation: &Conversation,
        tools: &[ToolSpec],
    ) -> Result<Vec<Entry>, Halt> {
        let system = system_prompt::of(context);
        // The stage's own cap covers all the pieces of a reply together.
        let written = conversation.unfinished_tokens().try_into().unwrap_or(u32::MAX);
        let cap = context.work.options.max_tokens.map(|cap| cap.saturating_sub(written).max(1));
        let request =
            Request::new(&context.work.name, &system, conversation.messages()).offering(tools).capped_at(cap);
        loop {
            match self.ask_present(context, conversation, request).await {
                Ok(entries) => {
                    if let Some(Entry::Assistant(reply)) = entries.last() {
                        self.fallbacks
                            .drain(..)
                            .for_each(|message| context.flag(Code::ModelFallback, &message));
                        check_size(reply)?;
                    }
                    return Ok(entries);
                }
                Err(failure) => self.move_on(context, failure)?,
            }
        }
    }

    /// A summary in place of the conversation, unless there is nothing to summarise.
    pub async fn compact(
        &mut self,
        context: &StageContext,
        conversation: &Conversation,
        tools: &[ToolSpec],
    ) -> Result<Option<Entry>, Halt> {
        // Another agent looks after its own window.
        if conversation.has_unanswered_calls() || conversation.session().is_some() {
            return Ok(None);
        }
        let system = system_prompt::of(context);
        let request = Request::new(&context.work.name, &system, conversation.messages()).offering(tools);
        loop {
            match summarise(context, self.present(), request, false).await {
                Ok(entry) => return Ok(entry),
                Err(failure) => self.move_on(context, failure)?,
            }
        }
    }

    async fn ask_present(
        &mut self,
        context: &StageContext,
        conversation: &Conversation,
        request: Request<'_>,
    ) -> Result<Vec<Entry>, AskError> {
        let (agent, model) = (&context.scope.services.agent, &self.present().clone());
        if let Some(external) = &self.external {
            return Ok(Vec::from_iter(
                Box::pin(external.ask(context, model, request)).await?.map(Entry::Assistant),
            ));
        }
        if context.work.purpose != Purpose::Chat
            && let Some((external, opened)) =
                Box::pin(ExternalAgent::open(context, model, conversation)).await?
        {
            self.set_external(context, Some(external));
            return Ok(vec![opened]);
        }
        if agent.should_compact(model, &request) {
            match summarise(context, model, request, false).await {
                // The conversation may still fit, with its tool results cut.
                Ok(None) => {}
                Err(AskError::Model(error)) if !error.blocks_run() => {}
                summary => return summary.map(Vec::from_iter),
            }
        }
        let permit = Permit::obtain(context, model, &request, self.least_output).await?;
        let span = context.scope.tracer().model_call(context.attempt.node, &model.id);
        let (watch, is_last) = (|activity| permit.watch(activity), self.is_on_last());
        let asking = async {
            if is_last {
                agent.ask(model, permit.fit(request), &watch).await
            } else {
                agent.ask_unless_down(model, permit.fit(request), &watch).await
            }
        };
        let Some(reply) = permit.send(Box::pin(asking)).await? else { return Ok(Vec::new()) };
        span.replied(reply.as_ref().map(|reply| reply.usage));
        match reply {
            Ok(reply) => Ok(self.take(context, permit, reply)),
            // A summary holds no reply to summarise, so this happens once between two replies.
            Err(error) if error.is_overflow() => {
                drop(permit);
                Ok(vec![summarise(context, model, request, true).await?.ok_or(error)?])
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Pays for a reply, and gives what is to be saved of it.
    fn take(&mut self, context: &StageContext, permit: Permit<'_>, reply: Reply) -> Vec<Entry> {
        let cut_at = permit.cut_at(&reply);
        // Only a text can be continued. For anything else the model is asked again, with more room.
        let is_text = reply.tool_calls.is_empty()
            && !reply.text.trim().is_empty()
            && context.work.options.schema.is_none();
        self.least_output = cut_at.map_or(0, |cap| budget::cap_after_cut(cap, is_text));
        if cut_at.is_some() && !is_text {
            permit.discard(reply.usage);
            return Vec::new();
        }
        permit.spend(reply.usage);
        cut_at.map(|_| Entry::CutByBudget).into_iter().chain([Entry::Assistant(reply)]).collect()
    }

    fn move_on(&mut self, context: &StageContext, failure: AskError) -> Result<(), Halt> {
        let error = match failure {
            AskError::Model(error) => error,
            AskError::Halt(halt) => return Err(halt),
        };
        if !error.tries_next_model() || self.is_on_last() {
            // Other stages never reach this fallback, so its fault must not block them.
            let error = self.own_fault.take().filter(|_| error.blocks_run()).unwrap_or(error);
            let halt = if error.blocks_run() { Halt::Blocked } else { Halt::Failed };
            return Err(halt(error.into()));
        }
        if !error.blocks_run() {
            self.own_fault = Some(error.clone());
        }
        let (error, given_up) = (Error::from(error), self.present().id.clone());
        self.failures.push(attempt(self.present(), Some(error.to_string())));
        let message = format!("{given_up} gave {}, so {} is used", error.code, self.present().id);
        context.warn(Code::ModelFallback, &message);
        self.fallbacks.push(message);
        if self.external.is_some() {
            self.set_external(context, None);
        }
        Ok(())
    }

    fn set_external(&mut self, context: &StageContext, external: Option<Arc<ExternalAgent>>) {
        self.external.clone_from(&external);
        let _ = context.root.cast(RootMessage::ExternalAgentChanged(context.attempt, external));
    }

    /// The model that gave the last reply, and those that were tried if the stage named any.
    pub fn outcome(&self, messages: &[Message]) -> (String, Vec<ModelAttempt>) {
        let last = attempt(self.present(), None);
        let replied = messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply.model.clone()),
            _ => None,
        });
        let model = replied.unwrap_or_else(|| last.model.clone());
        (model, self.failures.iter().cloned().chain([last]).filter(|_| self.were_named).collect())
    }
}

async fn summarise(
    context: &StageContext,
    model: &Candidate,
    request: Request<'_>,
    overflowed: bool,
) -> Result<Option<Entry>, AskError> {
    let (agent, request) = (&context.scope.services.agent, request.capped_at(Some(SUMMARY_TOKENS)));
    loop {
        let permit = Permit::obtain(context, model, &request, SUMMARY_TOKENS).await?;
        let watch = |activity| permit.watch(activity);
        let span = context.scope.tracer().model_call(context.attempt.node, &model.id);
        let Some(summary) = permit.send(Box::pin(agent.compact(model, request, overflowed, &watch))).await?
        else {
            continue;
        };
        span.replied(summary.as_ref().map(|summary| summary.as_ref().map(|it| it.usage).unwrap_or_default()));
        let Some(summary) = summary? else { return Ok(None) };
        permit.spend(summary.usage);
        if context.work.purpose != Purpose::Compaction {
            let message = format!("the conversation was summarised to fit the window of {}", model.id);
            context.flag(Code::ContextCut, &message);
        }
        return Ok(Some(Entry::Replaced {
            messages: summary.messages,
            model: model.id.clone(),
            usage: summary.usage,
        }));
    }
}

fn check_size(reply: &Reply) -> Result<(), Error> {
    let arguments = reply.tool_calls.iter().map(|call| call.arguments.len()).sum::<usize>();
    limits::check_size("the model's reply", reply.text.len() + arguments)
}

fn attempt(candidate: &Candidate, error: Option<String>) -> ModelAttempt {
    model_attempt(candidate.id.clone(), candidate.thinking.map(|level| level.as_str().to_owned()), error)
}

impl From<ModelError> for AskError {
    fn from(error: ModelError) -> Self {
        Self::Model(error)
    }
}

impl From<Halt> for AskError {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}
