//! Listing runs, and claiming them.

use callboard_engine::machine::Summary;
use callboard_engine::{Code, Error, Raise, Result, RunStatus, codec, run_status};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use crate::errors::unavailable;
use crate::keys::{BatchKey, Lease, RunKey};
use crate::owner::Owner;
use crate::parameters::{bigint, totals};
use crate::pool::Fetch;
use crate::{Selection, Store};

/// A query for [`RunRow`]s.
macro_rules! select_runs {
    ($rest:literal) => {
        sqlx::query_as::<_, RunRow>(concat!(include_str!("../sql/select_runs.sql"), $rest))
    };
}
pub(crate) use select_runs;

/// What the database knows of a run without reading its journal.
#[derive(Clone, Debug)]
pub struct RunRow {
    pub key: RunKey,
    pub id: String,
    pub uid: String,
    pub workflow: String,
    pub queue: Option<String>,
    pub batch: Option<BatchKey>,
    /// The least format that can read its journal.
    pub min_format: i16,
    pub epoch: i64,
    /// The number of the last frame.
    pub head: i64,
    /// As last saved: never `crashed`.
    pub status: RunStatus,
    /// Whether the run could ever do more.
    pub open: bool,
    pub created_at: u64,
    pub owner: Owner,
}

/// Where a run's results come from besides its code, so that a batch can tell its rows apart.
#[derive(Clone, Debug, Default)]
pub struct RunSources {
    /// The model of the stages that name none.
    pub model: Option<String>,
    /// A tool whose result a fork has from older code.
    pub outdated_tool: Option<String>,
}

/// The process that claims a run in order to carry it on.
pub struct Claimant<'a> {
    pub executor: &'a str,
    pub sources: RunSources,
}

/// A status that only a later release knows counts as blocked.
pub(crate) fn status_named(name: &str) -> RunStatus {
    RunStatus::named(name).unwrap_or(RunStatus::Blocked)
}

impl FromRow<'_, PgRow> for RunRow {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            key: RunKey(row.try_get("key")?),
            id: row.try_get("id")?,
            uid: row.try_get("uid")?,
            workflow: row.try_get("workflow")?,
            queue: row.try_get("queue")?,
            batch: row.try_get::<Option<i64>, _>("batch")?.map(BatchKey),
            min_format: row.try_get("min_format")?,
            epoch: row.try_get("epoch")?,
            head: row.try_get("head")?,
            status: status_named(row.try_get("status")?),
            open: row.try_get("open")?,
            created_at: row.try_get::<i64, _>("created_at")? as u64,
            owner: if row.try_get("abandoned")? { Owner::Abandoned } else { Owner::of(row)? },
        })
    }
}

impl RunRow {
    /// Fails if only a later release can read the run.
    pub fn check_format(&self) -> Result<()> {
        if self.min_format > i16::from(codec::FORMAT) {
            return Err(codec::newer_format(self.min_format.into()));
        }
        Ok(())
    }

    /// The status that people see.
    pub fn shown_status(&self) -> RunStatus {
        let is_parked = self.queue.is_some() && matches!(self.owner, Owner::None);
        run_status::shown(self.status, self.owner.is_live(), is_parked)
    }

    /// Whether it goes on without a `resume`.
    pub fn is_attended(&self) -> bool {
        run_status::is_attended(self.status, self.owner.is_live(), self.queue.is_some())
    }
}

impl Store {
    pub async fn run_by_id(&self, id: &str) -> Result<Option<RunRow>> {
        select_runs!("WHERE runs.id = $1").bind(id).optional(&self.pool).await.map_err(unavailable)
    }

    /// The row as it is now.
    pub async fn refresh(&self, run: &RunRow) -> Result<RunRow> {
        let row = select_runs!("WHERE key = $1").bind(run.key.0).optional(&self.pool).await;
        row.map_err(unavailable)?.ok_or_else(|| no_such_run(&run.id))
    }

    /// Up to `limit` runs that are in no batch: the open ones and then the rest, each newest first.
    pub async fn list_runs(
        &self,
        selection: &Selection,
        status: Option<RunStatus>,
        limit: usize,
    ) -> Result<Vec<RunRow>> {
        // Only a lock file tells a run that has crashed from one that is running, so all of those are read.
        let saved = status.map(run_status::saved_as);
        let most = if saved == Some(RunStatus::Running) { usize::MAX } else { limit };
        let mut rows = Vec::new();
        for open in [true, false] {
            // Planned for its parameters each time, so that open runs are found by their index.
            let query = select_runs!(
                "WHERE open = $1 AND batch IS NULL AND ($2::text[] IS NULL OR cwd = ANY ($2))
                    AND ($3::text IS NULL OR workflow = $3) AND ($4::text IS NULL OR status = $4)
                ORDER BY key DESC LIMIT $5"
            );
            let query = query.persistent(false).bind(open).bind(&selection.folders).bind(&selection.workflow);
            let query = query.bind(saved.map(RunStatus::as_str)).bind(bigint(most - rows.len()));
            rows.extend(query.all(&self.pool).await.map_err(unavailable)?);
        }
        rows.retain(|row| status.is_none_or(|status| status == row.shown_status()));
        rows.truncate(limit);
        Ok(rows)
    }

    /// The runs that were saved with `status` and could do more, oldest first. With a `queue` or `folders`,
    /// only theirs.
    pub async fn open_runs(
        &self,
        status: RunStatus,
        queue: Option<&str>,
        folders: Option<&[String]>,
    ) -> Result<Vec<RunRow>> {
        let query = select_runs!(
            "WHERE open AND status = $1 AND ($2::text IS NULL OR queue = $2)
                AND ($3::text[] IS NULL OR coalesce(cwd, (SELECT cwd FROM callboard.batches WHERE key = batch)) = ANY ($3))
                AND (batch IS NULL OR EXISTS (SELECT FROM callboard.batch_rows WHERE run = key))
            ORDER BY key"
        );
        query.bind(status.as_str()).bind(queue).bind(folders).all(&self.pool).await.map_err(unavailable)
    }

    /// The runs that have begun and have neither ended nor failed, oldest first. One that is pending has
    /// begun if it was ever claimed.
    pub async fn runs_under_way(&self) -> Result<Vec<RunRow>> {
        let query = select_runs!(
            "WHERE open AND status <> 'failed' AND (status <> 'pending' OR epoch > 1)
                AND (batch IS NULL OR EXISTS (SELECT FROM callboard.batch_rows WHERE run = key))
            ORDER BY key"
        );
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// The ids of the runs of `folders` that have not ended, newest first.
    pub async fn unfinished_runs(&self, folders: &[String], limit: usize) -> Result<Vec<String>> {
        let query = include_str!("../sql/unfinished.sql");
        let query = sqlx::query_scalar(query).bind(bigint(limit)).bind(folders);
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// Claims `run` as it was read, for `claimant` or only to write `frame`. It gives nothing if the run has
    /// changed since, or has a live owner.
    pub async fn claim(
        &self,
        run: &RunRow,
        claimant: Option<Claimant<'_>>,
        frame: &[u8],
        summary: &Summary,
    ) -> Result<Option<Lease>> {
        let owner = claimant.as_ref().filter(|_| summary.owned).map(|claimant| claimant.executor);
        let sources = claimant.map(|claimant| claimant.sources).unwrap_or_default();
        let claimed = sqlx::query(include_str!("../sql/claim.sql"))
            .bind(run.key.0)
            .bind(run.epoch)
            .bind(run.head)
            .bind(owner)
            .bind(run.owner.void_lease())
            .bind(i16::from(codec::FORMAT))
            .bind(summary.status.as_str())
            .bind(summary.open)
            .bind(totals(summary))
            .bind(frame)
            .bind(summary.code.as_ref().map(codec::encode))
            .bind(&sources.model)
            // A name may hold a NUL, which Postgres's text cannot.
            .bind(sources.outdated_tool.as_ref().map(|name| name.replace('\0', "")))
            .run(&self.pool)
            .await
            .map_err(unavailable)?;
        if claimed.rows_affected() == 0 {
            self.check_lost_race(run).await?;
        }
        if run.queue.is_some() && summary.status == RunStatus::Pending {
            self.wake_workers().await;
        }
        Ok((claimed.rows_affected() == 1).then_some(Lease { key: run.key, epoch: run.epoch + 1 }))
    }

    /// After a write to `run` has changed no row: fails unless another process explains that. The caller
    /// would otherwise read the same row and try again for ever.
    pub(crate) async fn check_lost_race(&self, run: &RunRow) -> Result<()> {
        let state = |row: &RunRow| (row.key, row.epoch, row.head, row.owner.void_lease().map(str::to_owned));
        match self.run_by_id(&run.id).await? {
            Some(now) if !now.owner.is_live() && state(&now) == state(run) => Err(crate::errors::skipped()),
            _ => Ok(()),
        }
    }

    /// Leaves a run as a crash would, although its executor lives on. It does nothing unless that is `owner`.
    pub async fn give_back(&self, lease: Lease, owner: &str) -> Result<()> {
        let query = sqlx::query(include_str!("../sql/give_back.sql"));
        let query = query.bind(lease.key.0).bind(lease.epoch).bind(owner);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }
}

/// The error for an id that nothing has.
pub fn no_such_run(id: &str) -> Error {
    Error::new(Code::RunNotFound, format!("there is no run {id:?}"))
        .with_help("`callboard status` lists the runs")
}
