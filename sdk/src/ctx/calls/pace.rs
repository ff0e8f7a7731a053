//! Keeping a replay in step with a body that awaits files or timers between its calls.
//!
//! Such a body looks idle. Handing it the next result at once would have its branches run in another order, and
//! take each other's times, random values and like calls.

use std::time::{Duration, Instant};

use super::Calls;

/// How long an idle body gets to make a saved call after all.
const GRACE: Duration = Duration::from_secs(1);
/// The most that is added for a wait which the body is expected to repeat. An edit may have removed that.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub(super) enum CallPace {
    InStep,
    /// The next result is held until this time.
    Waiting(Instant),
    /// The body has gone another way than before, so nothing is held for it.
    Free,
}

impl Calls {
    /// Whether the next result waits for a call that the body had made before it first got that.
    pub fn holds_result(&mut self) -> bool {
        let (saved, results) = (&mut self.replay.saved, &self.replay.results);
        if matches!(self.pace, CallPace::Free) || (!self.undecided.is_empty() && saved.revision().is_some()) {
            self.pace = CallPace::Free;
            return false;
        }
        let is_early = results.next_saved().is_some_and(|order| saved.expects_call_before(order));
        self.pace = match self.pace {
            _ if !is_early => CallPace::InStep,
            CallPace::InStep if !self.is_remote_busy => {
                let wait = Duration::from_millis(saved.wait_before_expected_call()).min(LONGEST_WAIT);
                CallPace::Waiting(self.notify_after_grace(wait))
            }
            CallPace::Waiting(until) if until <= Instant::now() => CallPace::Free,
            pace => pace,
        };
        is_early && !matches!(self.pace, CallPace::Free)
    }

    /// Has the run's actor look again when `wait` and the grace are over, and says when that is.
    pub(super) fn notify_after_grace(&self, wait: Duration) -> Instant {
        let (at, actor) = (Instant::now() + wait + GRACE, self.actor.clone());
        tokio::spawn(async move {
            tokio::time::sleep_until(at.into()).await;
            actor.notify();
        });
        at
    }
}
