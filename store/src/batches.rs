//! Batches: which runs are the rows of a file, and which process starts them.

use callboard_engine::event::Launch;
use callboard_engine::message::Usage;
use callboard_engine::{Json, Result, RunStatus, codec};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use crate::connection::unavailable;
use crate::executors::holder_is_dead;
use crate::journal::column;
use crate::pool::Fetch;
use crate::runs::Ownership;
use crate::{Draft, Lease, RunKey, RunRow, Store};

/// The rows from which a batch does not wait for autovacuum to tell the planner of it.
const LARGE: usize = 2000;

/// A query for [`BatchRow`]s.
macro_rules! select_batches {
    ($rest:literal) => {
        sqlx::query_as::<_, BatchRow>(concat!(include_str!("../sql/select_batches.sql"), $rest))
    };
}

/// A query for the [`Member`]s of batch `$1` after the place `$2`, at most `$3` of them.
macro_rules! select_members {
    ($condition:literal) => {
        sqlx::query_as::<_, Member>(concat!(
            "SELECT place, number, others, run_row.* FROM callboard.batch_rows, LATERAL (",
            include_str!("../sql/select_runs.sql"),
            " WHERE runs.key = batch_rows.run OFFSET 0) AS run_row WHERE batch_rows.batch = $1 AND place > $2 ",
            $condition,
            " ORDER BY place LIMIT $3"
        ))
    };
}

/// A batch's number in this database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BatchKey(pub i64);

/// What a batch's runs share, and how they are started.
#[derive(Clone, Debug)]
pub struct BatchTerms {
    /// Its id, workflow, shared inputs and options.
    pub launch: Launch,
    /// The most rows in flight, if that was given.
    pub jobs: Option<u32>,
    /// The rows of its file, of which it may hold only the first.
    pub file_rows: u32,
    /// A hash of the rows that it holds.
    pub fingerprint: String,
}

/// What a batch was last told to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    Run,
    /// Start no row.
    Pause,
    /// Quit the rows in flight, and let go.
    Quit,
    /// Start no row, and let go once those in flight have ended.
    Cancel,
}

#[derive(Clone, Debug)]
pub struct BatchRow {
    pub key: BatchKey,
    pub terms: BatchTerms,
    pub directive: Directive,
    /// Whether its owner has acted on the directive.
    pub heeded: bool,
    /// Whether a queue's workers may start its rows.
    pub is_served: bool,
    pub created_at: u64,
    /// The time in which any row has been running, unless they count against a budget of another name.
    pub elapsed_ms: Option<u64>,
    /// The executor that last took it, unless that has let go. It may have died since.
    pub owner: Option<String>,
    /// That executor's name, if it is alive.
    pub live_owner: Option<String>,
    dead_owner: Option<String>,
}

/// A run as a row of its batch.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its place in the batch, from 1.
    pub place: u32,
    pub listing: Listing,
    pub run: RunRow,
}

/// What the file says of a row, apart from its inputs.
#[derive(Clone, Debug)]
pub struct Listing {
    pub number: u32,
    /// Its cells that are no inputs.
    pub others: Option<Json>,
}

/// Which of a batch's rows to read.
#[derive(Clone, Copy, Debug)]
pub enum Which {
    All,
    Open,
    Owned,
    /// Owned, or left running: by a crash, or by a worker because they wait for an answer.
    UnderWay,
    /// Open, with more in their journals than a launch.
    Begun,
    Failed,
}

/// Runs of a batch that stand alike.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// The place of the first, or nothing if their rows have left the file.
    pub first_place: Option<u32>,
    /// As people see it.
    pub status: RunStatus,
    pub open: bool,
    pub has_live_owner: bool,
    pub runs: u32,
    pub usage: Usage,
    pub updated_at: u64,
}

impl Directive {
    const ALL: [Self; 4] = [Self::Run, Self::Pause, Self::Quit, Self::Cancel];

    fn as_str(self) -> &'static str {
        ["run", "pause", "quit", "cancel"][self as usize]
    }
}

fn undecodable(error: callboard_engine::Error) -> sqlx::Error {
    sqlx::Error::Decode(error.into())
}

impl FromRow<'_, PgRow> for BatchRow {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let (Ownership { live_owner, dead_owner }, directive) =
            (Ownership::of(row)?, row.try_get::<&str, _>("directive")?);
        Ok(Self {
            key: BatchKey(row.try_get("key")?),
            terms: BatchTerms {
                launch: codec::decode(row.try_get("launch")?).map_err(undecodable)?,
                jobs: row.try_get::<Option<i64>, _>("jobs")?.map(|jobs| jobs as u32),
                file_rows: row.try_get::<i32, _>("file_rows")? as u32,
                fingerprint: row.try_get("fingerprint")?,
            },
            directive: Directive::ALL
                .into_iter()
                .find(|one| one.as_str() == directive)
                .unwrap_or(Directive::Pause),
            heeded: row.try_get("heeded")?,
            is_served: row.try_get("is_served")?,
            created_at: row.try_get::<i64, _>("created_at")? as u64,
            elapsed_ms: row.try_get::<Option<i64>, _>("elapsed_ms")?.map(|ms| ms as u64),
            owner: row.try_get("owner")?,
            live_owner,
            dead_owner,
        })
    }
}

impl FromRow<'_, PgRow> for Member {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let others = row.try_get::<Option<&[u8]>, _>("others")?.map(codec::decode).transpose();
        let listing =
            Listing { number: row.try_get::<i32, _>("number")? as u32, others: others.map_err(undecodable)? };
        Ok(Self { place: row.try_get::<i32, _>("place")? as u32, listing, run: RunRow::from_row(row)? })
    }
}

impl FromRow<'_, PgRow> for Group {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let lock_file = row.try_get::<Option<&str>, _>("lock_file")?;
        let has_live_owner = lock_file.is_some_and(|file| !holder_is_dead(file.as_ref()));
        let is_attended = has_live_owner || row.try_get("is_let_go")?;
        let figure = |name| row.try_get::<i64, _>(name).map(|figure| figure as u64);
        Ok(Self {
            first_place: row.try_get::<Option<i32>, _>("first_place")?.map(|place| place as u32),
            status: match RunStatus::named(row.try_get("status")?) {
                Some(RunStatus::Running) if !is_attended => RunStatus::Crashed,
                status => status.unwrap_or(RunStatus::Blocked),
            },
            open: row.try_get("open")?,
            has_live_owner,
            runs: figure("runs")? as u32,
            usage: Usage::new(figure("input_tokens")?, figure("output_tokens")?)
                .costing(row.try_get::<Option<i64>, _>("nano_usd")?.map(|nano| nano as u64)),
            updated_at: figure("updated_at")?,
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

    /// Up to `limit` batches, newest first.
    pub async fn list_batches(&self, limit: usize) -> Result<Vec<BatchRow>> {
        let query =
            select_batches!("ORDER BY key DESC LIMIT $1").bind(i64::try_from(limit).unwrap_or(i64::MAX));
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// Up to `limit` rows of a batch that come after the place `after`, in order.
    pub async fn members(
        &self,
        batch: BatchKey,
        which: Which,
        after: u32,
        limit: u32,
    ) -> Result<Vec<Member>> {
        let query = match which {
            Which::All => select_members!(""),
            Which::Open => select_members!("AND open"),
            Which::Owned => select_members!("AND leased"),
            Which::UnderWay => select_members!("AND (owner IS NOT NULL OR status = 'running')"),
            Which::Begun => select_members!("AND open AND head > 0"),
            Which::Failed => select_members!("AND (status = 'failed' OR status = 'blocked' AND NOT open)"),
        };
        let query = query.bind(batch.0).bind(after as i32).bind(i64::from(limit));
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// The id, key, status and openness of every run that a batch has had.
    pub async fn runs_of_batch(&self, batch: BatchKey) -> Result<Vec<(String, RunKey, RunStatus, bool)>> {
        let query = sqlx::query_as("SELECT id, key, status, open FROM callboard.runs WHERE batch = $1");
        let rows: Vec<(String, i64, String, bool)> =
            query.bind(batch.0).all(&self.pool).await.map_err(unavailable)?;
        let status = |name: String| RunStatus::named(&name).unwrap_or(RunStatus::Blocked);
        Ok(rows.into_iter().map(|(id, key, name, open)| (id, RunKey(key), status(name), open)).collect())
    }

    pub async fn tally(&self, batch: BatchKey) -> Result<Vec<Group>> {
        let query = sqlx::query_as(include_str!("../sql/tally_batch.sql")).bind(batch.0);
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// Tells a batch's owner, now or to come, what to do.
    pub async fn direct(&self, batch: BatchKey, directive: Directive) -> Result<()> {
        let query = sqlx::query("UPDATE callboard.batches SET directive = $2, heeded = false WHERE key = $1");
        query.bind(batch.0).bind(directive.as_str()).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Says that `owner` has acted on `directive`, unless another has come since.
    pub async fn heed(&self, batch: BatchKey, owner: &str, directive: Directive) -> Result<()> {
        let query =
            "UPDATE callboard.batches SET heeded = true WHERE key = $1 AND owner = $2 AND directive = $3";
        let query = sqlx::query(query).bind(batch.0).bind(owner).bind(directive.as_str());
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Changes what the rows that are yet to start are given.
    pub async fn amend_batch(&self, batch: BatchKey, launch: &Launch) -> Result<()> {
        let query = sqlx::query("UPDATE callboard.batches SET launch = $2 WHERE key = $1").bind(batch.0);
        query.bind(codec::encode(launch)).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Keeps workers from starting the batch's rows until the run that was blocked under `lease` is claimed.
    pub async fn hold_batch_for(&self, batch: BatchKey, lease: Lease) -> Result<()> {
        let query =
            sqlx::query("UPDATE callboard.batches SET stuck_on = $2, stuck_epoch = $3 WHERE key = $1");
        let query = query.bind(batch.0).bind(lease.key.0).bind(lease.epoch);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    pub async fn release_batch(&self, batch: BatchKey, owner: &str) -> Result<()> {
        let query = sqlx::query("UPDATE callboard.batches SET owner = NULL WHERE key = $1 AND owner = $2");
        query.bind(batch.0).bind(owner).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Undoes the claim that saved `launch`, but no later one by the same owner: each has its own time.
    pub async fn abandon_batch(&self, batch: BatchKey, owner: &str, launch: &Launch) -> Result<()> {
        let query = "UPDATE callboard.batches SET owner = NULL WHERE key = $1 AND owner = $2 AND launch = $3";
        let query = sqlx::query(query).bind(batch.0).bind(owner).bind(codec::encode(launch));
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Ends the rows that nothing has touched, each with `frame`.
    pub async fn cancel_unstarted(&self, batch: BatchKey, frame: &[u8]) -> Result<()> {
        let query = sqlx::query(include_str!("../sql/cancel_unstarted.sql")).bind(batch.0).bind(frame);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }
}

impl Draft {
    /// Creates the batch that was read as `seen`, or changes its terms, for `owner` or for a queue. It
    /// gives nothing if the batch has a live owner, or its id is taken by something else.
    pub async fn claim_batch(
        &mut self,
        terms: &BatchTerms,
        seen: Option<&BatchRow>,
        owner: Option<&str>,
    ) -> Result<Option<BatchKey>> {
        let query = sqlx::query_scalar(include_str!("../sql/claim_batch.sql"))
            .bind(&terms.launch.id)
            .bind(&terms.launch.workflow)
            .bind(codec::encode(&terms.launch))
            .bind(terms.jobs.map(i64::from))
            .bind(terms.file_rows as i32)
            .bind(&terms.fingerprint)
            .bind(&terms.launch.options.queue)
            .bind(owner)
            .bind(seen.and_then(|seen| seen.dead_owner.as_deref()));
        Ok(query.fetch_optional(&mut self.0).await.map_err(unavailable)?.map(BatchKey))
    }

    /// Leaves the rows that a batch now lists to the workers of `queue`, and no others. It gives the ids of
    /// the others that a worker still has.
    pub async fn enqueue(&mut self, batch: BatchKey, queue: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(include_str!("../sql/enqueue_batch.sql")).bind(batch.0).bind(queue);
        query.fetch_all(&mut self.0).await.map_err(unavailable)
    }

    /// Makes `rows` the rows of a batch, in this order. Its other runs stay, and are not started.
    pub async fn list(&mut self, batch: BatchKey, rows: &[(RunKey, Listing)]) -> Result<()> {
        let clear = sqlx::query("DELETE FROM callboard.batch_rows WHERE batch = $1").bind(batch.0);
        clear.execute(&mut self.0).await.map_err(unavailable)?;
        const AT_ONCE: usize = 5000;
        for (rows, before) in rows.chunks(AT_ONCE).zip((0..).step_by(AT_ONCE)) {
            let query = "INSERT INTO callboard.batch_rows (batch, place, run, number, others)
                SELECT $1, $2 + place, run, number, others
                FROM unnest($3::bigint[], $4::integer[], $5::bytea[]) WITH ORDINALITY AS rows (run, number, others, place)";
            let query = sqlx::query(query)
                .bind(batch.0)
                .bind::<i32>(before)
                .bind(column(rows, |(run, _)| run.0))
                .bind(column(rows, |(_, listing)| listing.number as i32))
                .bind(column(rows, |(_, listing)| listing.others.as_ref().map(codec::encode)));
            query.execute(&mut self.0).await.map_err(unavailable)?;
        }
        // Workers keep plans from when the tables were small, and those would scan every run for each claim.
        if rows.len() >= LARGE {
            let analyze = sqlx::raw_sql("ANALYZE (SKIP_LOCKED) callboard.runs, callboard.batch_rows");
            analyze.execute(&mut self.0).await.map_err(unavailable)?;
        }
        Ok(())
    }
}
