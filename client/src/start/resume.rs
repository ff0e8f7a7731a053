//! Carrying on a run that has stopped.

use std::time::{Duration, Instant};

use callboard_actors::RunStart;
use callboard_engine::command::Command;
use callboard_engine::error::already_ended;
use callboard_engine::event::{self, RunOptions, Warning};
use callboard_engine::machine::Input;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, HasCode, Result};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::Launchable;
use callboard_store::{Found, Lease, RunRow};

use super::admission::{prepare, uninterrupted};
use super::budget::merge_options;
use crate::Resume;
use crate::client::Client;
use crate::control::commands::Commanded;
use crate::control::unowned::UnownedRun;
use crate::follow::{Cursor, PollInterval, Subscriber};
use crate::handle::RunHandle;
use crate::project::relocation::workflow_file;
use crate::refusal::running_on;

/// How long a resume waits for an owner that is finishing its last calls.
const STOP_WITHIN: Duration = Duration::from_secs(30);

impl Client {
    /// Claims a stopped run and carries it on in this process, with the workflow's present code and
    /// the settings of the run's own project.
    ///
    /// A paused run that has a live owner is released and stays with it. A run that has ended for good
    /// is left as it is. One that is running elsewhere is refused. A queue's run goes back to its queue.
    pub async fn resume(&self, run: &str, resume: Resume) -> Result<RunHandle> {
        match self.store().await?.find(run).await {
            Ok(Found::Run(row)) => self.resume_run(*row, resume).await,
            Ok(Found::Batch(batch)) => {
                Box::pin(self.for_project_of(&batch.terms.launch)?.resume_batch(*batch, resume)).await
            }
            // It may name a child run.
            Err(error) if error.is(Code::RunNotFound) => {
                let (root, _) = self.locate(run).await?;
                let stage = Some(self.what_to_release(run, &root.id, resume.stage.as_deref()).await?);
                self.resume_run(root, Resume { stage, ..resume }).await
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn resume_run(&self, mut row: RunRow, mut resume: Resume) -> Result<RunHandle> {
        let (store, id, deadline) = (self.store().await?, row.id.clone(), Instant::now() + STOP_WITHIN);
        loop {
            if let Some(handle) = self.take_over(row.clone(), &resume).await? {
                return Ok(handle);
            }
            match self.ask_owner_to_release(&id, &resume).await {
                // The owner let go before the command reached it. The message is saved, and nothing runs.
                Ok(Commanded { row, tree, .. })
                    if !row.owner.is_live() && row.queue.is_none() && tree.ending.is_none() && !tree.held =>
                {
                    resume.message = None;
                }
                Ok(_) => return Ok(RunHandle::remote(self, id)),
                Err(error) if error.is(Code::NotPaused) => {
                    let owner = store.refresh(&row).await?.owner;
                    return Err(running_on("run", &id, owner.live_name()));
                }
                // The owner is about to stop, or just has.
                Err(error) if error.is(Code::RunOwned) || error.is_already_ended() => {
                    let cursor = Cursor::at_head(store, store.refresh(&row).await?);
                    let mut changes = Subscriber::new(cursor, PollInterval::SOON);
                    while changes.topic.row.owner.is_live() && changes.topic.row.epoch == row.epoch {
                        if Instant::now() > deadline {
                            return Err(error);
                        }
                        changes.poll().await?;
                    }
                }
                Err(error) => return Err(error),
            }
            row = store.refresh(&row).await?;
        }
    }

    /// Has the run's live owner take up the options of `resume`, and release what is paused.
    async fn ask_owner_to_release(&self, id: &str, resume: &Resume) -> Result<Commanded> {
        if resume.options != RunOptions::default()
            && let (_, tree) = self.load(id).await?
            && tree.has_pause()
        {
            let (options, limits) = merge_options(resume.options.clone(), tree.launch.options.clone());
            self.for_project_of(&tree.launch)?.check_options(false, &options, limits).await?;
            // Try the release on a copy, as the owner would refuse it only once it had the new options.
            self.reopen(tree, options.clone(), resume)?;
            self.save_limits(&options, limits).await?;
            self.command(id, Command::Configure(Box::new(options))).await?;
        }
        let (stage, message) = (resume.stage.clone(), resume.message.clone());
        self.command(id, Command::Resume { stage, message }).await
    }

    /// As [`Self::take_over`], with a handle that follows a run which has a live owner.
    pub(crate) async fn take_over_or_follow(&self, row: RunRow, resume: &Resume) -> Result<RunHandle> {
        let id = row.id.clone();
        Ok(self.take_over(row, resume).await?.unwrap_or_else(|| RunHandle::remote(self, id)))
    }

    /// A handle on the run, claimed if it can go on, or nothing if it has a live owner.
    async fn take_over(&self, mut row: RunRow, resume: &Resume) -> Result<Option<RunHandle>> {
        let store = self.store().await?;
        loop {
            if !row.open && resume.message.is_some() {
                return Err(already_ended(format!("run {}", row.id), row.status)
                    .with_help("start a new run, or chat with a completed stage"));
            }
            if !row.open {
                return Ok(Some(RunHandle::remote(self, row.id)));
            }
            if row.owner.is_live() {
                return Ok(None);
            }
            if let Some(handle) = self.claim(&row, resume).await? {
                return Ok(Some(handle));
            }
            row = store.refresh(&row).await?;
        }
    }

    /// The present definition of what was launched.
    pub(crate) async fn workflow_of(
        &self,
        launch: &event::LaunchRecord,
        resume: &Resume,
    ) -> Result<Workflow> {
        match (&resume.workflow, workflow_file(launch)) {
            (Some(given), _) => Ok(given.clone()),
            (None, Some(file)) => self.0.catalog.load(&file, Some(&launch.workflow), &launch.cwd).await,
            (None, None) => self.0.catalog.find(&launch.workflow, &launch.cwd).await,
        }
    }

    /// Claims the run as `row` shows it, or gives nothing if it has changed. Every check comes before
    /// the claim, so that a failure leaves the run as it was.
    async fn claim(&self, row: &RunRow, resume: &Resume) -> Result<Option<RunHandle>> {
        let tree = self.store().await?.load_or_fail(row).await?;
        if row.queue.is_some() {
            return self.requeue(row, tree, resume).await;
        }
        self.for_project_of(&tree.launch)?.claim_here(row, tree, resume).await
    }

    async fn claim_here(&self, row: &RunRow, tree: Tree, resume: &Resume) -> Result<Option<RunHandle>> {
        let launch = self.relocated(&tree.launch);
        let has_moved = launch.cwd != tree.launch.cwd;
        let workflow = self.workflow_of(&launch, resume).await?;
        let old = RunOptions { workflow_budget: workflow.budget(), ..launch.options.clone() };
        let (options, limits) = merge_options(resume.options.clone(), old);
        self.check_options(workflow.needs_model(), &options, limits).await?;
        let executor = self.executor().await?;
        let mut run = self.reopen(tree, options.clone(), resume)?;
        run.handle(Input::MaskInputs(self.agent().secrets().clone()))?;
        let launch = event::LaunchRecord { inputs: run.tree().launch.inputs.clone(), ..launch };
        let inputs = match prepare(&workflow, &launch).await {
            Err(error) if !resume.is_row => return Err(error),
            inputs => inputs,
        };
        if has_moved {
            executor.store.move_run(row.key, &launch.cwd).await?;
        }
        run.handle(Input::Move(launch.cwd.clone()))?;
        self.claim_with(&mut run, executor, &workflow, &inputs).await?;
        if inputs.is_ok() && !launch.cwd.exists() {
            let (gone, here) = (launch.cwd.display(), self.project().display());
            let message =
                format!("{gone} is gone, so the run goes on with the settings and prices of {here}");
            run.handle(Input::Warn(Warning::new(Code::ProjectGone, message)))?;
        }
        let (client, executor, row, headless) =
            (self.clone(), executor.clone(), row.clone(), resume.headless);
        uninterrupted(async move {
            let claim = async {
                let lease = client.save_claim(&mut run, &executor, &row).await?;
                // A resume that loses the claim is refused.
                client.save_limits(&options, limits.filter(|_| lease.is_some())).await.map(|()| lease)
            };
            let lease = claim
                .await
                .inspect_err(|_| executor.abandon(Lease { key: row.key, epoch: row.epoch + 1 }))?;
            Ok(lease.map(|lease| match inputs {
                Ok(inputs) if run.tree().owner.is_some() => {
                    let start = run.into_start(lease, Some(&row), workflow, inputs);
                    RunHandle::own(&client, &executor, RunStart { headless, ..start })
                }
                _ => RunHandle::remote(&client, row.id),
            }))
        })
        .await
    }

    /// Carries out `resume` on a run that has no live owner. Nothing is saved yet.
    pub(crate) fn reopen(&self, tree: Tree, options: RunOptions, resume: &Resume) -> Result<UnownedRun> {
        let mut run = UnownedRun::new(tree);
        run.handle(Input::Resume { retry_unknown: resume.retry_unknown, on_change: resume.on_change })?;
        run.handle(Input::Configure(Box::new(options)))?;
        let (stage, message) = (resume.stage.clone(), resume.message.clone());
        // Releasing a pause, or saying something, goes on record with its sender.
        if run.tree().has_pause() || stage.is_some() || message.is_some() {
            run.handle(Input::Command(self.envelope(Command::Resume { stage, message })))?;
        }
        Ok(run)
    }
}
