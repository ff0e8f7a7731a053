//! The flags that set a budget.

use std::time::Duration;

use callboard_engine::budget::Budget;

use crate::control::builder::IfSome;

/// The word that lifts a limit. A limit of 0 is refused, as it could be read either way.
const OFF: &str = "off";

#[derive(Clone, clap::Args)]
pub(crate) struct BudgetFlags {
    /// Block once this many US dollars are spent, over all resumes; `off` lifts the limit
    #[arg(long, value_name = "USD", value_parser = cost)]
    max_cost: Option<f64>,
    /// The same for input and output tokens together, such as 500000, 500k or 2M
    #[arg(long, value_name = "N", value_parser = tokens)]
    max_tokens: Option<u64>,
    /// The same for running time, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    max_time: Option<Duration>,
}

impl BudgetFlags {
    pub fn budget(&self) -> Budget {
        Budget::new()
            .if_some(self.max_cost, Budget::max_cost)
            .if_some(self.max_tokens, Budget::max_tokens)
            .if_some(self.max_time, Budget::max_time)
    }
}

fn limit<T: Default + PartialOrd>(text: &str, value: Option<T>, example: &str) -> Result<T, String> {
    let value = value.filter(|value| *value > T::default()).or((text == OFF).then(T::default));
    value.ok_or_else(|| format!("give more than 0, such as {example}, or `{OFF}` for no limit"))
}

fn cost(text: &str) -> Result<f64, String> {
    let usd = text.strip_prefix('$').unwrap_or(text).parse::<f64>().ok();
    limit(text, usd.filter(|usd| usd.is_finite()), "2.50")
}

fn tokens(text: &str) -> Result<u64, String> {
    let scaled = |suffixes: [char; 2], scale: f64| {
        let count = text.strip_suffix(suffixes)?.parse::<f64>().ok().filter(|count| count.is_finite())?;
        Some((count * scale).round() as u64)
    };
    limit(text, text.parse().ok().or(scaled(['k', 'K'], 1e3)).or(scaled(['m', 'M'], 1e6)), "500k")
}

fn time(text: &str) -> Result<Duration, String> {
    limit(text, humantime::parse_duration(text).ok(), "90s or 2h, with its unit")
}
