//! One run's tree, kept up to date.

use std::collections::HashMap;

use callboard_engine::tree::{Span, Tree};
use callboard_engine::{NodeId, Result};
use callboard_sdk::runtime::add_help;
use callboard_sdk::{TranscriptEntry, transcript};

use super::cursor::Cursor;
use super::subscriber::Topic;
use crate::client::Client;
use crate::view::outline::Outline;
use crate::{Node, NodeDetail, Run};

/// A run as it was last read. Bringing it up to date costs only what has happened since.
pub struct RunCache {
    client: Client,
    cursor: Cursor,
    tree: Tree,
    /// The run that was named: the root, or a child.
    named: NodeId,
}

impl Topic for RunCache {
    type Change = ();

    async fn read(&mut self) -> Result<Option<()>> {
        Ok(self.refresh().await?.then_some(()))
    }
}

impl RunCache {
    /// Reads the root or child run that `run` names.
    pub async fn open(client: &Client, run: &str) -> Result<Self> {
        let (row, tree, named) = client.load_around(run).await?;
        Ok(Self { client: client.clone(), cursor: Cursor::at_head(client.store().await?, row), tree, named })
    }

    /// Reads what is new, and says whether there was anything. It is safe to drop before it is done.
    pub async fn refresh(&mut self) -> Result<bool> {
        let has_changed = self.cursor.read().await?.is_some();
        Ok(self.cursor.catch_up(&mut self.tree).await? || has_changed)
    }

    /// The run, with its elapsed time as of now.
    pub fn run(&self) -> Run {
        Run::in_tree(&self.cursor.row, &self.tree, self.named)
    }

    /// Its nodes, as [`Client::stages`] gives them.
    pub fn nodes(&self) -> Vec<Node> {
        Node::all(&self.tree, self.named)
    }

    /// One node, in full.
    pub fn node(&self, stage: &str) -> Result<NodeDetail> {
        Ok(NodeDetail::of(&self.tree, self.tree.select_one_in(self.named, stage).map_err(add_help)?))
    }

    /// Its graph, for drawing.
    pub fn outline(&self) -> Outline {
        Outline::of(&self.tree, self.named)
    }

    /// Gives each stage in `nodes` that has been prompted again the status of that open turn.
    pub fn show_open_turns<'a>(&self, nodes: impl IntoIterator<Item = &'a mut Node>) {
        let tree = &self.tree;
        let stages = tree.nodes().map(|(id, _)| id).filter(|&id| tree.speaker(id) != id);
        let turns: HashMap<_, _> =
            stages.map(|id| (tree.graph_id(id), tree[tree.speaker(id)].status)).collect();
        for node in nodes {
            if let Some(&status) = turns.get(&node.id) {
                (node.status, node.ended_at) = (status, None);
            }
        }
    }

    /// Where each node's time went, by its id.
    pub fn timelines(&self) -> HashMap<String, Vec<Span>> {
        self.tree.timelines().into_iter().map(|(id, spans)| (self.tree.graph_id(id), spans)).collect()
    }

    /// The conversation of the node with this id, which only a stage has. No file is written.
    pub async fn transcript(&self, id: &str) -> Result<Vec<TranscriptEntry>> {
        let pages =
            self.client.pages(self.cursor.row.key, self.tree.select_one(id).map_err(add_help)?).await?;
        Ok(transcript::shown(transcript::entries(&pages)))
    }

    /// Whether it is a child run that has not ended, and whose root is being carried on.
    pub(crate) fn is_attended_child(&self) -> bool {
        self.cursor.row.is_attended() && self.tree.get(self.named).is_some_and(|child| !child.is_settled())
    }
}
