//! Which failures a resume takes back.

use std::collections::{BTreeSet, HashSet};

use super::Tree;
use crate::event::{CallSpec, Outcome};
use crate::{Code, HasCode, NodeId};

impl Tree {
    /// The calls that a resume of the ended run retries: those that failed or were stopped, unless the workflow
    /// saw that and made further calls. Tools that threw, and the causes of the run's own error, are always retried.
    pub(crate) fn worth_retrying(&self) -> Vec<NodeId> {
        self.retried_in(NodeId::ROOT, self.ending.as_ref().and_then(|ending| ending.error.as_ref()))
    }

    /// The same for the root or a child `run` that has ended with `error`.
    pub fn retried_in(&self, run: NodeId, error: Option<&crate::Error>) -> Vec<NodeId> {
        let (mut blamed, mut errors) = (HashSet::new(), Vec::from_iter(error));
        while let Some(error) = errors.pop() {
            blamed.extend(error.node);
            errors.extend(&error.errors);
        }
        let mut retried = BTreeSet::new();
        let mut runs = vec![run];
        while let Some(run) = runs.pop() {
            let ids = &self.run(run).nodes;
            let built_on = ids.iter().map(|&id| self[id].results_seen).max().unwrap_or(0);
            for &id in ids {
                let node = &self[id];
                let retry = match (&node.outcome, &node.call) {
                    _ if node.is_superseded() => false,
                    (None | Some(Outcome::Value(_) | Outcome::Answer(_) | Outcome::Ending(_)), _) => false,
                    (Some(Outcome::Failed(error)), CallSpec::Tool { returns_failure, .. }) => {
                        !returns_failure || error.is(Code::ToolAborted)
                    }
                    // Its parent has been told of a failure, but never of being stopped with it.
                    (Some(outcome), _) if !node.is_authored() => {
                        *outcome == Outcome::Cancelled
                            && node.parent().is_some_and(|parent| retried.contains(&parent))
                    }
                    _ => node.order >= built_on || blamed.contains(&id),
                };
                if retry {
                    retried.insert(id);
                }
                if matches!(node.call, CallSpec::Workflow(_)) && (retry || !node.is_settled()) {
                    runs.push(id);
                }
            }
        }
        retried.into_iter().collect()
    }
}
