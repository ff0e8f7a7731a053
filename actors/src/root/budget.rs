//! The root's part in budgets: its purses and its clock.

use std::sync::Arc;
use std::time::Duration;

use callboard_engine::budget::{Budget, Holder};
use callboard_engine::machine::Input;
use callboard_engine::{NodeId, RunStatus};
use callboard_sdk::Workflow;

use super::Root;
use crate::protocol::RootMessage;
use crate::purse::{Purse, Purses};

/// A run's time stands still while it is paused. One that is paused just short of its limit would be checked in a
/// busy loop without this.
const SHORTEST_WATCH: Duration = Duration::from_millis(20);
const LONGEST_WATCH: Duration = Duration::from_secs(3600);

/// A message that is to be sent later, unless this is dropped first.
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
        // The children's timers can stay: a limit on the whole run only ever lifts theirs.
        self.allowances.values().for_each(|child| child.purse.set_limits(child.budget.under(options.budget)));
        let shared = self.shared_budget.as_ref();
        let out_of_time =
            shared.and_then(|it| Some(Input::OutOfTime(it.out_of_time()?, it.purse().holder.clone())));
        self.feed(out_of_time.unwrap_or(Input::CheckTime));
    }

    pub(super) fn set_timer(&mut self, run: NodeId, wait: Duration) {
        let timer = match self.allowances.get_mut(&run) {
            Some(child) => &mut child.time_watch,
            None if run == NodeId::ROOT => &mut self.time_watch,
            None => return,
        };
        let check = move || match run {
            NodeId::ROOT => Input::CheckTime.into(),
            child => RootMessage::CheckChildTime(child),
        };
        *timer =
            Some(Timer(self.me.send_after(wait.clamp(SHORTEST_WATCH, LONGEST_WATCH), check).abort_handle()));
    }

    /// Takes up the budget of a child that is starting, if its workflow has one.
    pub(super) fn grant_allowance(&mut self, child: NodeId, workflow: &Workflow) {
        let (budget, tree) = (workflow.budget(), self.machine.tree());
        if budget != Budget::new() {
            let holder = Holder::of(&tree.launch, Some(workflow.name()));
            let purse = Purse::own(holder, budget.under(tree.launch.options.budget), tree.run(child).usage);
            self.allowances.insert(child, Allowance { budget, purse, time_watch: None });
            self.check_child_time(child);
        }
    }

    pub(super) fn check_child_time(&mut self, child: NodeId) {
        if let Some(Allowance { purse, .. }) = self.allowances.get(&child) {
            self.feed(Input::CheckChildTime(child, purse.limits(), purse.holder.clone()));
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
