//! How far each run's notices have been sent.

use callboard_engine::Result;

use crate::errors::unavailable;
use crate::pool::Fetch;
use crate::{Lease, RunKey, RunRow, Store};

impl Store {
    /// Records that `hook` must get the run's notices after the frame `head`. Earlier unsent ones stay due.
    pub async fn subscribe(&self, lease: Lease, hook: &str, head: i64) -> Result<()> {
        let query = "INSERT INTO callboard.notice_subscriptions (run, hook, epoch, sent)
            SELECT key, $2, $3, $4 FROM callboard.runs WHERE key = $1
            ON CONFLICT (run) DO UPDATE SET hook = excluded.hook, epoch = excluded.epoch";
        let query = sqlx::query(query).bind(lease.key.0).bind(hook).bind(lease.epoch).bind(head);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// The run's id and the last frame whose notices were sent, if it is subscribed to `hook`.
    pub async fn subscription(&self, run: RunKey, hook: &str) -> Result<Option<(String, i64)>> {
        let query = "SELECT id, sent FROM callboard.notice_subscriptions JOIN callboard.runs ON key = run
            WHERE run = $1 AND hook = $2";
        sqlx::query_as(query).bind(run.0).bind(hook).optional(&self.pool).await.map_err(unavailable)
    }

    /// The runs that may have unsent notices for `hook`, and have no owner left to send them.
    pub async fn unattended_subscriptions(&self, hook: &str) -> Result<Vec<RunKey>> {
        let query = "SELECT run FROM callboard.notice_subscriptions JOIN callboard.runs ON key = run
            WHERE hook = $1 AND (sent < head OR (owner IS NULL AND NOT abandoned)) AND NOT EXISTS (
                SELECT FROM callboard.executors WHERE executors.id = owner AND lease_until > now())";
        let keys: Vec<i64> =
            sqlx::query_scalar(query).bind(hook).all(&self.pool).await.map_err(unavailable)?;
        Ok(keys.into_iter().map(RunKey).collect())
    }

    /// Notes that the notices up to this frame are sent.
    pub async fn mark_sent(&self, run: RunKey, frame: i64) -> Result<()> {
        let query =
            sqlx::query("UPDATE callboard.notice_subscriptions SET sent = $2 WHERE run = $1 AND sent < $2");
        query.bind(run.0).bind(frame).run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Ends the subscription of a run that has been let go, unless it has changed since it was read.
    pub async fn unsubscribe(&self, run: &RunRow) -> Result<()> {
        let query = "DELETE FROM callboard.notice_subscriptions WHERE run = $1 AND epoch <= $2
            AND EXISTS (SELECT FROM callboard.runs WHERE key = $1 AND head = $3 AND owner IS NULL AND NOT abandoned)";
        let query = sqlx::query(query).bind(run.key.0).bind(run.epoch).bind(run.head);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }
}
