//! Checking a batch's rows, and saving those that are new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use callboard_actors::Executor;
use callboard_engine::command::Command;
use callboard_engine::event::{self, Event, RunOptions, Warning};
use callboard_engine::mask::Mask;
use callboard_engine::{Code, Digest, Error, Json, Raise, Result, RunStatus, identity, limits, text};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Launchable, now};
use callboard_store::{
    Admission, BatchKey, BatchRow, BatchTerms, MemberFilter, RowInfo, RunKey, Transaction,
};
use callboard_workspace::text_file;

use super::PAGE;
use super::control::owned;
use super::inspect::on_row;
use crate::options::{Batch, RowSource};
use crate::project::Evidence;
use crate::refusal::{id_taken, would_run_nothing};
use crate::rows::{InputRow, InputTable};
use crate::start::admission::{admission_of, check_paths, check_same_queue, uninterrupted};
use crate::start::budget::merge_options;
use crate::{Client, Resume, RunHandle};

/// The longest id that leaves room for what a row's id adds to it.
const LONGEST_ID: usize = 100;
const ADMITTED_AT_ONCE: usize = 2000;
const BYTES_AT_ONCE: usize = 16 << 20;

/// A row that has been checked.
struct Checked {
    /// A hash of its inputs as they were given, and of how many rows before it have the same.
    identity: Digest,
    inputs: Json,
    listing: RowInfo,
    warning: Option<Warning>,
}

/// The runs that a batch has, by id.
type Saved = HashMap<String, (RunKey, RunStatus, bool)>;

impl Client {
    /// Saves the batch, and starts it here or leaves it to its queue. On an error no row has started here.
    pub(crate) async fn launch_batch(
        &self,
        batch: Batch,
        (workflow, shared): (Workflow, Json),
        id: Option<String>,
        resume: Resume,
    ) -> Result<RunHandle> {
        let id = batch_id(id)?;
        if batch.jobs == Some(0) || batch.limit == Some(0) {
            return Err(would_run_nothing("a batch with 0 jobs or a limit of 0"));
        }
        let (checker, for_all, secrets) = (workflow.clone(), shared.clone(), self.agent().secrets().clone());
        let checking = tokio::task::spawn_blocking(move || check(batch.source, &checker, &for_all, &secrets));
        let (rows, mut warnings) = checking.await.map_err(|error| Error::wrap(Code::Panicked, error))??;
        let limit = batch.limit.unwrap_or(usize::MAX).min(rows.len());
        let fingerprint = identity::batch(rows[..limit].iter().map(|row| row.identity)).to_string();
        let store = self.store().await?;
        let seen = store.batch_by_id(&id).await?;
        if store.run_by_id(&id).await?.is_some()
            || seen.as_ref().is_some_and(|seen| seen.terms.launch.workflow != workflow.name())
        {
            return Err(id_taken(&id));
        }
        let here = self.launched_here(&workflow, &resume.options);
        let code = Some(workflow.code(&self.settings().home));
        self.check_batch_repeat(seen.as_ref(), &here, code, &rows).await?;
        if let Some(seen) = seen.as_ref().filter(|seen| seen.owner.is_live()) {
            return if resume.options.queue.is_some() {
                Err(owned(seen))
            } else {
                self.join(seen, &fingerprint)
            };
        }
        let old = seen.as_ref().map(|seen| &seen.terms);
        let options = old.map(|old| old.launch.options.clone()).unwrap_or_default();
        // A batch that was tried here may go on to a queue, and then stays there.
        if let Some(queue) = &options.queue {
            check_same_queue(&id, Some(queue), &resume.options)?;
        }
        let options = self.batch_options(&id, Some(&workflow), resume.options.clone(), options).await?;
        let inputs = self.agent().secrets().masked(shared);
        let launch = event::LaunchRecord { id: id.clone(), inputs, options, at: now(), ..here.clone() };
        check_paths(&launch)?;
        let jobs = batch.jobs.or(old.and_then(|old| old.jobs));
        let edited_file = match &seen {
            Some(seen) => self.edited_file(seen, &launch.cwd).await?,
            None => None,
        };
        let terms = BatchTerms { launch, jobs, file_rows: rows.len() as u32, fingerprint, code, edited_file };
        let Some((mut transaction, key)) = self.claim_batch(&terms, seen.as_ref()).await? else {
            let winner =
                store.batch_by_id(&id).await?.filter(|won| won.terms.launch.workflow == workflow.name());
            let lost = || if seen.is_some() { deleted_meanwhile(&id) } else { id_taken(&id) };
            self.check_batch_repeat(winner.as_ref(), &here, code, &rows).await?;
            return self.join(&winner.ok_or_else(lost)?, &terms.fingerprint);
        };
        let saved = store.runs_of_batch(key).await?.into_iter();
        let saved: Saved = saved.map(|(id, run, status, open)| (id, (run, status, open))).collect();
        let had_rows = !saved.is_empty();
        let (listed, new) = admit(&mut transaction, key, &terms.launch, (rows, limit), saved).await?;
        if had_rows && new > 1 && new == listed.len() {
            let message = format!("no row has the inputs that it had before, so all {new} run afresh");
            warnings.push(Warning::new(Code::RowsChanged, message));
        }
        transaction.list(key, &listed).await?;
        self.begin_batch(transaction, key, terms, resume.workflow(&workflow), warnings).await
    }

    /// Refuses a launch with the id of `batch` and this `code`, if it comes from another project.
    async fn check_batch_repeat(
        &self,
        batch: Option<&BatchRow>,
        here: &event::LaunchRecord,
        code: Option<Digest>,
        given: &[Checked],
    ) -> Result<()> {
        let Some(batch) = batch.filter(|batch| batch.terms.launch.cwd != here.cwd) else { return Ok(()) };
        let store = self.store().await?;
        let is_same_code =
            batch.terms.code == code || store.tally(batch.key).await?.iter().any(|group| group.code == code);
        let rows = store.members(batch.key, MemberFilter::All, 0, PAGE).await?;
        let runs: Vec<_> = rows.into_iter().map(|row| row.run.id).collect();
        let given: HashSet<_> =
            given.iter().map(|row| row_id(&batch.terms.launch.id, row.identity)).collect();
        let is_given = |id: &String| {
            given.contains(id) || id.rsplit_once('-').is_some_and(|(first, _attempt)| given.contains(first))
        };
        let keeps_rows = runs.iter().all(is_given);
        self.check_repeat(&batch.terms.launch, here, &Evidence { is_same_code, keeps_rows, runs })
    }

    /// Saves the transaction that claims a batch, with the limits of `resume`, and carries its rows on.
    pub(super) async fn begin_batch(
        &self,
        mut transaction: Transaction,
        key: BatchKey,
        terms: BatchTerms,
        resume: Resume,
        warnings: Vec<Warning>,
    ) -> Result<RunHandle> {
        let RunOptions { queue, shared_budget, .. } = &terms.launch.options;
        let dropped = match queue {
            Some(queue) => Some(transaction.enqueue(key, queue).await?),
            None => None,
        };
        // Last, since the rows in flight need this lock for each request.
        if let Some(name) = shared_budget {
            transaction.set_budget(name, resume.options.budget).await?;
        }
        if let Some(dropped) = dropped {
            transaction.commit().await?;
            // Nothing that is saved has them, and no handle stays to show them.
            warnings.iter().for_each(|warning| tracing::warn!(code = %warning.code, "{}", warning.message));
            let handle = self.requeue_rows(key, &terms, resume).await;
            // No later command on the batch reaches them.
            self.tell_runs(dropped, &Command::Quit).await?;
            return handle;
        }
        let (client, executor) = (self.clone(), self.executor().await?.clone());
        uninterrupted(async move {
            transaction
                .commit()
                .await
                .inspect_err(|_| abandon_if_saved(&executor, key, terms.launch.clone()))?;
            client.drive(key, terms, resume, warnings).await
        })
        .await
    }

    /// The options of a batch's runs. Its limits are for the budget that they share, and are not saved yet.
    pub(super) async fn batch_options(
        &self,
        id: &str,
        workflow: Option<&Workflow>,
        new: RunOptions,
        old: RunOptions,
    ) -> Result<RunOptions> {
        let name = old.shared_budget.clone().or(new.shared_budget.clone()).unwrap_or_else(|| id.to_owned());
        let (workflow_budget, limits) = (workflow.map_or(old.workflow_budget, Workflow::budget), new.budget);
        let (options, _) =
            merge_options(new, RunOptions { shared_budget: Some(name), workflow_budget, ..old });
        self.check_options(workflow.is_some_and(Workflow::needs_model), &options, Some(limits)).await?;
        Ok(options)
    }

    /// A transaction in which this process or its queue has the batch, unless another has it.
    pub(super) async fn claim_batch(
        &self,
        terms: &BatchTerms,
        seen: Option<&BatchRow>,
    ) -> Result<Option<(Transaction, BatchKey)>> {
        let executor = self.executor().await?;
        let mut transaction = executor.store.transaction().await?;
        let owner = terms.launch.options.queue.is_none().then_some(executor.registration.id.as_str());
        let key = transaction.claim_batch(terms, seen, owner).await?;
        Ok(key.map(|key| (transaction, key)))
    }

    /// A handle on a batch that another process has, if that has the same rows.
    fn join(&self, batch: &BatchRow, fingerprint: &str) -> Result<RunHandle> {
        let id = &batch.terms.launch.id;
        if batch.terms.fingerprint == fingerprint {
            return Ok(RunHandle::remote(self, id.clone()));
        }
        let owner = batch.owner.live_name().unwrap_or("another process");
        Err(Error::new(Code::RunOwned, format!("batch {id} is running on {owner}, with other rows"))
            .with_help(format!("`callboard quit {id}` first, and then repeat this command")))
    }
}

/// Lets go of a batch whose commit has failed, in case it was saved and only the reply was lost.
fn abandon_if_saved(executor: &Arc<Executor>, batch: BatchKey, launch: event::LaunchRecord) {
    executor.undo_in_background(move |executor| {
        let launch = launch.clone();
        async move { executor.store.abandon_batch(batch, &executor.registration.id, &launch).await }
    });
}

fn deleted_meanwhile(id: &str) -> Error {
    callboard_store::no_such_run(id)
        .with_help("it has just been deleted; repeat this command to start it afresh")
}

/// The id that was asked for, or a new one.
pub(super) fn batch_id(id: Option<String>) -> Result<String> {
    let id = id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    if id.len() > LONGEST_ID {
        return Err(Error::new(Code::InvalidRunId, format!("{id:?} is too long for a batch's id"))
            .with_help(format!("use up to {LONGEST_ID} characters")));
    }
    Ok(id)
}

/// The id of a row's first run.
fn row_id(batch: &str, identity: Digest) -> String {
    format!("{batch}.{:.16}", identity.to_string())
}

/// Every row with its whole inputs, or all that is wrong with them.
fn check(
    source: RowSource,
    workflow: &Workflow,
    shared: &Json,
    secrets: &Mask,
) -> Result<(Vec<Checked>, Vec<Warning>)> {
    let fields = workflow.inputs()?;
    let (name, InputTable { rows, other_columns, mut problems }) = match source {
        RowSource::File(path, encoding) => {
            let encoding = encoding.map(|name| name.parse()).transpose()?;
            (text_file::name(&path), InputTable::read(&path, encoding, &fields)?)
        }
        RowSource::Rows(rows) => {
            let rows = rows?.into_iter().zip(1..).map(|(values, number)| InputRow {
                number,
                values,
                others: None,
                warning: None,
            });
            ("the batch".to_owned(), InputTable { rows: rows.collect(), ..InputTable::default() })
        }
    };
    if rows.len() > limits::ROWS {
        return Err(limits::too_many_rows());
    }
    let (shared, mut repeats) = (shared.members().unwrap_or_default(), HashMap::<Digest, u32>::new());
    let mut checked = Vec::with_capacity(rows.len());
    let mut ungiven: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
    for InputRow { number, values, others, warning } in rows {
        let given =
            values.members().ok_or_else(|| Error::msg("it is not an object")).and_then(|mut members| {
                let lacks = |key: &String| members.iter().all(|(own, _)| own != key);
                members.extend(shared.iter().filter(|(key, _)| lacks(key)).cloned().collect::<Vec<_>>());
                ungiven.retain(|name| members.iter().all(|(key, _)| key != name));
                Json::object(members)
            });
        match given.and_then(|given| Ok((workflow.saved_inputs(&given, secrets)?, given))) {
            Ok((inputs, given)) => {
                let same = identity::inputs(&given);
                let before = *repeats.entry(same).and_modify(|count| *count += 1).or_default();
                let identity = identity::row(same, before);
                let (others, warning) = (secrets.masked(others), secrets.masked(warning));
                checked.push(Checked { identity, inputs, listing: RowInfo { number, others }, warning });
            }
            Err(error) => {
                let prefix = format!("invalid inputs for {}: ", workflow.name());
                problems.add(number, error.message.trim_start_matches(&prefix));
            }
        }
    }
    let guess = |column: &String| match text::nearest(column, ungiven.iter().copied()) {
        Some(near) => format!("{column:?} (did you mean {near:?}?)"),
        None => format!("{column:?}"),
    };
    let others = other_columns.iter().take(20).map(guess).collect::<Vec<_>>().join(", ");
    let others = (!others.is_empty()).then(|| format!("{} has no input for {others}", workflow.name()));
    problems.check(&name).map_err(|error| {
        let help = others.iter().chain(&error.help).cloned().collect::<Vec<_>>().join("\n");
        error.with_help(help)
    })?;
    if checked.is_empty() {
        return Err(Error::new(Code::InvalidInputs, format!("{name} has no rows"))
            .with_help("give a header and a row for each run, or a JSON object on each line"));
    }
    let warning = others
        .map(|others| Warning::new(Code::ColumnsUnused, others + "; such columns only go into the results"));
    let of_rows = checked.iter().filter_map(|row| {
        row.warning.as_ref().map(|warning| on_row(row.listing.number, &warning.code, &warning.message))
    });
    let warnings = warning.into_iter().chain(of_rows).collect();
    Ok((checked, warnings))
}

/// Saves a run for each of the first `limit` rows that needs one. It gives the batch's rows, and how
/// many are new.
async fn admit(
    transaction: &mut Transaction,
    batch: BatchKey,
    shared: &event::LaunchRecord,
    (rows, limit): (Vec<Checked>, usize),
    saved: Saved,
) -> Result<(Vec<(RunKey, RowInfo)>, usize)> {
    let (mut listed, mut new) = (Vec::new(), 0);
    let (mut waiting, mut places, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (Checked { identity, inputs, listing, warning }, place) in rows.into_iter().zip(0..) {
        let id = |attempt: u32| {
            let first = row_id(&shared.id, identity);
            if attempt == 1 { first } else { format!("{first}-{attempt}") }
        };
        let earlier = (1..).map_while(|attempt| Some((attempt, *saved.get(&id(attempt))?))).last();
        match earlier {
            Some((_, (run, RunStatus::Completed | RunStatus::Skipped, _))) => listed.push((run, listing)),
            _ if place >= limit => {}
            Some((_, (run, status, open))) if open || status == RunStatus::Cancelled => {
                listed.push((run, listing))
            }
            // A run that has failed for good cannot be resumed, so its row gets another.
            _ => {
                let (id, uid) =
                    (id(earlier.map_or(1, |(attempt, _)| attempt + 1)), Digest::of([uuid::Uuid::new_v4()]));
                let launch = event::LaunchRecord { id, uid, inputs, ..shared.clone() };
                let admission = Admission { cwd: None, ..admission_of(launch, warning.map(Event::Warned)) };
                (new, bytes) = (new + usize::from(earlier.is_none()), bytes + admission.frame.len());
                waiting.push(admission);
                places.push(listed.len());
                listed.push((RunKey(0), listing));
            }
        }
        if waiting.len() == ADMITTED_AT_ONCE || bytes > BYTES_AT_ONCE || place + 1 == limit {
            let keys = transaction.admit(&waiting, Some(batch)).await?;
            for ((admission, place), key) in waiting.drain(..).zip(places.drain(..)).zip(keys) {
                listed[place].0 = key.ok_or_else(|| id_taken(&admission.id))?;
            }
            bytes = 0;
        }
    }
    Ok((listed, new))
}
