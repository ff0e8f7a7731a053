//! A run's limits, as they are given and stored. [`crate::budget`] enforces them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The most that a run may spend, over its whole tree and all resumes. A limit of 0 is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Budget {
    pub(crate) usd: Option<f64>,
    pub(crate) tokens: Option<u64>,
    pub(crate) ms: Option<u64>,
    pub(crate) warn_at_percent: Option<u8>,
}

impl Budget {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the cost, in US dollars. Every model that is asked must then have a price.
    pub fn max_cost(self, usd: f64) -> Self {
        Self { usd: Some(usd), ..self }
    }

    /// Limits input and output tokens together, cached ones included.
    pub fn max_tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Limits the time spent running. Time spent paused or stopped does not count.
    pub fn max_time(self, time: Duration) -> Self {
        Self { ms: Some(u64::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)), ..self }
    }

    /// Warns once this share of a limit is used, in place of 80%. With 0 there is no warning.
    pub fn warn_at_percent(self, percent: u8) -> Self {
        Self { warn_at_percent: Some(percent), ..self }
    }

    /// This budget, with `other`'s limits where it sets none.
    pub fn or(self, other: Self) -> Self {
        Self {
            usd: self.usd.or(other.usd),
            tokens: self.tokens.or(other.tokens),
            ms: self.ms.or(other.ms),
            warn_at_percent: self.warn_at_percent.or(other.warn_at_percent),
        }
    }
}
