//! Waiting for a run or a batch to stop, whichever process has it.

use callboard_engine::{NodeId, Result, run_status};
use callboard_store::RunRow;

use super::cursor::Cursor;
use super::run_cache::RunCache;
use super::subscriber::{PollInterval, Subscriber, Topic};
use crate::Run;
use crate::client::Client;
use crate::notices::Notifier;

impl Client {
    /// Waits until the run has ended or is blocked, or has stopped with nothing to carry it on.
    pub async fn wait(&self, run: &str) -> Result<Run> {
        if let Some(batch) = self.store().await?.find_batch(run).await? {
            return Subscriber::new(BatchEnd(self, batch.terms.launch.id), PollInterval::BATCH_END)
                .next()
                .await;
        }
        match self.locate(run).await? {
            (row, NodeId::ROOT) => self.wait_for_root(row).await,
            _ => self.wait_for_child(run).await,
        }
    }

    async fn wait_for_root(&self, row: RunRow) -> Result<Run> {
        let store = self.store().await?;
        let mut changes = Subscriber::new(Cursor::at_head(store, row), PollInterval::RUN_END);
        while changes.topic.row.is_attended() {
            changes.next().await?;
        }
        let row = changes.topic.row;
        // The run's owner may have died before it sent the run's notices.
        if let Some(notifier) = Notifier::new(self.settings(), store) {
            notifier.deliver(row.key).await;
        }
        Ok(Run::of(&store.load(&row).await?, None))
    }

    /// A child run has no row, so its end shows only in its root's journal.
    async fn wait_for_child(&self, run: &str) -> Result<Run> {
        let mut changes = Subscriber::new(RunCache::open(self, run).await?, PollInterval::RUN_END);
        while changes.topic.is_attended_child() {
            changes.next().await?;
        }
        Ok(changes.topic.run())
    }
}

/// Gives the status of the batch with this id, once nothing is carrying it or any of its rows on.
struct BatchEnd<'a>(&'a Client, String);

impl Topic for BatchEnd<'_> {
    type Change = Run;

    async fn read(&mut self) -> Result<Option<Run>> {
        let batch = self.0.batch(&self.1).await?;
        if batch.owner.is_live() {
            return Ok(None);
        }
        Ok(Some(self.0.batch_status(&batch).await?).filter(|run| !run_status::is_active(run.status)))
    }
}
