//! Reserves part of a budget for each request, and holds back those for which there is no room.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use callboard_engine::budget::{
    Amount, Budget, Demand, Enforce, Grant, Holder, Mark, Price, Reserve, Tally, UsageEstimator,
};
use callboard_engine::event::Warning;
use callboard_engine::message::Usage;
use callboard_engine::{NodeId, Result};
use callboard_store::RunKey;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

type Verdict = oneshot::Sender<Result<Reservation>>;

/// One budget, as this process sees it.
pub struct BudgetAccount {
    pub holder: Holder,
    /// Wakes the synchronizer of a shared budget, which alone may grant requests.
    pub sync_needed: Option<Notify>,
    /// How many stages are running under it.
    stages: AtomicU64,
    /// How many rows of a batch are running under it or about to. Otherwise the first would reserve it all.
    pub rows: AtomicU64,
    state: Mutex<State>,
}

/// The budgets that a running stage is under, innermost first. It counts among their stages until this is
/// dropped. Every request reserves in this order, so no two can wait for each other.
#[derive(Default)]
pub struct StageAccounts(Vec<Arc<BudgetAccount>>);

impl StageAccounts {
    pub fn join(accounts: Vec<Arc<BudgetAccount>>) -> Self {
        for account in &accounts {
            account.stages.fetch_add(1, Relaxed);
        }
        Self(accounts)
    }

    /// Whether any of them could refuse a request. A shared one may be given a limit at any time.
    pub fn limit_spending(&self) -> bool {
        self.iter().any(|account| account.sync_needed.is_some() || account.limits().limits_spending())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<BudgetAccount>> {
        self.0.iter()
    }
}

impl Drop for StageAccounts {
    fn drop(&mut self) {
        for account in &self.0 {
            account.stages.fetch_sub(1, Relaxed);
        }
    }
}

#[derive(Default)]
struct State {
    limits: Budget,
    ours: Tally,
    /// What other processes have used of a shared budget.
    others: Tally,
    /// The oldest stage goes first, so that a short budget finishes some stages and does not start them all.
    waiters: BTreeMap<(RunKey, NodeId), (RequestForecast, Verdict)>,
    /// Requests that have paid for a failed try, with what each holds. Each is told whether it may keep that.
    renewals: Vec<(Amount, oneshot::Sender<bool>)>,
    estimators: HashMap<String, UsageEstimator>,
    warned: HashSet<Warning>,
}

/// What is known of a request before it is sent.
#[derive(Clone)]
pub struct RequestForecast {
    pub model: String,
    pub estimated_input: u64,
    pub least_output: u32,
    pub most_output: u32,
    pub price: Arc<Price>,
}

/// What is reserved for one request. Dropping it gives that back.
pub struct Reservation {
    account: Arc<BudgetAccount>,
    grant: Grant,
}

impl BudgetAccount {
    /// The budget of one run, which has spent this much so far.
    pub fn own(holder: Holder, limits: Budget, spent: Usage) -> Arc<Self> {
        let ours = Tally { spent: spent.into(), ..Tally::default() };
        Self::new(holder, None, State { limits, ours, ..State::default() })
    }

    pub fn shared(name: &str) -> Arc<Self> {
        Self::new(Holder::Whole(name.to_owned()), Some(Notify::new()), State::default())
    }

    fn new(holder: Holder, sync_needed: Option<Notify>, state: State) -> Arc<Self> {
        Arc::new(Self { holder, sync_needed, stages: 0.into(), rows: 0.into(), state: state.into() })
    }

    pub fn limits(&self) -> Budget {
        self.state.lock().limits
    }

    pub fn set_limits(self: &Arc<Self>, limits: Budget) {
        self.state.lock().limits = limits;
        self.changed();
    }

    /// Counts usage for which nothing was set aside.
    pub fn count(&self, usage: Usage) {
        let ours = &mut self.state.lock().ours;
        ours.spent = ours.spent + usage.into();
    }

    /// Waits until there is room for the request, or the budget is used up.
    pub async fn reserve(
        self: &Arc<Self>,
        stage: (RunKey, NodeId),
        forecast: RequestForecast,
    ) -> Result<Reservation> {
        let (grant, granted) = oneshot::channel();
        self.state.lock().waiters.insert(stage, (forecast, grant));
        self.changed();
        match granted.await {
            Ok(reservation) => reservation,
            // A later attempt has taken its place, so this one is about to be stopped.
            Err(_) => std::future::pending().await,
        }
    }

    pub fn has_waiters(&self) -> bool {
        !self.state.lock().waiters.is_empty()
    }

    /// The limit that is used up, if any is.
    pub fn exceeded(&self) -> Option<Mark> {
        let state = self.state.lock();
        state.limits.exceeded(&state.total())
    }

    /// The warnings that are due and that it has not given before.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut state = self.state.lock();
        let mut warnings = state.limits.warnings(&state.total(), &self.holder);
        warnings.retain(|warning| state.warned.insert(warning.clone()));
        warnings
    }

    /// Takes in the standing of a shared budget, grants what fits, and gives this process's part.
    pub fn balance(self: &Arc<Self>, limits: Budget, others: Tally) -> Tally {
        {
            let mut state = self.state.lock();
            (state.limits, state.others) = (limits, others);
        }
        self.grant();
        self.state.lock().ours
    }

    /// Forgets what has been spent and warned of.
    pub fn start_over(&self) {
        let mut state = self.state.lock();
        state.ours.spent = Amount::default();
        state.warned.clear();
    }

    fn changed(self: &Arc<Self>) {
        match &self.sync_needed {
            Some(sync_needed) => sync_needed.notify_one(),
            None => self.grant(),
        }
    }

    fn grant(self: &Arc<Self>) {
        let mut verdicts = Vec::new();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let total = state.total();
        for (held, answer) in state.renewals.drain(..) {
            let is_alone = total.held == held && state.limits.exceeded(&total).is_none();
            let _ = answer.send(is_alone || state.limits.covers(total.spent + total.held));
        }
        while let (total, Some(first)) = (state.total(), state.waiters.first_entry()) {
            let (forecast, grant) = first.get();
            if grant.is_closed() {
                first.remove();
                continue;
            }
            let RequestForecast { estimated_input, least_output, most_output, .. } = *forecast;
            let demand = Demand { estimated_input, least_output, most_output, price: &*forecast.price };
            let estimator = state.estimators.get(&forecast.model).copied().unwrap_or_default();
            let verdict = if let Some(mark) = state.limits.exceeded(&total) {
                Err(mark.error(&self.holder))
            } else {
                let stages = self.stages.load(Relaxed).max(self.rows.load(Relaxed));
                let elsewhere = state.others.held;
                let Some(grant) = state.limits.grant(&total, elsewhere, stages, &estimator, demand) else {
                    break;
                };
                state.ours.held = state.ours.held + grant.amount;
                Ok(Reservation { account: self.clone(), grant })
            };
            verdicts.push((first.remove().1, verdict));
        }
        // A reservation that nobody takes is dropped, which locks the state again.
        drop(guard);
        verdicts.into_iter().for_each(|(grant, verdict)| drop(grant.send(verdict)));
    }
}

impl State {
    fn total(&self) -> Tally {
        let (ours, others) = (self.ours, self.others);
        Tally { spent: ours.spent + others.spent, held: ours.held + others.held, ..others }
    }
}

impl Reservation {
    /// The cap on the reply.
    pub fn output_tokens(&self) -> u32 {
        self.grant.output_tokens
    }

    /// How many input tokens are left beside its request's input and what other requests have reserved.
    pub fn spare_input(&self, forecast: &RequestForecast) -> u64 {
        let input = Usage::new(forecast.estimated_input, 0);
        let (state, input) =
            (self.account.state.lock(), Amount::from(input.costing((forecast.price)(&input))));
        let total = state.total();
        state.limits.spare_input(total.spent + (total.held - self.grant.amount) + input, &*forecast.price)
    }

    /// Whether the budget still has room for this, now that a failed try has been counted.
    pub async fn renew(&self) -> bool {
        let (answer, answered) = oneshot::channel();
        self.account.state.lock().renewals.push((self.grant.amount, answer));
        self.account.changed();
        answered.await.unwrap_or(false)
    }

    /// Counts the reply in place of its reservation, and gives the warnings that are now due.
    pub fn spend(self, forecast: &RequestForecast, usage: Usage) -> Vec<Warning> {
        self.account.count(usage);
        let learn = |estimator: &mut UsageEstimator| estimator.learn(forecast.estimated_input, &usage);
        learn(self.account.state.lock().estimators.entry(forecast.model.clone()).or_default());
        self.account.warnings()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        {
            let ours = &mut self.account.state.lock().ours;
            ours.held = ours.held - self.grant.amount;
        }
        self.account.changed();
    }
}
