//! The way to one model: its limiter, retries, window and price.

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use callboard_engine::message::{Message, Reply, Usage};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::catalog::split;
use crate::config::ModelConfig;
use crate::dry_run::DRY_RUN;
use crate::limiter::{Limiter, Limits};
use crate::model::Watch;
use crate::outage::Outage;
use crate::prices::{self, Price};
use crate::provider::{Backend, Provider};
use crate::window::{cut_tool_results, estimate_reply, estimate_tokens};
use crate::wire::{Answer, Bill};
use crate::{Activity, ModelCall, ModelError, ModelErrorKind, Request, Thinking};

const RETRIES: u32 = 6;
/// A server that has never answered is more likely mistyped or stopped than briefly down.
const RETRIES_BEFORE_FIRST_CONTACT: u32 = 2;
const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const STALL_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_WAIT: Duration = Duration::from_secs(600);
/// Ends a request that is refused every time while others get through.
const MOST_RATE_REFUSALS: u32 = 100;
const MOST_CUTS: u32 = 4;
/// Each is paid for, and a model that keeps garbling one request is not down.
const RETRIES_AFTER_SLIPS: u32 = 2;

static RATE_REFUSALS: AtomicU64 = AtomicU64::new(0);

/// How many of this process's model requests have been refused for a rate limit.
pub fn rate_refusals() -> u64 {
    RATE_REFUSALS.load(Relaxed)
}

pub(crate) struct Route {
    id: String,
    pub provider: Arc<Provider>,
    pub price: Option<Price>,
    max_output: Option<u32>,
    limiter: Limiter,
    outage: Outage,
    learnt: Mutex<Learnt>,
}

/// What a caller does about a model that is known to be down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfDown {
    Retry,
    /// It has another model to turn to.
    Pass,
}

/// Reports what an attempt has run up, if that ends without an answer.
struct Tab<'a> {
    route: &'a Route,
    watch: Watch<'a>,
    bill: Bill,
}

impl Drop for Tab<'_> {
    fn drop(&mut self) {
        if self.bill.usage.input_tokens > 0 {
            (self.watch)(Activity::Wasted(self.route.priced(self.bill.usage, self.bill.cache_written)));
        }
    }
}

struct Learnt {
    window: Option<u64>,
    /// The estimated size to keep to, for a provider that refuses long requests without naming its window.
    guessed_room: Option<u64>,
    /// The model's tokens for each of our estimated ones. Never below 1.
    density: f64,
    has_answered: bool,
}

impl Route {
    pub fn new(id: &str, provider: Arc<Provider>, model: &ModelConfig) -> Self {
        let listed = match id.strip_prefix("openrouter/") {
            Some(routed) if routed.starts_with("anthropic/") => prices::find(&routed.replace('.', "-")),
            Some(routed) => prices::find(&routed.replace("google/", "gemini/")),
            None => prices::find(id),
        };
        let configured = model.input_price.zip(model.output_price).map(|(input, output)| Price {
            input,
            output,
            cache_read: model.cache_read_price.unwrap_or(input),
            cache_write: model.cache_write_price.unwrap_or(input),
            long_prompt: None,
        });
        let shared = &provider.config;
        let window =
            model.window.or(shared.window).map(NonZeroU64::get).or(listed.map(|listed| listed.window));
        Self {
            id: id.to_owned(),
            price: configured.or(listed.map(|listed| listed.price)).or((id == DRY_RUN).then(Price::default)),
            max_output: model.max_output.map(NonZeroU32::get).or(listed.map(|listed| listed.max_output)),
            limiter: Limiter::new(Limits {
                rpm: model.rpm.or(shared.rpm),
                tpm: model.tpm.or(shared.tpm),
                concurrency: model.concurrency.or(shared.concurrency),
                max_wait: shared.max_wait.unwrap_or(MAX_WAIT),
            }),
            outage: Outage::new(),
            learnt: Mutex::new(Learnt { window, guessed_room: None, density: 1.0, has_answered: false }),
            provider,
        }
    }

    pub fn window(&self) -> Option<u64> {
        self.learnt.lock().window
    }

    /// How many estimated tokens a request may have, leaving room for the reply.
    pub fn room(&self) -> Option<u64> {
        let learnt = self.learnt.lock();
        let known =
            learnt.window.map(|window| ((window - (window / 4).min(32_000)) as f64 / learnt.density) as u64);
        known.or(learnt.guessed_room)
    }

    /// Asks with tool results cut to fit, and cuts deeper if the provider still finds it too long.
    pub async fn ask(
        &self,
        thinking: Option<Thinking>,
        request: Request<'_>,
        if_down: IfDown,
        watch: Watch<'_>,
    ) -> Result<Reply, ModelError> {
        let is_probe = if_down == IfDown::Pass && self.outage.check()?;
        let mut cut = self.room().and_then(|room| cut_tool_results(&request, room));
        let mut cuts = 0;
        loop {
            let fitted = Request { messages: cut.as_deref().unwrap_or(request.messages), ..request };
            let size = estimate_tokens(&fitted);
            let call = ModelCall { model: split(&self.id).1, thinking, request: fitted, watch };
            let error = match self.persist(call, size, is_probe).await {
                Ok(answer) => {
                    if cuts > 0 {
                        self.learnt.lock().guessed_room = Some(size);
                    }
                    return Ok(self.complete(answer, size, request.messages));
                }
                Err(error) if error.is_overflow() && cuts < MOST_CUTS => error,
                Err(error) => return Err(error),
            };
            self.learn_from(&error, size);
            let room = self.room().filter(|room| *room < size).unwrap_or(size / 2);
            match cut_tool_results(&request, room) {
                Some(shorter) if estimate_tokens(&Request { messages: &shorter, ..request }) < size => {
                    cut = Some(shorter);
                }
                _ => return Err(error),
            }
            cuts += 1;
        }
    }

    fn learn_from(&self, overflow: &ModelError, estimated: u64) {
        let mut learnt = self.learnt.lock();
        learnt.window = overflow.window.or(learnt.window);
        if let Some(counted) = overflow.prompt_tokens {
            learnt.density = (counted as f64 / estimated.max(1) as f64).clamp(1.0, 4.0);
        }
    }

    /// Repeats a call through rate limits and passing faults. A probe gives up at its first fault.
    async fn persist(&self, call: ModelCall<'_>, size: u64, is_probe: bool) -> Result<Answer, ModelError> {
        let began = Instant::now();
        let (mut faults, mut refusals, mut slips, mut scout) = (0, 0, 0, None);
        loop {
            let ticket = self.limiter.admit(size, began, call.watch).await;
            let ticket = ticket.inspect_err(|error| self.outage.gave_up(error))?;
            (call.watch)(Activity::Asking);
            let error = match self.attempt(call).await {
                Ok(answer) => {
                    let usage = answer.reply.usage;
                    ticket
                        .served(usage.input_tokens.saturating_add(usage.output_tokens).saturating_sub(size));
                    self.outage.served();
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let retries = self.provider.config.retries.unwrap_or_else(|| match error.kind {
                ModelErrorKind::Unreachable if !self.learnt.lock().has_answered => {
                    RETRIES_BEFORE_FIRST_CONTACT
                }
                _ => RETRIES,
            });
            match error.kind {
                ModelErrorKind::RateLimited if is_probe => {
                    ticket.refused(&error);
                    return Err(error);
                }
                ModelErrorKind::RateLimited if refusals < MOST_RATE_REFUSALS => {
                    refusals += 1;
                    RATE_REFUSALS.fetch_add(1, Relaxed);
                    if let Some(wait) = ticket.refused(&error) {
                        (call.watch)(Activity::Waiting);
                        tokio::time::sleep(wait).await;
                    }
                }
                ModelErrorKind::Unreachable | ModelErrorKind::Unavailable => {
                    ticket.failed(&error);
                    if faults >= retries || is_probe {
                        if scout.is_some() || is_probe {
                            self.outage.gave_up(&error);
                        }
                        return Err(error);
                    }
                    tracing::debug!(model = self.id, kind = ?error.kind, "retrying a model call");
                    (call.watch)(Activity::Waiting);
                    if scout.is_none() {
                        scout = self.outage.wait().await?;
                    }
                    let longest = FIRST_BACK_OFF * (1 << faults.min(7));
                    tokio::time::sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                    faults += 1;
                }
                ModelErrorKind::Malformed if slips < retries.min(RETRIES_AFTER_SLIPS) => {
                    drop(ticket);
                    slips += 1;
                    tokio::time::sleep(FIRST_BACK_OFF).await;
                }
                _ => return Err(error),
            }
        }
    }

    async fn attempt(&self, call: ModelCall<'_>) -> Result<Answer, ModelError> {
        match &self.provider.backend {
            Backend::Http(endpoint) => {
                let stall = self.provider.config.stall_timeout.unwrap_or(STALL_TIMEOUT);
                // Boxed, so that a call that waits its turn does not carry the state of an exchange.
                Box::pin(async move {
                    let mut tab = Tab { route: self, watch: call.watch, bill: Bill::default() };
                    let answer =
                        endpoint.exchange(call, &self.id, self.max_output, stall, &mut tab.bill).await?;
                    tab.bill = Bill::default();
                    Ok(answer)
                })
                .await
            }
            Backend::Custom(model) => Ok(Answer { reply: model.reply(call).await?, cache_written: 0 }),
            Backend::Adapter(_) => Err(ModelError::new(
                ModelErrorKind::Rejected,
                "another agent must be asked through a session",
            )),
            Backend::Missing(error) => Err(error.clone()),
        }
    }

    fn priced(&self, usage: Usage, cache_written: u64) -> Usage {
        usage.costing(usage.nano_usd.or(self.price.map(|price| price.of(&usage, cache_written))))
    }

    /// Fills in what the provider left out.
    fn complete(&self, Answer { mut reply, cache_written }: Answer, size: u64, earlier: &[Message]) -> Reply {
        self.learnt.lock().has_answered = true;
        reply.model.clone_from(&self.id);
        // A server that reports no usage must not slip past a budget.
        if matches!(self.provider.backend, Backend::Http(_)) && reply.usage.input_tokens == 0 {
            reply.usage.input_tokens = size;
            reply.usage.output_tokens = reply.usage.output_tokens.max(estimate_reply(&reply));
        }
        reply.usage = self.priced(reply.usage, cache_written);
        // Some servers give calls no id, or give them all the same one.
        let mut ids = HashSet::new();
        for (index, call) in reply.tool_calls.iter_mut().enumerate() {
            if call.id.is_empty() || !ids.insert(call.id.clone()) {
                call.id = format!("call_{}_{index}", earlier.len());
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
        }
        reply
    }
}
