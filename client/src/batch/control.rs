//! Telling a whole batch what to do.

use std::time::Instant;

use callboard_engine::command::Command;
use callboard_engine::error::already_ended;
use callboard_engine::event::{self, RunOptions};
use callboard_engine::machine::Input;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, HasCode, Raise, Result, RunStatus, codec};
use callboard_sdk::runtime::{Launchable, now};
use callboard_store::{BatchKey, BatchRow, BatchTerms, Directive, MemberFilter};
use futures::{StreamExt, TryStreamExt, stream};

use super::{PAGE, has_no_listener};
use crate::control::commands::ANSWER_WITHIN;
use crate::control::unowned::UnownedRun;
use crate::follow::{PollInterval, Subscriber, Topic};
use crate::refusal::{owned_by, running_on, silent};
use crate::{Client, Resume, Run, RunHandle};

/// How many rows are told at once.
pub(super) const AT_ONCE: usize = 16;

impl Client {
    /// Pauses, quits or cancels a batch. Once this returns, no row starts.
    pub(crate) async fn stop_batch(&self, batch: BatchRow, command: Command) -> Result<Run> {
        let (id, before) = (batch.terms.launch.id.clone(), self.batch_status(&batch).await?);
        let directive = match command {
            Command::Pause { stage: Some(_) } => return Err(names_a_stage(&id)),
            Command::Pause { .. } => Directive::Pause,
            Command::Quit => Directive::Quit,
            Command::Cancel => Directive::Cancel,
            Command::Resume { .. }
            | Command::Send { .. }
            | Command::Answer { .. }
            | Command::Configure(_) => {
                return Err(names_a_stage(&id));
            }
        };
        let has_ended =
            matches!(before.status, RunStatus::Completed | RunStatus::Cancelled | RunStatus::Failed);
        if has_ended && !(directive == Directive::Cancel && before.resumable) {
            return Err(already_ended(format!("batch {id}"), before.status)
                .with_help(format!("`callboard results {id}` prints its rows")));
        }
        self.store().await?.direct(batch.key, directive).await?;
        let mut changes = Subscriber::new(BatchTopic(self, &id), PollInterval::REPLY);
        let (mut seen, deadline) = (changes.read().await?, Instant::now() + ANSWER_WITHIN);
        while let Some(batch) = &seen
            && let Some(owner) = batch.owner.live_name()
        {
            if batch.directive != directive || (batch.acknowledged && directive == Directive::Pause) {
                break;
            }
            // Cancelling takes as long as there are rows.
            if Instant::now() > deadline && directive != Directive::Cancel {
                return Err(silent(&id, owner));
            }
            seen = changes.poll().await?;
        }
        match directive {
            Directive::Cancel => self.cancel_rows(batch.key, &batch.terms).await?,
            // Workers would take up a row that has crashed or is answered.
            _ if batch.terms.launch.options.queue.is_some() => {
                self.tell_rows(batch.key, MemberFilter::UnderWay, command).await?
            }
            _ => self.tell_rows(batch.key, MemberFilter::Owned, command).await?,
        }
        self.batch_status(&self.batch(&id).await?).await
    }

    pub(super) async fn cancel_rows(&self, batch: BatchKey, terms: &BatchTerms) -> Result<()> {
        self.tell_rows(batch, MemberFilter::Owned, Command::Cancel).await?;
        // Every row that has not begun ends with the same events, so one statement writes them all.
        let mut row = UnownedRun::new(Tree::new(terms.launch.clone()));
        row.handle(Input::Command(self.envelope(Command::Cancel)))?;
        self.store().await?.cancel_unstarted(batch, &codec::encode(&row.take_events())).await?;
        self.tell_rows(batch, MemberFilter::Open, Command::Cancel).await
    }

    /// Gives `command` to each of these rows that it applies to.
    async fn tell_rows(&self, batch: BatchKey, which: MemberFilter, command: Command) -> Result<()> {
        let (store, mut after) = (self.store().await?, 0);
        loop {
            let rows = store.members(batch, which, after, PAGE).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.place;
            self.tell_runs(rows.into_iter().map(|row| row.run.id).collect(), &command).await?;
        }
    }

    pub(super) async fn tell_runs(&self, ids: Vec<String>, command: &Command) -> Result<()> {
        let tell = |id: String| {
            let (client, command) = (self.clone(), command.clone());
            async move {
                let mut told = client.command(&id, command).await;
                if has_no_listener(&told) {
                    told = client.command(&id, Command::Resume { stage: None, message: None }).await;
                }
                match told {
                    Err(error)
                        if !error.is_already_ended()
                            && !codec::is_damaged(&error)
                            && !error.is_any(&[Code::NotPaused, Code::RunOwned]) =>
                    {
                        Err(error)
                    }
                    _ => Ok(()),
                }
            }
        };
        stream::iter(ids).map(tell).buffer_unordered(AT_ONCE).try_collect().await
    }

    /// Carries on every row that is unfinished or failed: in the batch's live owner or queue, or else here.
    pub(crate) async fn resume_batch(&self, batch: BatchRow, resume: Resume) -> Result<RunHandle> {
        let (store, launch) = (self.store().await?, &batch.terms.launch);
        let id = launch.id.clone();
        if resume.stage.is_some() {
            return Err(names_a_stage(&id));
        }
        if batch.owner.is_live() && batch.directive != Directive::Pause {
            return Err(owned(&batch));
        }
        if !batch.owner.is_live() && store.members(batch.key, MemberFilter::Open, 0, 1).await?.is_empty() {
            return Ok(RunHandle::remote(self, id));
        }
        // The workflow of a queue's batch may be only on its workers.
        let launch = &if launch.options.queue.is_some() { launch.clone() } else { self.relocated(launch) };
        let workflow = match launch.options.queue {
            Some(_) => None,
            None => Some(self.workflow_of(launch, &resume).await?),
        };
        let (new, old) = (resume.options.clone(), launch.options.clone());
        let options = self.batch_options(&id, workflow.as_ref(), new, old).await?;
        if batch.owner.is_live() {
            if resume.options != RunOptions::default() {
                self.save_limits(&options, Some(resume.options.budget)).await?;
                self.tell_rows(batch.key, MemberFilter::Owned, Command::Configure(Box::new(options.clone())))
                    .await?;
                store.amend_batch(batch.key, &event::LaunchRecord { options, ..launch.clone() }).await?;
            }
            let release = Command::Resume { stage: None, message: resume.message };
            self.tell_rows(batch.key, MemberFilter::Owned, release).await?;
            store.direct(batch.key, Directive::Run).await?;
            return Ok(RunHandle::remote(self, id));
        }
        let launch = event::LaunchRecord { options, at: now(), ..launch.clone() };
        let code = workflow.as_ref().map(|workflow| workflow.code(&self.settings().home));
        let edited_file = self.edited_file(&batch, &launch.cwd).await?;
        let terms = BatchTerms { launch, code, edited_file, ..batch.terms.clone() };
        let Some((draft, key)) = self.claim_batch(&terms, Some(&batch)).await? else {
            return Err(owned(&self.batch(&id).await?));
        };
        self.begin_batch(draft, key, terms, Resume { workflow, ..resume }, Vec::new()).await
    }

    /// Deletes a batch and all its runs, unless a live process has it or any of them.
    pub(crate) async fn delete_batch(&self, batch: &BatchRow) -> Result<String> {
        let id = &batch.terms.launch.id;
        match self.store().await?.delete_batch(batch).await? {
            None => Ok(id.clone()),
            Some(owner) => Err(owned_by("batch", id, &owner)),
        }
    }
}

/// Gives the row of the batch with this id, at every read.
struct BatchTopic<'a>(&'a Client, &'a str);

impl Topic for BatchTopic<'_> {
    type Change = BatchRow;

    async fn read(&mut self) -> Result<Option<BatchRow>> {
        self.0.batch(self.1).await.map(Some)
    }
}

pub(super) fn owned(batch: &BatchRow) -> Error {
    running_on("batch", &batch.terms.launch.id, batch.owner.live_name())
}

fn names_a_stage(id: &str) -> Error {
    Error::new(Code::RunIsBatch, format!("{id} is a batch, whose stages belong to its runs")).with_help(
        format!("leave the stage out, or name one of the runs that `callboard results {id}` lists"),
    )
}
