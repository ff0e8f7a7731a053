//! Deleting runs that nothing has touched for a long time.

use std::path::PathBuf;
use std::time::Duration;

use callboard_engine::{Code, Error, ErrorKind, Raise, Result, check_run_id};
use callboard_store::RunRow;
use callboard_workspace::run_files::run_dir;

use crate::client::Client;

impl Client {
    /// Most runs have none, and a log that stays does no harm.
    pub(crate) async fn remove_logs(&self, id: &str) {
        if check_run_id(id).is_ok() {
            let _ = tokio::fs::remove_dir_all(logs_of(self, id)).await;
        }
    }

    /// The run's folder, if the journal can say where it is.
    async fn folder_of(&self, run: &RunRow) -> Result<Option<PathBuf>> {
        match self.store().await?.load(run).await {
            Err(error) if error.is_database_down() => Err(error),
            tree => Ok(tree.ok().map(|tree| run_dir(&tree.launch))),
        }
    }
}

/// The ids of the runs and batches that have ended, and have not changed for `age`. With `unfinished`
/// it adds those that are paused, crashed or blocked. It leaves out any that a process or a queue has,
/// and those of other projects unless `all_projects`.
pub async fn older_than(
    client: &Client,
    age: Duration,
    unfinished: bool,
    all_projects: bool,
) -> Result<Vec<String>> {
    let folders = if all_projects { None } else { Some(client.folders_of_project(client.cwd()).await?) };
    client.store().await?.stale(age, unfinished, None, folders.as_deref()).await
}

/// Deletes one of [`older_than`], with its logs, and with `files` its folders too. It does nothing, and gives
/// `false`, if the run has been taken up since.
pub async fn prune(client: &Client, id: &str, age: Duration, files: bool) -> Result<bool> {
    let store = client.store().await?;
    let (run, batch) = (store.run_by_id(id).await?, store.batch_by_id(id).await?);
    if store.stale(age, true, Some(id), None).await?.is_empty() {
        return Ok(false);
    }
    let mut folders = Vec::new();
    let deleted = match (run, batch) {
        (Some(run), _) => {
            if files {
                folders.extend(client.folder_of(&run).await?);
            }
            !run.owner.is_live() && store.delete(&run).await?
        }
        (None, Some(batch)) => {
            for (id, ..) in if files { store.runs_of_batch(batch.key).await? } else { Vec::new() } {
                if let Some(run) = store.run_by_id(&id).await? {
                    folders.extend(client.folder_of(&run).await?);
                }
            }
            store.delete_batch(&batch).await?.is_none()
        }
        (None, None) => false,
    };
    if deleted {
        client.remove_logs(id).await;
    }
    for folder in folders.iter().filter(|folder| deleted && folder.exists()) {
        tokio::fs::remove_dir_all(folder).await.map_err(|error| {
            Error::new(Code::RunDirFailed, format!("cannot remove {}: {error}", folder.display()))
                .with_kind(ErrorKind::Environment)
                .with_help("its run is deleted; remove the folder by hand")
        })?;
    }
    Ok(deleted)
}

/// The folder for the logs of the background processes that have had the run or batch `id` on this machine.
pub fn logs_of(client: &Client, id: &str) -> PathBuf {
    client.settings().home.join("logs").join(id)
}
