//! Handing a queue's runs to its workers.

use std::path::Path;

use callboard_engine::{Error, Result, codec};
use sqlx::FromRow;
use sqlx::postgres::PgRow;

use crate::errors::unavailable;
use crate::lock_file::holder_is_dead;
use crate::owner::Owner;
use crate::parameters::bigint;
use crate::pool::Fetch;
use crate::{Registration, RunKey, RunRow, Store, inbox, is_refusal};

const RESERVE: &str = concat!(include_str!("../sql/reservable.sql"), include_str!("../sql/reserve.sql"));
const LIST_RESERVABLE: &str = concat!(
    include_str!("../sql/reservable.sql"),
    "SELECT key, id FROM callboard.runs WHERE key IN (SELECT key FROM orphaned UNION ALL SELECT key FROM waiting)"
);

/// A run whose row Postgres will not let a worker change.
#[derive(Debug)]
pub struct Unreservable {
    pub key: RunKey,
    pub id: String,
    pub error: Error,
}

/// What a worker asks of its queue.
#[derive(Clone, Debug)]
pub struct ClaimRequest<'a> {
    pub queue: &'a str,
    pub workflows: &'a [String],
    pub room: usize,
    /// The runs that it has, or does not want for now.
    pub except: Vec<RunKey>,
    /// Whether it may take runs whose lease has expired. After an outage it may not until it has reached Postgres
    /// for a whole lease, so that live workers have had time to renew theirs.
    pub trusts_expired_leases: bool,
}

/// The runs of a queue that have one status.
#[derive(Debug)]
pub struct Backlog {
    pub status: String,
    pub runs: i64,
    /// How long ago the stalest of them changed.
    pub seconds: f64,
}

impl Store {
    /// Takes runs for `worker`, oldest first. Each must then be [claimed](Self::claim) or given back.
    pub async fn reserve(
        &self,
        worker: &Registration,
        demand: ClaimRequest<'_>,
    ) -> Result<(Vec<RunRow>, Vec<Unreservable>)> {
        let (mut rows, mut refused) = (Vec::<RunRow>::new(), Vec::new());
        match self.ask_queue(RESERVE, worker, &demand).await {
            // One run may be to blame, so each is taken alone.
            Err(error) if is_refusal(&error) => {
                let runs: Vec<(i64, String)> = self.ask_queue(LIST_RESERVABLE, worker, &demand).await?;
                for (key, id) in runs.iter().cloned() {
                    let mut alone = ClaimRequest { room: 1, ..demand.clone() };
                    alone.except.extend(runs.iter().filter(|run| run.0 != key).map(|run| RunKey(run.0)));
                    alone.except.extend(rows.iter().map(|row| row.key));
                    match self.ask_queue::<RunRow>(RESERVE, worker, &alone).await {
                        Err(error) if is_refusal(&error) => {
                            refused.push(Unreservable { key: RunKey(key), id, error })
                        }
                        taken => rows.extend(taken?),
                    }
                }
            }
            taken => rows = taken?,
        }
        rows.sort_by_key(|row| row.key);
        rows.iter_mut().for_each(|row| row.owner = Owner::Reserved { id: worker.id.clone() });
        Ok((rows, refused))
    }

    async fn ask_queue<T>(
        &self,
        sql: &'static str,
        worker: &Registration,
        demand: &ClaimRequest<'_>,
    ) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, PgRow> + Send + 'static,
    {
        let owners = sqlx::query_as(
            "SELECT id, lock_file FROM callboard.executors
            WHERE id IN (SELECT owner FROM callboard.runs WHERE queue = $1 AND owner IS NOT NULL)",
        );
        let owners: Vec<(String, String)> =
            owners.bind(demand.queue).all(&self.pool).await.map_err(unavailable)?;
        let dead = owners.into_iter().filter(|(_, lock_file)| holder_is_dead(Path::new(lock_file)));
        let query = sqlx::query_as(sql)
            .bind(demand.queue)
            .bind(&worker.id)
            .bind(demand.workflows)
            .bind(i16::from(codec::FORMAT))
            .bind(demand.except.iter().map(|key| key.0).collect::<Vec<_>>())
            .bind(bigint(demand.room))
            .bind(dead.map(|(id, _)| id).collect::<Vec<_>>())
            .bind(demand.trusts_expired_leases);
        query.all(&self.pool).await.map_err(unavailable)
    }

    /// Puts a run back in line that was marked as failed only because it could not be read.
    pub async fn requeue_repaired(&self, run: &RunRow) -> Result<()> {
        let query = "UPDATE callboard.runs SET status = 'pending', updated_at = now()
            WHERE key = $1 AND epoch = $2 AND status = 'failed'";
        sqlx::query(query).bind(run.key.0).bind(run.epoch).run(&self.pool).await.map_err(unavailable)?;
        self.wake_workers().await;
        Ok(())
    }

    /// Tells idle workers to look at their queues. They also look unasked, so a failure costs only time.
    pub async fn wake_workers(&self) {
        let query = sqlx::query("SELECT pg_notify($1, $2) IS NULL").bind(inbox::CHANNEL).bind(inbox::QUEUED);
        if let Err(error) = query.run(&self.pool).await {
            tracing::debug!("the workers were not woken: {error}");
        }
    }

    /// Says which runs `worker` takes.
    pub async fn advertise(&self, worker: &Registration, queue: &str, workflows: &[String]) -> Result<()> {
        let query = sqlx::query("UPDATE callboard.executors SET serves = $2, workflows = $3 WHERE id = $1");
        let query = query.bind(&worker.id).bind(queue).bind(workflows);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// The workflows that each live worker of `queue` takes.
    pub async fn workers_of(&self, queue: &str) -> Result<Vec<Vec<String>>> {
        let query = sqlx::query_as(
            "SELECT lock_file, workflows FROM callboard.executors
            WHERE serves = $1 AND lease_until > clock_timestamp()",
        );
        let workers: Vec<(String, Vec<String>)> =
            query.bind(queue).all(&self.pool).await.map_err(unavailable)?;
        let live = workers.into_iter().filter(|(lock_file, _)| !holder_is_dead(Path::new(lock_file)));
        Ok(live.map(|(_, workflows)| workflows).collect())
    }

    /// The runs of `queue`, by status.
    pub async fn backlog(&self, queue: &str) -> Result<Vec<Backlog>> {
        let query = sqlx::query_as(include_str!("../sql/backlog.sql"));
        let groups = query.bind(queue).all(&self.pool).await.map_err(unavailable)?;
        Ok(groups.into_iter().map(|(status, runs, seconds)| Backlog { status, runs, seconds }).collect())
    }
}
