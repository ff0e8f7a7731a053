//! One paid request: it waits for room in the run's budgets, and is counted against them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use callboard_agent::{BuildRequest, Request, estimate_tokens};
use callboard_engine::Code;
use callboard_engine::budget::Enforce;
use callboard_engine::event::Warning;
use callboard_engine::machine::Input;
use callboard_engine::message::{Reply, Usage};
use callboard_sdk::runtime::{Candidate, ModelChoice, unpriced};
use futures::FutureExt;

use super::{Halt, StageContext};
use crate::activity::activity_of_call;
use crate::budget::{RequestForecast, Reservation};
use crate::held_requests::{Delay, Obstacle};

/// Leave to send one request.
pub(super) struct Permit<'a> {
    context: &'a StageContext,
    model: &'a Candidate,
    delay: Delay<'a>,
    /// What is reserved in each budget, if any has a limit.
    reservations: Option<(RequestForecast, Vec<Reservation>)>,
    /// The cap on the reply, if the budgets leave it less than it could take.
    cap: Option<u32>,
    /// Whether a failed try has been paid for since the reservations were last renewed.
    has_wasted: AtomicBool,
}

impl<'a> Permit<'a> {
    /// Waits until the budgets have room for the request and a reply of at least `least_output` tokens.
    pub async fn obtain(
        context: &'a StageContext,
        model: &'a Candidate,
        request: &Request<'_>,
        least_output: u32,
    ) -> Result<Self, Halt> {
        let scope = &context.scope;
        let delay = scope.held_requests.delay(&context.root, context.attempt);
        let mut permit =
            Self { context, model, delay, reservations: None, cap: None, has_wasted: AtomicBool::new(false) };
        if !context.accounts.limit_spending() {
            return Ok(permit);
        }
        let (services, priced) = (scope.services.clone(), model.clone());
        let extent = services.agent.token_bounds(model, request);
        let mut forecast = RequestForecast {
            model: model.id.clone(),
            estimated_input: extent.input,
            least_output: least_output.max(extent.least_output),
            most_output: extent.most_output,
            price: Arc::new(move |usage: &Usage| services.agent.highest_cost(&priced, usage)),
        };
        let (agent, mut reservations) = (&scope.services.agent, Vec::new());
        // Half the estimate, which errs on the high side, so that no prompt that fits is refused.
        let prompt = Usage::new(estimate_tokens(&Request::new("", "", request.messages)) / 2, 0);
        let prompt = prompt.costing(agent.cost(model, &prompt)).into();
        for account in context.accounts.iter() {
            let mut reserving =
                std::pin::pin!(account.reserve((scope.key, context.attempt.node), forecast.clone()));
            let reservation = match reserving.as_mut().now_or_never() {
                Some(reservation) => reservation,
                None => {
                    permit.delay.set(Some(Obstacle::Budget));
                    permit.delay.unless_called_off(reserving).await.ok_or(Halt::CalledOff)?
                }
            };
            permit.delay.set(None);
            let reservation = reservation.map_err(Halt::Blocked)?;
            forecast.most_output = reservation.output_tokens();
            reservations.push(reservation);
            account.limits().check_prompt(prompt, &account.holder).map_err(Halt::Blocked)?;
            // A model that is not set up costs nothing: it fails, and the next is tried.
            let is_set_up = || agent.candidates(&ModelChoice::default(), Some(&model.id)).is_ok();
            if account.limits().cost_limit().is_some() && !agent.is_priced(model) && is_set_up() {
                return Err(Halt::Blocked(unpriced(&model.id)));
            }
        }
        permit.cap = Some(forecast.most_output).filter(|cap| *cap < extent.most_output);
        permit.reservations = Some((forecast, reservations));
        Ok(permit)
    }

    /// The request, with its reply capped at what is reserved for it, and its checks at what the budgets can spare.
    pub fn fit<'r>(&self, request: Request<'r>) -> Request<'r> {
        let spare = self
            .reservations
            .iter()
            .flat_map(|(forecast, all)| all.iter().map(|it| it.spare_input(forecast)));
        request.capped_at(self.cap.or(request.max_tokens)).with_spare_tokens(spare.min().unwrap_or(u64::MAX))
    }

    /// The cap at which the budgets cut `reply` off, if they did. One that stopped well short of it met a
    /// limit of the model's own.
    pub fn cut_at(&self, reply: &Reply) -> Option<u32> {
        self.cap.filter(|cap| reply.hit_output_limit && reply.usage.output_tokens >= u64::from(cap / 2))
    }

    /// Shows what the request is doing.
    pub fn watch(&self, activity: callboard_agent::ModelActivity) {
        match activity {
            callboard_agent::ModelActivity::Waiting => self.delay.set(Some(Obstacle::RateLimit)),
            callboard_agent::ModelActivity::Asking => self.delay.set(None),
            callboard_agent::ModelActivity::Wasted(usage) => self.waste(usage),
            callboard_agent::ModelActivity::Shortened => {
                let message = format!("tool results or earlier messages were cut to fit {}", self.model.id);
                self.context.flag(Code::ContextCut, &message);
            }
            callboard_agent::ModelActivity::Unverified => {
                let message = format!(
                    "nothing shows that {} read all of a long request; if it reports no usage, set its `window`, or else leave room in the budget for a probe",
                    self.model.id
                );
                self.context.flag(Code::ContextUnverified, &message);
            }
            callboard_agent::ModelActivity::Acted(effects) => return self.context.record(effects),
            callboard_agent::ModelActivity::Text(_) => {}
        }
        activity_of_call(activity).into_iter().for_each(|activity| self.context.show(activity));
    }

    /// Counts a try that gave no reply.
    fn waste(&self, mut usage: Usage) {
        let Self { context, model, .. } = self;
        usage.nano_usd = usage.nano_usd.or(context.scope.services.agent.cost(model, &usage));
        let _ =
            context.root.cast(Input::Wasted(context.attempt.node, model.id.as_str().into(), usage).into());
        for account in context.accounts.iter() {
            account.count(usage);
            self.warn(account.warnings());
        }
        self.has_wasted.store(true, Relaxed);
    }

    fn warn(&self, warnings: Vec<Warning>) {
        warnings.into_iter().for_each(|warning| drop(self.context.root.cast(Input::Warn(warning).into())));
    }

    /// Awaits the request, unless the run winds down while a rate limit or a back-off holds it. It gives
    /// `None` if failed tries have left no room for another, so that the request needs a new permit.
    pub async fn send<T>(&self, request: impl Future<Output = T> + Unpin) -> Result<Option<T>, Halt> {
        let mut request = std::pin::pin!(self.delay.unless_called_off(request));
        loop {
            // A request waits between two tries, and is not polled again until its reservations are renewed.
            let ended = std::future::poll_fn(|context| match request.as_mut().poll(context) {
                Poll::Pending if self.has_wasted.swap(false, Relaxed) => Poll::Ready(None),
                polled => polled.map(Some),
            });
            if let Some(reply) = ended.await {
                return reply.map(Some).ok_or(Halt::CalledOff);
            }
            let Some((_, reservations)) = &self.reservations else { continue };
            for reservation in reservations {
                if !reservation.renew().await {
                    return Ok(None);
                }
            }
        }
    }

    /// Counts a reply that is not kept.
    pub fn discard(self, usage: Usage) {
        let _ = self
            .context
            .root
            .cast(Input::Wasted(self.context.attempt.node, self.model.id.as_str().into(), usage).into());
        self.spend(usage);
    }

    pub fn spend(mut self, usage: Usage) {
        match self.reservations.take() {
            Some((forecast, reservations)) => reservations
                .into_iter()
                .for_each(|reservation| self.warn(reservation.spend(&forecast, usage))),
            None => self.context.accounts.iter().for_each(|account| account.count(usage)),
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.context.scope.broadcaster.forget_draft(self.context.stage);
    }
}
