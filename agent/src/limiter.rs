//! Decides when the next request to one model may go out.
//!
//! Configured limits are kept from the start. Beyond them, requests flow freely until one is refused. Then all
//! wait as long as the provider asked, and go on evenly spaced, a little below the rate that it had accepted.
//! The pace creeps up again, and is forgotten once it has long met no refusal.
//!
//! A busy server refuses some requests at any pace. So a refusal that names no wait, and has no other
//! close to it, holds back only its own caller.

use std::collections::VecDeque;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::model::ActivityCallback;
use crate::rate_estimate::RateEstimate;
use crate::{ModelActivity, ModelError, ModelErrorKind};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// Lets the refusals of a burst come in before the rate is judged.
const SHORTEST_HOLD: Duration = Duration::from_millis(100);
/// How much lateness of the timer is made up for.
const CATCH_UP: Duration = Duration::from_millis(20);
/// Two refusals within so many requests are taken for a limit.
const REFUSAL_CLUSTER: u64 = 2;
/// Bounds the memory of a round.
const MOST_REMEMBERED: usize = 16_384;

pub(crate) struct RateLimits {
    pub rpm: Option<NonZeroU32>,
    pub tpm: Option<NonZeroU64>,
    pub concurrency: Option<NonZeroU32>,
    /// How long a call waits for a model that serves nobody.
    pub max_wait: Duration,
}

pub(crate) struct Limiter {
    limits: RateLimits,
    slots: Option<Semaphore>,
    /// Callers queue here in order, so that only the first of them needs a timer.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

struct State {
    next_request: Instant,
    /// How many requests have gone out, and the number of the one that was last refused.
    requests: u64,
    last_refused: Option<u64>,
    hold: Option<(Instant, ModelError)>,
    last_served: Instant,
    round: Round,
    rate: Option<RateEstimate>,
    /// Rounds in a row in which nothing was accepted.
    rounds_all_refused: u32,
    /// The tokens spent in the last minute, and their sum.
    spent: VecDeque<(Instant, u64)>,
    spent_sum: u64,
}

/// The requests from the end of one hold (a wait that all callers share) to the end of the next. A round lasts
/// at least a second, as less says little about a limit.
struct Round {
    began: Instant,
    /// When its latest requests went out, without those that were refused.
    accepted: VecDeque<Instant>,
    /// How many of those went out before the earliest that was refused.
    before_refusal: usize,
    /// The longest wait that a refusal called for.
    wait: Option<Duration>,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self { began, accepted: VecDeque::new(), before_refusal: usize::MAX, wait: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Normal,
    /// Takes the next turn, as the queued calls may all be waiting for a model that is down.
    Probe,
}

/// Permission to send one request.
pub(crate) struct Ticket<'a> {
    limiter: &'a Limiter,
    number: u64,
    sent: Instant,
    _slot: Option<SemaphorePermit<'a>>,
}

impl Limiter {
    pub fn new(limits: RateLimits) -> Self {
        let now = Instant::now();
        let state = State {
            next_request: now,
            requests: 0,
            last_refused: None,
            hold: None,
            last_served: now,
            round: Round::new(now),
            rate: None,
            rounds_all_refused: 0,
            spent: VecDeque::new(),
            spent_sum: 0,
        };
        let slots = limits.concurrency.map(|slots| Semaphore::new(slots.get() as usize));
        Self { limits, slots, queue: tokio::sync::Mutex::default(), state: Mutex::new(state) }
    }

    /// Waits for the turn of a request of about `tokens`, for a call that was first made at `began`.
    pub async fn acquire(
        &self,
        tokens: u64,
        began: Instant,
        priority: Priority,
        watch: ActivityCallback<'_>,
    ) -> Result<Ticket<'_>, ModelError> {
        let mut is_waiting = false;
        let mut waiting = || {
            if !std::mem::replace(&mut is_waiting, true) {
                watch(ModelActivity::Waiting);
            }
        };
        let mut slot = self.slots.as_ref().and_then(|slots| slots.try_acquire().ok());
        if let (Some(slots), None) = (&self.slots, &slot) {
            waiting();
            slot = slots.acquire().await.ok();
        }
        let (mut first_in_queue, is_probe) = (None, priority == Priority::Probe);
        loop {
            let free_at = {
                let mut state = self.state.lock();
                let now = Instant::now();
                let free_at = state.free_at(&self.limits, tokens, began, is_probe, now)?;
                if free_at <= now && (is_probe || first_in_queue.is_some() || self.queue.try_lock().is_ok()) {
                    state.send(&self.limits, tokens, now);
                    return Ok(Ticket { limiter: self, number: state.requests, sent: now, _slot: slot });
                }
                free_at
            };
            waiting();
            match first_in_queue {
                None if !is_probe => first_in_queue = Some(self.queue.lock().await),
                _ => tokio::time::sleep_until(free_at).await,
            }
        }
    }
}

impl State {
    fn free_at(
        &mut self,
        limits: &RateLimits,
        tokens: u64,
        began: Instant,
        is_probe: bool,
        now: Instant,
    ) -> Result<Instant, ModelError> {
        // A probe is a moment early, to be ahead of the first in the queue.
        let mut free_at = if is_probe { self.next_request - CATCH_UP } else { self.next_request };
        if let Some((until, why)) = &self.hold {
            if *until > began.max(self.last_served) + limits.max_wait {
                return Err(why.clone());
            }
            free_at = free_at.max(*until);
        }
        if let Some(tpm) = limits.tpm {
            while let Some((_, old)) = self.spent.pop_front_if(|(at, _)| *at + MINUTE <= now) {
                self.spent_sum -= old;
            }
            if let Some((oldest, _)) = self.spent.front().filter(|_| self.spent_sum + tokens > tpm.get()) {
                free_at = free_at.max(*oldest + MINUTE);
            }
        }
        Ok(free_at)
    }

    fn send(&mut self, limits: &RateLimits, tokens: u64, now: Instant) {
        (self.hold, self.requests) = (None, self.requests + 1);
        if let Some(wait) = self.round.wait.take() {
            self.estimate_rate(wait, now);
        }
        let estimated = self.rate.and_then(|rate| rate.after(now - self.round.began));
        self.rate = estimated.and(self.rate);
        let configured = limits.rpm.map(|rpm| f64::from(rpm.get()) / 60.0);
        if let Some(rate) = estimated.into_iter().chain(configured).reduce(f64::min) {
            let due = if now > self.next_request + CATCH_UP { now } else { self.next_request };
            self.next_request = due + Duration::from_secs_f64((1.0 / rate).min(60.0));
        }
        let accepted = &mut self.round.accepted;
        while accepted.len() >= MOST_REMEMBERED
            || accepted.front().is_some_and(|sent| now - *sent > 2 * MINUTE)
        {
            accepted.pop_front();
        }
        accepted.push_back(now);
        self.spend(limits, tokens, now);
    }

    fn spend(&mut self, limits: &RateLimits, tokens: u64, now: Instant) {
        if let Some(tpm) = limits.tpm.filter(|_| tokens > 0) {
            let tokens = tokens.min(tpm.get());
            self.spent.push_back((now, tokens));
            self.spent_sum += tokens;
        }
    }

    /// Sets the pace from the requests that were accepted just before a hold.
    fn estimate_rate(&mut self, wait: Duration, now: Instant) {
        let lasted = now - self.round.began;
        let is_over = lasted >= SECOND;
        if self.round.accepted.is_empty() {
            self.rate.get_or_insert(RateEstimate::without_samples(wait));
            self.rounds_all_refused += u32::from(is_over);
        } else {
            let sent = self.round.accepted.make_contiguous();
            self.rate = Some(match self.rate {
                None => RateEstimate::first(sent, self.round.before_refusal, wait),
                Some(last) => last.corrected(sent, wait, lasted, is_over),
            });
            self.rounds_all_refused = 0;
        }
        if is_over {
            self.round = Round::new(now);
        }
    }

    fn hold_for(&mut self, wait: Duration, why: &ModelError) {
        let until = Instant::now() + wait.min(Duration::from_secs(366 * 24 * 3600));
        if self.hold.as_ref().is_none_or(|(held_until, _)| *held_until < until) {
            self.hold = Some((until, why.clone()));
        }
    }
}

impl Ticket<'_> {
    /// The request was answered, and used `extra_tokens` more than it was admitted with.
    pub fn served(self, extra_tokens: u64) {
        let (mut state, now) = (self.limiter.state.lock(), Instant::now());
        state.last_served = now;
        state.spend(&self.limiter.limits, extra_tokens, now);
    }

    /// The request met a rate limit. If the others are not held, it gives the wait of this caller alone.
    pub fn refused(self, error: &ModelError) -> Option<Duration> {
        debug_assert_eq!(error.kind, ModelErrorKind::RateLimited);
        let mut state = self.limiter.state.lock();
        // Not `backon`, whose jitter of up to 100% would distort the rate that is estimated from this wait.
        let back_off =
            Duration::from_secs(1 << state.rounds_all_refused.min(5)).mul_f64(1.0 + fastrand::f64() / 20.0);
        let wait = error.retry_after.map_or(back_off, |asked| asked.max(SHORTEST_HOLD));
        let is_alone = state
            .last_refused
            .replace(self.number)
            .is_none_or(|last| last.abs_diff(self.number) > REFUSAL_CLUSTER);
        let place = state.round.accepted.binary_search(&self.sent).ok();
        place.into_iter().for_each(|place| _ = state.round.accepted.remove(place));
        if is_alone && error.retry_after.is_none() {
            return Some(wait);
        }
        state.hold_for(wait, error);
        // A refusal from an earlier round says nothing about the present pace.
        if self.sent >= state.round.began {
            state.round.before_refusal = state.round.before_refusal.min(place.unwrap_or(usize::MAX));
            state.round.wait = state.round.wait.max(Some(wait));
        }
        None
    }

    /// The request met a fault, which holds the others only if the provider asked for that.
    pub fn failed(self, error: &ModelError) {
        if let Some(wait) = error.retry_after {
            self.limiter.state.lock().hold_for(wait, error);
        }
    }
}
