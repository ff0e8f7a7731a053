//! The further turns that stages take after their first, which are no nodes of their own.

use std::collections::HashMap;

use callboard_engine::NodeStatus;

use super::Watch;

impl Watch {
    /// The stages that are in a further turn, by id, each with that turn's status.
    pub fn open_turns(&self) -> HashMap<String, NodeStatus> {
        let tree = &self.tree;
        let stages = tree.nodes().map(|(id, _)| id).filter(|&id| tree.speaker(id) != id);
        stages.map(|id| (tree.graph_id(id), tree[tree.speaker(id)].status)).collect()
    }
}
