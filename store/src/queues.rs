//! Handing a queue's runs to its workers.

use std::path::Path;

use callboard_engine::{Result, codec};

use crate::connection::unavailable;
use crate::executors::holder_is_dead;
use crate::pool::Fetch;
use crate::{Registration, RunKey, RunRow, Store, bigint, inbox};

/// What starts the notification that a queue has a new run.
pub(crate) const QUEUED: &str = "queued";

/// What a worker asks of its queue.
#[derive(Debug)]
pub struct Demand<'a> {
    pub queue: &'a str,
    pub workflows: &'a [String],
    pub room: usize,
    /// The runs that it has, or does not want for now.
    pub except: Vec<RunKey>,
    /// Whether it has been in touch for a whole lease, so that others have had time to renew theirs.
    pub believes_expiry: bool,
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
    pub async fn reserve(&self, worker: &Registration, demand: Demand<'_>) -> Result<Vec<RunRow>> {
        let owners = sqlx::query_as(
            "SELECT id, lock_file FROM callboard.executors
            WHERE id IN (SELECT owner FROM callboard.runs WHERE queue = $1 AND owner IS NOT NULL)",
        );
        let owners: Vec<(String, String)> =
            owners.bind(demand.queue).all(&self.pool).await.map_err(unavailable)?;
        let dead = owners.into_iter().filter(|(_, lock_file)| holder_is_dead(Path::new(lock_file)));
        let query = sqlx::query_as(include_str!("../sql/reserve.sql"))
            .bind(demand.queue)
            .bind(&worker.id)
            .bind(demand.workflows)
            .bind(i16::from(codec::FORMAT))
            .bind(demand.except.iter().map(|key| key.0).collect::<Vec<_>>())
            .bind(bigint(demand.room))
            .bind(dead.map(|(id, _)| id).collect::<Vec<_>>())
            .bind(demand.believes_expiry);
        let mut rows: Vec<RunRow> = query.all(&self.pool).await.map_err(unavailable)?;
        rows.sort_by_key(|row| row.key);
        rows.iter_mut().for_each(|row| row.dead_owner = Some(worker.id.clone()));
        Ok(rows)
    }

    /// Tells idle workers to look at their queues. They also look unasked, so a failure costs only time.
    pub async fn wake_workers(&self) {
        let query = sqlx::query("SELECT pg_notify($1, $2) IS NULL").bind(inbox::CHANNEL).bind(QUEUED);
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
