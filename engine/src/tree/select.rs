//! The ids by which people know nodes, and finding the nodes that they mean.

use globset::Glob;

use super::{Tree, TreeNode};
use crate::error::NextStep;
use crate::{Code, Error, NodeId, Raise, Result, split_child_id, text};

const MOST_LISTED: usize = 10;

impl Tree {
    /// The root run's id, or a child's: the root's id, a dot and its boundary node.
    pub fn run_id(&self, run: NodeId) -> String {
        if run == NodeId::ROOT { self.launch.id.clone() } else { format!("{}.{run}", self.launch.id) }
    }

    /// A node's id in the flattened graph: `n3`, after its run's id and a colon if that is a child.
    pub fn graph_id(&self, id: NodeId) -> String {
        match self[id].run {
            NodeId::ROOT => id.to_string(),
            run => format!("{}:{id}", self.run_id(run)),
        }
    }

    /// What tells the question of `id` from every other. A stage asks at most one in each attempt.
    pub fn prompt_id(&self, id: NodeId) -> String {
        let graph_id = self.graph_id(id);
        if self[id].is_stage() { format!("{graph_id}.q{}", self[id].attempts) } else { graph_id }
    }

    /// The child run with this id.
    fn child_run(&self, id: &str) -> Option<NodeId> {
        let (root, boundary) = split_child_id(id)?;
        (root == self.launch.id && self.is_child_run(boundary)).then_some(boundary)
    }

    /// The one node that `selector` means: by id, else by name, else by the start of its id. After a child
    /// run's id and a colon, only that run is searched.
    pub fn select_one(&self, selector: &str) -> Result<NodeId> {
        self.select_one_in(NodeId::ROOT, selector)
    }

    /// The same, among the calls of `run` at any depth.
    pub fn select_one_in(&self, run: NodeId, selector: &str) -> Result<NodeId> {
        let (run, selector) = self.narrow(run, selector);
        self.select_exactly(run, selector)?.ok_or_else(|| self.no_such_stage(run, selector))
    }

    /// The nodes that `selector` means, and whether it meant them as a glob over names.
    pub fn select(&self, selector: &str) -> Result<(Vec<NodeId>, bool)> {
        let (run, selector) = self.narrow(NodeId::ROOT, selector);
        if let Some(id) = self.select_exactly(run, selector)? {
            return Ok((vec![id], false));
        }
        let glob = Glob::new(selector).map_err(|_| self.no_such_stage(run, selector))?.compile_matcher();
        let matches = self.shown(run, |_, node| glob.is_match(&*node.name));
        if matches.is_empty() { Err(self.no_such_stage(run, selector)) } else { Ok((matches, true)) }
    }

    /// The run to search, and what to search it for.
    fn narrow<'a>(&self, mut run: NodeId, mut selector: &'a str) -> (NodeId, &'a str) {
        while let Some((id, rest)) = selector.split_once(':')
            && let Some(child) = self.child_run(id).filter(|&child| self.is_within(child, run))
        {
            (run, selector) = (child, rest);
        }
        (run, selector)
    }

    fn is_shown_in(&self, id: NodeId, run: NodeId) -> bool {
        self.get(id).is_some_and(|node| node.is_shown() && self.is_within(node.run, run))
    }

    fn shown(&self, run: NodeId, wanted: impl Fn(NodeId, &TreeNode) -> bool) -> Vec<NodeId> {
        let nodes = self.nodes().filter(|(id, node)| self.is_shown_in(*id, run) && wanted(*id, node));
        nodes.map(|(id, _)| id).collect()
    }

    fn select_exactly(&self, run: NodeId, selector: &str) -> Result<Option<NodeId>> {
        let local = selector.strip_prefix(&format!("{}:", self.launch.id)).unwrap_or(selector);
        let by_id = local.parse().ok().or_else(|| self.child_run(selector));
        if let Some(id) = by_id.filter(|&id| self.is_shown_in(id, run)) {
            return Ok(Some(id));
        }
        let mut matches = self.shown(run, |_, node| *node.name == *selector);
        if matches.iter().any(|&id| !self.is_in_superseded(id)) {
            matches.retain(|&id| !self.is_in_superseded(id));
        }
        if matches.is_empty() && !selector.is_empty() {
            matches = self.shown(run, |id, _| self.graph_id(id).starts_with(selector));
        }
        if matches.len() <= 1 {
            return Ok(matches.pop());
        }
        let describe =
            |&id: &NodeId| format!("{} ({}, {})", self.graph_id(id), self[id].name, self[id].status);
        let listed: Vec<_> = matches.iter().take(MOST_LISTED).map(describe).collect();
        let more = if matches.len() > MOST_LISTED { ", …" } else { "" };
        let message = format!("{selector:?} matches {} stages: {}{more}", matches.len(), listed.join(", "));
        Err(Error::new(Code::StageAmbiguous, message).with_help("name one by its id"))
    }

    fn no_such_stage(&self, run: NodeId, selector: &str) -> Error {
        let names = self.nodes().filter(|(id, _)| self.is_shown_in(*id, run)).map(|(_, node)| &*node.name);
        let (nearest, run) =
            (text::nearest(selector, names.take(10_000)).map(str::to_owned), self.run_id(run));
        Error::new(Code::StageNotFound, format!("run {run} has no stage {selector:?}"))
            .with_next_step(NextStep::ListStages { run, nearest })
    }
}
