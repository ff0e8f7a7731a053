//! Starting a batch's rows in order, a few at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use callboard_actors::Executor;
use callboard_engine::event::Warning;
use callboard_engine::{Code, Error, HasCode, Raise, Result, codec};
use callboard_store::{BatchKey, BatchTerms, Directive, Member, MemberFilter, Owner, is_refusal, retry};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::blocked::block_of;
use super::inspect::{failure_of, warnings_of};
use super::{PAGE, has_no_listener, holds_up_batch, jobs_of};
use crate::handle::OwnedBatch;
use crate::{Client, Resume, Run, RunHandle};

/// How often the batch's directive is read.
const POLL: Duration = Duration::from_millis(100);
/// Postgres is taken to refuse every row once it has refused this many in a row.
const MOST_REFUSED: u32 = 16;

struct Driver {
    client: Client,
    executor: Arc<Executor>,
    key: BatchKey,
    terms: BatchTerms,
    resume: Resume,
    shared: Arc<OwnedBatch>,
    directive: Directive,
    acknowledged: bool,
    waiting: VecDeque<Member>,
    /// The place of the last row that was read, until there are no more.
    read_to: Option<u32>,
    starting: JoinSet<(Member, Result<RunHandle>)>,
    running: JoinSet<(Member, Result<Run>)>,
    /// Set once another row would only stop as the last one did.
    halt: Option<Result<()>>,
    /// Why the first row that could not be saved was left out. It is reported once the others have run.
    refusal: Option<Error>,
    refused_in_a_row: u32,
    /// Postgres has not answered, so no row starts until the next poll.
    is_backing_off: bool,
}

impl Client {
    /// Starts the task that runs the rows of a batch that this process has just claimed.
    pub(super) async fn drive(
        &self,
        key: BatchKey,
        terms: BatchTerms,
        resume: Resume,
        warnings: Vec<Warning>,
    ) -> Result<RunHandle> {
        let (executor, shared) = (self.executor().await?, Arc::new(OwnedBatch::default()));
        shared.warn(warnings);
        let handle = RunHandle::of_batch(self, terms.launch.id.clone(), shared.clone());
        let driver = Driver {
            client: self.clone(),
            executor: executor.clone(),
            key,
            terms,
            resume,
            shared: shared.clone(),
            directive: Directive::Run,
            acknowledged: true,
            waiting: VecDeque::new(),
            read_to: Some(0),
            starting: JoinSet::new(),
            running: JoinSet::new(),
            halt: None,
            refusal: None,
            refused_in_a_row: 0,
            is_backing_off: false,
        };
        tokio::spawn(async move {
            let ended = callboard_sdk::runtime::contain("the batch", driver.run()).await;
            shared.ended.send_replace(Some(ended));
        });
        Ok(handle)
    }
}

fn in_row(row: &Member, mut error: Error) -> Error {
    error.message = format!("row {}: {}", row.listing.number, error.message);
    error
}

impl Driver {
    async fn run(mut self) -> Result<()> {
        let (mut poll, mut quit) = (tokio::time::interval(POLL), self.shared.quit.subscribe());
        poll.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.expect_rows();
        while !self.client.is_closing() {
            if let Err(error) = self.start_rows().await {
                self.back_off_or_halt(error);
            }
            self.expect_rows();
            if self.is_done() {
                break;
            }
            tokio::select! {
                Some(Ok((row, handle))) = self.starting.join_next() => self.started(row, handle),
                Some(Ok((row, run))) = self.running.join_next() => self.ended(row, run),
                _ = quit.changed() => {}
                _ = poll.tick() => {
                    self.is_backing_off = false;
                    if let Err(error) = self.read_directive().await {
                        self.back_off_or_halt(error);
                    }
                }
            }
        }
        // The client quits the rows that it has, and gives up its lease.
        if self.client.is_closing() {
            return Ok(());
        }
        retry(|| async {
            let released = self.executor.store.release_batch(self.key, self.owner()).await;
            released.or_else(|error| if self.client.is_closing() { Ok(()) } else { Err(error) })
        })
        .await?;
        self.halt.unwrap_or(Ok(()))?;
        self.refusal.map_or(Ok(()), Err)
    }

    fn owner(&self) -> &str {
        &self.executor.registration.id
    }

    /// Tells the budget how many rows are in flight, or will be once they have all started.
    fn expect_rows(&self) {
        let is_starting = !self.is_stopping() && self.directive == Directive::Run;
        let unread = self.read_to.map_or(0, |_| self.terms.file_rows as usize);
        let to_come = if is_starting { self.waiting.len() + unread } else { 0 };
        let most = jobs_of(&self.terms).unwrap_or(0).min(self.terms.file_rows);
        let rows = (self.starting.len() + self.running.len() + to_come).min(most as usize);
        if let Some(name) = &self.terms.launch.options.shared_budget {
            self.executor.shared_budgets.expect_rows(name, rows);
        }
    }

    fn is_stopping(&self) -> bool {
        self.halt.is_some() || self.directive == Directive::Cancel || *self.shared.quit.borrow()
    }

    fn is_done(&self) -> bool {
        let has_rows = self.read_to.is_some() || !self.waiting.is_empty();
        let owes_cancel = self.directive == Directive::Cancel && !self.acknowledged;
        self.starting.is_empty()
            && self.running.is_empty()
            && !owes_cancel
            && (self.is_stopping() || !has_rows)
    }

    async fn start_rows(&mut self) -> Result<()> {
        while self.directive == Directive::Run
            && !self.is_stopping()
            && !self.is_backing_off
            && jobs_of(&self.terms)
                .is_none_or(|jobs| self.starting.len() + self.running.len() < jobs as usize)
        {
            if let Some(after) = self.read_to.filter(|_| self.waiting.is_empty()) {
                self.waiting =
                    self.executor.store.members(self.key, MemberFilter::Open, after, PAGE).await?.into();
                self.read_to = self.waiting.back().map(|last| last.place);
            }
            let Some(row) = self.waiting.pop_front() else { break };
            let (client, options) = (self.client.clone(), self.terms.launch.options.clone());
            let resume = Resume { options, is_row: true, ..self.resume.clone() };
            self.starting.spawn(async move {
                let mut handle = client.take_over_or_follow(row.run.clone(), &resume).await;
                if has_no_listener(&handle) {
                    handle = client
                        .take_over_or_follow(row.run.clone(), &Resume { message: None, ..resume })
                        .await;
                }
                (row, handle)
            });
        }
        Ok(())
    }

    fn started(&mut self, row: Member, handle: Result<RunHandle>) {
        let handle = match handle {
            Ok(handle) => handle,
            Err(error) => return self.ended(row, Err(error)),
        };
        let mut quit = self.shared.quit.subscribe();
        self.running.spawn(async move {
            let run = tokio::select! {
                run = handle.wait() => run,
                () = async { drop(quit.wait_for(|quit| *quit).await) } => {
                    if handle.runs_here() { handle.quit().await } else { handle.status().await }
                }
            };
            (row, run)
        });
    }

    fn ended(&mut self, mut row: Member, run: Result<Run>) {
        match run {
            Ok(run) => {
                self.refused_in_a_row = 0;
                if holds_up_batch(&run) {
                    self.halt.get_or_insert(Ok(()));
                }
                let failure =
                    failure_of(row.listing.number, &run).or_else(|| block_of(row.listing.number, &run));
                let notes = run.warnings.iter().filter(|warning| warning.is_note()).cloned();
                self.shared.warn(notes.chain(warnings_of(row.listing.number, &run)).chain(failure));
            }
            // Someone has deleted it, or carries it on.
            Err(error) if error.is_any(&[Code::RunNotFound, Code::RunTakenOver]) => {}
            // It has been marked as failed.
            Err(error) if codec::is_damaged(&error) => {}
            Err(error) if is_refusal(&error) || error.errors.iter().any(is_refusal) => {
                self.refusal.get_or_insert(in_row(&row, error));
                self.refused_in_a_row += 1;
                if self.refused_in_a_row == MOST_REFUSED {
                    self.halt.get_or_insert(Ok(()));
                }
            }
            Err(error) if error.is(Code::RunCrashed) || error.is_database_down() => {
                // A claim that is refused reads the row again.
                row.run.owner = Owner::Abandoned;
                self.waiting.push_front(row);
                self.is_backing_off = true;
            }
            Err(error) => self.back_off_or_halt(in_row(&row, error)),
        }
    }

    fn back_off_or_halt(&mut self, error: Error) {
        if error.is_database_down() {
            self.is_backing_off = true;
        } else {
            self.halt.get_or_insert(Err(error));
        }
    }

    /// Reads the directive, and says that it is acknowledged once no row is about to start against it.
    async fn read_directive(&mut self) -> Result<()> {
        let id = &self.terms.launch.id;
        let batch = self.executor.store.batch_by_id(id).await?;
        let Some(batch) = batch.filter(|batch| batch.owner.id() == Some(self.owner())) else {
            self.acknowledged = true;
            return Err(Error::new(Code::RunTakenOver, format!("another process has taken over batch {id}"))
                .with_help(format!("follow it with `callboard wait {id}`")));
        };
        (self.terms, self.directive, self.acknowledged) = (batch.terms, batch.directive, batch.acknowledged);
        if self.acknowledged || !self.starting.is_empty() {
            return Ok(());
        }
        match self.directive {
            Directive::Quit => self.shared.quit(),
            Directive::Cancel => {
                let cancelled = self.client.cancel_rows(self.key, &self.terms).await;
                cancelled.or_else(|error| if error.is_database_down() { Err(error) } else { Ok(()) })?;
            }
            Directive::Run | Directive::Pause => {}
        }
        self.executor.store.acknowledge(self.key, self.owner(), self.directive).await?;
        self.acknowledged = true;
        Ok(())
    }
}
