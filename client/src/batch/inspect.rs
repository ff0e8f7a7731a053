//! A batch as one run whose nodes are its rows.

use std::collections::{BTreeMap, HashSet};

use callboard_engine::event::Warning;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, Raise, Result, RunStatus, message, run_status, text};
use callboard_sdk::runtime::now;
use callboard_store::{ActionKind, BatchKey, BatchRow, Group, MemberFilter};

use super::projection::project;
use super::versions::outdated_rows;
use super::{RowResult, jobs_of};
use crate::{Actions, BatchFigures, Client, Failure, Run};

/// How many rows in flight, how many that failed and how many with warnings a batch's status names.
pub(super) const MOST_NAMED: u32 = 20;
const MOST_SAMPLED: u32 = 10;

impl Client {
    pub(crate) async fn batch(&self, id: &str) -> Result<BatchRow> {
        self.store().await?.batch_by_id(id).await?.ok_or_else(|| callboard_store::no_such_run(id))
    }

    pub(crate) async fn batch_status(&self, batch: &BatchRow) -> Result<Run> {
        let (terms, all) = (&batch.terms, self.store().await?.tally(batch.key).await?);
        if all.is_empty() {
            // Without its rows, one that has just been deleted would read as completed.
            self.batch(&terms.launch.id).await?;
        }
        let groups: Vec<_> = all.iter().filter(|group| group.first_place.is_some()).cloned().collect();
        let count = |wanted: &dyn Fn(&Group) -> bool| {
            groups.iter().filter(|group| wanted(group)).map(|group| group.runs).sum::<u32>()
        };
        let states: Vec<_> = groups.iter().map(Group::state).collect();
        let (status, total) = (run_status::of_batch(batch.state(), &states), count(&|_| true));
        let updated_at = all.iter().map(|group| group.updated_at).max().unwrap_or(0);
        let mut run = Run::of(&Tree::new(terms.launch.clone()), batch.owner.live_name());
        run.status = status;
        run.resumable = !run_status::is_active(status) && count(&|group| group.open) > 0;
        let age =
            if run_status::is_active(status) { now() } else { updated_at }.saturating_sub(batch.created_at);
        (run.created_at, run.elapsed_ms) = (batch.created_at, batch.elapsed_ms.unwrap_or(age));
        run.usage = usage_of(&all).into();
        run.counts = groups.iter().map(|group| (group.state().as_node(), group.runs)).collect();
        let mut rows = BTreeMap::new();
        groups.iter().for_each(|group| *rows.entry(group.status.as_str()).or_default() += group.runs);
        let unstarted = count(&|group| group.status == RunStatus::Pending) > 0;
        let projected = project(&groups, terms.file_rows)
            .filter(|_| unstarted || total < terms.file_rows)
            .map(Into::into);
        run.warnings.extend(outdated_rows(terms, &groups));
        let rows_with_warnings = count(&|group| group.warned);
        run.batch = Some(BatchFigures {
            rows,
            rows_with_warnings,
            file_rows: terms.file_rows,
            jobs: jobs_of(terms),
            projected,
        });
        if count(&|group| group.has_live_owner || group.status == RunStatus::Running) > 0 {
            for row in self.rows(batch.key, MemberFilter::UnderWay, 0, MOST_NAMED).await?.0 {
                run.active_stages.extend(row.run.owner.as_ref().map(|_| format!("row {}", row.row)));
                run.warnings.extend(questions_of(&row));
            }
        }
        let failed = count(&|group| run_status::has_failed(group.status, group.open));
        if failed > 0 {
            let rows = self.rows(batch.key, MemberFilter::Failed, 0, MOST_NAMED).await?.0;
            run.warnings.extend(rows.iter().filter_map(|row| failure_of(row.row, &row.run)));
        }
        if let Some(first) =
            groups.iter().filter(|group| group.warned).filter_map(|group| group.first_place).min()
        {
            let rows = self.rows(batch.key, MemberFilter::Warned, first - 1, MOST_NAMED).await?.0;
            run.warnings.extend(rows.iter().flat_map(|row| warnings_of(row.row, &row.run)));
        }
        run.actions = self.actions_of_rows(batch.key, &groups).await?;
        if status == RunStatus::Failed {
            let id = &run.run_id;
            let help = format!(
                "`callboard results {id}` has each error; to try only those rows again, repeat the command \
                 with `--id {id}`"
            );
            let error = Error::new(Code::RowsFailed, format!("{failed} of {total} rows failed"));
            run.error = Some(Failure::of(&error.with_help(help), None));
        }
        if let blocked @ 1.. = count(&|group| run_status::is_blocked(group.status, group.open)) {
            self.explain_blocked(batch.key, &mut run, blocked, unstarted).await?;
        }
        self.with_worker_warning(run).await
    }

    /// The counts are of all rows. Each list is from the first few rows that have something for it.
    async fn actions_of_rows(&self, batch: BatchKey, groups: &[Group]) -> Result<Actions> {
        let (mut actions, mut listed) = (Actions::default(), HashSet::new());
        groups.iter().for_each(|group| actions.count(group.actions));
        let kinds = [
            (ActionKind::Refusal, actions.refusal_count),
            (ActionKind::File, actions.file_count),
            (ActionKind::Command, actions.command_count),
            (ActionKind::Fetch, actions.fetch_count),
        ];
        for (kind, _) in kinds.into_iter().filter(|(_, count)| *count > 0) {
            let rows = self.rows(batch, MemberFilter::Acted(kind), 0, MOST_SAMPLED).await?.0;
            rows.into_iter()
                .filter(|row| listed.insert(row.row))
                .for_each(|row| actions.list(row.run.actions));
        }
        Ok(actions)
    }
}

fn usage_of(groups: &[Group]) -> message::Usage {
    let mut usage = message::Usage::default();
    groups.iter().for_each(|group| usage += group.usage);
    usage
}

pub(super) fn failure_of(row: u32, run: &Run) -> Option<Warning> {
    let error = run.error.as_ref().filter(|_| run.status == RunStatus::Failed || !run.resumable)?;
    Some(on_row(row, Code::RowFailed, &error.message))
}

/// The first warning of each code that bears on a row's result.
pub(super) fn warnings_of(row: u32, run: &Run) -> impl Iterator<Item = Warning> {
    let mut codes = HashSet::new();
    let firsts = run.result_warnings.iter().filter(move |warning| codes.insert(&warning.code));
    firsts.map(move |warning| on_row(row, &warning.code, &warning.to_string()))
}

/// What is said of a row, as a warning of its batch.
pub(super) fn on_row(row: u32, code: impl AsRef<str>, message: &str) -> Warning {
    Warning::new(code, format!("row {row}: {}", text::summarize(message, 300)))
}

fn questions_of(row: &RowResult) -> impl Iterator<Item = Warning> {
    row.run.awaiting_input.iter().map(|question| {
        let (asked, run, stage) =
            (text::summarize(&question.message, 300), &row.run.run_id, &question.stage_id);
        let message =
            format!("row {} asks {asked:?}; answer with `callboard send {run} {stage} ANSWER`", row.row);
        Warning::new(Code::RowAsks, message)
    })
}
