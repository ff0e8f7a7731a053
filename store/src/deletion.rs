//! Removing runs.

use std::time::Duration;

use callboard_engine::Result;

use crate::errors::unavailable;
use crate::lock_file::holder_is_dead;
use crate::pool::{Fetch, timed};
use crate::transaction::STATEMENT_TIMEOUT;
use crate::{BatchRow, RunRow, Store};

impl Store {
    /// Deletes `run` and all that belongs to it, unless it has changed since it was read.
    pub async fn delete(&self, run: &RunRow) -> Result<bool> {
        let query = sqlx::query_scalar(include_str!("../sql/delete.sql"));
        let query = query.bind(run.key.0).bind(run.epoch).bind(run.head);
        let is_deleted: bool = query.one(&self.pool).await.map_err(unavailable)?;
        if !is_deleted {
            self.check_lost_race(run).await?;
        }
        Ok(is_deleted)
    }

    /// Deletes a batch with its runs and its budget, or else names the live process that has any of them.
    pub async fn delete_batch(&self, batch: &BatchRow) -> Result<Option<String>> {
        let mut transaction = self.transaction().await?;
        let lock = sqlx::query_as(include_str!("../sql/lock_batch.sql")).bind(batch.key.0);
        let owners: Vec<(Option<String>, Option<String>)> =
            timed(STATEMENT_TIMEOUT, lock.fetch_all(&mut transaction.0)).await?;
        let mut leased = owners.into_iter().filter_map(|(name, lock_file)| name.zip(lock_file));
        if let Some((name, _)) = leased.find(|(_, lock_file)| !holder_is_dead(lock_file.as_ref())) {
            return transaction.commit().await.map(|()| Some(name));
        }
        let delete = sqlx::query(include_str!("../sql/delete_batch.sql")).bind(batch.key.0);
        timed(STATEMENT_TIMEOUT, delete.bind(&batch.terms.launch.id).execute(&mut transaction.0)).await?;
        transaction.commit().await.map(|()| None)
    }

    /// The runs and batches that nothing has or has changed for `age`: all, those of `folders`, or `only` this one.
    pub async fn stale(
        &self,
        age: Duration,
        unfinished: bool,
        only: Option<&str>,
        folders: Option<&[String]>,
    ) -> Result<Vec<String>> {
        // Planned for its parameters each time, so that one id is found by its index.
        let query = sqlx::query_scalar(include_str!("../sql/stale.sql")).persistent(false);
        let query = query.bind(age.as_secs_f64()).bind(unfinished).bind(only).bind(folders);
        query.all(&self.pool).await.map_err(unavailable)
    }
}
