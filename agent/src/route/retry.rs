//! Repeating a call through rate limits and faults, and telling an outage from a fault that follows one request.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use callboard_engine::message::{Message, Part};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep};

use super::{Route, without_text};
use crate::limiter::Priority;
use crate::window::estimate_tokens;
use crate::wire::BilledReply;
use crate::{BuildRequest, ModelActivity, ModelCall, ModelError, ModelErrorKind, Request};

const RETRIES: u32 = 6;
/// A server that has never answered is more likely mistyped or stopped than briefly down.
const RETRIES_BEFORE_FIRST_CONTACT: u32 = 2;
/// Jitter makes each wait up to twice as long.
const BACK_OFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(125))
    .with_max_delay(Duration::from_secs(16))
    .with_jitter()
    .without_max_times();
const WAIT_IF_MALFORMED: Duration = Duration::from_millis(250);
/// Ends a request that is refused every time while others get through.
const MOST_RATE_REFUSALS: u32 = 100;
/// Few, since each malformed reply is paid for, and is no sign of an outage.
const RETRIES_IF_MALFORMED: u32 = 2;
pub(crate) const PROBE: &str = "Reply with OK.";
/// The least that OpenAI accepts.
pub(super) const PROBE_TOKENS: u32 = 16;
const PROBE_RATE_REFUSALS: u32 = 3;

static RATE_REFUSALS: AtomicU64 = AtomicU64::new(0);

/// How many of this process's model requests have been refused for a rate limit.
pub fn rate_refusals() -> u64 {
    RATE_REFUSALS.load(Relaxed)
}

impl Route {
    /// Repeats a call through rate limits and passing faults. The trial of a model that is down gives up at its
    /// first fault.
    pub(super) async fn send_with_retries(
        &self,
        call: ModelCall<'_>,
        size: u64,
        is_trial: bool,
    ) -> Result<BilledReply, ModelError> {
        use ModelErrorKind::*;
        let began = Instant::now();
        let (mut faults, mut refusals, mut malformed_replies, mut retry_permit, mut last_fault) =
            (0, 0, 0, None, None);
        loop {
            let ticket = self.limiter.acquire(size, began, Priority::Normal, call.watch).await;
            let ticket = ticket.inspect_err(|error| self.outage.gave_up(error))?;
            // A call that fails both before and after another succeeds has not met an outage.
            let others_succeed = last_fault.is_some_and(|at| self.outage.has_served_since(at));
            let sent = Instant::now();
            (call.watch)(ModelActivity::Asking);
            let error = match self.attempt(call).await {
                Ok(answer) => {
                    let usage = answer.reply.usage;
                    ticket
                        .served(usage.input_tokens.saturating_add(usage.output_tokens).saturating_sub(size));
                    self.outage.served(sent);
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let failed = *last_fault.insert(Instant::now());
            let retries = self.provider.config.retries.unwrap_or_else(|| match error.kind {
                Unreachable if !self.observed.lock().has_answered => RETRIES_BEFORE_FIRST_CONTACT,
                _ => RETRIES,
            });
            match error.kind {
                RateLimited if is_trial => {
                    ticket.refused(&error);
                    return Err(error);
                }
                RateLimited if refusals < MOST_RATE_REFUSALS => {
                    refusals += 1;
                    RATE_REFUSALS.fetch_add(1, Relaxed);
                    if let Some(wait) = ticket.refused(&error) {
                        (call.watch)(ModelActivity::Waiting);
                        sleep(wait).await;
                    }
                }
                Unreachable | Unavailable if faults < retries && !is_trial => {
                    ticket.failed(&error);
                    tracing::debug!(model = self.id, kind = ?error.kind, "retrying a model call");
                    (call.watch)(ModelActivity::Waiting);
                    if retry_permit.is_none() {
                        retry_permit = Box::pin(self.wait_to_retry(call)).await?;
                    }
                    sleep(BACK_OFF.build().nth(faults as usize).unwrap_or_default()).await;
                    faults += 1;
                }
                Unreachable | Unavailable => {
                    ticket.failed(&error);
                    let may_be_own = error.kind == Unavailable && !is_trial;
                    if may_be_own && (others_succeed || faults > retries) {
                        return Err(error.for_this_request_only());
                    }
                    if !(may_be_own && Box::pin(self.is_up(call, failed)).await) {
                        if retry_permit.is_some() || is_trial {
                            self.outage.gave_up(&error);
                        }
                        return Err(error);
                    }
                    if retries == 0 {
                        return Err(error.for_this_request_only());
                    }
                    // An outage may have ended just before the probe, so the call gets one more try.
                    faults += 1;
                }
                Malformed if malformed_replies < retries.min(RETRIES_IF_MALFORMED) => {
                    drop(ticket);
                    malformed_replies += 1;
                    sleep(WAIT_IF_MALFORMED).await;
                }
                _ => {
                    drop(ticket);
                    let may_be_own = error.may_be_own || error.kind == RateLimited;
                    let is_own = may_be_own && Box::pin(self.is_up(call, failed)).await;
                    return Err(if is_own { error.for_this_request_only() } else { error });
                }
            }
        }
    }

    /// Waits for a permit to retry. The calls that hold the permits may fail for reasons of their own, so one
    /// waiting call probes the model meanwhile, and goes on if it answers.
    async fn wait_to_retry(&self, call: ModelCall<'_>) -> Result<Option<SemaphorePermit<'_>>, ModelError> {
        let probing = async {
            let _alone = self.outage.prober.lock().await;
            for wait in BACK_OFF.build() {
                sleep(wait).await;
                if self.is_up(call, Instant::now()).await {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            leave = self.outage.wait() => leave,
            () = probing => Ok(None),
        }
    }

    /// Whether the model has answered a request that went out after `since`, or else answers a tiny one.
    async fn is_up(&self, call: ModelCall<'_>, since: Instant) -> bool {
        (call.watch)(ModelActivity::Waiting);
        let mut last_probe = self.outage.last_probe.lock().await;
        // One probe stands for all the calls that had failed before it began.
        if !self.outage.has_served_since(since) && last_probe.is_none_or(|began| began <= since) {
            let began = Instant::now();
            if self.probe(call).await {
                self.outage.served(began);
            }
            *last_probe = Some(began);
        }
        self.outage.has_served_since(since)
    }

    async fn probe(&self, call: ModelCall<'_>) -> bool {
        let messages = [Message::User(Part::only_text(PROBE))];
        let request = Request::new(call.request.stage, "", &messages).capped_at(Some(PROBE_TOKENS));
        let watch = &without_text(call.watch);
        let (call, began) = (ModelCall { thinking: None, request, watch, ..call }, Instant::now());
        for _ in 0..PROBE_RATE_REFUSALS {
            let admitted =
                self.limiter.acquire(estimate_tokens(&request), began, Priority::Probe, call.watch);
            let Ok(ticket) = admitted.await else { break };
            match self.attempt(call).await {
                Err(error) if error.kind == ModelErrorKind::RateLimited => {
                    sleep(ticket.refused(&error).unwrap_or_default()).await;
                }
                Err(error) => {
                    return matches!(error.kind, ModelErrorKind::Malformed | ModelErrorKind::Refused);
                }
                Ok(answer) => {
                    self.waste(&answer, watch);
                    return true;
                }
            }
        }
        false
    }
}
