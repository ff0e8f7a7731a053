//! The further turns that stages take after their first, which are no nodes of their own.

use std::collections::HashMap;

use super::Watch;
use crate::Node;

impl Watch {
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
}
