//! What a viewer shows of a node besides its state: where its time went, and what was said.

use std::collections::HashMap;

use callboard_engine::Result;
use callboard_engine::tree::Span;

use super::Watch;
use crate::TranscriptEntry;

impl Watch {
    /// Where each node's time went, by its id.
    pub fn timelines(&self) -> HashMap<String, Vec<Span>> {
        self.tree.timelines().into_iter().map(|(id, spans)| (self.tree.graph_id(id), spans)).collect()
    }

    /// The conversation of the node with this id, which only a stage has. No file is written.
    pub async fn transcript(&self, id: &str) -> Result<Vec<TranscriptEntry>> {
        let pages = self.client.pages(self.row.key, self.tree.select_one(id)?).await?;
        let entries = pages.iter().flat_map(|page| page.entries.iter().map(|entry| (entry, page.at)));
        Ok(entries.filter_map(|(entry, at)| TranscriptEntry::of(entry, at)).collect())
    }
}
