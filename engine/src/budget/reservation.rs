//! How much of a budget is reserved for a request. Its reply is capped to fit, so the limit holds however
//! many requests are in flight.
//!
//! | What is left, split evenly among the running stages | A request gets |
//! |-|-|
//! | covers a usual reply | its share, so that all go at once |
//! | does not | a roomy cap, and waits until that fits, so that some stages finish |

use super::{Amount, Budget, Measure, Tally, UsageEstimator};
use crate::message::Usage;

/// The most that a usage can cost, in billionths of a dollar.
pub type Price = dyn Fn(&Usage) -> Option<u64> + Send + Sync;

/// What is known of a request before it is sent.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub estimated_input: u64,
    /// The fewest output tokens that are of use to it.
    pub least_output: u32,
    /// The most that it can produce with no budget.
    pub most_output: u32,
    pub price: &'a Price,
}

/// What a request may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub amount: Amount,
    /// The cap on its reply.
    pub output_tokens: u32,
}

/// Shares a budget among requests. As a trait, it stays out of the public API.
pub trait Reserve {
    /// What a request may take now, or `None` if it has to wait. `stages` are running under this budget
    /// in this process, and other processes hold `held_elsewhere`, a part of `tally.held`.
    fn grant(
        &self,
        tally: &Tally,
        held_elsewhere: Amount,
        stages: u64,
        estimator: &UsageEstimator,
        demand: Demand<'_>,
    ) -> Option<Grant>;

    /// Whether `amount` is within the limits on cost and tokens.
    fn covers(&self, amount: Amount) -> bool;

    /// How many input tokens can be bought once `gone` is gone. It is at least a twenty-fifth of the budget, which
    /// is within what a run may pass its limit by.
    fn spare_input(&self, gone: Amount, price: &Price) -> u64;
}

impl Reserve for Budget {
    fn grant(
        &self,
        tally: &Tally,
        held_elsewhere: Amount,
        stages: u64,
        estimator: &UsageEstimator,
        demand: Demand<'_>,
    ) -> Option<Grant> {
        let (input, most) = (estimator.input(demand.estimated_input), u64::from(demand.most_output));
        let amount = |output| {
            let usage = Usage::new(input, output);
            Amount::from(usage.costing((demand.price)(&usage)))
        };
        // The most output that one of `parts` equal parts of what is left after `gone` pays for.
        let affordable = |gone: Amount, parts: u64| {
            const SAMPLE: u64 = 1_000_000;
            let (fixed, sample) = (amount(0), amount(SAMPLE) - amount(0));
            let caps = self.marks(gone, 0).filter_map(|mark| {
                let (fixed, sample) = match mark.measure {
                    Measure::Cost => (fixed.nano_usd, sample.nano_usd),
                    Measure::Tokens => (fixed.tokens, sample.tokens),
                    Measure::Time => return None,
                };
                let left = (mark.limit.saturating_sub(mark.used) / parts).saturating_sub(fixed);
                (u128::from(left) * u128::from(SAMPLE)).checked_div(sample.into())
            });
            caps.min().map_or(u64::MAX, |cap| cap.try_into().unwrap_or(u64::MAX))
        };
        let (least, free) = (u64::from(demand.least_output), affordable(tally.spent + tally.held, 1));
        // A third is kept back, for stages that start later and to finish replies that are cut off.
        let share = (affordable(tally.spent + held_elsewhere, stages.max(1)) / 3 * 2).min(free);
        let wanted = if share >= estimator.least_cap().min(most) { share } else { estimator.roomy_cap() };
        let mut output = wanted.max(least).min(most);
        if tally.held == Amount::default() {
            // A request that goes alone may pass the limit, so that the last of a budget can be used.
            let reach = free.max(least).max(UsageEstimator::LEAST_ROOMY_CAP);
            let is_last = stages <= 1 && share < UsageEstimator::LEAST_ROOMY_CAP;
            output = if is_last { reach.min(most) } else { output.min(reach) };
        } else if !self.covers(tally.spent + tally.held + amount(output)) {
            return None;
        }
        Some(Grant { amount: amount(output), output_tokens: output as u32 })
    }

    fn covers(&self, amount: Amount) -> bool {
        self.marks(amount, 0).all(|mark| mark.used <= mark.limit)
    }

    fn spare_input(&self, gone: Amount, price: &Price) -> u64 {
        const SAMPLE: u64 = 1000;
        let cost = price(&Usage::new(SAMPLE, 0)).unwrap_or(0);
        let spare = self.marks(gone, 0).filter_map(|mark| {
            let left = mark.limit.saturating_sub(mark.used).max(mark.limit / 25);
            match mark.measure {
                Measure::Cost => left.saturating_mul(SAMPLE).checked_div(cost),
                Measure::Tokens => Some(left),
                Measure::Time => None,
            }
        });
        spare.min().unwrap_or(u64::MAX)
    }
}

/// The least cap for the request after one that a budget cut off at `cap`. It grows fast, as each try pays
/// for its input again. A text that `is_continued` can do with any roomy cap.
pub fn cap_after_cut(cap: u32, is_continued: bool) -> u32 {
    let grown = cap.saturating_mul(4);
    if is_continued { grown.min(UsageEstimator::LEAST_ROOMY_CAP as u32) } else { grown }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::budget::Enforce;

    const INPUT: u64 = 1000;

    fn price(usage: &Usage) -> Option<u64> {
        Some(usage.input_tokens * 3000 + usage.output_tokens * 15_000)
    }

    /// Each stage's replies, in output tokens.
    type Job = Vec<Vec<u64>>;

    fn cost(job: &Job) -> u64 {
        job.iter().flatten().map(|output| price(&Usage::new(INPUT, *output)).unwrap()).sum()
    }

    struct Outcome {
        spent: u64,
        dearest_request: u64,
        ms: u64,
        finished: usize,
    }

    /// Runs all of the job's stages at once, in virtual time. A reply takes about a second.
    fn simulate(mut job: Job, nano_usd: u64, seed: u64) -> Outcome {
        let (budget, mut random) =
            (Budget::new().max_cost(nano_usd as f64 / 1e9), fastrand::Rng::with_seed(seed));
        let (mut tally, mut estimator) = (Tally::default(), UsageEstimator::default());
        let mut line: BTreeMap<usize, u32> = (0..job.len()).map(|stage| (stage, 0)).collect();
        let mut in_flight = BTreeMap::new();
        let mut outcome = Outcome { spent: 0, dearest_request: 0, ms: 0, finished: 0 };
        loop {
            while let Some(first) = line.first_entry().filter(|_| budget.exceeded(&tally).is_none()) {
                let (estimated_input, least_output) = (INPUT * 8 / 5, *first.get());
                let demand = Demand { estimated_input, least_output, most_output: 128_000, price: &price };
                let stages = (job.len() - outcome.finished) as u64;
                let Some(grant) = budget.grant(&tally, Amount::default(), stages, &estimator, demand) else {
                    break;
                };
                tally.held = tally.held + grant.amount;
                in_flight.insert((outcome.ms + random.u64(950..=1000), first.remove_entry().0), grant);
            }
            let Some(((ms, stage), grant)) = in_flight.pop_first() else { return outcome };
            let usage = Usage::new(INPUT, job[stage][0].min(grant.output_tokens.into()));
            let paid = Amount::from(usage.costing(price(&usage)));
            estimator.learn(INPUT * 8 / 5, &usage);
            (tally.spent, tally.held) = (tally.spent + paid, tally.held - grant.amount);
            (outcome.ms, outcome.spent) = (ms, tally.spent.nano_usd);
            outcome.dearest_request = outcome.dearest_request.max(paid.nano_usd);
            job[stage][0] -= usage.output_tokens;
            if job[stage][0] > 0 {
                line.insert(stage, cap_after_cut(grant.output_tokens, true));
            } else if job[stage].len() > 1 {
                job[stage].remove(0);
                line.insert(stage, 0);
            } else {
                outcome.finished += 1;
            }
        }
    }

    #[test]
    fn a_thousand_stages_whose_replies_differ_a_thousandfold_stop_at_any_limit() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut length = || [20, 20, 20, 200, 2000, 20_000][random.usize(..6)];
            let job: Job = (0..1000).map(|_| vec![20, length(), length()]).collect();
            let limit = cost(&job) / 40 * (seed + 1) / [1, 30][seed as usize % 2];
            let Outcome { spent, dearest_request, .. } = simulate(job, limit, seed);
            assert!((limit..=limit + dearest_request).contains(&spent), "seed {seed}: {spent} of {limit}");
        }
    }

    #[test]
    fn a_short_budget_goes_mostly_to_stages_that_finish() {
        let job = vec![vec![20, 4000]; 1000];
        let could_finish = 5_000_000_000 / (cost(&job) / 1000);
        let Outcome { spent, finished, .. } = simulate(job, 5_000_000_000, 0);
        assert!(spent <= 5_250_000_000 && finished as u64 >= could_finish * 3 / 4, "{finished} for {spent}");
    }

    #[test]
    fn three_times_a_job_s_cost_slows_it_by_less_than_a_quarter() {
        let mut random = fastrand::Rng::with_seed(0);
        let jobs = [
            vec![vec![20, 4000]; 1000],
            vec![vec![500]; 1000],
            vec![vec![20]; 1000],
            vec![vec![30_000]; 10],
            (0..1000).map(|_| vec![random.u64(500..4000)]).collect(),
            (0..200).map(|_| (0..10).map(|_| random.u64(20..3000)).collect()).collect(),
        ];
        for (index, job) in jobs.into_iter().enumerate() {
            let unlimited = simulate(job.clone(), 0, 0);
            let limited = simulate(job.clone(), 3 * cost(&job), 0);
            assert_eq!((limited.finished, limited.spent), (job.len(), unlimited.spent), "job {index}");
            assert!(limited.ms * 4 <= unlimited.ms * 5, "job {index}: {} ms", limited.ms);
        }
    }
}
