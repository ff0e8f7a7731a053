//! Runs and nodes as callers see them, and the parts that they share. Their JSON is what `--json` prints.

mod actions;
pub(crate) mod history;
mod node;
pub(crate) mod outline;
mod run;
mod sent;
mod warning;

pub use actions::{Actions, Refusal};
use callboard_engine::error::failed_call;
use callboard_engine::question::QuestionForm;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, HasCode, NodeId, budget, message};
pub use node::{HeldMessage, Node, NodeDetail};
pub use run::{BatchFigures, Run, transcript_of};
pub use sent::Sent;
pub(crate) use sent::delivery_of;
use serde::Serialize;
use serde_with::skip_serializing_none;
pub use warning::ResultWarning;

/// An error of a run or a node.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// A stable name that scripts may match.
    pub code: String,
    /// What went wrong.
    pub message: String,
    /// What to do next.
    pub help: Option<String>,
    /// The stage or tool where it began.
    pub stage_id: Option<String>,
    /// That node's name.
    pub stage_name: Option<String>,
    /// Whether it is a limit that stops no other run that shares a budget.
    #[serde(skip)]
    pub(crate) is_own_budget: bool,
    #[serde(skip)]
    pub(crate) raised_as: Option<Code>,
}

/// Tokens and money spent.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent, cached ones included.
    pub input_tokens: u64,
    /// Those of them that came from the provider's cache.
    pub cached_input_tokens: u64,
    /// Tokens received.
    pub output_tokens: u64,
    /// The cost, where the models have prices.
    pub cost_usd: Option<f64>,
}

/// A question that waits for a person.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OpenQuestion {
    /// Where to send the answer.
    pub stage_id: String,
    /// Tells this question from every other.
    pub prompt_id: String,
    /// `input`, `confirm`, `select`, `editor` or `custom`.
    pub prompt_kind: &'static str,
    /// What is asked.
    pub message: String,
    /// What a `select` offers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// What an `editor` starts with.
    pub initial: Option<String>,
}

impl Failure {
    pub(crate) fn of(error: &Error, tree: Option<&Tree>) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.errors.first());
        let origin =
            tree.zip(causes.filter_map(failed_call).last()).filter(|(tree, id)| tree.get(*id).is_some());
        Self {
            code: error.code.clone(),
            message: error.message.clone(),
            help: error.help.clone(),
            stage_id: origin.map(|(tree, id)| tree.graph_id(tree.conversation_of(id))),
            stage_name: origin.map(|(tree, id)| tree[id].name.to_string()),
            is_own_budget: budget::is_own_limit(error),
            raised_as: error.raised_as(),
        }
    }
}

impl HasCode for Failure {
    fn raised_as(&self) -> Option<Code> {
        self.raised_as
    }
}

impl From<message::Usage> for Usage {
    fn from(usage: message::Usage) -> Self {
        let message::Usage { input_tokens, cached_input_tokens, output_tokens, nano_usd, .. } = usage;
        Self {
            input_tokens,
            cached_input_tokens,
            output_tokens,
            cost_usd: nano_usd.map(|nano| nano as f64 / 1e9),
        }
    }
}

impl OpenQuestion {
    pub(crate) fn of(tree: &Tree, id: NodeId) -> Option<Self> {
        tree.question(id).map(|question| Self {
            stage_id: tree.graph_id(tree.conversation_of(id)),
            prompt_id: tree.prompt_id(id),
            prompt_kind: question.kind(),
            message: question.message.clone(),
            choices: if let QuestionForm::Select(choices) = &question.form {
                choices.clone()
            } else {
                Vec::new()
            },
            initial: if let QuestionForm::Editor(initial) = &question.form {
                Some(initial.clone())
            } else {
                None
            },
        })
    }
}
