//! Works out a provider's rate limit from the requests that it accepted before it refused one.

use std::time::Duration;

use tokio::time::Instant;

/// The share of the accepted rate at which requests go on.
const MARGIN: f64 = 0.95;
/// After a first burst the pace grows by this factor a step, and by no more than so many requests.
const LEAP: (f64, f64) = (6.0, 25.0);
/// Fewer requests than this give only a rough rate.
const FAIR_SAMPLE: usize = 20;
/// The least share of the pace that such a sample leaves.
const ROUGH_FALL: f64 = 0.8;
/// A pace that is too high for a low limit is refused within so many requests.
const SOON_REFUSED: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// Requests a second that the provider accepted.
    accepted: f64,
    trust: Trust,
    /// The seconds that one refusal costs, which sets how boldly the pace grows.
    stake: f64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    /// It took `count` of a first burst. That is a whole window's worth, or else what a bucket of about
    /// `depth` gave, which says little of its rate.
    Burst {
        count: usize,
        depth: usize,
    },
    /// It may well be too low.
    Guess,
    Measured,
}

fn stake(wait: Duration) -> f64 {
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

impl Pace {
    /// For a provider that has accepted nothing, and asks for this wait.
    pub fn blind(wait: Duration) -> Self {
        Self { accepted: 5.0, trust: Trust::Guess, stake: stake(wait) }
    }

    /// The pace after a first refusal, which asked for `wait`. `sent` has the times of the requests that were
    /// accepted, and is not empty. So many were `unbroken` by any refusal.
    pub fn first(sent: &[Instant], unbroken: usize, wait: Duration) -> Self {
        let (recent, accepted) = latest(sent, stake(wait), wait);
        let trust = Trust::Burst { count: recent.len(), depth: unbroken.clamp(1, recent.len()) };
        Self { accepted, trust, stake: stake(wait) }
    }

    /// The same after a refusal at this pace, in a round that has `lasted` so long. `is_over` says that this
    /// is long enough to tell.
    pub fn corrected(self, sent: &[Instant], wait: Duration, lasted: Duration, is_over: bool) -> Self {
        let (recent, mut accepted) = latest(sent, 2.0 * stake(wait), wait);
        match self.trust {
            // Two windows' worth can pass in no time, if they straddle the turn of the window.
            Trust::Burst { count, .. } if sent.len() <= 2 * count => accepted = accepted.min(self.accepted),
            // What a bucket accepts beyond its depth, it has refilled meanwhile.
            Trust::Burst { depth, .. } => {
                let stretches = recent.iter().rev().map(|at| age(*at, sent)).zip(1..).skip(2 * depth + 5);
                let refills =
                    stretches.filter(|(age, _)| *age > 0.0).map(|(age, count)| (count - depth) as f64 / age);
                accepted = refills.fold(accepted, f64::max);
            }
            Trust::Guess | Trust::Measured => {}
        }
        let is_well_known = self.accepted * self.stake >= FAIR_SAMPLE as f64;
        let had_room =
            sent.len() >= SOON_REFUSED && self.after(lasted).is_some_and(|rate| rate < self.accepted);
        let trust = match self.trust {
            Trust::Burst { .. } | Trust::Guess if !is_over => self.trust,
            Trust::Burst { .. } if sent.len() < FAIR_SAMPLE => Trust::Guess,
            // A hiccup just after a hold leaves too short a round to show the rate.
            Trust::Measured if is_well_known && accepted < self.accepted * 0.7 => Trust::Guess,
            // A busy server refuses some requests at any pace, and must not wear it down to nothing.
            Trust::Measured if !is_well_known && had_room => Trust::Guess,
            // A burst that straddled two windows counts double, so only a steeper fall is a surprise.
            _ if accepted < self.accepted * 0.4 => Trust::Guess,
            _ => Trust::Measured,
        };
        // Part of a window has room to spare, so a slightly higher figure only confirms the last one.
        if is_over && accepted < self.accepted * 1.4 {
            accepted = accepted.min(self.accepted);
        }
        if sent.len() < FAIR_SAMPLE && !matches!(self.trust, Trust::Burst { .. }) {
            accepted = accepted.max(self.accepted * ROUGH_FALL);
        }
        Self { accepted, trust, stake: stake(wait) }
    }

    /// Requests a second after this long without a refusal, or `None` once the limit seems gone.
    pub fn after(self, calm: Duration) -> Option<f64> {
        let (steps, start) = (calm.as_secs_f64() / self.stake, self.accepted * MARGIN);
        let climb = start * 1.25_f64.powf(steps);
        match self.trust {
            Trust::Burst { .. } => {
                let leap = (start * LEAP.0.powf(steps)).min(self.accepted + LEAP.1 * steps / self.stake);
                (steps < 30.0).then_some(climb.max(leap))
            }
            Trust::Guess => (steps < 30.0).then_some(climb),
            Trust::Measured => (steps < 150.0).then_some(start * (1.0 + (steps / 50.0).powi(3))),
        }
    }
}
