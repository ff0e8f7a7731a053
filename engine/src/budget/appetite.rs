//! Guessing what a request will take, so that it can be set aside.

use crate::message::Usage;

/// What one model's replies have taken beyond their requests, from which the next is estimated.
#[derive(Clone, Copy, Debug, Default)]
pub struct Appetite {
    /// The most output tokens, and the most input tokens beyond the estimate.
    most: Option<(u64, u64)>,
}

impl Appetite {
    /// What is allowed for a reply until there has been one.
    const FIRST_GUESS: u64 = 32_000;

    pub fn learn(&mut self, estimated_input: u64, usage: &Usage) {
        let (output, input) = self.most.get_or_insert_default();
        *output = usage.output_tokens.max(*output);
        *input = usage.input_tokens.saturating_sub(estimated_input).max(*input);
    }

    /// The usage to set aside for a request: twice the longest reply so far, unless it caps its own.
    pub fn estimate(&self, estimated_input: u64, max_tokens: Option<u32>) -> Usage {
        let (output, input) =
            self.most.map_or((Self::FIRST_GUESS, 0), |(output, input)| (output.saturating_mul(2), input));
        Usage {
            input_tokens: estimated_input.saturating_add(input).max(1),
            output_tokens: max_tokens.map_or(output, |cap| output.min(cap.into())),
            ..Usage::default()
        }
    }
}
