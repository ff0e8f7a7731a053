//! Locks between processes, which end with their holder.

use callboard_engine::{NodeId, Result};
use sqlx::{Connection, PgConnection};

use crate::errors::unavailable;
use crate::{RunKey, Store};

/// An open transaction on a connection of its own, so that it also holds behind a pooler.
pub struct Lock(PgConnection);

impl Store {
    /// Waits for the lock on a stage's chat, or on a run's notices if `stage` is the root.
    pub async fn lock(&self, run: RunKey, stage: NodeId) -> Result<Lock> {
        let mut connection = self.begin().await?;
        let query = sqlx::query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))");
        query
            .bind(format!("callboard {} {stage}", run.0))
            .execute(&mut connection)
            .await
            .map_err(unavailable)?;
        Ok(Lock(connection))
    }
}

impl Lock {
    /// Lets go. Dropping it does so too, but leaves a complaint in the server's log.
    pub async fn release(self) {
        let _ = self.0.close().await;
    }
}
