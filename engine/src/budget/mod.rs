//! Limits on what a run may spend, and the arithmetic that keeps requests in flight within them.

mod amount;
mod estimator;
mod mark;
mod reservation;

use std::time::Duration;

pub use amount::{Amount, Tally};
pub use estimator::UsageEstimator;
use mark::Measure;
pub use mark::{Holder, Mark, is_own_limit};
pub use reservation::{Demand, Grant, Price, Reserve, cap_after_cut};

use crate::event::Warning;
pub use crate::format::budget::Budget;
use crate::{Code, Error, Raise, Result};

const WARN_AT_PERCENT: u8 = 80;

impl Budget {
    /// How much more running time brings the warning, or else the limit.
    pub(crate) fn time_to_next_mark(&self, elapsed_ms: u64) -> Option<Duration> {
        let limit = self.ms_limit()?;
        let next = [share(limit, self.percent()), limit].into_iter().find(|mark| *mark > elapsed_ms)?;
        Some(Duration::from_millis(next - elapsed_ms))
    }

    fn token_limit(&self) -> Option<u64> {
        self.tokens.filter(|tokens| *tokens > 0)
    }

    fn ms_limit(&self) -> Option<u64> {
        self.ms.filter(|ms| *ms > 0)
    }

    fn percent(&self) -> u8 {
        self.warn_at_percent.unwrap_or(WARN_AT_PERCENT)
    }

    /// Each limit that is set, with how much of it is used.
    fn marks(&self, spent: Amount, elapsed_ms: u64) -> impl Iterator<Item = Mark> {
        let nano_usd = self.cost_limit().map(|usd| ((usd * 1e9).round() as u64).max(1));
        let marks = [
            (Measure::Cost, nano_usd, spent.nano_usd),
            (Measure::Tokens, self.token_limit(), spent.tokens),
            (Measure::Time, self.ms_limit(), elapsed_ms),
        ];
        marks.into_iter().filter_map(|(measure, limit, used)| Some(Mark { measure, limit: limit?, used }))
    }
}

/// Holds spending to a budget's limits. As a trait, it stays out of the public API.
pub trait Enforce {
    /// Refuses a negative cost, and a warning past 100%.
    fn check(&self) -> Result<()>;

    /// A child workflow's own budget, without the limits that the run's `overrides` take the place of.
    fn under(self, overrides: Self) -> Self;

    /// Whether it limits cost or tokens.
    fn limits_spending(&self) -> bool;

    /// Its limit in US dollars, if it has one.
    fn cost_limit(&self) -> Option<f64>;

    /// Refuses a request whose `prompt` alone is over a whole limit, and so could never be paid for.
    fn check_prompt(&self, prompt: Amount, holder: &Holder) -> Result<()>;

    /// The first limit that is used up.
    fn exceeded(&self, tally: &Tally) -> Option<Mark>;

    /// A warning for each limit that is nearly used up. Its words do not change as more is used.
    fn warnings(&self, tally: &Tally, holder: &Holder) -> Vec<Warning>;
}

impl Enforce for Budget {
    fn check(&self) -> Result<()> {
        let problem = match (self.usd, self.warn_at_percent) {
            (Some(usd), _) if !usd.is_finite() || usd < 0.0 => format!("a budget cannot be ${usd}"),
            (_, Some(percent @ 101..)) => format!("a budget cannot warn at {percent}%"),
            _ => return Ok(()),
        };
        Err(Error::new(Code::InvalidOption, problem).with_help("give a cost of 0 or more, and up to 100%"))
    }

    fn under(self, overrides: Self) -> Self {
        Self {
            usd: self.usd.filter(|_| overrides.usd.is_none()),
            tokens: self.tokens.filter(|_| overrides.tokens.is_none()),
            ms: self.ms.filter(|_| overrides.ms.is_none()),
            ..self
        }
    }

    fn limits_spending(&self) -> bool {
        self.cost_limit().is_some() || self.token_limit().is_some()
    }

    fn cost_limit(&self) -> Option<f64> {
        self.usd.filter(|usd| *usd > 0.0)
    }

    fn check_prompt(&self, prompt: Amount, holder: &Holder) -> Result<()> {
        let Some(mark) = self.marks(prompt, 0).find(|mark| mark.used > mark.limit) else { return Ok(()) };
        let mut error = mark.error(holder);
        error.message = format!("a prompt is larger than {}", mark.name(holder));
        error.name = Some(mark::OWN_BUDGET.into());
        Err(error)
    }

    fn exceeded(&self, tally: &Tally) -> Option<Mark> {
        self.marks(tally.spent, tally.elapsed_ms).find(|mark| mark.used >= mark.limit)
    }

    fn warnings(&self, tally: &Tally, holder: &Holder) -> Vec<Warning> {
        let percent = self.percent();
        let is_near = |mark: &Mark| percent > 0 && mark.used >= share(mark.limit, percent);
        let near = self.marks(tally.spent, tally.elapsed_ms).filter(is_near);
        let say = |mark: Mark| format!("{percent}% of {} is used", mark.name(holder));
        near.map(|mark| Warning::new(Code::BudgetLow, say(mark))).collect()
    }
}

fn share(limit: u64, percent: u8) -> u64 {
    (u128::from(limit) * u128::from(percent.min(100))).div_ceil(100) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::NextStep;

    fn tokens(tokens: u64) -> Amount {
        Amount { tokens, nano_usd: 0 }
    }

    #[test]
    fn each_limit_warns_and_then_suggests_a_higher_one() {
        let money = |nano_usd| Tally { spent: Amount { tokens: 0, nano_usd }, ..Tally::default() };
        let count = |spent| Tally { spent: tokens(spent), ..Tally::default() };
        let time = |elapsed_ms| Tally { elapsed_ms, ..Tally::default() };
        let (hour, run) = (Duration::from_secs(3600), Holder::Whole("r".into()));
        for (budget, [calm, near, over], limit, (measure, to)) in [
            (
                Budget::new().max_cost(0.5),
                [399_999_999, 400_000_000, 500_000_000].map(money),
                "$0.50",
                ("cost", "1.00"),
            ),
            (Budget::new().max_tokens(10), [7, 8, 15].map(count), "10 tokens", ("tokens", "30")),
            (Budget::new().max_time(hour), [0, 2_880_000, 3_600_000].map(time), "1h", ("time", "2h")),
        ] {
            assert_eq!((budget.warnings(&calm, &run), budget.exceeded(&near)), (Vec::new(), None));
            assert_eq!(
                budget.warnings(&near, &run)[0].message,
                format!("80% of the budget of {limit} is used")
            );
            let raise = NextStep::RaiseLimit { run: "r".into(), limit: measure, to: to.into() };
            assert_eq!(budget.exceeded(&over).unwrap().error(&run).next_step, Some(raise));
        }
    }

    #[test]
    fn a_limit_of_zero_lifts_the_one_below_it() {
        let budget = Budget::new().max_tokens(0).or(Budget::new().max_tokens(5).max_cost(1.0));
        assert_eq!((budget.token_limit(), budget.cost_limit()), (None, Some(1.0)));
        assert!([f64::NAN, -1.0].iter().all(|&usd| Budget::new().max_cost(usd).check().is_err()));
    }
}
