//! The list of runs, and of their open questions, kept up to date.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use callboard_engine::tree::Tree;
use callboard_engine::{Result, RunStatus, normalize_name};
use callboard_sdk::runtime::now;
use callboard_store::{RunKey, RunRow, Selection};

use super::cursor::{Version, version};
use crate::Run;
use crate::client::Client;

const SMALL_RUNS_AT_ONCE: usize = 64;

/// Lists runs again and again, reading only the journals that have grown since the last time.
pub struct RunListCache {
    client: Client,
    project: Option<PathBuf>,
    workflow: Option<String>,
    status: Option<RunStatus>,
    listed: CachedRuns,
    under_way: CachedRuns,
}

/// The runs of the last list.
#[derive(Default)]
struct CachedRuns(HashMap<RunKey, CachedRun>);

struct CachedRun {
    version: Version,
    read_at: u64,
    run: Run,
}

impl RunListCache {
    /// Lists the runs of every project.
    pub fn new(client: &Client) -> Self {
        let (project, workflow, status, listed, under_way) = Default::default();
        Self { client: client.clone(), project, workflow, status, listed, under_way }
    }

    /// Lists only the runs of the project that `folder` is in.
    #[must_use]
    pub fn of_project(self, folder: impl AsRef<Path>) -> Self {
        Self { project: Some(self.client.cwd().join(folder)), ..self }
    }

    /// Lists only the runs of this workflow.
    #[must_use]
    pub fn of_workflow(self, name: impl AsRef<str>) -> Self {
        Self { workflow: Some(normalize_name(name.as_ref())), ..self }
    }

    /// Lists only the runs with this status.
    #[must_use]
    pub fn with_status(self, status: RunStatus) -> Self {
        Self { status: Some(status), ..self }
    }

    /// As [`Client::runs`], among those that it lists.
    pub async fn runs(&mut self, limit: usize) -> Result<Vec<Run>> {
        let (client, mut runs) = (&self.client, Vec::new());
        let store = client.store().await?;
        let folders = match &self.project {
            Some(folder) => Some(client.folders_of_project(folder).await?),
            None => None,
        };
        let selection = Selection { folders, workflow: self.workflow.clone() };
        for run in self.listed.read(client, store.list_runs(&selection, self.status, limit).await?).await? {
            runs.push(client.with_worker_warning(run).await?);
        }
        // A batch's status is not saved: it follows from those of its rows.
        let (most, mut room) = (if self.status.is_some() { usize::MAX } else { limit }, limit);
        for batch in store.list_batches(&selection, most).await? {
            if room == 0 {
                break;
            }
            let batch = client.batch_status(&batch).await?;
            if self.status.is_none_or(|status| status == batch.status) {
                runs.push(batch);
                room -= 1;
            }
        }
        runs.sort_by_key(|run| std::cmp::Reverse((run.is_open(), run.created_at)));
        runs.truncate(limit);
        Ok(runs)
    }

    /// Every run that has an open question, oldest first. The rows of batches are among them.
    pub async fn asking(&mut self) -> Result<Vec<Run>> {
        let rows = self.client.store().await?.runs_under_way().await?;
        let mut runs = self.under_way.read(&self.client, rows).await?;
        runs.retain(|run| !run.awaiting_input.is_empty());
        Ok(runs)
    }
}

impl CachedRuns {
    fn is_current(&self, row: &RunRow) -> bool {
        self.0.get(&row.key).is_some_and(|cached| cached.version == version(row))
    }

    fn put(&mut self, row: &RunRow, tree: Result<Tree>) {
        let run = Run::of_row(row, tree);
        self.0.insert(row.key, CachedRun { version: version(row), read_at: now(), run });
    }

    async fn read(&mut self, client: &Client, rows: Vec<RunRow>) -> Result<Vec<Run>> {
        let keys: HashSet<_> = rows.iter().map(|row| row.key).collect();
        self.0.retain(|key, _| keys.contains(key));
        let (store, mut runs) = (client.store().await?, Vec::with_capacity(rows.len()));
        let unread: Vec<_> = rows.iter().filter(|row| !self.is_current(row)).collect();
        for together in unread.chunks(SMALL_RUNS_AT_ONCE) {
            match store.load_small(together).await {
                Ok(small) => small.into_iter().for_each(|(row, tree)| self.put(row, Ok(tree))),
                Err(error) if error.is_database_down() => return Err(error),
                // Postgres refused one of them. The loop below reads each alone, so only that one is unreadable.
                Err(_) => {}
            }
        }
        for row in rows {
            if !self.is_current(&row) {
                match store.load(&row).await {
                    Err(error) if error.is_database_down() => return Err(error),
                    tree => self.put(&row, tree),
                }
            }
            let CachedRun { read_at, run, .. } = &self.0[&row.key];
            let is_running = run.status == RunStatus::Running && run.owner.is_some();
            let since = if is_running { now().saturating_sub(*read_at) } else { 0 };
            runs.push(Run { elapsed_ms: run.elapsed_ms + since, ..run.clone() });
        }
        Ok(runs)
    }
}
