//! One run, from when a worker has reserved it until the worker is rid of it.

use std::pin::pin;
use std::time::Duration;

use callboard_actors::{RunStart, inspect};
use callboard_engine::event::RunOptions;
use callboard_engine::machine::Input;
use callboard_engine::{Result, RunStatus, codec};
use callboard_sdk::Workflow;
use callboard_store::{Lease, RunRow};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::quarantine::Pass;
use super::{Phase, Shared, Worker};
use crate::Run;
use crate::batch::holds_up_batch;
use crate::control::unowned::UnownedRun;
use crate::start::admission::prepare;

/// How long a run is left to other workers if this one cannot read it.
pub(super) const LONG_WAIT: Duration = Duration::from_secs(60);
const SHORT_WAIT: Duration = Duration::from_millis(500);
/// How long a run that only waits keeps its slot: between one and two of these.
const IDLE: Duration = Duration::from_secs(1);

enum Intake {
    Claimed(Box<RunStart>, Pass),
    /// Another process has it, or it has been blocked.
    Gone,
    NotNow,
}

impl Worker {
    /// Gives the time for which this worker should leave the run alone, if any.
    pub(super) async fn claim_and_run(self, row: RunRow, workflow: Workflow) -> Option<Duration> {
        let (run, executor) = (row.id.as_str(), &self.0.executor);
        let wait = match self.claim(&row, workflow).await {
            Ok(Intake::Claimed(start, pass)) => {
                let lease = start.lease;
                match self.run(*start, pass).await {
                    Some(Ok(left)) => {
                        let code = left.error.as_ref().map(|error| error.code.as_str());
                        tracing::info!(run, workflow = left.name, status = %left.status, code, "released");
                        if left.status == RunStatus::Pending {
                            executor.store.wake_workers().await;
                        }
                        if let Some(batch) = row.batch.filter(|_| holds_up_batch(&left)) {
                            // If this is lost, the next row is blocked too and does the same.
                            let _ = executor.store.hold_batch_for(batch, lease).await;
                        }
                    }
                    Some(Err(error)) => tracing::warn!(run, code = error.code, "{error}"),
                    None => {}
                }
                return None;
            }
            Ok(Intake::Gone) => return None,
            Ok(Intake::NotNow) => SHORT_WAIT,
            Err(error) if error.is_database_down() => SHORT_WAIT,
            Err(error) => {
                tracing::error!(run, code = error.code, "{error}");
                // A damaged run has been marked as failed, and comes back only if it is resumed.
                if codec::is_damaged(&error) { SHORT_WAIT } else { LONG_WAIT }
            }
        };
        // If this fails too, the run is still ours, and is reserved again.
        let lease = Lease { key: row.key, epoch: row.epoch };
        let _ = executor.store.give_back(lease, &executor.registration.id).await;
        Some(wait)
    }

    /// The claim is saved before the body runs, so that a body which kills the process is counted.
    async fn claim(&self, row: &RunRow, workflow: Workflow) -> Result<Intake> {
        let Shared { client, executor, quarantine, .. } = &*self.0;
        let tree = executor.store.load_or_fail(row).await?;
        let is_takeover = tree.owner.is_some();
        let mut run = UnownedRun::new(tree);
        let pass = quarantine.try_enter(run.tree().crashes_without_progress);
        let Some(pass) = pass.filter(|_| *self.0.phase.borrow() == Phase::Serving) else {
            return Ok(Intake::NotNow);
        };
        // A batch's options may have changed since its rows were saved. A resume tells those that had begun.
        let is_behind = row.head == 0 || run.tree().launch.options.queue.is_none();
        if let Some(batch) = row.batch.filter(|_| is_behind)
            && let Some(batch) = executor.store.batch_by_key(batch).await?
        {
            run.handle(Input::Configure(Box::new(batch.terms.launch.options)))?;
        }
        run.handle(Input::Move(client.cwd().to_owned()))?;
        run.handle(Input::MaskInputs(client.agent().secrets().clone()))?;
        let options = RunOptions { workflow_budget: workflow.budget(), ..run.tree().launch.options.clone() };
        run.handle(Input::Configure(Box::new(options)))?;
        let inputs = prepare(&workflow, &run.tree().launch).await;
        client.claim_with(&mut run, executor, &workflow, &inputs).await?;
        let Some(lease) = client.save_claim(&mut run, executor, row).await? else { return Ok(Intake::Gone) };
        executor.services.meter.takeovers.inc_by(is_takeover.into());
        let Some(inputs) = inputs.ok().filter(|_| run.tree().owner.is_some()) else {
            let error = run.tree().ending.as_ref().and_then(|ending| ending.error.as_ref());
            tracing::warn!(run = row.id, code = error.map(|error| error.code.as_str()), "blocked");
            if let Some(notifier) = self.0.client.0.notifier.get() {
                notifier.subscribe(lease, row.head).await;
                notifier.mark_due(lease.key);
            }
            return Ok(Intake::Gone);
        };
        tracing::info!(run = row.id, workflow = row.workflow, takeover = is_takeover, "claimed");
        Ok(Intake::Claimed(Box::new(run.into_start(lease, Some(row), workflow, inputs)), pass))
    }

    /// Runs it until it ends, only waits, or has been handed over.
    async fn run(&self, start: RunStart, pass: Pass) -> Option<Result<Run>> {
        let (root, finished) = self.0.client.start_run(&self.0.executor, start);
        let (mut finished, mut phase, mut pass) = (pin!(finished), self.0.phase.subscribe(), Some(pass));
        let mut ticks = interval_at(Instant::now() + IDLE, IDLE);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        phase.mark_changed();
        loop {
            let input = tokio::select! {
                left = &mut finished => return left.ok(),
                Ok(()) = phase.changed() => phase.borrow_and_update().input(),
                _ = ticks.tick() => Some(Input::ParkIfIdle),
            };
            input.into_iter().for_each(|input| drop(root.cast(input.into())));
            if pass.as_ref().is_some_and(Pass::restricts)
                && inspect(&root, |tree| tree.crashes_without_progress).await == Ok(0)
            {
                pass = None;
            }
        }
    }
}
