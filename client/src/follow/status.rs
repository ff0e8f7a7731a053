//! Following the status of a run, a child run or a batch.

use callboard_engine::Result;

use super::run_cache::RunCache;
use super::subscriber::Topic;
use crate::{Client, Run, RunHandle};

/// Gives what [`Client::status`] would. Every read is a change, since the elapsed time moves on.
pub struct StatusTopic {
    handle: RunHandle,
    /// A run of another process, once it has been read.
    cache: Option<RunCache>,
}

impl StatusTopic {
    /// Follows the run that `run` names.
    pub fn new(client: &Client, run: &str) -> Self {
        Self::of(&RunHandle::remote(client, run.to_owned()))
    }

    /// Follows a handle's run, without the database if it runs in this process.
    pub fn of(handle: &RunHandle) -> Self {
        Self { handle: handle.clone(), cache: None }
    }
}

impl Topic for StatusTopic {
    type Change = Run;

    async fn read(&mut self) -> Result<Option<Run>> {
        let (client, id) = (&self.handle.client, self.handle.id());
        if self.handle.runs_here() {
            return self.handle.status().await.map(Some);
        }
        let cache = match &mut self.cache {
            Some(cache) => cache.refresh().await.map(|_| cache)?,
            None => match client.store().await?.find_batch(id).await? {
                Some(batch) => return client.batch_status(&batch).await.map(Some),
                None => self.cache.insert(RunCache::open(client, id).await?),
            },
        };
        client.with_worker_warning(cache.run()).await.map(Some)
    }
}
