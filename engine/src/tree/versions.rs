//! Which version of the workflow's code returned each tool's result. Replay cannot compare a tool's function.

use super::Tree;
use crate::event::CallSpec;
use crate::{Digest, NodeId, NodeStatus};

impl Tree {
    /// The version that returned the result of `id`, if that is a completed tool. Format 1 saved none.
    pub fn tool_version(&self, id: NodeId) -> Option<Digest> {
        let has_result =
            matches!(self[id].call, CallSpec::Tool { .. }) && self[id].status == NodeStatus::Completed;
        self.tool_versions.get(&id).copied().or(self.code).filter(|_| has_result)
    }

    /// The name of the first tool whose result a fork has from other code than its own.
    pub fn outdated_tool(&self) -> Option<&str> {
        let is_outdated = |id: &NodeId| {
            self.tool_version(*id).is_some_and(|code| Some(code) != self.code) && !self.is_in_superseded(*id)
        };
        let first =
            self.forked_from().and_then(|_| self.tool_versions.keys().copied().filter(is_outdated).min());
        first.map(|id| &*self[id].name)
    }

    /// Records the present version for each completed tool that has none. Call it before the version changes.
    pub(super) fn save_tool_versions(&mut self) {
        self.tool_versions = self.nodes().filter_map(|(id, _)| Some((id, self.tool_version(id)?))).collect();
    }
}
