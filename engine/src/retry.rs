//! When a failed call is tried again.

use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// How often a tool is tried, and how long to wait in between.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Retry {
    /// The most attempts that may fail. One that a crash cuts off does not count.
    pub max_attempts: u32,
    /// The first wait.
    pub interval: Duration,
    /// What each wait is multiplied by, up to an hour.
    pub backoff_rate: f64,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_attempts: 3, interval: Duration::from_secs(1), backoff_rate: 2.0 }
    }
}

impl Retry {
    /// Up to this many attempts, waiting 1 s and then twice as long each time.
    pub fn attempts(max_attempts: u32) -> Self {
        Self { max_attempts, ..Self::default() }
    }

    /// Sets the first wait.
    #[must_use]
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    /// Sets what each wait is multiplied by.
    #[must_use]
    pub fn backoff_rate(self, backoff_rate: f64) -> Self {
        Self { backoff_rate, ..self }
    }

    /// The wait after this many failures, unless that was the last attempt.
    pub(crate) fn wait_after(&self, failures: u32) -> Option<Duration> {
        let seconds = self.interval.as_secs_f64() * self.backoff_rate.powf(f64::from(failures - 1));
        let seconds = if seconds.is_nan() { 0.0 } else { seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64()) };
        (failures < self.max_attempts).then(|| Duration::from_secs_f64(seconds))
    }
}

#[test]
fn waits_grow_up_to_an_hour_and_then_attempts_run_out() {
    let retry = Retry::attempts(2000);
    let waits = [1, 2, 3, 1999, 2000].map(|failures| retry.wait_after(failures).map(|wait| wait.as_secs()));
    assert_eq!(waits, [Some(1), Some(2), Some(4), Some(3600), None]);
}
