//! Reading runs. None of this runs a workflow's code or changes a run.

use callboard_engine::conversation::EntryPage;
use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, Result};
use callboard_sdk::{TranscriptEntry, transcript};
use callboard_store::{RunKey, RunRow};
use callboard_workspace::beneath;
use callboard_workspace::run_files::{run_dir, transcript_path};

use crate::client::Client;
use crate::follow::{RunCache, RunListCache};
use crate::locate::conversation_of;
use crate::{Node, NodeDetail, Run};

impl Client {
    /// Up to `limit` runs: those that could still do more and then the rest, each newest first. A batch
    /// counts as one.
    pub async fn runs(&self, limit: usize) -> Result<Vec<Run>> {
        RunListCache::new(self).runs(limit).await
    }

    /// One run.
    pub async fn status(&self, run: &str) -> Result<Run> {
        if let Some(batch) = self.store().await?.find_batch(run).await? {
            return self.batch_status(&batch).await;
        }
        self.with_worker_warning(RunCache::open(self, run).await?.run()).await
    }

    /// A run's nodes, with each child run's in place of its boundary.
    pub async fn stages(&self, run: &str) -> Result<Vec<Node>> {
        Ok(RunCache::open(self, run).await?.nodes())
    }

    /// One node, in full.
    pub async fn stage(&self, run: &str, stage: &str) -> Result<NodeDetail> {
        RunCache::open(self, run).await?.node(stage)
    }

    /// A stage's conversation. Its export is brought up to date, if the run's folder is here.
    pub async fn transcript(&self, run: &str, stage: &str) -> Result<Vec<TranscriptEntry>> {
        let (row, tree, run) = self.load_around(run).await?;
        let id = conversation_of(&tree, run, stage)?;
        let pages = self.pages(row.key, id).await?;
        let mut export = String::new();
        transcript::entries(&pages).for_each(|(entry, at)| transcript::export(entry, at, &mut export));
        let dir = run_dir(&tree.launch);
        let write = move || {
            dir.is_dir().then(|| beneath::write(&dir, &transcript_path(&dir, id), export.as_bytes(), 0o600))
        };
        let _ = tokio::task::spawn_blocking(write).await;
        Ok(transcript::shown(transcript::entries(&pages)))
    }

    /// A stage's own conversation, and then the chat that has followed it.
    pub(crate) async fn pages(&self, run: RunKey, stage: NodeId) -> Result<Vec<EntryPage>> {
        let store = self.store().await?;
        let mut pages = store.conversation(run, stage).await?;
        pages.extend(store.chat(run, stage).await?.into_iter().map(|chat| chat.page));
        Ok(pages)
    }

    pub(crate) async fn load(&self, run: &str) -> Result<(RunRow, Tree)> {
        let row = self.root(run).await?;
        let tree = self.store().await?.load(&row).await?;
        Ok((row, tree))
    }
}
