//! Batches: which runs are the rows of a file, and which process starts them.

mod admission;
mod members;

use callboard_engine::event::LaunchRecord;
use callboard_engine::run_status::BatchState;
pub use callboard_engine::run_status::Directive;
use callboard_engine::{Digest, Result, codec};
pub use members::{ActionKind, Group, Member, MemberFilter, RowInfo};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use crate::errors::unavailable;
use crate::keys::BatchKey;
use crate::owner::Owner;
use crate::parameters::bigint;
use crate::pool::Fetch;
use crate::{Lease, Selection, Store};

/// A query for [`BatchRow`]s.
macro_rules! select_batches {
    ($rest:literal) => {
        sqlx::query_as::<_, BatchRow>(concat!(include_str!("../../sql/select_batches.sql"), $rest))
    };
}

/// What a batch's runs share, and how they are started.
#[derive(Clone, Debug)]
pub struct BatchTerms {
    /// Its id, workflow, shared inputs and options.
    pub launch: LaunchRecord,
    /// The most rows in flight, if that was given.
    pub jobs: Option<u32>,
    /// The rows of its file, of which it may hold only the first.
    pub file_rows: u32,
    /// A hash of the rows that it holds.
    pub fingerprint: String,
    /// The version of the workflow that the last command to run it had, if it had one.
    pub code: Option<Digest>,
    /// A file that finished rows had read, and that had been edited by then.
    pub edited_file: Option<String>,
}

#[derive(Clone, Debug)]
pub struct BatchRow {
    pub key: BatchKey,
    pub terms: BatchTerms,
    pub directive: Directive,
    /// Whether its owner has acted on the directive.
    pub acknowledged: bool,
    /// Whether a queue's workers may start its rows.
    pub is_served: bool,
    pub created_at: u64,
    /// The time in which any row has been running, unless they count against a budget of another name.
    pub elapsed_ms: Option<u64>,
    pub owner: Owner,
}

impl BatchRow {
    pub fn state(&self) -> BatchState {
        BatchState {
            directive: self.directive,
            is_claimed: self.owner.id().is_some(),
            has_live_owner: self.owner.is_live(),
            has_queue: self.terms.launch.options.queue.is_some(),
            is_served: self.is_served,
        }
    }
}

fn undecodable(error: callboard_engine::Error) -> sqlx::Error {
    sqlx::Error::Decode(error.into())
}

fn code_of(row: &PgRow) -> sqlx::Result<Option<Digest>> {
    row.try_get::<Option<&[u8]>, _>("code")?.map(codec::decode).transpose().map_err(undecodable)
}

impl FromRow<'_, PgRow> for BatchRow {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let directive: &str = row.try_get("directive")?;
        Ok(Self {
            key: BatchKey(row.try_get("key")?),
            terms: BatchTerms {
                launch: codec::decode(row.try_get("launch_frame")?).map_err(undecodable)?,
                jobs: row.try_get::<Option<i64>, _>("jobs")?.map(|jobs| jobs as u32),
                file_rows: row.try_get::<i32, _>("file_rows")? as u32,
                fingerprint: row.try_get("fingerprint")?,
                code: code_of(row)?,
                edited_file: row.try_get("edited_file")?,
            },
            directive: directive.parse().unwrap_or(Directive::Pause),
            acknowledged: row.try_get("acknowledged")?,
            is_served: row.try_get("is_served")?,
            created_at: row.try_get::<i64, _>("created_at")? as u64,
            elapsed_ms: row.try_get::<Option<i64>, _>("elapsed_ms")?.map(|ms| ms as u64),
            owner: Owner::of(row)?,
        })
    }
}

impl Store {
    pub async fn batch_by_id(&self, id: &str) -> Result<Option<BatchRow>> {
        select_batches!("WHERE batches.id = $1").bind(id).optional(&self.pool).await.map_err(unavailable)
    }

    pub async fn batch_by_key(&self, key: BatchKey) -> Result<Option<BatchRow>> {
        select_batches!("WHERE key = $1").bind(key.0).optional(&self.pool).await.map_err(unavailable)
    }

    /// The batch with this id, or else the only one whose id starts so, if no run outside a batch does.
    pub async fn find_batch(&self, prefix: &str) -> Result<Option<BatchRow>> {
        if callboard_engine::check_run_id(prefix).is_err() {
            return Ok(None);
        }
        let query = select_batches!(
            "WHERE batches.id >= $1 AND batches.id < $1 || '~' AND (batches.id = $1 OR NOT EXISTS (
                SELECT FROM callboard.runs WHERE id >= $1 AND id < $1 || '~' AND batch IS NULL))
            ORDER BY batches.id LIMIT 2"
        );
        let found = query.bind(prefix).all(&self.pool).await.map_err(unavailable)?;
        let is_alone = found.len() == 1;
        Ok(found.into_iter().next().filter(|first| is_alone || first.terms.launch.id == prefix))
    }

    /// Up to `limit` batches, newest first. One that cannot be read is left out, so that it hides no other.
    pub async fn list_batches(&self, selection: &Selection, limit: usize) -> Result<Vec<BatchRow>> {
        let query = concat!(
            include_str!("../../sql/select_batches.sql"),
            "WHERE ($2::text[] IS NULL OR cwd = ANY ($2)) AND ($3::text IS NULL OR workflow = $3)
            ORDER BY key DESC LIMIT $1"
        );
        let query = sqlx::query(query).bind(bigint(limit)).bind(&selection.folders).bind(&selection.workflow);
        let rows = query.all(&self.pool).await.map_err(unavailable)?;
        let read = |row: &PgRow| {
            let id = row.try_get::<&str, _>("id").unwrap_or_default();
            let batch = BatchRow::from_row(row).map_err(unavailable);
            batch.inspect_err(|error| tracing::warn!("the batch {id} is not listed: {error}")).ok()
        };
        Ok(rows.iter().filter_map(read).collect())
    }

    /// Tells a batch's owner, now or to come, what to do.
    pub async fn direct(&self, batch: BatchKey, directive: Directive) -> Result<()> {
        let query =
            sqlx::query("UPDATE callboard.batches SET directive = $2, acknowledged = false WHERE key = $1");
        query.bind(batch.0).bind(directive.as_str()).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Says that `owner` has acted on `directive`, unless another has come since.
    pub async fn acknowledge(&self, batch: BatchKey, owner: &str, directive: Directive) -> Result<()> {
        let query = "UPDATE callboard.batches SET acknowledged = true WHERE key = $1 AND owner = $2 AND directive = $3";
        let query = sqlx::query(query).bind(batch.0).bind(owner).bind(directive.as_str());
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Changes what the rows that are yet to start are given.
    pub async fn amend_batch(&self, batch: BatchKey, launch: &LaunchRecord) -> Result<()> {
        let query =
            sqlx::query("UPDATE callboard.batches SET launch_frame = $2 WHERE key = $1").bind(batch.0);
        query.bind(codec::encode(launch)).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Keeps workers from starting the batch's rows until the run that was blocked under `lease` is claimed.
    pub async fn hold_batch_for(&self, batch: BatchKey, lease: Lease) -> Result<()> {
        let query =
            sqlx::query("UPDATE callboard.batches SET blocked_run = $2, blocked_epoch = $3 WHERE key = $1");
        let query = query.bind(batch.0).bind(lease.key.0).bind(lease.epoch);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    pub async fn release_batch(&self, batch: BatchKey, owner: &str) -> Result<()> {
        let query = sqlx::query("UPDATE callboard.batches SET owner = NULL WHERE key = $1 AND owner = $2");
        query.bind(batch.0).bind(owner).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Undoes the claim that saved `launch`, but no later one by the same owner: each has its own time.
    pub async fn abandon_batch(&self, batch: BatchKey, owner: &str, launch: &LaunchRecord) -> Result<()> {
        let query =
            "UPDATE callboard.batches SET owner = NULL WHERE key = $1 AND owner = $2 AND launch_frame = $3";
        let query = sqlx::query(query).bind(batch.0).bind(owner).bind(codec::encode(launch));
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Ends the rows that nothing has touched, each with `frame`.
    pub async fn cancel_unstarted(&self, batch: BatchKey, frame: &[u8]) -> Result<()> {
        let query = sqlx::query(include_str!("../../sql/cancel_unstarted.sql")).bind(batch.0).bind(frame);
        query.bind(i16::from(codec::FORMAT)).run(&self.pool).await.map(drop).map_err(unavailable)
    }
}
