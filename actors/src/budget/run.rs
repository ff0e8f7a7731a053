//! The budgets that one root run and its children are under, and the timers for their limits on time.

use std::sync::Arc;
use std::time::Duration;

use callboard_engine::budget::{Budget, Enforce, Holder};
use callboard_engine::machine::Input;
use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, NodeMap, RunStatus};
use callboard_sdk::Workflow;

use super::account::{BudgetAccount, StageAccounts};
use super::shared::{Membership, SharedBudgets};
use crate::protocol::{RootMessage, RootRef};

/// A run's time stands still while it is paused. One that is paused just short of its limit would be checked in a
/// busy loop without this.
const SHORTEST_TIMER: Duration = Duration::from_millis(20);
const LONGEST_TIMER: Duration = Duration::from_secs(3600);

/// A message that is to be sent later, unless this is dropped first.
struct Timer(tokio::task::AbortHandle);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct RunBudgets {
    own: Arc<BudgetAccount>,
    /// For each running child that has a budget: that as its workflow defines it, and its account.
    children: NodeMap<(Budget, Arc<BudgetAccount>)>,
    shared: Option<Membership>,
    timers: NodeMap<Timer>,
}

impl RunBudgets {
    /// Joins the run's shared budget, if it has one, and waits to learn where that stands.
    pub async fn open(tree: &Tree, root: &RootRef, all_shared: &SharedBudgets) -> Self {
        let options = &tree.launch.options;
        let budgets = Self {
            own: BudgetAccount::own(Holder::of(&tree.launch, None), options.own_budget(), tree.usage),
            children: NodeMap::default(),
            shared: options.shared_budget.as_deref().map(|name| all_shared.join(name, root)),
            timers: NodeMap::default(),
        };
        budgets.sync_shared().await;
        budgets
    }

    /// Takes up the run's limits, when it starts and whenever they may have changed. It gives the input that has
    /// the run's time checked against them.
    pub fn adopt_limits(&self, tree: &Tree) -> Input {
        let options = &tree.launch.options;
        self.own.set_limits(options.own_budget());
        // The children's timers can stay: a limit on the whole run only ever lifts theirs.
        self.children.values().for_each(|(budget, account)| account.set_limits(budget.under(options.budget)));
        let out_of_time = |shared: &Membership| {
            Some(Input::OutOfTime(shared.out_of_time()?, shared.account().holder.clone()))
        };
        self.shared.as_ref().and_then(out_of_time).unwrap_or(Input::CheckTime)
    }

    /// Takes up the budget of a child that is starting, if its workflow has one.
    pub fn add_child(&mut self, tree: &Tree, child: NodeId, workflow: &Workflow) {
        let budget = workflow.budget();
        if budget != Budget::new() {
            let holder = Holder::of(&tree.launch, Some(workflow.name()));
            let account =
                BudgetAccount::own(holder, budget.under(tree.launch.options.budget), tree.run(child).usage);
            self.children.insert(child, (budget, account));
        }
    }

    pub fn remove_child(&mut self, child: NodeId) {
        if self.children.remove(&child).is_some() {
            self.timers.remove(&child);
        }
    }

    /// The input that has a child's time checked against its budget, if it has one.
    pub fn time_check(&self, child: NodeId) -> Option<Input> {
        let (_, account) = self.children.get(&child)?;
        Some(Input::CheckChildTime(child, account.limits(), account.holder.clone()))
    }

    /// Has `root` check the time of `run` after `wait`, in place of any earlier such order.
    pub fn set_timer(&mut self, root: &RootRef, run: NodeId, wait: Duration) {
        let check = move || match run {
            NodeId::ROOT => Input::CheckTime.into(),
            child => RootMessage::CheckChildTime(child),
        };
        if run == NodeId::ROOT || self.children.contains_key(&run) {
            let timer = root.send_after(wait.clamp(SHORTEST_TIMER, LONGEST_TIMER), check);
            self.timers.insert(run, Timer(timer.abort_handle()));
        }
    }

    /// Counts a stage that is about to start in each budget that it is under.
    pub fn join(&self, tree: &Tree, node: NodeId) -> StageAccounts {
        if !tree[node].is_stage() {
            return StageAccounts::default();
        }
        let children = tree.runs_around(node).filter_map(|run| Some(&self.children.get(&run)?.1));
        let shared = self.shared.as_ref().map(Membership::account);
        StageAccounts::join(children.chain([&self.own]).chain(shared).cloned().collect())
    }

    /// A shared budget's time passes only while one of its runs is running.
    pub fn note_status(&self, tree: &Tree) {
        if let Some(shared) = &self.shared {
            shared.set_running(tree.status() == RunStatus::Running);
        }
    }

    /// Saves what this process has spent of the shared budget, and learns what others have.
    pub async fn sync_shared(&self) {
        if let Some(shared) = &self.shared {
            shared.balance().await;
        }
    }
}
