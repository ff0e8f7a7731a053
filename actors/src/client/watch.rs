//! Keeping a run's state at hand while it changes.

mod details;
mod turns;

use std::time::Duration;

use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, Result};
use callboard_store::RunRow;

use super::follow::goes_on;
use super::{Backoff, Client, Outline, child};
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

    /// Only its root's journal tells that a child run has ended.
    pub(super) async fn wait_for_child(&self, run: &str) -> Result<Run> {
        let (mut watch, mut backoff) = (self.watch(run).await?, Backoff::up_to(Duration::from_millis(200)));
        while goes_on(&watch.row) && watch.tree.get(watch.named).is_some_and(|child| !child.is_settled()) {
            backoff.wait().await;
            match watch.refresh().await {
                Err(error) if error.is_database_down() => tracing::debug!("{error}"),
                refreshed => _ = refreshed?,
            }
        }
        Ok(watch.run())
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
        child::view(&self.row, &self.tree, self.named)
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
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Watch").field(&self.row.id).finish()
    }
}
