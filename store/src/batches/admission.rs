//! Creating a batch, or changing its terms and its rows.

use callboard_engine::{Result, codec};

use crate::parameters::column;
use crate::pool::timed;
use crate::transaction::STATEMENT_TIMEOUT;
use crate::{BatchKey, BatchRow, BatchTerms, RowInfo, RunKey, Transaction};

/// A batch of this many rows runs ANALYZE itself, as autovacuum would update the planner's statistics too late.
const LARGE: usize = 2000;

impl Transaction {
    /// Creates the batch that was read as `seen`, or changes its terms, for `owner` or for a queue. It
    /// gives nothing if the batch has a live owner, has been deleted, or its id is taken by something else.
    pub async fn claim_batch(
        &mut self,
        terms: &BatchTerms,
        seen: Option<&BatchRow>,
        owner: Option<&str>,
    ) -> Result<Option<BatchKey>> {
        if let Some(seen) = seen {
            let lock = sqlx::query("SELECT FROM callboard.batches WHERE key = $1 FOR NO KEY UPDATE");
            if timed(STATEMENT_TIMEOUT, lock.bind(seen.key.0).fetch_optional(&mut self.0)).await?.is_none() {
                return Ok(None);
            }
        }
        let query = sqlx::query_scalar(include_str!("../../sql/claim_batch.sql"))
            .bind(&terms.launch.id)
            .bind(&terms.launch.workflow)
            .bind(codec::encode(&terms.launch))
            .bind(terms.jobs.map(i64::from))
            .bind(terms.file_rows as i32)
            .bind(&terms.fingerprint)
            .bind(&terms.launch.options.queue)
            .bind(owner)
            .bind(seen.and_then(|seen| seen.owner.void_lease()))
            .bind(crate::parameters::text(&terms.launch.cwd))
            .bind(terms.code.as_ref().map(codec::encode))
            .bind(&terms.edited_file);
        Ok(timed(STATEMENT_TIMEOUT, query.fetch_optional(&mut self.0)).await?.map(BatchKey))
    }

    /// Leaves the rows that a batch now lists to the workers of `queue`, and no others. It gives the ids of
    /// the others that a worker still has.
    pub async fn enqueue(&mut self, batch: BatchKey, queue: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(include_str!("../../sql/enqueue_batch.sql")).bind(batch.0).bind(queue);
        timed(STATEMENT_TIMEOUT, query.fetch_all(&mut self.0)).await
    }

    /// Makes `rows` the rows of a batch, in this order. Its other runs stay, and are not started.
    pub async fn list(&mut self, batch: BatchKey, rows: &[(RunKey, RowInfo)]) -> Result<()> {
        let clear = sqlx::query("DELETE FROM callboard.batch_rows WHERE batch = $1").bind(batch.0);
        timed(STATEMENT_TIMEOUT, clear.execute(&mut self.0)).await?;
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
            timed(STATEMENT_TIMEOUT, query.execute(&mut self.0)).await?;
        }
        // Workers keep plans from when the tables were small, and those would scan every run for each claim.
        if rows.len() >= LARGE {
            let analyze = sqlx::raw_sql("ANALYZE (SKIP_LOCKED) callboard.runs, callboard.batch_rows");
            timed(STATEMENT_TIMEOUT, analyze.execute(&mut self.0)).await?;
        }
        Ok(())
    }
}
