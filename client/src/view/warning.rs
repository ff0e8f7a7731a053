//! A warning that casts doubt on a run's result.

use std::fmt;

use callboard_engine::NodeId;
use callboard_engine::tree::Tree;
use serde::Serialize;
use serde_with::skip_serializing_none;

/// Why a run's result may be wrong or partial.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResultWarning {
    /// A stable name that scripts may match.
    pub code: String,
    /// What happened.
    pub message: String,
    /// The stage that it is on, unless it is on the whole run.
    pub stage_id: Option<String>,
    /// That stage's name.
    pub stage_name: Option<String>,
}

impl ResultWarning {
    /// The most that a [`Run`](super::Run) lists.
    pub const MOST: usize = 100;

    /// The first that bear on `run`, the root or a child.
    pub(super) fn first_of(tree: &Tree, run: NodeId) -> Vec<Self> {
        let is_inside = |stage| tree.is_within(stage, run);
        let inside = tree.result_warnings().filter(|(stage, _)| stage.is_none_or(is_inside));
        let first = inside.take(Self::MOST).map(|(stage, warning)| Self {
            code: warning.code.clone(),
            message: warning.message.clone(),
            stage_id: stage.map(|id| tree.graph_id(id)),
            stage_name: stage.map(|id| tree[id].name.to_string()),
        });
        first.collect()
    }
}

/// Its message, and its stage if that does not name it.
impl fmt::Display for ResultWarning {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stage_name.as_ref().zip(self.stage_id.as_ref()) {
            Some((name, id)) if !self.message.contains(&format!("{name} (")) => {
                write!(to, "{} (in {name}, {id})", self.message)
            }
            _ => to.write_str(&self.message),
        }
    }
}
