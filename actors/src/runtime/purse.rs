//! Sets part of a budget aside for each request, and holds back those for which there is no room.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use callboard_engine::budget::{Amount, Appetite, Budget, Holder, Mark, Tally};
use callboard_engine::event::Warning;
use callboard_engine::message::Usage;
use callboard_engine::{NodeId, Result};
use callboard_store::RunKey;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

type Grant = oneshot::Sender<Result<Hold>>;

/// The cost of a usage, in billionths of a dollar.
type Price = dyn Fn(&Usage) -> Option<u64> + Send + Sync;

/// One budget, as this process sees it.
pub(super) struct Purse {
    pub holder: Holder,
    /// Wakes the keeper of a shared budget, who alone may grant requests.
    pub keeper: Option<Notify>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    limits: Budget,
    ours: Tally,
    /// What other processes have used of a shared budget.
    others: Tally,
    /// The oldest stage goes first, so that a short budget finishes some stages and does not start them all.
    line: BTreeMap<(RunKey, NodeId), (Arc<Forecast>, Grant)>,
    appetites: HashMap<String, Appetite>,
    warned: HashSet<Warning>,
}

/// What is known of a request before it is sent.
pub(super) struct Forecast {
    pub model: String,
    pub input_tokens: u64,
    pub max_tokens: Option<u32>,
    pub price: Box<Price>,
}

/// What is set aside for one request. Dropping it gives that back.
pub(super) struct Hold {
    purse: Arc<Purse>,
    amount: Amount,
}

impl Purse {
    /// The budget of one run, which has spent this much so far.
    pub fn own(holder: Holder, limits: Budget, spent: Usage) -> Arc<Self> {
        let ours = Tally { spent: spent.into(), ..Tally::default() };
        let state = Mutex::new(State { limits, ours, ..State::default() });
        Arc::new(Self { holder, keeper: None, state })
    }

    pub fn shared(name: &str) -> Arc<Self> {
        Arc::new(Self {
            holder: Holder::Whole(name.to_owned()),
            keeper: Some(Notify::new()),
            state: Mutex::default(),
        })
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
    pub async fn reserve(self: &Arc<Self>, stage: (RunKey, NodeId), forecast: Arc<Forecast>) -> Result<Hold> {
        let (grant, granted) = oneshot::channel();
        self.state.lock().line.insert(stage, (forecast, grant));
        self.changed();
        match granted.await {
            Ok(hold) => hold,
            // A later attempt has taken its place, so this one is about to be stopped.
            Err(_) => std::future::pending().await,
        }
    }

    pub fn has_line(&self) -> bool {
        !self.state.lock().line.is_empty()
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
        match &self.keeper {
            Some(keeper) => keeper.notify_one(),
            None => self.grant(),
        }
    }

    fn grant(self: &Arc<Self>) {
        let mut verdicts = Vec::new();
        let mut guard = self.state.lock();
        let state = &mut *guard;
        while let (total, Some(first)) = (state.total(), state.line.first_entry()) {
            let (forecast, grant) = first.get();
            if grant.is_closed() {
                first.remove();
                continue;
            }
            let appetite = state.appetites.get(&forecast.model).copied().unwrap_or_default();
            let usage = appetite.estimate(forecast.input_tokens, forecast.max_tokens);
            let amount = Amount::from(usage.costing((forecast.price)(&usage)));
            let verdict = match state.limits.exceeded(&total) {
                Some(mark) => Err(mark.error(&self.holder)),
                None if state.limits.admits(&total, amount) => {
                    state.ours.held = state.ours.held + amount;
                    Ok(Hold { purse: self.clone(), amount })
                }
                None => break,
            };
            verdicts.push((first.remove().1, verdict));
        }
        // A hold that nobody takes is dropped, which locks the state again.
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

impl Hold {
    /// Counts the reply in place of its estimate, and gives the warnings that are now due.
    pub fn spend(self, forecast: &Forecast, usage: Usage) -> Vec<Warning> {
        self.purse.count(usage);
        let learn = |appetite: &mut Appetite| appetite.learn(forecast.input_tokens, &usage);
        learn(self.purse.state.lock().appetites.entry(forecast.model.clone()).or_default());
        self.purse.warnings()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        {
            let ours = &mut self.purse.state.lock().ours;
            ours.held = ours.held - self.amount;
        }
        self.purse.changed();
    }
}
