//! Keeping a run within the time that its budgets allow. Stages check the limits on cost and tokens themselves.

use std::time::Duration;

use super::{Effect, RunMachine, WindDown};
use crate::NodeId;
use crate::budget::{Budget, Enforce, Holder, Mark, Tally};

impl RunMachine {
    pub(super) fn check_time(&mut self) {
        match self.cut_off_at {
            Some(deadline) if deadline > self.now => {
                self.immediate
                    .push(Effect::CheckTimeAfter(NodeId::ROOT, Duration::from_millis(deadline - self.now)));
            }
            Some(_) => self.cut_off(),
            None => {
                let launch = &self.tree.launch;
                self.check_time_of(NodeId::ROOT, launch.options.own_budget(), &Holder::of(launch, None));
            }
        }
    }

    pub(super) fn check_child_time(&mut self, child: NodeId, budget: Budget, holder: &Holder) {
        self.check_time_of(child, budget, holder);
        // It is the root's timer that ends the grace.
        if self.is_winding_down() {
            self.check_time();
        }
    }

    /// Warns if `run`, the root or a child, is near its limit, and blocks the whole run if it is there.
    fn check_time_of(&mut self, run: NodeId, budget: Budget, holder: &Holder) {
        let tally = Tally { elapsed_ms: self.tree.elapsed_in(run, self.now), ..Tally::default() };
        budget.warnings(&tally, holder).into_iter().for_each(|warning| self.warn(warning));
        let next_check = match budget.exceeded(&tally) {
            Some(mark) => {
                self.run_out(mark, holder);
                mark.grace()
            }
            None => budget.time_to_next_mark(tally.elapsed_ms),
        };
        self.immediate.extend(next_check.map(|wait| Effect::CheckTimeAfter(run, wait)));
    }

    /// Blocks the run at a limit of the budget of `holder`. Calls in flight get a grace to finish in.
    pub(super) fn run_out(&mut self, mark: Mark, holder: &Holder) {
        self.wind_down(WindDown::Block(mark.error(holder)));
        self.cut_off_at = self.cut_off_at.or(mark.grace().map(|grace| self.now + grace.as_millis() as u64));
    }
}
