//! Leaving runs to a queue's workers.

use std::collections::HashMap;

use callboard_engine::event::{self, Event, Warning};
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Digest, Result, RunStatus, run_status};
use callboard_store::RunRow;

use super::admission::{Admitted, admission_of};
use super::budget::merge_options;
use crate::Run;
use crate::client::Client;
use crate::control::unowned::SaveOutcome;
use crate::handle::RunHandle;
use crate::options::Resume;

impl Client {
    /// Saves a run for its queue, with the version of its launcher's code.
    pub(crate) async fn enqueue(&self, launch: &event::LaunchRecord, code: Digest) -> Result<Admitted> {
        let executor = self.executor().await?;
        let admission = admission_of(launch.clone(), [Event::Versioned(code)]);
        if executor.admit(admission).await?.is_none() {
            let row = executor.store.find_run(&launch.id).await?;
            // Otherwise it is ours after all: the reply to a first try was lost.
            if row.uid != launch.uid.to_string() {
                return Ok(Admitted::IdTaken(Box::new(row)));
            }
        }
        executor.store.wake_workers().await;
        Ok(Admitted::New(RunHandle::remote(self, launch.id.clone())))
    }

    /// Puts a run that has no live owner back on its queue, or gives nothing if it has changed.
    pub(crate) async fn requeue(
        &self,
        row: &RunRow,
        tree: Tree,
        resume: &Resume,
    ) -> Result<Option<RunHandle>> {
        // A row's batch may have joined its queue after the row began.
        let old = event::RunOptions { queue: row.queue.clone(), ..tree.launch.options.clone() };
        let (options, limits) = merge_options(resume.options.clone(), old);
        self.check_options(false, &options, limits).await?;
        let (store, mut run) = (self.store().await?, self.reopen(tree, options.clone(), resume)?);
        // Before the claim, as a worker may take the run at once.
        self.save_limits(&options, limits).await?;
        match run.save(store, row, None).await? {
            SaveOutcome::Overtaken => return Ok(None),
            SaveOutcome::Nothing if row.status == RunStatus::Failed => store.requeue_repaired(row).await?,
            SaveOutcome::Nothing | SaveOutcome::Written(_) => {}
        }
        Ok(Some(RunHandle::remote(self, row.id.clone())))
    }

    /// `run`, with a warning if it waits for a worker and there is none that could take it.
    pub(crate) async fn with_worker_warning(&self, mut run: Run) -> Result<Run> {
        let waits = matches!(run.status, RunStatus::Pending | RunStatus::Crashed);
        let Some(queue) = run.queue.as_deref().filter(|_| waits) else { return Ok(run) };
        let workers = self.store().await?.workers_of(queue).await?;
        let message = if let Some(batch) = self.batch_that_holds(&run).await? {
            format!("no worker takes it while its batch is held; `callboard resume {batch}` releases that")
        } else if workers.is_empty() {
            format!("the queue {queue} has no worker; start one with `callboard worker --queue {queue}`")
        } else if workers.iter().flatten().all(|workflow| *workflow != run.name) {
            format!("no worker of the queue {queue} takes {}; add it to a worker's project", run.name)
        } else {
            return Ok(run);
        };
        run.warnings.insert(0, Warning::new(Code::NoWorker, message));
        Ok(run)
    }

    /// The id of the batch of a waiting row, if that is paused or blocked.
    async fn batch_that_holds(&self, run: &Run) -> Result<Option<String>> {
        let store = self.store().await?;
        let row = store.run_by_id(&run.run_id).await?.filter(|row| row.status == RunStatus::Pending);
        let Some(key) = row.and_then(|row| row.batch) else { return Ok(None) };
        Ok(store.batch_by_key(key).await?.filter(|batch| !batch.is_served).map(|held| held.terms.launch.id))
    }
}

/// The ids of the runs with this status that could be resumed, oldest first: the queue's, or else this
/// project's.
/// A batch that has the status too stands for its rows.
pub async fn resumable(client: &Client, status: RunStatus, queue: Option<&str>) -> Result<Vec<String>> {
    let (store, mut ids, mut stands_in) = (client.store().await?, Vec::new(), HashMap::new());
    let folders = if queue.is_none() { Some(client.folders_of_project(client.cwd()).await?) } else { None };
    for row in store.open_runs(run_status::saved_as(status), queue, folders.as_deref()).await? {
        if row.shown_status() != status {
            continue;
        }
        if let Some(key) = row.batch.filter(|key| !stands_in.contains_key(key))
            && let Some(batch) = store.batch_by_key(key).await?
        {
            let is_alike = client.batch_status(&batch).await?.status == status;
            stands_in.insert(key, is_alike);
            ids.extend(is_alike.then_some(batch.terms.launch.id));
        }
        if row.batch.is_none_or(|key| stands_in.get(&key) == Some(&false)) {
            ids.push(row.id);
        }
    }
    Ok(ids)
}
