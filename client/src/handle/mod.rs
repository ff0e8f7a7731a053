//! A run that has been launched or resumed.

mod batch;

use std::sync::Arc;

pub(crate) use batch::OwnedBatch;
use callboard_actors::{Executor, RootRef, RunStart, inspect};
use callboard_engine::{Code, Error, Raise, Result};
use futures::FutureExt;
use futures::future::Shared;
use tokio::sync::oneshot;

use crate::Run;
use crate::client::Client;

/// A run that has been launched or resumed. Dropping the handle does not stop it.
#[derive(Clone)]
pub struct RunHandle {
    pub(crate) client: Client,
    id: String,
    own: Option<(RootRef, RunExit)>,
    batch: Option<Arc<OwnedBatch>>,
}

/// What becomes of a run when its root stops.
type RunExit = Shared<oneshot::Receiver<Result<Run>>>;

impl RunHandle {
    pub(crate) fn own(client: &Client, executor: &Arc<Executor>, start: RunStart) -> Self {
        let id = start.place.id.clone();
        let (root, finished) = client.start_run(executor, start);
        Self { own: Some((root, finished.shared())), ..Self::remote(client, id) }
    }

    async fn exit(&self, exit: &RunExit) -> Result<Run> {
        exit.clone().await.unwrap_or_else(|_| {
            let error =
                Error::new(Code::ExecutorClosed, format!("the client was closed during run {}", self.id));
            Err(error.with_help(format!("carry it on with `callboard resume {}`", self.id)))
        })
    }

    pub(crate) fn remote(client: &Client, id: String) -> Self {
        Self { client: client.clone(), id, own: None, batch: None }
    }

    pub(crate) fn of_batch(client: &Client, id: String, batch: Arc<OwnedBatch>) -> Self {
        Self { batch: Some(batch), ..Self::remote(client, id) }
    }

    /// The run's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether this process runs it. If not, it had already ended or has another owner.
    pub fn runs_here(&self) -> bool {
        self.own.is_some() || self.batch.is_some()
    }

    /// Waits until the run has ended or been quit.
    pub async fn wait(&self) -> Result<Run> {
        if let Some(batch) = &self.batch {
            batch.ended().await?;
            return self.status().await;
        }
        let Some((_, exit)) = &self.own else { return self.client.wait(&self.id).await };
        self.exit(exit).await
    }

    /// The run as it stands. If it runs here and is no batch, this does not touch the database.
    pub async fn status(&self) -> Result<Run> {
        if let Some(batch) = &self.batch {
            return Ok(batch.with_warnings(self.client.status(&self.id).await?));
        }
        let Some((root, exit)) = &self.own else { return self.client.status(&self.id).await };
        if let Ok(run) = inspect(root, |tree| Run::of(tree, tree.owner.as_deref())).await {
            return Ok(run);
        }
        self.exit(exit).await
    }

    /// Pauses the run and lets go of it, unless it has ended first.
    pub async fn quit(&self) -> Result<Run> {
        if let Some(batch) = &self.batch {
            batch.quit();
            return self.wait().await;
        }
        let Some((root, exit)) = &self.own else { return self.client.quit(&self.id).await };
        self.client.quit_own(root.clone()).await;
        self.exit(exit).await
    }
}

impl std::fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RunHandle").field(&self.id).finish()
    }
}
