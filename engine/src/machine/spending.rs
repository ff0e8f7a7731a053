//! Keeping a run within its budget, and showing what holds its requests back.

use std::time::Duration;

use super::{RunMachine, WindDown};
use crate::NodeId;
use crate::budget::{Budget, Holder, Mark, Tally};
use crate::event::{Event, Waiting};
use crate::message::Usage;

impl RunMachine {
    /// Warns of the limit on time, or blocks the run at it. It says when to call it again.
    pub fn watch_time(&mut self) -> Option<Duration> {
        if !self.is_owned() {
            return None;
        }
        if let Some(deadline) = self.cut_off_at.filter(|deadline| *deadline > self.now) {
            return Some(Duration::from_millis(deadline - self.now));
        } else if self.cut_off_at.is_some() {
            match self.winding_down.take() {
                Some(WindDown::Block(error)) => self.end_midway(error),
                _ => self.release(),
            }
            return None;
        }
        let launch = &self.tree.launch;
        self.watch_time_of(NodeId::ROOT, launch.options.own_budget(), &Holder::of(launch, None))
    }

    /// The same for the time since `run`, the root or a child, first started.
    pub fn watch_time_of(&mut self, run: NodeId, budget: Budget, holder: &Holder) -> Option<Duration> {
        let tally = Tally { elapsed_ms: self.tree.elapsed_in(run, self.now), ..Tally::default() };
        budget.warnings(&tally, holder).into_iter().for_each(|warning| self.warn(warning));
        let Some(mark) = budget.exceeded(&tally) else { return budget.time_to_next_mark(tally.elapsed_ms) };
        self.run_out(mark, holder);
        mark.grace()
    }

    /// Blocks the run at a limit of the budget of `holder`. If time is up, [`Self::watch_time`] cuts off
    /// the calls that are still in flight after a grace.
    pub fn run_out(&mut self, mark: Mark, holder: &Holder) {
        self.wind_down(WindDown::Block(mark.error(holder)));
        self.cut_off_at = self.cut_off_at.or(mark.grace().map(|grace| self.now + grace.as_millis() as u64));
    }

    /// Counts what a request of `stage` took although it gave no reply.
    pub fn wasted(&mut self, stage: NodeId, model: &str, usage: Usage) {
        if self.is_owned() {
            self.record(Event::Spent { node: stage, model: model.into(), usage });
        }
    }

    /// Whether stages should give up requests that have not gone out.
    pub fn is_winding_down(&self) -> bool {
        self.winding_down.is_some()
    }

    /// Notes how many requests are held back.
    pub fn set_waiting(&mut self, waiting: Waiting) {
        if self.is_owned() && waiting != self.tree.waiting {
            self.record(Event::Waiting(waiting));
        }
    }
}
