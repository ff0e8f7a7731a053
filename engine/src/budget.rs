//! Limits on what a run may spend, and the arithmetic that keeps requests in flight within them.

use std::iter::Sum;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::{Launch, Warning};
use crate::message::Usage;
use crate::{Error, Result};

/// The code of the error that blocks a run whose budget is spent.
pub const BUDGET_EXCEEDED: &str = "BUDGET_EXCEEDED";

const WARN_AT_PERCENT: u8 = 80;

/// The most that a run may spend, over its whole tree and all resumes. A limit of 0 is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Budget {
    usd: Option<f64>,
    tokens: Option<u64>,
    ms: Option<u64>,
    warn_at_percent: Option<u8>,
}

/// Tokens and money: spent, or set aside for requests in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub tokens: u64,
    pub nano_usd: u64,
}

/// How much of a budget is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub spent: Amount,
    /// Set aside for requests in flight.
    pub held: Amount,
    pub elapsed_ms: u64,
}

/// A limit that has been reached, or nearly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    measure: Measure,
    limit: u64,
    used: u64,
}

/// Whose budget it is, which decides how it is raised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The run, or the batch, with this id.
    Whole(String),
    /// A child workflow of the run. A limit that is set on the run takes the place of its own.
    Child { run: String, workflow: String },
    /// A workflow in a run whose resume would change the budget that it shares.
    Member { run: String, workflow: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Measure {
    Cost,
    Tokens,
    Time,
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

    /// The limit on cost in US dollars, if there is one.
    pub fn cost_limit(&self) -> Option<f64> {
        self.usd.filter(|usd| *usd > 0.0)
    }

    /// The limit on tokens, if there is one.
    pub fn token_limit(&self) -> Option<u64> {
        self.tokens.filter(|tokens| *tokens > 0)
    }

    /// The limit on time, if there is one.
    pub fn time_limit(&self) -> Option<Duration> {
        self.ms.filter(|ms| *ms > 0).map(Duration::from_millis)
    }
}

#[doc(hidden)]
impl Budget {
    pub fn check(&self) -> Result<()> {
        let problem = match (self.usd, self.warn_at_percent) {
            (Some(usd), _) if !usd.is_finite() || usd < 0.0 => format!("a budget cannot be ${usd}"),
            (_, Some(percent @ 101..)) => format!("a budget cannot warn at {percent}%"),
            _ => return Ok(()),
        };
        Err(Error::usage("INVALID_OPTION", problem).with_help("give a cost of 0 or more, and up to 100%"))
    }

    /// A child workflow's own budget, without the limits that the run's `flags` take the place of.
    pub fn under(self, flags: Self) -> Self {
        Self {
            usd: self.usd.filter(|_| flags.usd.is_none()),
            tokens: self.tokens.filter(|_| flags.tokens.is_none()),
            ms: self.ms.filter(|_| flags.ms.is_none()),
            ..self
        }
    }

    pub fn limits_spending(&self) -> bool {
        self.cost_limit().is_some() || self.token_limit().is_some()
    }

    /// Whether a request that is expected to take `estimate` may go out while the budget is not spent.
    /// With none in flight one always may, so that the last of a budget can be used.
    pub fn admits(&self, tally: &Tally, estimate: Amount) -> bool {
        let after = Tally { spent: tally.spent + tally.held + estimate, ..Tally::default() };
        tally.held == Amount::default() || self.marks(&after).all(|mark| mark.used <= mark.limit)
    }

    /// The first limit that is used up.
    pub fn exceeded(&self, tally: &Tally) -> Option<Mark> {
        self.marks(tally).find(|mark| mark.used >= mark.limit)
    }

    /// A warning for each limit that is nearly used up. Its words do not change as more is used.
    pub fn warnings(&self, tally: &Tally, holder: &Holder) -> Vec<Warning> {
        let percent = self.percent();
        let near = self.marks(tally).filter(|mark| percent > 0 && mark.used >= share(mark.limit, percent));
        let say = |mark: Mark| format!("{percent}% of {} is used", mark.name(holder));
        near.map(|mark| Warning::new("BUDGET_LOW", say(mark))).collect()
    }

    /// How much more running time brings the warning, or else the limit.
    pub fn time_to_next_mark(&self, elapsed_ms: u64) -> Option<Duration> {
        let limit = self.ms.filter(|ms| *ms > 0)?;
        let next = [share(limit, self.percent()), limit].into_iter().find(|mark| *mark > elapsed_ms)?;
        Some(Duration::from_millis(next - elapsed_ms))
    }

    fn percent(&self) -> u8 {
        self.warn_at_percent.unwrap_or(WARN_AT_PERCENT)
    }

    fn marks(&self, tally: &Tally) -> impl Iterator<Item = Mark> {
        let nano_usd = self.cost_limit().map(|usd| ((usd * 1e9).round() as u64).max(1));
        let marks = [
            (Measure::Cost, nano_usd, tally.spent.nano_usd),
            (Measure::Tokens, self.token_limit(), tally.spent.tokens),
            (Measure::Time, self.ms.filter(|ms| *ms > 0), tally.elapsed_ms),
        ];
        marks.into_iter().filter_map(|(measure, limit, used)| Some(Mark { measure, limit: limit?, used }))
    }
}

fn share(limit: u64, percent: u8) -> u64 {
    (u128::from(limit) * u128::from(percent.min(100))).div_ceil(100) as u64
}

impl Holder {
    /// The holder of a run's own budget, or of that of its `child` workflow.
    pub fn of(launch: &Launch, child: Option<&str>) -> Self {
        let (run, workflow) = (launch.id.clone(), child.unwrap_or(&launch.workflow).to_owned());
        match (&launch.options.shared_budget, child) {
            (Some(_), _) => Self::Member { run, workflow },
            (None, Some(_)) => Self::Child { run, workflow },
            (None, None) => Self::Whole(run),
        }
    }
}

impl Mark {
    fn name(self, holder: &Holder) -> String {
        let limit = self.measure.say(self.limit);
        match holder {
            Holder::Whole(_) => format!("the budget of {limit}"),
            Holder::Child { workflow, .. } | Holder::Member { workflow, .. } => {
                format!("the budget of {limit} for {workflow}")
            }
        }
    }

    /// The error that blocks a run.
    pub fn error(self, holder: &Holder) -> Error {
        let Self { measure, limit, used } = self;
        let more = limit.max(used).saturating_mul(2);
        let (flag, more) = match measure {
            Measure::Cost => ("--max-cost", dollars(more)),
            Measure::Tokens => ("--max-tokens", more.to_string()),
            Measure::Time => ("--max-time", time(more.div_ceil(1000).saturating_mul(1000))),
        };
        let help = match holder {
            Holder::Whole(id) => format!("raise it with `callboard resume {id} {flag} {more}`"),
            Holder::Child { run, workflow } => format!(
                "raise `budget` in {workflow} and resume, or limit the whole run instead with \
                 `callboard resume {run} {flag} LIMIT`"
            ),
            Holder::Member { run, workflow } => {
                format!("raise `budget` in {workflow}, then `callboard resume {run}`")
            }
        };
        Error::failed(BUDGET_EXCEEDED, format!("{} is used up", self.name(holder))).with_help(help)
    }

    /// How long calls in flight may go on once time is up. Other limits let them finish.
    pub fn grace(self) -> Option<Duration> {
        (self.measure == Measure::Time).then(|| Duration::from_millis((self.limit / 10).clamp(500, 30_000)))
    }
}

impl Measure {
    fn say(self, figure: u64) -> String {
        match self {
            Self::Cost => format!("${}", dollars(figure)),
            Self::Tokens => format!("{figure} tokens"),
            Self::Time => time(figure),
        }
    }
}

fn dollars(nano_usd: u64) -> String {
    let fraction = format!("{:09}", nano_usd % 1_000_000_000);
    format!("{}.{:0<2}", nano_usd / 1_000_000_000, fraction.trim_end_matches('0'))
}

fn time(ms: u64) -> String {
    let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| ms.is_multiple_of(*size)).unwrap_or((1, "ms"));
    format!("{}{unit}", ms / size)
}

/// The error for a model whose replies a limit on cost could not count.
pub fn unpriced(model: &str) -> Error {
    Error::usage("MODEL_UNPRICED", format!("{model} has no price, so a limit on cost cannot be kept"))
        .with_help(format!(
            "set `input_price` and `output_price` under [models.{model:?}] in callboard.toml, \
             or use `--max-cost off` with `--max-tokens`"
        ))
}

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

impl From<Usage> for Amount {
    fn from(usage: Usage) -> Self {
        let tokens = usage.input_tokens.saturating_add(usage.output_tokens);
        Self { tokens, nano_usd: usage.nano_usd.unwrap_or(0) }
    }
}

impl Add for Amount {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            nano_usd: self.nano_usd.saturating_add(other.nano_usd),
        }
    }
}

impl Sub for Amount {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(other.tokens),
            nano_usd: self.nano_usd.saturating_sub(other.nano_usd),
        }
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(tokens: u64) -> Amount {
        Amount { tokens, nano_usd: 0 }
    }

    #[test]
    fn requests_in_any_order_overshoot_by_less_than_one_reply() {
        let budget = Budget::new().max_tokens(1_000_000);
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut tally, mut appetite, mut in_flight) =
                (Tally::default(), Appetite::default(), Vec::new());
            loop {
                let estimate = Amount::from(appetite.estimate(1000, None));
                if budget.exceeded(&tally).is_none() && budget.admits(&tally, estimate) {
                    tally.held = tally.held + estimate;
                    in_flight.push(estimate);
                    continue;
                } else if in_flight.is_empty() {
                    break;
                }
                let output_tokens = random.u64(2000..4000);
                let usage = Usage { input_tokens: 900, output_tokens, ..Usage::default() };
                appetite.learn(1000, &usage);
                tally.held = tally.held - in_flight.swap_remove(random.usize(..in_flight.len()));
                tally.spent = tally.spent + usage.into();
            }
            assert!((1_000_000..1_004_900).contains(&tally.spent.tokens), "seed {seed}: {tally:?}");
        }
    }

    #[test]
    fn each_limit_warns_and_then_names_the_command_that_raises_it() {
        let money = |nano_usd| Tally { spent: Amount { tokens: 0, nano_usd }, ..Tally::default() };
        let count = |spent| Tally { spent: tokens(spent), ..Tally::default() };
        let time = |elapsed_ms| Tally { elapsed_ms, ..Tally::default() };
        let (hour, run) = (Duration::from_secs(3600), Holder::Whole("r".into()));
        for (budget, [calm, near, over], limit, flag) in [
            (
                Budget::new().max_cost(0.5),
                [399_999_999, 400_000_000, 500_000_000].map(money),
                "$0.50",
                "cost 1.00",
            ),
            (Budget::new().max_tokens(10), [7, 8, 15].map(count), "10 tokens", "tokens 30"),
            (Budget::new().max_time(hour), [0, 2_880_000, 3_600_000].map(time), "1h", "time 2h"),
        ] {
            assert_eq!((budget.warnings(&calm, &run), budget.exceeded(&near)), (Vec::new(), None));
            assert_eq!(
                budget.warnings(&near, &run)[0].message,
                format!("80% of the budget of {limit} is used")
            );
            let help = budget.exceeded(&over).unwrap().error(&run).help.clone().unwrap();
            assert_eq!(help, format!("raise it with `callboard resume r --max-{flag}`"));
        }
    }

    #[test]
    fn a_limit_of_zero_lifts_the_one_below_it() {
        let budget = Budget::new().max_tokens(0).or(Budget::new().max_tokens(5).max_cost(1.0));
        assert_eq!((budget.token_limit(), budget.cost_limit()), (None, Some(1.0)));
        assert!([f64::NAN, -1.0].iter().all(|&usd| Budget::new().max_cost(usd).check().is_err()));
    }
}
