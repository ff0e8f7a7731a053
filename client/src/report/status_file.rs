//! Keeps `status.json` in a run's folder, for tools that would rather watch a file than call a command.

use std::sync::Arc;
use std::time::Duration;

use callboard_actors::{RootRef, RunScope, inspect};
use callboard_engine::{Json, Result};
use callboard_sdk::runtime::Runtime;
use callboard_workspace::beneath;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::Run;

const REFRESH_EVERY: Duration = Duration::from_secs(1);

/// The status file of a run that this process owns. Dropping it leaves the file as it is.
pub(crate) struct StatusFile {
    stop: oneshot::Sender<()>,
    refreshing: JoinHandle<()>,
}

impl StatusFile {
    /// Starts refreshing it.
    pub fn keep(root: &RootRef, scope: &Arc<RunScope>, owner: &str) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, refreshing: tokio::spawn(refresh(root.clone(), scope.clone(), owner.into(), stopped)) }
    }

    /// Writes the run as its owner leaves it, after any refresh that is under way.
    pub(crate) async fn close(self, run: &Run) {
        drop(self.stop);
        let _ = self.refreshing.await;
        Self::write(run).await;
    }

    /// Replaces the file in one step, if the run's folder is on this machine. A failure harms no run.
    pub(crate) async fn write(run: &Run) -> bool {
        if !run.dir.is_dir() {
            return false;
        }
        let replace = async {
            // The run's earlier owners may not have known all of this process's credentials.
            let (dir, json) =
                (run.dir.clone(), format!("{}\n", callboard_sdk::console::mask().masked(Json::of(run)?)));
            let write = move || beneath::write(&dir, "status.json".as_ref(), json.as_bytes(), 0o666);
            Result::<()>::Ok(tokio::task::spawn_blocking(write).await.map_err(std::io::Error::from)??)
        };
        let replaced = replace.await;
        if let Err(error) = &replaced {
            tracing::warn!("cannot write status.json in {}: {error}", run.dir.display());
        }
        replaced.is_ok()
    }
}

async fn refresh(root: RootRef, scope: Arc<RunScope>, owner: Arc<str>, mut stopped: oneshot::Receiver<()>) {
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || scope.create_dir().map(drop)).await {
        return tracing::warn!("no status.json is kept: {error}");
    }
    loop {
        let owner = owner.clone();
        // An ending is written only once it is saved, by `close`.
        let seen = inspect(&root, move |tree| tree.ending.is_none().then(|| Run::of(tree, Some(&owner))));
        let seen = tokio::select! {
            seen = seen => seen,
            _ = &mut stopped => return,
        };
        if let Ok(Some(run)) = seen
            && !StatusFile::write(&run).await
        {
            return;
        }
        if tokio::time::timeout(REFRESH_EVERY, &mut stopped).await.is_ok() {
            return;
        }
    }
}
