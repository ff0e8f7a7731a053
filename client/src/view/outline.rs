//! A run's graph in a size that grows with its nodes, however wide its waves.

use std::collections::HashMap;

use callboard_engine::graph::Graph;
use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, NodeKind, NodeStatus};
use serde::Serialize;

/// All joins together list at most this many parents for each node, and [`SPARE_EDGES`] more.
const EDGES_PER_NODE: usize = 8;
const SPARE_EDGES: usize = 10_000;

/// A run's nodes, and the sets of parents that they follow.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outline {
    /// In the order of [`Client::stages`].
    pub nodes: Vec<OutlineNode>,
    /// One for each set of parents.
    pub joins: Vec<Join>,
}

/// What a picture shows of a node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutlineNode {
    /// Its id in the flattened graph.
    pub id: String,
    /// Its name.
    pub name: String,
    /// What it does.
    pub kind: NodeKind,
    /// Where it stands.
    pub status: NodeStatus,
}

/// Nodes that all follow the same parents. Each is given by its place in [`Outline::nodes`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Join {
    /// All of the parents, unless the graph is so dense that only the first are listed.
    pub parents: Vec<usize>,
    /// How many parents there are.
    pub parent_count: usize,
    /// The nodes that follow them.
    pub children: Vec<usize>,
}

impl Outline {
    pub(crate) fn of(tree: &Tree, run: NodeId) -> Self {
        let mut counting = Graph::new(tree, 1);
        let ids = counting.nodes_of(run);
        let (mut joins, mut known) = (Vec::new(), HashMap::new());
        for (place, &id) in ids.iter().enumerate() {
            let parents = counting.parents(id);
            if parents.listed.first().is_some_and(|&parent| tree.is_within(parent, run)) {
                // Nodes that saw the same frontier share one list.
                let join = *known.entry(parents.listed.as_ptr()).or_insert_with(|| {
                    joins.push(Join {
                        parents: Vec::new(),
                        parent_count: parents.count,
                        children: Vec::new(),
                    });
                    joins.len() - 1
                });
                joins[join].children.push(place);
            }
        }
        let places: HashMap<_, _> = ids.iter().zip(0..).collect();
        let mut graph = Graph::new(tree, most_listed(&joins, ids.len() * EDGES_PER_NODE + SPARE_EDGES));
        for join in &mut joins {
            let parents = graph.parents(ids[join.children[0]]).listed;
            join.parents = parents.iter().filter_map(|parent| places.get(parent).copied()).collect();
        }
        let node = |&id| OutlineNode {
            id: tree.graph_id(id),
            name: tree[id].name.to_string(),
            kind: tree[id].call.kind(),
            status: tree[id].status,
        };
        Self { nodes: ids.iter().map(node).collect(), joins }
    }
}

/// The largest cap on one join's parents, among the powers of two, that keeps all within `edges`.
fn most_listed(joins: &[Join], edges: usize) -> usize {
    let fits = |cap: &usize| joins.iter().map(|join| join.parent_count.min(*cap)).sum::<usize>() <= edges;
    (0..32).rev().map(|power| 1 << power).find(fits).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dense_graph_loses_parents() {
        let join = |parent_count| Join { parents: Vec::new(), parent_count, children: Vec::new() };
        assert!(most_listed(&[join(10_000), join(10_000)], 20_000) >= 10_000);
        assert_eq!(most_listed(&vec![join(5_000); 10_000], 90_000), 8);
    }
}
