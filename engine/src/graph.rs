//! A tree as one graph, in which each child run stands in for its boundary node.

use std::collections::HashMap;
use std::sync::Arc;

use crate::event::CallSpec;
use crate::tree::Tree;
use crate::{NodeId, NodeStatus};

/// The parents of a node. Nodes that saw the same frontier share them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parents {
    /// The first few.
    pub listed: Arc<[NodeId]>,
    pub count: usize,
}

/// The flattened view of a tree.
pub struct Graph<'a> {
    tree: &'a Tree,
    most_listed: usize,
    /// For each run, how many nodes of the flattened graph each version of its frontier has.
    frontier_sizes: HashMap<NodeId, Vec<usize>>,
    known: HashMap<(NodeId, u32), Parents>,
}

impl<'a> Graph<'a> {
    /// A view that lists at most `most_listed` parents of a node, and counts the rest.
    pub fn new(tree: &'a Tree, most_listed: usize) -> Self {
        let mut graph = Self { tree, most_listed, frontier_sizes: HashMap::new(), known: HashMap::new() };
        // A child run is added after its parent, so this comes to it first.
        let children = tree.nodes().rev().filter(|(_, node)| matches!(node.call, CallSpec::Workflow(_)));
        for run in children.map(|(id, _)| id).chain([NodeId::ROOT]) {
            let last_size = |child| graph.frontier_sizes[&child][tree.run(child).log.version() as usize];
            let size = |id| if is_expanded(tree, id) { last_size(id) } else { 1 };
            let sizes = tree.run(run).log.frontier_weights(size);
            graph.frontier_sizes.insert(run, sizes);
        }
        graph
    }

    /// The nodes, each child run's where its boundary would be.
    pub fn nodes(&self) -> Vec<NodeId> {
        self.nodes_of(NodeId::ROOT)
    }

    /// Those of `run`, the root or a child.
    pub fn nodes_of(&self, run: NodeId) -> Vec<NodeId> {
        let mut nodes = Vec::new();
        self.add_nodes(run, &mut nodes);
        nodes
    }

    pub fn parents(&mut self, id: NodeId) -> Parents {
        let node = &self.tree[id];
        if let Some(parent) = node.parent() {
            return Parents { listed: [self.tree.conversation_of(parent)].into(), count: 1 };
        }
        if let Some(parents) = self.known.get(&(node.run, node.results_seen)) {
            return parents.clone();
        }
        let mut listed = Vec::new();
        self.add_frontier(node.run, node.results_seen, &mut listed);
        let parents = if listed.is_empty() && node.run != NodeId::ROOT {
            self.parents(node.run)
        } else {
            Parents {
                count: self.frontier_sizes[&node.run][node.results_seen as usize],
                listed: listed.into(),
            }
        };
        self.known.insert((node.run, node.results_seen), parents.clone());
        parents
    }

    fn add_nodes(&self, run: NodeId, nodes: &mut Vec<NodeId>) {
        for &id in &self.tree.run(run).nodes {
            if is_expanded(self.tree, id) {
                self.add_nodes(id, nodes);
            } else if self.tree[id].is_shown() {
                nodes.push(id);
            }
        }
    }

    fn add_frontier(&self, run: NodeId, version: u32, listed: &mut Vec<NodeId>) {
        for id in self.tree.run(run).log.frontier(version) {
            if listed.len() >= self.most_listed {
                return;
            } else if is_expanded(self.tree, id) {
                self.add_frontier(id, self.tree.run(id).log.version(), listed);
            } else {
                listed.push(id);
            }
        }
    }
}

/// Whether `id` is a child run whose nodes are shown in its place.
fn is_expanded(tree: &Tree, id: NodeId) -> bool {
    tree.has_calls(id) && !matches!(tree[id].status, NodeStatus::Failed | NodeStatus::Skipped)
}
