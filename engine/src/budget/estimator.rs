//! What one model's replies so far say about its next request.

use crate::message::Usage;

/// No tokenizer makes more than one token of a byte, and an estimate counts at least a quarter.
const MOST_PERCENT: u64 = 400;

/// What has been learnt from one model's replies.
#[derive(Clone, Copy, Debug, Default)]
pub struct UsageEstimator {
    replies: u64,
    output_tokens: u64,
    longest: u64,
    /// The most that real input has been, in percent of its estimate.
    input_percent: u64,
    /// The most input beyond that, such as a prompt that a gateway adds.
    input_excess: u64,
}

impl UsageEstimator {
    /// A cap below this is not worth a request.
    const LEAST_CAP: u64 = 100;
    /// The [`Self::roomy_cap`] before the first reply, and its floor after that.
    const FIRST_ROOMY_CAP: u64 = 32_000;
    pub(super) const LEAST_ROOMY_CAP: u64 = 8192;

    pub fn learn(&mut self, estimated_input: u64, usage: &Usage) {
        self.replies += 1;
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
        self.longest = self.longest.max(usage.output_tokens);
        let percent = usage.input_tokens.saturating_mul(100).div_ceil(estimated_input.max(1));
        self.input_percent = self.input_percent.max(percent.min(MOST_PERCENT));
        self.input_excess += usage.input_tokens.saturating_sub(self.input(estimated_input));
    }

    /// The input tokens to reserve for a request of this estimated size.
    pub(super) fn input(&self, estimated: u64) -> u64 {
        let scaled = estimated.saturating_mul(self.input_percent.max(100)).div_ceil(100);
        scaled.saturating_add(self.input_excess).max(1)
    }

    /// A cap below which most replies would be cut off.
    pub(super) fn least_cap(&self) -> u64 {
        self.output_tokens.checked_div(self.replies).unwrap_or(0).max(Self::LEAST_CAP)
    }

    /// A cap that few replies reach.
    pub(super) fn roomy_cap(&self) -> u64 {
        match self.replies {
            0 => Self::FIRST_ROOMY_CAP,
            _ => self.longest.saturating_mul(2).max(Self::LEAST_ROOMY_CAP),
        }
    }
}
