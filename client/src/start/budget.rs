//! Setting and checking budgets before a run starts or goes on.

use callboard_engine::budget::{Budget, Enforce};
use callboard_engine::event::RunOptions;
use callboard_engine::{Result, check_run_id};
use callboard_sdk::runtime::{ModelChoice, unpriced};

use crate::client::Client;

impl Client {
    /// Creates a budget that many runs can share, or changes those of its limits that `budget` sets. What
    /// has been spent stays spent. Runs join it with [`Launch::shared_budget`](crate::Launch::shared_budget).
    ///
    /// Its time is the time in which any of its runs is running. A run that it blocks advises
    /// `callboard resume <name>`, so name it after its batch.
    pub async fn set_shared_budget(&self, name: &str, budget: Budget) -> Result<()> {
        check_run_id(name)?;
        budget.check()?;
        self.store().await?.set_budget(name, budget).await
    }

    /// Refuses a budget that could not be kept, once the shared one has been given `limits`.
    pub(crate) async fn check_budget(&self, options: &RunOptions, limits: Option<Budget>) -> Result<()> {
        let (own, agent) = (options.own_budget(), self.agent());
        own.check()?;
        let mut limits_cost = own.cost_limit().is_some();
        if let Some(name) = &options.shared_budget {
            let saved = self.store().await?.budget(name).await?;
            let shared = limits.map(|limits| limits.or(saved.unwrap_or_default())).or(saved);
            limits_cost |=
                shared.ok_or_else(|| callboard_store::no_such_budget(name))?.cost_limit().is_some();
        }
        if !limits_cost {
            return Ok(());
        }
        let models = self.candidates(&ModelChoice::default(), options).unwrap_or_default();
        models.iter().find(|model| !agent.is_priced(model)).map_or(Ok(()), |model| Err(unpriced(&model.id)))
    }

    /// Saves the limits that [`merge_options`] gave. It comes after a command's last check.
    pub(crate) async fn save_limits(&self, options: &RunOptions, limits: Option<Budget>) -> Result<()> {
        match options.shared_budget.as_deref().zip(limits) {
            Some((name, limits)) => self.set_shared_budget(name, limits).await,
            None => Ok(()),
        }
    }
}

/// The run's options after a resume that gives `new` ones. If the run shares a budget, the limits of a
/// resume are for that, and are given apart.
pub(crate) fn merge_options(mut new: RunOptions, mut old: RunOptions) -> (RunOptions, Option<Budget>) {
    new.sandbox().into_iter().for_each(|mode| old.set_sandbox(mode));
    let is_shared = old.shared_budget.is_some() && new.shared_budget.is_none() && new.budget != Budget::new();
    let limits = is_shared.then(|| std::mem::take(&mut new.budget));
    let options = RunOptions {
        model: new.model.or(old.model),
        concurrency: new.concurrency.or(old.concurrency),
        tools: new.tools.or(old.tools),
        budget: new.budget.or(old.budget),
        shared_budget: new.shared_budget.or(old.shared_budget),
        queue: old.queue.or(new.queue),
        ..old
    };
    (options, limits)
}
