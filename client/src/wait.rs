//! Waiting for a run to stop, whichever process has it.

use std::time::Duration;

use callboard_engine::{NodeId, Result, RunStatus};
use callboard_sdk::runtime::now;
use callboard_store::RunRow;

use crate::Run;
use crate::backoff::Backoff;
use crate::client::Client;
use crate::notices::Notifier;

const LONGEST_GAP: Duration = Duration::from_millis(200);

/// Whether a process or a queue will carry the run on.
pub(crate) fn goes_on(row: &RunRow) -> bool {
    row.live_owner.is_some()
        || (row.queue.is_some() && matches!(row.status, RunStatus::Pending | RunStatus::Running))
}

impl Client {
    /// Waits until the run has ended or is blocked, or has stopped with nothing to carry it on.
    pub async fn wait(&self, run: &str) -> Result<Run> {
        if let Some(batch) = self.store().await?.find_batch(run).await? {
            return self.wait_for_batch(batch).await;
        }
        match self.locate(run).await? {
            (row, NodeId::ROOT) => self.wait_for_root(row).await,
            _ => self.wait_for_child(run).await,
        }
    }

    async fn wait_for_root(&self, mut row: RunRow) -> Result<Run> {
        let (store, mut backoff) = (self.store().await?, Backoff::up_to(LONGEST_GAP));
        while goes_on(&row) {
            row = backoff.then(store.refresh(&row)).await?.unwrap_or(row);
        }
        // Its owner may have died before it sent them.
        if let Some(notifier) = Notifier::new(self.settings(), store) {
            notifier.deliver(row.key).await;
        }
        Ok(Run::of(&store.load(&row).await?, None, now()))
    }

    /// Only its root's journal tells that a child run has ended.
    async fn wait_for_child(&self, run: &str) -> Result<Run> {
        let (mut watch, mut backoff) = (self.watch(run).await?, Backoff::up_to(LONGEST_GAP));
        while watch.child_goes_on() {
            backoff.then(watch.refresh()).await?;
        }
        Ok(watch.run())
    }
}
