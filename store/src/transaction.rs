//! Changes that take many statements, as a batch or a fork does. All are saved, or none.

use std::collections::HashMap;
use std::time::Duration;

use callboard_engine::Result;
use callboard_engine::machine::Summary;
use sqlx::{Connection, PgConnection};

use crate::parameters::{column, totals};
use crate::pool::timed;
use crate::{Admission, BatchKey, FrameRow, RunKey, Store};

/// Long, since one statement may move a million rows, or wait for another that does.
pub(crate) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(600);

/// An open transaction, on a connection of its own. Dropping it saves nothing.
pub struct Transaction(pub(crate) PgConnection);

impl Store {
    pub async fn transaction(&self) -> Result<Transaction> {
        self.begin().await.map(Transaction)
    }
}

impl Transaction {
    /// Creates runs, as rows of `batch` if there is one. A run whose id is taken gets no key.
    pub async fn admit(
        &mut self,
        runs: &[Admission],
        batch: Option<BatchKey>,
    ) -> Result<Vec<Option<RunKey>>> {
        let query = crate::journal::admission(runs, batch);
        let keys: HashMap<_, _> =
            timed(STATEMENT_TIMEOUT, query.fetch_all(&mut self.0)).await?.into_iter().collect();
        Ok(column(runs, |run| keys.get(&run.uid).copied().map(RunKey)))
    }

    /// Adds frames to a run created in this transaction.
    pub async fn write(&mut self, run: RunKey, rows: &[FrameRow]) -> Result<()> {
        let query = "INSERT INTO callboard.journal (run, stream, seq, frame)
            SELECT $1, * FROM unnest($2::integer[], $3::bigint[], $4::bytea[])";
        let query = sqlx::query(query)
            .bind(run.0)
            .bind(column(rows, |row| row.stream.0 as i32))
            .bind(column(rows, |row| row.seq))
            .bind(column(rows, |row| row.frame.as_slice()));
        timed(STATEMENT_TIMEOUT, query.execute(&mut self.0)).await.map(drop)
    }

    /// Says how far the journal of a run created in this transaction goes.
    pub async fn set_head(&mut self, run: RunKey, head: i64, summary: &Summary) -> Result<()> {
        let query = "UPDATE callboard.runs
            SET head = $2, nodes = ($3::bigint[])[1], completed = $3[2], failed = $3[3], reused_usage = $4,
                min_format = (SELECT max(get_byte(substring(frame FOR 1), 0)) FROM callboard.journal WHERE run = $1)
            WHERE key = $1";
        let query = sqlx::query(query).bind(run.0).bind(head);
        let [.., input, output, nano_usd, cached] =
            totals(&Summary { usage: summary.reused_usage, ..*summary });
        let query = query.bind(totals(summary)).bind([input, output, nano_usd, cached]);
        timed(STATEMENT_TIMEOUT, query.execute(&mut self.0)).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<()> {
        timed(STATEMENT_TIMEOUT, sqlx::raw_sql("COMMIT").execute(&mut self.0)).await?;
        let _ = self.0.close().await;
        Ok(())
    }
}
