//! Works out a provider's rate limit from the requests that it accepted before it refused one.

use std::time::Duration;

use tokio::time::Instant;

/// The share of the accepted rate at which requests go on.
const MARGIN: f64 = 0.95;
/// After a first burst the pace grows by this factor a step, and by no more than so many requests.
const FAST_GROWTH: (f64, f64) = (6.0, 25.0);
/// Fewer requests than this give only a rough rate.
const FAIR_SAMPLE: usize = 20;
/// The least share of the pace that such a sample leaves.
const ROUGH_FALL: f64 = 0.8;
/// A pace that is too high for a low limit is refused within so many requests.
const SOON_REFUSED: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct RateEstimate {
    /// Requests a second that the provider accepted.
    accepted: f64,
    confidence: Confidence,
    /// The wait that one refusal costs. The rate grows by one step in this time, so slowly if refusals are dear.
    refusal_seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Confidence {
    /// The provider accepted `count` requests of a first burst. With a fixed-window limit, that is the limit.
    /// With a token bucket of about `depth` requests, it says little of the rate at which that refills.
    Burst {
        count: usize,
        depth: usize,
    },
    /// It may well be too low.
    Guess,
    Measured,
}

fn refusal_seconds(wait: Duration) -> f64 {
    wait.as_secs_f64().clamp(1.0, 60.0)
}

/// The seconds from `at` to the last of `sent`.
fn age(at: Instant, sent: &[Instant]) -> f64 {
    (sent[sent.len() - 1] - at).as_secs_f64()
}

/// The last so many seconds of `sent`, and their rate. They stand for at least the `wait` that followed.
fn latest(sent: &[Instant], seconds: f64, wait: Duration) -> (&[Instant], f64) {
    let recent = &sent[sent.partition_point(|at| age(*at, sent) > seconds)..];
    (recent, recent.len() as f64 / age(recent[0], sent).max(wait.as_secs_f64()).max(1.0))
}

impl RateEstimate {
    /// For a provider that has accepted nothing, and asks for this wait.
    pub fn without_samples(wait: Duration) -> Self {
        Self { accepted: 5.0, confidence: Confidence::Guess, refusal_seconds: refusal_seconds(wait) }
    }

    /// The pace after a first refusal, which asked for `wait`. `sent` has the times of the requests that were
    /// accepted, and is not empty. `before_refusal` of them went out before the first refusal.
    pub fn first(sent: &[Instant], before_refusal: usize, wait: Duration) -> Self {
        let (recent, accepted) = latest(sent, refusal_seconds(wait), wait);
        let confidence =
            Confidence::Burst { count: recent.len(), depth: before_refusal.clamp(1, recent.len()) };
        Self { accepted, confidence, refusal_seconds: refusal_seconds(wait) }
    }

    /// The same after a refusal at this pace, in a round that has `lasted` so long. `is_over` says that this
    /// is long enough to tell.
    pub fn corrected(self, sent: &[Instant], wait: Duration, lasted: Duration, is_over: bool) -> Self {
        let (recent, mut accepted) = latest(sent, 2.0 * refusal_seconds(wait), wait);
        match self.confidence {
            // A fixed-window limit accepts twice its count at once, if a burst straddles two windows.
            Confidence::Burst { count, .. } if sent.len() <= 2 * count => {
                accepted = accepted.min(self.accepted)
            }
            // What a bucket accepts beyond its depth, it has refilled meanwhile.
            Confidence::Burst { depth, .. } => {
                let stretches = recent.iter().rev().map(|at| age(*at, sent)).zip(1..).skip(2 * depth + 5);
                let refills =
                    stretches.filter(|(age, _)| *age > 0.0).map(|(age, count)| (count - depth) as f64 / age);
                accepted = refills.fold(accepted, f64::max);
            }
            Confidence::Guess | Confidence::Measured => {}
        }
        let is_well_known = self.accepted * self.refusal_seconds >= FAIR_SAMPLE as f64;
        let had_room =
            sent.len() >= SOON_REFUSED && self.after(lasted).is_some_and(|rate| rate < self.accepted);
        let confidence = match self.confidence {
            Confidence::Burst { .. } | Confidence::Guess if !is_over => self.confidence,
            Confidence::Burst { .. } if sent.len() < FAIR_SAMPLE => Confidence::Guess,
            // A stray refusal just after a hold leaves too short a round to show the rate.
            Confidence::Measured if is_well_known && accepted < self.accepted * 0.7 => Confidence::Guess,
            // A busy server refuses some requests at any pace, and must not wear it down to nothing.
            Confidence::Measured if !is_well_known && had_room => Confidence::Guess,
            // A burst that straddled two windows counts double, so only a steeper fall is a surprise.
            _ if accepted < self.accepted * 0.4 => Confidence::Guess,
            _ => Confidence::Measured,
        };
        // Part of a window has room to spare, so a slightly higher figure only confirms the last one.
        if is_over && accepted < self.accepted * 1.4 {
            accepted = accepted.min(self.accepted);
        }
        if sent.len() < FAIR_SAMPLE && !matches!(self.confidence, Confidence::Burst { .. }) {
            accepted = accepted.max(self.accepted * ROUGH_FALL);
        }
        Self { accepted, confidence, refusal_seconds: refusal_seconds(wait) }
    }

    /// Requests a second after this long without a refusal, or `None` once the limit seems gone.
    pub fn after(self, since_refusal: Duration) -> Option<f64> {
        let (steps, start) = (since_refusal.as_secs_f64() / self.refusal_seconds, self.accepted * MARGIN);
        let slow = start * 1.25_f64.powf(steps);
        match self.confidence {
            Confidence::Burst { .. } => {
                let fast = (start * FAST_GROWTH.0.powf(steps))
                    .min(self.accepted + FAST_GROWTH.1 * steps / self.refusal_seconds);
                (steps < 30.0).then_some(slow.max(fast))
            }
            Confidence::Guess => (steps < 30.0).then_some(slow),
            Confidence::Measured => (steps < 150.0).then_some(start * (1.0 + (steps / 50.0).powi(3))),
        }
    }
}
