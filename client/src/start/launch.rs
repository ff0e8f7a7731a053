//! Admitting a new run.

use std::sync::Arc;

use callboard_actors::{AskUser, Executor, RunStart, Subagent};
use callboard_engine::budget::{Budget, Enforce};
use callboard_engine::event::{self, RunOptions};
use callboard_engine::json::is_equivalent;
use callboard_engine::machine::Input;
use callboard_engine::mask::MARK;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Digest, Error, Json, Raise, Result, check_run_id};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Launchable, ModelChoice, now};
use callboard_store::{Admission, Lease, RunRow};

use super::admission::{Admitted, admission_of, check_paths, check_queue, check_same_queue, uninterrupted};
use crate::Launch;
use crate::client::Client;
use crate::control::unowned::UnownedRun;
use crate::handle::RunHandle;
use crate::options::Resume;
use crate::project::Evidence;
use crate::refusal::{id_taken, would_run_nothing};

impl Client {
    /// Checks the launch, saves the run and starts it in this process. On an error there is no run, or a
    /// crashed one if Postgres went away while saving it. Dropping this future never leaves a saved run
    /// unstarted.
    pub async fn launch(&self, launch: Launch) -> Result<RunHandle> {
        let Launch { workflow, inputs, id, options, headless, batch } = launch;
        id.iter().try_for_each(|id| check_run_id(id))?;
        if let Some(batch) = batch {
            let resume = Resume { options, headless, ..Resume::default() };
            return Box::pin(self.launch_batch(batch, (workflow, inputs?), id, resume)).await;
        }
        let inputs = workflow.saved_inputs(&inputs?, self.agent().secrets())?;
        // Repeating a finished run only prints it, and so needs no model.
        let unfit = self.check_options(workflow.needs_model(), &options, None).await.err();
        let executor = match (unfit, &id) {
            (None, _) => self.executor().await?,
            (Some(error), None) => return Err(error),
            (Some(error), Some(id)) => {
                let row = self.store().await?.run_by_id(id).await?.ok_or(error)?;
                return Box::pin(self.launch_again(row, &workflow, &inputs, options, headless)).await;
            }
        };
        let random = uuid::Uuid::new_v4();
        let launch = event::LaunchRecord {
            id: id.unwrap_or_else(|| random.to_string()),
            uid: Digest::of([random]),
            workflow: workflow.name().to_owned(),
            file: workflow.file().map(Into::into),
            inputs,
            cwd: self.cwd().to_owned(),
            options,
            at: now(),
        };
        check_paths(&launch)?;
        if launch.options.queue.is_none() && workflow.has_worktree() {
            // A launch that is refused must leave no worktree behind.
            if let Some(row) = executor.store.run_by_id(&launch.id).await? {
                return Box::pin(self.launch_again(row, &workflow, &launch.inputs, launch.options, headless))
                    .await;
            } else if executor.store.batch_by_id(&launch.id).await?.is_some() {
                return Err(id_taken(&launch.id));
            }
            workflow.set_up_worktree(&launch.inputs, &launch.cwd).await?;
        }
        let admitted = if launch.options.queue.is_some() {
            self.enqueue(&launch, workflow.code(&self.settings().home)).await?
        } else {
            let start = self.clone().admit_here(executor.clone(), launch.clone(), workflow.clone(), headless);
            uninterrupted(start).await?
        };
        match admitted {
            Admitted::New(handle) => Ok(handle),
            Admitted::IdTaken(row) => {
                Box::pin(self.launch_again(*row, &workflow, &launch.inputs, launch.options, headless)).await
            }
        }
    }

    async fn admit_here(
        self,
        executor: Arc<Executor>,
        launch: event::LaunchRecord,
        workflow: Workflow,
        headless: bool,
    ) -> Result<Admitted> {
        let mut run = UnownedRun::at(Tree::new(launch.clone()), launch.at);
        let (owner, code) = (executor.registration.name.clone(), workflow.code(&self.settings().home));
        run.handle(Input::Claim { owner, code })?;
        let owner = Some(executor.registration.id.clone());
        let admission = Admission { owner, ..admission_of(launch.clone(), run.take_events()) };
        let give_up = |_: &Error| abandon_if_saved(&executor, &launch);
        let lease = match executor.admit(admission).await.inspect_err(give_up)? {
            Some(lease) => lease,
            None => match executor.store.run_by_id(&launch.id).await.inspect_err(give_up)? {
                // Ours after all: the reply to a first try was lost.
                Some(row) if row.uid == launch.uid.to_string() => Lease { key: row.key, epoch: 1 },
                Some(row) => return Ok(Admitted::IdTaken(Box::new(row))),
                None => return Err(id_taken(&launch.id)),
            },
        };
        let start = RunStart { headless, ..run.into_start(lease, None, workflow, launch.inputs.clone()) };
        Ok(Admitted::New(RunHandle::own(&self, &executor, start)))
    }

    /// Refuses options with which the run could only stop later. `limits` are new ones for its shared budget.
    pub(crate) async fn check_options(
        &self,
        needs_model: bool,
        options: &RunOptions,
        limits: Option<Budget>,
    ) -> Result<()> {
        limits.iter().try_for_each(Budget::check)?;
        if options.concurrency == Some(0) {
            return Err(would_run_nothing("a concurrency of 0"));
        }
        // Models and tools are for its workers to have.
        if let Some(queue) = &options.queue {
            return check_queue(queue);
        }
        if needs_model || options.model.is_some() {
            self.candidates(&ModelChoice::default(), options)?;
        }
        self.check_budget(options, limits).await?;
        let Some(tools) = options.tools.clone() else { return Ok(()) };
        let checked = self.check_tools(tools, vec![AskUser::tool(), Subagent::tool()]).await;
        checked.map_err(|error| error.with_help("leave it out of --tools, or set it up in callboard.toml"))
    }

    /// A launch of `workflow` by this client, without its ids, inputs and time.
    pub(crate) fn launched_here(&self, workflow: &Workflow, options: &RunOptions) -> event::LaunchRecord {
        let (cwd, file) = (self.cwd().to_owned(), workflow.file().map(Into::into));
        let workflow = workflow.name().to_owned();
        event::LaunchRecord {
            workflow,
            cwd,
            file,
            options: options.clone(),
            ..event::LaunchRecord::default()
        }
    }

    async fn launch_again(
        &self,
        row: RunRow,
        workflow: &Workflow,
        inputs: &Json,
        options: RunOptions,
        headless: bool,
    ) -> Result<RunHandle> {
        let store = self.store().await?;
        let Tree { launch, code: latest, .. } = store.load(&row).await?;
        let (first, launched) = if row.queue.is_some() {
            // It has since moved to its worker's folder.
            store.load_as_launched(&row).await.map(|tree| (tree.launch, tree.code))?
        } else {
            (launch, None)
        };
        let is_same_code = [launched, latest].contains(&Some(workflow.code(&self.settings().home)));
        let evidence = Evidence { is_same_code, keeps_rows: true, runs: vec![row.id.clone()] };
        self.check_repeat(&first, &self.launched_here(workflow, &options), &evidence)?;
        // An input that has gained a default since is not a difference.
        let first_inputs =
            workflow.saved_inputs(&first.inputs, self.agent().secrets()).unwrap_or(first.inputs);
        if first.workflow != workflow.name() || !is_equivalent(&first_inputs, inputs) {
            let what = if first.workflow == workflow.name() { "other inputs" } else { "another workflow" };
            let mut help = format!("choose another id, or see `callboard status {}`", row.id);
            // Any text could have stood where the mark is, so the inputs cannot be taken for the same.
            if first_inputs.as_str().matches(MARK).count() > inputs.as_str().matches(MARK).count() {
                help += &format!(
                    "\na credential in its inputs was saved as {MARK}: to repeat it, set that credential's variable \
                     here too, or run `callboard resume {}`",
                    row.id
                );
            }
            return Err(Error::new(Code::RunIdTaken, format!("run {} was launched with {what}", row.id))
                .with_help(help));
        }
        check_same_queue(&row.id, row.queue.as_deref(), &options)?;
        let resume = Resume { options, headless, workflow: Some(workflow.clone()), ..Resume::default() };
        Box::pin(self.take_over_or_follow(row, &resume)).await
    }
}

/// Lets go of a launch that has failed, in case it was saved and only the reply was lost.
fn abandon_if_saved(executor: &Arc<Executor>, launch: &event::LaunchRecord) {
    let (id, uid) = (launch.id.clone(), launch.uid.to_string());
    executor.undo_in_background(move |executor| {
        let (id, uid) = (id.clone(), uid.clone());
        async move {
            if let Some(ours) = executor.store.run_by_id(&id).await?.filter(|row| row.uid == uid) {
                executor.abandon(Lease { key: ours.key, epoch: 1 });
            }
            Ok(())
        }
    });
}
