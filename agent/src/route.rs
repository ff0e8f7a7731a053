//! The way to one model: its limiter, retries, window and price.

mod capacity;
mod pieces;
mod retry;
mod truncation;

use std::collections::HashSet;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;
use std::time::Duration;

use callboard_engine::message::{Message, Reply, Usage};
use callboard_sdk::Thinking;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use self::capacity::Capacity;
pub(crate) use self::retry::PROBE;
pub use self::retry::rate_refusals;
use crate::config::ModelConfig;
use crate::dry_run::DRY_RUN;
use crate::limiter::{Limiter, RateLimits};
use crate::model::{ActivityCallback, split};
use crate::outage::Outage;
use crate::prices::{self, TokenPrices};
use crate::provider::{Backend, Provider};
use crate::token_bounds::{self, TokenBounds};
use crate::window::{cut_tool_results, estimate_reply, estimate_tokens};
use crate::wire::{BilledReply, PartialUsage};
use crate::{ModelActivity, ModelCall, ModelError, ModelErrorKind, Recovery, Request};

const STALL_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_WAIT: Duration = Duration::from_secs(600);
const MOST_CUTS: u32 = 4;
/// The longest reply that is expected of a model whose limit is not known.
const UNLISTED_MAX_OUTPUT: u32 = 128_000;

pub(crate) struct Route {
    id: String,
    pub provider: Arc<Provider>,
    pub price: Option<TokenPrices>,
    max_output: Option<u32>,
    configured_window: Option<u64>,
    asked_for_window: OnceCell<()>,
    capacity: Mutex<Capacity>,
    /// Held during a probe of the capacity, which may spare others theirs. It keeps the last that met an outage.
    probing: tokio::sync::Mutex<Option<(Instant, ModelError)>>,
    limiter: Limiter,
    outage: Outage,
    observed: Mutex<Observed>,
}

/// What a caller does about a model that is known to be down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfDown {
    Retry,
    /// It has another model to turn to.
    Pass,
}

/// Reports an attempt's usage as wasted when it is dropped, unless it is cancelled because the answer is used.
struct UsageGuard<'a> {
    route: &'a Route,
    watch: ActivityCallback<'a>,
    request: Request<'a>,
    partial: PartialUsage,
}

impl UsageGuard<'_> {
    fn cancel(mut self) {
        self.partial = PartialUsage::default();
    }
}

impl Drop for UsageGuard<'_> {
    fn drop(&mut self) {
        // Most servers report usage only at the end, and charge for a reply that broke off before it.
        if self.partial.usage.input_tokens == 0 && self.partial.usage.output_tokens > 0 {
            self.partial.usage.input_tokens = estimate_tokens(&self.request);
        }
        if self.partial.usage.input_tokens > 0 {
            (self.watch)(ModelActivity::Wasted(
                self.route.priced(self.partial.usage, self.partial.cache_written),
            ));
        }
    }
}

/// What the provider's answers and errors have shown of the model.
struct Observed {
    window: Option<u64>,
    /// The estimated size to keep to, for a provider that refuses long requests without naming its window.
    guessed_room: Option<u64>,
    /// The model's tokens for each of our estimated ones. Never below 1.
    tokens_per_estimate: f64,
    has_answered: bool,
}

impl Route {
    pub fn new(id: &str, provider: Arc<Provider>, model: &ModelConfig) -> Self {
        let listed = match id.strip_prefix("openrouter/") {
            Some(routed) if routed.starts_with("anthropic/") => prices::find(&routed.replace('.', "-")),
            Some(routed) => prices::find(&routed.replace("google/", "gemini/")),
            None => prices::find(id),
        };
        let configured = model.input_price.zip(model.output_price).map(|(input, output)| TokenPrices {
            input,
            output,
            cache_read: model.cache_read_price.unwrap_or(input),
            cache_write: model.cache_write_price.unwrap_or(input),
            long_prompt: None,
        });
        let shared = &provider.config;
        let configured_window = model.window.or(shared.window).map(NonZeroU64::get);
        let window = configured_window.or(listed.map(|listed| listed.window));
        Self {
            id: id.to_owned(),
            price: configured
                .or(listed.map(|listed| listed.price))
                .or((id == DRY_RUN).then(TokenPrices::default)),
            max_output: model.max_output.map(NonZeroU32::get).or(listed.map(|listed| listed.max_output)),
            configured_window,
            asked_for_window: OnceCell::new(),
            capacity: Mutex::new(Capacity::new(configured_window)),
            probing: tokio::sync::Mutex::default(),
            limiter: Limiter::new(RateLimits {
                rpm: model.rpm.or(shared.rpm),
                tpm: model.tpm.or(shared.tpm),
                concurrency: model.concurrency.or(shared.concurrency),
                max_wait: shared.max_wait.unwrap_or(MAX_WAIT),
            }),
            outage: Outage::new(),
            observed: Mutex::new(Observed {
                window,
                guessed_room: None,
                tokens_per_estimate: 1.0,
                has_answered: false,
            }),
            provider,
        }
    }

    pub fn window(&self) -> Option<u64> {
        self.observed.lock().window
    }

    /// How many estimated tokens a request may have, leaving room for the reply.
    pub fn room(&self) -> Option<u64> {
        let observed = self.observed.lock();
        let known = observed
            .window
            .map(|window| ((window - (window / 4).min(32_000)) as f64 / observed.tokens_per_estimate) as u64);
        known.or(observed.guessed_room)
    }

    pub fn token_bounds(&self, thinking: Option<Thinking>, request: &Request<'_>) -> TokenBounds {
        let window = self.window().unwrap_or(u64::MAX);
        let (least_output, usual) = match &self.provider.backend {
            Backend::Http(endpoint) => endpoint.output_bounds(split(&self.id).1, thinking, self.max_output),
            _ => (0, None),
        };
        let own = self.max_output.unwrap_or(UNLISTED_MAX_OUTPUT.min(window.try_into().unwrap_or(u32::MAX)));
        let most_output =
            request.max_tokens.or(usual).map_or(own, |cap| cap.min(self.max_output.unwrap_or(cap)));
        TokenBounds { input: token_bounds::input_tokens(request).min(window), least_output, most_output }
    }

    /// Asks with tool results cut to fit, and cuts deeper if the provider still finds it too long.
    pub async fn ask(
        &self,
        thinking: Option<Thinking>,
        request: Request<'_>,
        if_down: IfDown,
        watch: ActivityCallback<'_>,
    ) -> Result<Reply, ModelError> {
        let is_trial = if_down == IfDown::Pass && self.outage.check()?;
        self.find_window().await;
        let mut cut = self.room().and_then(|room| cut_tool_results(&request, room));
        let mut cuts = 0;
        loop {
            let fitted = Request { messages: cut.as_deref().unwrap_or(request.messages), ..request };
            let size = estimate_tokens(&fitted);
            let call = ModelCall { model: split(&self.id).1, thinking, request: fitted, watch };
            let error = match self.answer(call, size, is_trial).await {
                Ok(answer) => {
                    if cuts > 0 {
                        self.observed.lock().guessed_room = Some(size);
                    }
                    if cut.is_some() {
                        watch(ModelActivity::Shortened);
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
        let mut observed = self.observed.lock();
        observed.window = overflow.window.or(observed.window);
        if let Some(counted) = overflow.prompt_tokens {
            observed.tokens_per_estimate = (counted as f64 / estimated.max(1) as f64).clamp(1.0, 4.0);
        }
    }

    /// An answer for which the server has read all of the request.
    async fn answer(
        &self,
        call: ModelCall<'_>,
        size: u64,
        is_trial: bool,
    ) -> Result<BilledReply, ModelError> {
        match &self.provider.backend {
            Backend::Http(endpoint) if !self.provider.is_official && !endpoint.is_openrouter() => {
                self.checked_answer(call, size, is_trial).await
            }
            _ => self.send_with_retries(call, size, is_trial).await,
        }
    }

    fn charge_on_drop<'a>(&'a self, call: ModelCall<'a>, answer: &BilledReply) -> UsageGuard<'a> {
        let partial = PartialUsage { usage: answer.reply.usage, cache_written: answer.cache_written };
        UsageGuard { route: self, watch: call.watch, request: call.request, partial }
    }

    fn stall_timeout(&self) -> Duration {
        self.provider.config.stall_timeout.unwrap_or(STALL_TIMEOUT)
    }

    /// Counts an answer that is paid for and not used.
    fn waste(&self, answer: &BilledReply, watch: ActivityCallback<'_>) {
        watch(ModelActivity::Wasted(self.priced(answer.reply.usage, answer.cache_written)));
    }

    async fn attempt(&self, call: ModelCall<'_>) -> Result<BilledReply, ModelError> {
        match &self.provider.backend {
            Backend::Http(endpoint) => {
                let stall = self.stall_timeout();
                // Boxed, so that a call that waits its turn does not carry the state of an exchange.
                Box::pin(async move {
                    let mut guard = UsageGuard {
                        route: self,
                        watch: call.watch,
                        request: call.request,
                        partial: PartialUsage::default(),
                    };
                    let answer =
                        endpoint.exchange(call, &self.id, self.max_output, stall, &mut guard.partial).await?;
                    guard.cancel();
                    Ok(answer)
                })
                .await
            }
            Backend::Custom(model) => {
                Ok(BilledReply { reply: model.reply(call).await?, ..BilledReply::default() })
            }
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
    fn complete(
        &self,
        BilledReply { mut reply, cache_written, .. }: BilledReply,
        size: u64,
        earlier: &[Message],
    ) -> Reply {
        self.observed.lock().has_answered = true;
        reply.model.clone_from(&self.id);
        // A server that reports no usage must not slip past a budget.
        if matches!(self.provider.backend, Backend::Http(_)) && reply.usage.input_tokens == 0 {
            reply.usage.input_tokens = size;
            reply.usage.output_tokens = reply.usage.output_tokens.max(estimate_reply(&reply));
        }
        reply.usage = self.priced(reply.usage, cache_written);
        if reply.tool_calls.is_empty() && is_only_reasoning(&reply.text) {
            reply.thinking += &std::mem::take(&mut reply.text);
        }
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

/// For a request whose reply is not the stage's answer, and so is not shown as that.
pub(crate) fn without_text(watch: ActivityCallback<'_>) -> impl Fn(ModelActivity) + Send + Sync {
    move |activity| match activity {
        ModelActivity::Text(_) => {}
        other => watch(other),
    }
}

/// Whether `text` is one `<think>` block, closed or not, from a server that leaves reasoning in the text.
fn is_only_reasoning(text: &str) -> bool {
    text.trim_start().starts_with("<think>")
        && text.split_once("</think>").is_none_or(|(_, rest)| rest.trim().is_empty())
}
