//! The root's part in budgets: its purses and its clock.

use std::sync::Arc;
use std::time::Duration;

use callboard_engine::budget::{Budget, Holder};
use callboard_engine::{NodeId, RunStatus};
use callboard_sdk::Workflow;

use super::Root;
use crate::protocol::RootMessage;
use crate::purse::{Purse, Purses};

/// A paused run comes no nearer to its limit, and must not spin before it.
const SHORTEST_WATCH: Duration = Duration::from_millis(20);
const LONGEST_WATCH: Duration = Duration::from_secs(3600);

/// Dropping it calls its message off.
pub(super) struct Timer(tokio::task::AbortHandle);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The budget of one child run.
pub(super) struct Allowance {
    /// As its workflow defines it.
    budget: Budget,
    purse: Arc<Purse>,
    time_watch: Option<Timer>,
}

impl Root {
    /// Takes up the run's limits, when it starts and whenever they have changed.
    pub(super) fn adopt_budget(&mut self) {
        let options = &self.machine.tree().launch.options;
        self.scope.purse.set_limits(options.own_budget());
        // A child's timer reads its limits when it rings, and a flag can only lift them.
        self.allowances.values().for_each(|child| child.purse.set_limits(child.budget.under(options.budget)));
        if let Some(shared) = &self.shared_budget
            && let Some(mark) = shared.out_of_time()
        {
            self.machine.run_out(mark, &shared.purse().holder);
        }
        self.watch_time();
    }

    pub(super) fn watch_time(&mut self) {
        self.time_watch = self.machine.watch_time().map(|wait| self.timer(NodeId::ROOT, wait));
    }

    fn timer(&self, run: NodeId, wait: Duration) -> Timer {
        let wait = wait.clamp(SHORTEST_WATCH, LONGEST_WATCH);
        Timer(self.me.send_after(wait, move || RootMessage::WatchTime(run)).abort_handle())
    }

    /// Takes up the budget of a child that is starting, if its workflow has one.
    pub(super) fn grant_allowance(&mut self, child: NodeId, workflow: &Workflow) {
        let (budget, tree) = (workflow.budget(), self.machine.tree());
        if budget != Budget::new() {
            let holder = Holder::of(&tree.launch, Some(workflow.name()));
            let purse = Purse::own(holder, budget.under(tree.launch.options.budget), tree.run(child).usage);
            self.allowances.insert(child, Allowance { budget, purse, time_watch: None });
            self.watch_child_time(child);
        }
    }

    pub(super) fn watch_child_time(&mut self, child: NodeId) {
        let Some(Allowance { purse, .. }) = self.allowances.get(&child) else { return };
        let wait = self.machine.watch_time_of(child, purse.limits(), &purse.holder);
        let timer = wait.map(|wait| self.timer(child, wait));
        self.allowances.entry(child).and_modify(|allowance| allowance.time_watch = timer);
        if self.machine.is_winding_down() {
            self.watch_time();
        }
    }

    /// Counts a stage that is about to start in each budget that it is under.
    pub(super) fn join_purses(&self, node: NodeId) -> Purses {
        let tree = self.machine.tree();
        if !tree[node].is_stage() {
            return Purses::default();
        }
        let children = tree.runs_around(node).filter_map(|run| Some(&self.allowances.get(&run)?.purse));
        Purses::join(children.chain([&self.scope.purse]).chain(&self.scope.shared_purse).cloned().collect())
    }

    /// Lets the run's waiting requests and its shared budget know where it stands.
    pub(super) fn publish_standing(&self) {
        if self.machine.is_winding_down() {
            self.scope.traffic.wind_down();
        }
        if let Some(shared) = &self.shared_budget {
            shared.set_running(self.machine.tree().status() == RunStatus::Running);
        }
    }
}
