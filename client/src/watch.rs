//! Keeping a run's state at hand while it changes.

use std::collections::HashMap;

use callboard_engine::tree::{Span, Tree};
use callboard_engine::{NodeId, Result};
use callboard_sdk::{TranscriptEntry, transcript};
use callboard_store::RunRow;

use crate::client::Client;
use crate::outline::Outline;
use crate::wait::goes_on;
use crate::{Node, NodeDetail, Run};

/// A run as it was last read. Bringing it up to date costs only what has happened since.
pub struct Watch {
    client: Client,
    row: RunRow,
    tree: Tree,
    /// The run that was named: the root, or a child.
    named: NodeId,
}

impl Client {
    /// Reads a run, for a viewer to [refresh](Watch::refresh) as often as it draws.
    #[doc(hidden)]
    pub async fn watch(&self, run: &str) -> Result<Watch> {
        let (row, tree, named) = self.load_around(run).await?;
        Ok(Watch { client: self.clone(), row, tree, named })
    }
}

impl Watch {
    /// Reads what is new, and says whether there was anything. It is safe to drop before it is done.
    pub async fn refresh(&mut self) -> Result<bool> {
        let store = self.client.store().await?;
        let row = store.refresh(&self.row).await?;
        let state = |row: &RunRow| (row.epoch, row.head, row.live_owner.is_some());
        if state(&row) == state(&self.row) {
            return Ok(false);
        }
        // A crash of Postgres can take back unflushed frames, and a new owner then writes others.
        if row.epoch != self.row.epoch || row.head < self.row.head {
            self.tree = store.load(&row).await?;
        } else {
            let frames = store.frames(&row, self.row.head + 1).await?;
            // If a frame is refused halfway, the next refresh starts over.
            self.row.epoch = 0;
            frames.iter().try_for_each(|frame| self.tree.apply_frame(frame).map(drop))?;
        }
        self.row = row;
        Ok(true)
    }

    /// The run, with its elapsed time as of now.
    pub fn run(&self) -> Run {
        Run::in_tree(&self.row, &self.tree, self.named)
    }

    /// Its nodes, as [`Client::stages`] gives them.
    pub fn nodes(&self) -> Vec<Node> {
        Node::all(&self.tree, self.named)
    }

    /// One node, in full.
    pub fn node(&self, stage: &str) -> Result<NodeDetail> {
        Ok(NodeDetail::of(&self.tree, self.tree.select_one_in(self.named, stage)?))
    }

    /// Its graph, for drawing.
    pub fn outline(&self) -> Outline {
        Outline::of(&self.tree, self.named)
    }

    /// Has each of `nodes` that is in a further turn stand as that turn does.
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
        let pages = self.client.pages(self.row.key, self.tree.select_one(id)?).await?;
        Ok(transcript::shown(transcript::entries(&pages)))
    }

    /// Whether it is a child run that has not ended, and whose root is being carried on.
    pub(crate) fn child_goes_on(&self) -> bool {
        goes_on(&self.row) && self.tree.get(self.named).is_some_and(|child| !child.is_settled())
    }
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Watch").field(&self.row.id).finish()
    }
}
