//! Telling a row that is blocked by itself from one that shows the whole batch to be.

use callboard_engine::event::Warning;
use callboard_engine::{Code, Error, HasCode, Raise, Result, RunStatus, run_status};
use callboard_store::{BatchKey, MemberFilter};

use super::inspect::{MOST_NAMED, on_row};
use crate::{Client, Failure, Run};

/// The causes of a block that the next row would meet too, apart from the batch's budget.
const SHARED_CAUSES: &[Code] = &[
    Code::NoModel,
    Code::UnknownModel,
    Code::ModelAuth,
    Code::ModelQuota,
    Code::ModelRateLimited,
    Code::ModelUnavailable,
    Code::ModelUnpriced,
];

/// Whether what blocks this row in the middle would block them all.
pub(crate) fn holds_up_batch(row: &Run) -> bool {
    let is_shared = |error: &Failure| {
        SHARED_CAUSES.iter().any(|code| error.is(*code))
            || error.is(Code::BudgetExceeded) && !error.is_own_budget
    };
    is_blocked(row) && row.outputs.is_none() && row.error.as_ref().is_some_and(is_shared)
}

fn is_blocked(row: &Run) -> bool {
    run_status::is_blocked(row.status, row.resumable)
}

/// A warning of a row that is blocked by a cause of its own.
pub(super) fn block_of(row: u32, run: &Run) -> Option<Warning> {
    let error = run.error.as_ref().filter(|_| is_blocked(run) && !holds_up_batch(run))?;
    let mut warning = on_row(row, Code::RowBlocked, &error.message);
    warning.message.extend(error.help.iter().map(|help| format!("; {help}")));
    Some(warning)
}

impl Client {
    /// Says in `batch` why `blocked` of its rows are. `unstarted` is whether any row has yet to start.
    pub(super) async fn explain_blocked(
        &self,
        key: BatchKey,
        batch: &mut Run,
        blocked: u32,
        unstarted: bool,
    ) -> Result<()> {
        let (rows, _) = self.rows(key, MemberFilter::LastBlocked, 0, MOST_NAMED).await?;
        batch.warnings.extend(rows.iter().filter_map(|row| block_of(row.row, &row.run)));
        if batch.status != RunStatus::Blocked {
            return Ok(());
        }
        let shared = rows.into_iter().find(|row| holds_up_batch(&row.run)).and_then(|row| row.run.error);
        batch.status = run_status::of_blocked_batch(shared.is_some(), unstarted);
        if let Some(error) = shared {
            batch.error = Some(Failure { stage_id: None, stage_name: None, ..error });
        } else if batch.status == RunStatus::Blocked {
            let (id, total) = (&batch.run_id, batch.counts.total());
            let error = Error::new(Code::RowsBlocked, format!("{blocked} of {total} rows are blocked"))
                .with_help(format!(
                    "`callboard results {id}` has each cause; put it right, and resume the batch"
                ));
            batch.error = Some(Failure::of(&error, None));
        }
        Ok(())
    }
}
