//! Reading the rows of a batch, one by one or summed up.

use callboard_engine::actions::ActionCounts;
use callboard_engine::message::Usage;
use callboard_engine::run_status::{self, RowState};
use callboard_engine::{Digest, Json, Result, RunStatus, codec};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use super::{code_of, undecodable};
use crate::errors::unavailable;
use crate::lock_file::holder_is_dead;
use crate::pool::Fetch;
use crate::runs::status_named;
use crate::{BatchKey, RunKey, RunRow, Store};

/// A query for the [`Member`]s of batch `$1` after the place `$2`, at most `$3` of them.
macro_rules! select_members {
    ($condition:literal) => {
        sqlx::query_as::<_, Member>(concat!(
            "SELECT place, number, others, run_row.* FROM callboard.batch_rows, LATERAL (",
            include_str!("../../sql/select_runs.sql"),
            " WHERE runs.key = batch_rows.run OFFSET 0) AS run_row WHERE batch_rows.batch = $1 AND place > $2 ",
            $condition,
            " ORDER BY place LIMIT $3"
        ))
    };
}

/// A run as a row of its batch.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its place in the batch, from 1.
    pub place: u32,
    pub listing: RowInfo,
    pub run: RunRow,
}

/// What the file says of a row, apart from its inputs.
#[derive(Clone, Debug)]
pub struct RowInfo {
    pub number: u32,
    /// Its cells that are no inputs.
    pub others: Option<Json>,
}

/// Which of a batch's rows to read.
#[derive(Clone, Copy, Debug)]
pub enum MemberFilter {
    All,
    Open,
    Owned,
    /// Owned, or left running: by a crash, or by a worker because they wait for an answer.
    UnderWay,
    /// Open, with more in their journals than a launch, or failed because that could not be read.
    Begun,
    /// Those that were blocked last, and can be resumed.
    LastBlocked,
    /// Of the completed rows that read the same versions of the same files, the first to finish.
    OnePerFileSet,
    Failed,
    /// Completed, with a warning on their result.
    Warned,
    /// Those whose agents changed a file, ran a command, fetched a page or were refused something.
    Acted(ActionKind),
}

/// Its number is its place in the column `actions`.
#[derive(Clone, Copy, Debug)]
pub enum ActionKind {
    File = 1,
    Command,
    Fetch,
    Refusal,
}

/// The runs of a batch that share a status and the other fields here, summed up.
#[derive(Clone, Debug)]
pub struct Group {
    /// The place of the first, or nothing if their rows have left the file.
    pub first_place: Option<u32>,
    /// The status that is shown, which may be `crashed`.
    pub status: RunStatus,
    pub open: bool,
    pub has_live_owner: bool,
    /// Whether they completed with a warning on their result.
    pub warned: bool,
    pub runs: u32,
    /// The version of the workflow that last ran them.
    pub code: Option<Digest>,
    pub sources: crate::RunSources,
    pub usage: Usage,
    /// What the results that they reuse took in the batch that this is a fork of.
    pub reused_usage: Usage,
    pub actions: ActionCounts,
    pub updated_at: u64,
}

impl Group {
    pub fn state(&self) -> RowState {
        RowState { status: self.status, open: self.open, has_live_owner: self.has_live_owner }
    }
}

impl FromRow<'_, PgRow> for Member {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let others = row.try_get::<Option<&[u8]>, _>("others")?.map(codec::decode).transpose();
        let listing =
            RowInfo { number: row.try_get::<i32, _>("number")? as u32, others: others.map_err(undecodable)? };
        Ok(Self { place: row.try_get::<i32, _>("place")? as u32, listing, run: RunRow::from_row(row)? })
    }
}

impl FromRow<'_, PgRow> for Group {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let lock_file = row.try_get::<Option<&str>, _>("lock_file")?;
        let has_live_owner = lock_file.is_some_and(|file| !holder_is_dead(file.as_ref()));
        let figure = |name| row.try_get::<i64, _>(name).map(|figure| figure as u64);
        let reused: [Option<i64>; 4] = row.try_get("reused_usage")?;
        let [input, output, nano_usd, cached] = reused.map(|figure| figure.map(|figure| figure as u64));
        let actions: [Option<i64>; 4] = row.try_get("actions")?;
        let [files, commands, fetches, refusals] = actions.map(|count| count.unwrap_or(0) as u64);
        Ok(Self {
            actions: ActionCounts { files, commands, fetches, refusals },
            code: code_of(row)?,
            sources: crate::RunSources {
                model: row.try_get("model")?,
                outdated_tool: row.try_get("outdated_tool")?,
            },
            reused_usage: Usage::new(input.unwrap_or(0), output.unwrap_or(0))
                .cached(cached.unwrap_or(0))
                .costing(nano_usd),
            first_place: row.try_get::<Option<i32>, _>("first_place")?.map(|place| place as u32),
            status: run_status::shown(
                status_named(row.try_get("status")?),
                has_live_owner,
                row.try_get("is_let_go")?,
            ),
            open: row.try_get("open")?,
            has_live_owner,
            warned: row.try_get("warned")?,
            runs: figure("runs")? as u32,
            usage: Usage::new(figure("input_tokens")?, figure("output_tokens")?)
                .cached(figure("cached_tokens")?)
                .costing(row.try_get::<Option<i64>, _>("nano_usd")?.map(|nano| nano as u64)),
            updated_at: figure("updated_at")?,
        })
    }
}

impl Store {
    /// Up to `limit` rows of a batch that come after the place `after`, in order.
    pub async fn members(
        &self,
        batch: BatchKey,
        which: MemberFilter,
        after: u32,
        limit: u32,
    ) -> Result<Vec<Member>> {
        let query = match which {
            MemberFilter::All => select_members!(""),
            MemberFilter::Open => select_members!("AND open"),
            MemberFilter::Owned => select_members!("AND leased"),
            MemberFilter::UnderWay => {
                select_members!("AND (owner IS NOT NULL OR abandoned OR status = 'running')")
            }
            MemberFilter::Begun => select_members!("AND open AND (head > 0 OR status = 'failed')"),
            MemberFilter::Warned => {
                select_members!("AND (SELECT warned FROM callboard.runs WHERE runs.key = batch_rows.run)")
            }
            MemberFilter::Acted(_) => {
                select_members!(
                    "AND (SELECT actions[$4] > 0 FROM callboard.runs WHERE runs.key = batch_rows.run)"
                )
            }
            MemberFilter::LastBlocked => select_members!(
                "AND run IN (SELECT key FROM callboard.runs JOIN callboard.batch_rows ON run = key
                    WHERE runs.batch = $1 AND status = 'blocked' AND open ORDER BY updated_at DESC LIMIT $3)"
            ),
            MemberFilter::OnePerFileSet => select_members!(
                "AND run IN (SELECT DISTINCT ON (input_files) key FROM callboard.runs
                    JOIN callboard.batch_rows ON run = key WHERE runs.batch = $1 AND input_files IS NOT NULL
                    ORDER BY input_files, updated_at)"
            ),
            MemberFilter::Failed => {
                select_members!("AND (status = 'failed' OR status = 'blocked' AND NOT open)")
            }
        };
        let query = query.bind(batch.0).bind(after as i32).bind(i64::from(limit));
        let query = if let MemberFilter::Acted(kind) = which { query.bind(kind as i32) } else { query };
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// The id, key, status and openness of every run that a batch has had.
    pub async fn runs_of_batch(&self, batch: BatchKey) -> Result<Vec<(String, RunKey, RunStatus, bool)>> {
        let query = sqlx::query_as("SELECT id, key, status, open FROM callboard.runs WHERE batch = $1");
        let rows: Vec<(String, i64, String, bool)> =
            query.bind(batch.0).all(&self.pool).await.map_err(unavailable)?;
        Ok(rows
            .into_iter()
            .map(|(id, key, name, open)| (id, RunKey(key), status_named(&name), open))
            .collect())
    }

    pub async fn tally(&self, batch: BatchKey) -> Result<Vec<Group>> {
        let query = sqlx::query_as(include_str!("../../sql/tally_batch.sql")).bind(batch.0);
        query.all(&self.pool).await.map_err(unavailable)
    }
}
