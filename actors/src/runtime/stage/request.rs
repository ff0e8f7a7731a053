//! One paid request: it waits for room in the run's budgets, and is counted against them.

use std::sync::Arc;
use std::task::Poll;

use callboard_agent::{Candidate, ModelChoice, Request, estimate_tokens};
use callboard_engine::event::Warning;
use callboard_engine::message::Usage;
use callboard_engine::{Error, budget};
use futures::FutureExt;
use parking_lot::Mutex;

use super::{Cue, Halt};
use crate::Activity;
use crate::runtime::RootMessage;
use crate::runtime::purse::{Forecast, Hold, Purse};
use crate::runtime::traffic::{Delay, Obstacle};

/// Leave to send one request.
pub(super) struct Permit<'a> {
    cue: &'a Cue,
    model: &'a Candidate,
    delay: Delay<'a>,
    /// What is set aside in each budget, if any has a limit.
    holds: Option<(Arc<Forecast>, Vec<Hold>)>,
    /// Set once its failed tries have used up a budget.
    overdrawn: Mutex<Option<Error>>,
}

impl Cue {
    /// Innermost first. Every request reserves in this order, so no two can wait for each other.
    fn purses(&self) -> impl Iterator<Item = &Arc<Purse>> {
        self.child_purses.iter().chain([&self.scope.purse]).chain(&self.scope.shared_purse)
    }
}

impl<'a> Permit<'a> {
    pub async fn obtain(cue: &'a Cue, model: &'a Candidate, request: &Request<'_>) -> Result<Self, Halt> {
        let scope = &cue.scope;
        let delay = scope.traffic.delay(&cue.root, cue.attempt);
        let mut permit = Self { cue, model, delay, holds: None, overdrawn: Mutex::default() };
        if scope.shared_purse.is_none() && !cue.purses().any(|purse| purse.limits().limits_spending()) {
            return Ok(permit);
        }
        let (services, priced) = (scope.services.clone(), model.clone());
        let forecast = Arc::new(Forecast {
            model: model.id.clone(),
            input_tokens: estimate_tokens(request),
            max_tokens: request.max_tokens,
            price: Box::new(move |usage| services.agent.cost(&priced, usage)),
        });
        let (agent, mut holds) = (&scope.services.agent, Vec::new());
        // Half the estimate, which errs on the high side, so that no prompt that fits is refused.
        let prompt = Usage::new(estimate_tokens(&Request::new("", "", request.messages)) / 2, 0);
        let prompt = prompt.costing(agent.cost(model, &prompt)).into();
        for purse in cue.purses() {
            let mut reserving =
                std::pin::pin!(purse.reserve((scope.key, cue.attempt.node), forecast.clone()));
            let hold = match reserving.as_mut().now_or_never() {
                Some(hold) => hold,
                None => {
                    permit.delay.set(Some(Obstacle::Budget));
                    permit.delay.unless_called_off(reserving).await.ok_or(Halt::CalledOff)?
                }
            };
            permit.delay.set(None);
            holds.push(hold.map_err(Halt::Blocked)?);
            purse.limits().check_prompt(prompt, &purse.holder).map_err(Halt::Blocked)?;
            // A model that is not set up costs nothing: it fails, and the next is tried.
            let is_set_up = || agent.candidates(&ModelChoice::default(), Some(&model.id)).is_ok();
            if purse.limits().cost_limit().is_some() && !agent.is_priced(model) && is_set_up() {
                return Err(Halt::Blocked(budget::unpriced(&model.id)));
            }
        }
        permit.holds = Some((forecast, holds));
        Ok(permit)
    }

    /// Shows what the request is doing.
    pub fn watch(&self, activity: callboard_agent::Activity) {
        match activity {
            callboard_agent::Activity::Waiting => self.delay.set(Some(Obstacle::RateLimit)),
            callboard_agent::Activity::Asking => self.delay.set(None),
            callboard_agent::Activity::Wasted(usage) => self.waste(usage),
            callboard_agent::Activity::Text(_) => {}
        }
        Activity::of_call(activity).into_iter().for_each(|activity| self.cue.show(activity));
    }

    /// Counts a try that gave no reply. What was set aside stays so, for the next.
    fn waste(&self, mut usage: Usage) {
        let Self { cue, model, .. } = self;
        usage.nano_usd = usage.nano_usd.or(cue.scope.services.agent.cost(model, &usage));
        let _ = cue.root.cast(RootMessage::Wasted(cue.attempt.node, model.id.clone(), usage));
        for purse in cue.purses() {
            purse.count(usage);
            self.warn(purse.warnings());
        }
        *self.overdrawn.lock() = cue.purses().find_map(|purse| Some(purse.exceeded()?.error(&purse.holder)));
    }

    fn warn(&self, warnings: Vec<Warning>) {
        warnings.into_iter().for_each(|warning| drop(self.cue.root.cast(RootMessage::Warn(warning))));
    }

    /// Awaits the request, unless the run winds down while a rate limit or a back-off holds it,
    /// or its failed tries use up a budget.
    pub async fn send<T>(&self, request: impl Future<Output = T> + Unpin) -> Result<T, Halt> {
        let mut request = std::pin::pin!(self.delay.unless_called_off(request));
        std::future::poll_fn(|context| match request.as_mut().poll(context) {
            Poll::Ready(reply) => Poll::Ready(reply.ok_or(Halt::CalledOff)),
            Poll::Pending => self
                .overdrawn
                .lock()
                .take()
                .map_or(Poll::Pending, |error| Poll::Ready(Err(Halt::Blocked(error)))),
        })
        .await
    }

    pub fn spend(mut self, usage: Usage) {
        match self.holds.take() {
            Some((forecast, holds)) => {
                holds.into_iter().for_each(|hold| self.warn(hold.spend(&forecast, usage)))
            }
            None => self.cue.purses().for_each(|purse| purse.count(usage)),
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.cue.scope.audience.forget_draft(self.cue.stage);
    }
}
