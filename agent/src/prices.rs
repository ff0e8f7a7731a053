//! The windows and list prices of well-known models, from the price list of LiteLLM 1.114.2 on 2026-12-25.

use callboard_engine::message::Usage;

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TokenPrices {
    pub input: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
    pub long_prompt: Option<Surcharge>,
}

/// What multiplies the prices of a request with more than `above` input tokens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

impl TokenPrices {
    /// The cost in billionths of a dollar. `cache_written` is a part of the usage's input.
    pub fn of(&self, usage: &Usage, cache_written: u64) -> u64 {
        let fresh =
            usage.input_tokens.saturating_sub(usage.cached_input_tokens).saturating_sub(cache_written);
        let mut input = fresh as f64 * self.input
            + usage.cached_input_tokens as f64 * self.cache_read
            + cache_written as f64 * self.cache_write;
        let mut output = usage.output_tokens as f64 * self.output;
        if let Some(surcharge) = self.long_prompt.filter(|long| usage.input_tokens > long.above) {
            input *= surcharge.input;
            output *= surcharge.output;
        }
        ((input + output) * 1000.0).round() as u64
    }
}

pub(crate) struct Listed {
    pub id: &'static str,
    pub window: u64,
    pub max_output: u32,
    pub price: TokenPrices,
}

/// Finds `provider/id`, also under a dated name such as `claude-haiku-4-5-20251001`.
pub(crate) fn find(id: &str) -> Option<&'static Listed> {
    let is_date = |suffix: &str| {
        suffix.starts_with("-20")
            && suffix.len() >= 9
            && suffix.bytes().all(|b| b == b'-' || b.is_ascii_digit())
    };
    LISTED
        .iter()
        .find(|listed| id.strip_prefix(listed.id).is_some_and(|rest| rest.is_empty() || is_date(rest)))
}

const fn listed(id: &'static str, window: u64, max_output: u32, prices: [f64; 4]) -> Listed {
    let [input, cache_read, cache_write, output] = prices;
    Listed {
        id,
        window,
        max_output,
        price: TokenPrices { input, cache_read, cache_write, output, long_prompt: None },
    }
}

impl Listed {
    const fn long(mut self, above: u64, input: f64, output: f64) -> Self {
        self.price.long_prompt = Some(Surcharge { above, input, output });
        self
    }
}

/// Id, window, most output tokens, and the prices of input, cache reads, cache writes and output.
pub(crate) const LISTED: &[Listed] = &[
    listed("anthropic/claude-haiku-4-5", 200_000, 64_000, [1.0, 0.1, 1.25, 5.0]),
    listed("anthropic/claude-haiku-5-5", 1_000_000, 128_000, [0.1, 0.01, 0.125, 0.5]).long(100_000, 5.0, 5.0),
    listed("anthropic/claude-sonnet-4-5", 200_000, 64_000, [3.0, 0.3, 3.75, 15.0]),
    listed("anthropic/claude-sonnet-4-6", 1_000_000, 128_000, [3.0, 0.3, 3.75, 15.0]),
    listed("anthropic/claude-sonnet-5", 1_000_000, 128_000, [2.0, 0.2, 2.5, 10.0]),
    listed("anthropic/claude-sonnet-5-5", 1_000_000, 128_000, [2.0, 0.1, 2.5, 10.0]),
    listed("anthropic/claude-opus-4-5", 200_000, 64_000, [5.0, 0.5, 6.25, 25.0]),
    listed("anthropic/claude-opus-4-6", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0]),
    listed("anthropic/claude-opus-4-7", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0]),
    listed("anthropic/claude-opus-4-8", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0]),
    listed("anthropic/claude-opus-5", 1_000_000, 128_000, [5.0, 0.5, 6.25, 25.0]),
    listed("anthropic/claude-opus-5-5", 1_000_000, 128_000, [4.0, 0.2, 5.0, 20.0]),
    listed("anthropic/claude-fable-5", 1_000_000, 128_000, [10.0, 1.0, 12.5, 50.0]),
    listed("anthropic/claude-fable-5-1", 1_000_000, 128_000, [10.0, 0.25, 12.5, 50.0]),
    listed("anthropic/claude-fable-5-2", 1_000_000, 128_000, [8.0, 0.2, 10.0, 40.0]),
    listed("openai/gpt-4o", 128_000, 16_384, [2.5, 1.25, 2.5, 10.0]),
    listed("openai/gpt-4o-mini", 128_000, 16_384, [0.15, 0.075, 0.15, 0.6]),
    listed("openai/gpt-4.1", 1_047_576, 32_768, [2.0, 0.5, 2.0, 8.0]),
    listed("openai/gpt-4.1-mini", 1_047_576, 32_768, [0.4, 0.1, 0.4, 1.6]),
    listed("openai/gpt-5", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0]),
    listed("openai/gpt-5-mini", 272_000, 128_000, [0.25, 0.025, 0.25, 2.0]),
    listed("openai/gpt-5-nano", 272_000, 128_000, [0.05, 0.005, 0.05, 0.4]),
    listed("openai/gpt-5.1", 272_000, 128_000, [1.25, 0.125, 1.25, 10.0]),
    listed("openai/gpt-5.2", 272_000, 128_000, [1.75, 0.175, 1.75, 14.0]),
    listed("openai/gpt-5.3-codex", 272_000, 128_000, [1.75, 0.175, 1.75, 14.0]),
    listed("openai/gpt-5.4", 1_050_000, 128_000, [2.5, 0.25, 2.5, 15.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-5.4-mini", 272_000, 128_000, [0.75, 0.075, 0.75, 4.5]),
    listed("openai/gpt-5.4-nano", 272_000, 128_000, [0.2, 0.02, 0.2, 1.25]),
    listed("openai/gpt-5.5", 1_050_000, 128_000, [5.0, 0.5, 5.0, 30.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-5.6", 922_000, 128_000, [5.0, 0.5, 6.25, 30.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-5.6-sol", 922_000, 128_000, [5.0, 0.5, 6.25, 30.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-5.6-terra", 922_000, 128_000, [2.0, 0.2, 2.5, 12.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-5.6-luna", 922_000, 128_000, [0.2, 0.02, 0.25, 1.2]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6-astra", 922_000, 128_000, [10.0, 1.0, 12.5, 50.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6-sol", 922_000, 128_000, [2.0, 0.2, 2.5, 10.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6-luna", 922_000, 128_000, [0.1, 0.01, 0.125, 0.5]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6.1-sol", 922_000, 128_000, [2.0, 0.1, 2.5, 10.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6.1-terra", 922_000, 128_000, [1.0, 0.05, 1.25, 5.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6.2-astra", 922_000, 128_000, [8.0, 0.4, 10.0, 40.0]).long(272_000, 2.0, 1.5),
    listed("openai/gpt-6.2-sol", 922_000, 128_000, [2.0, 0.1, 2.5, 10.0]).long(272_000, 2.0, 1.5),
    listed("gemini/gemini-2.5-flash", 1_048_576, 65_536, [0.3, 0.03, 0.3, 2.5]),
    listed("gemini/gemini-2.5-flash-lite", 1_048_576, 65_536, [0.1, 0.01, 0.1, 0.4]),
    listed("gemini/gemini-2.5-pro", 1_048_576, 65_536, [1.25, 0.125, 1.25, 10.0]).long(200_000, 2.0, 1.5),
    listed("gemini/gemini-3-flash-preview", 1_048_576, 65_536, [0.5, 0.05, 0.5, 3.0]),
    listed("gemini/gemini-3.1-flash-lite", 1_048_576, 65_536, [0.25, 0.025, 0.25, 1.5]),
    listed("gemini/gemini-3.1-pro-preview", 1_048_576, 65_536, [2.0, 0.2, 2.0, 12.0]).long(200_000, 2.0, 1.5),
    listed("gemini/gemini-3.5-flash", 1_048_576, 65_536, [1.5, 0.15, 1.5, 9.0]),
    listed("gemini/gemini-3.5-flash-lite", 1_048_576, 65_536, [0.3, 0.03, 0.3, 2.5]),
    listed("gemini/gemini-3.6-flash", 1_048_576, 65_536, [0.75, 0.075, 0.75, 3.75]),
    listed("gemini/gemini-3.7-flash", 1_048_576, 65_536, [0.75, 0.075, 0.75, 3.75]),
    listed("gemini/gemini-3.8-flash", 1_048_576, 65_536, [0.75, 0.075, 0.75, 3.75]),
];
