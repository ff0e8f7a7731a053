//! Commands on their way to a run's owner.

use std::time::Duration;

use callboard_engine::command::Envelope;
use callboard_engine::{NodeId, Result, codec};
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::Instant;

use crate::errors::unavailable;
use crate::pool::Fetch;
use crate::{RunKey, RunRow, Store};

pub(crate) const CHANNEL: &str = "callboard_inbox";
/// What starts the notification that a queue has a new run.
pub(crate) const QUEUED: &str = "queued";

/// Wakes an executor when there may be commands for it.
pub struct InboxListener {
    store: Store,
    executor: String,
    listener: Option<PgListener>,
    last_polled: Instant,
}

/// Why an [`InboxListener`] woke its executor.
#[derive(Clone, Copy, Debug)]
pub enum Notification {
    /// There may be commands for it.
    Commands,
    /// Some queue has a new run.
    Queued,
    /// Someone is watching this stage of its run, or all of them if that is the root.
    Watched(RunKey, NodeId),
}

impl Store {
    /// Leaves a command for the run, and gives its place in the inbox.
    pub async fn post(&self, run: RunKey, envelope: &Envelope) -> Result<i64> {
        let query =
            sqlx::query_scalar(include_str!("../sql/post.sql")).bind(run.0).bind(codec::encode(envelope));
        query.one(&self.pool).await.map_err(unavailable)
    }

    /// The commands for `executor`'s runs. One may come again until its sender has removed it.
    pub async fn collect(&self, executor: &str) -> Result<Vec<(RunKey, Envelope)>> {
        let query = sqlx::query_as(include_str!("../sql/collect.sql")).bind(executor);
        let rows: Vec<(i64, Vec<u8>)> = query.all(&self.pool).await.map_err(unavailable)?;
        // A command in a newer format gets no verdict: its sender sees `max_format`, and takes it back.
        Ok(rows
            .into_iter()
            .filter_map(|(run, frame)| Some((RunKey(run), codec::decode(&frame).ok()?)))
            .collect())
    }

    /// Removes a command that has its verdict.
    pub async fn discard(&self, place: i64) -> Result<()> {
        let query = sqlx::query("DELETE FROM callboard.messages WHERE place = $1").bind(place);
        query.run(&self.pool).await.map(drop).map_err(unavailable)
    }

    /// Removes a command that has no verdict, if `run` is still as it was read.
    pub async fn withdraw(&self, run: &RunRow, place: i64) -> Result<bool> {
        let query = sqlx::query_scalar(include_str!("../sql/withdraw.sql"));
        let query = query.bind(run.key.0).bind(run.epoch).bind(run.head).bind(place);
        query.one(&self.pool).await.map_err(unavailable)
    }

    pub fn inbox_listener(&self, executor: &str) -> InboxListener {
        InboxListener {
            store: self.clone(),
            executor: executor.to_owned(),
            listener: None,
            last_polled: Instant::now(),
        }
    }

    /// Listens on a connection of its own.
    pub(crate) async fn listen(&self, channel: &str) -> sqlx::Result<PgListener> {
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let mut listener = PgListener::connect_with(&pool.connect_lazy_with(self.options())).await?;
        listener.eager_reconnect(false);
        // Behind a pooler, LISTEN would stay on a shared server connection, and nothing would reach us.
        if !self.is_pooled() {
            listener.listen(channel).await?;
        }
        Ok(listener)
    }
}

impl InboxListener {
    /// Waits for the next notification. It gives `Commands` at least once in each `poll`, since a pooler
    /// passes on no notifications.
    pub async fn wait(&mut self, poll: Duration) -> Notification {
        let notification = self.next(poll).await;
        if let Notification::Commands = notification {
            self.last_polled = Instant::now();
        }
        notification
    }

    async fn next(&mut self, poll: Duration) -> Notification {
        let deadline = self.last_polled + poll;
        if self.listener.is_none() && !self.store.is_pooled() {
            // Commands posted before LISTEN sent us no notification, so have the caller check the inbox once.
            let listening = tokio::time::timeout(poll * 5, self.store.listen(CHANNEL));
            self.listener = listening.await.ok().and_then(Result::ok);
            if self.listener.is_some() {
                return Notification::Commands;
            }
        }
        while let Some(listener) = self.listener.as_mut().filter(|_| Instant::now() < deadline) {
            match tokio::time::timeout_at(deadline, listener.try_recv()).await {
                Ok(Ok(Some(notice))) if notice.payload() == QUEUED => return Notification::Queued,
                Ok(Ok(Some(notice))) => match notice.payload().strip_prefix(&self.executor) {
                    Some(rest) => return watched(rest).unwrap_or(Notification::Commands),
                    None => continue,
                },
                Ok(Ok(None) | Err(_)) => self.listener = None,
                Err(_) => break,
            }
        }
        tokio::time::sleep_until(deadline).await;
        Notification::Commands
    }
}

/// Reads what `watch.sql` puts after the owner's id.
fn watched(text: &str) -> Option<Notification> {
    let (run, stage) = text.trim_start().split_once(' ')?;
    Some(Notification::Watched(RunKey(run.parse().ok()?), NodeId(stage.parse().ok()?)))
}
