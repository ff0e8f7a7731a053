//! What `workflow({…})` made, as a [`Workflow`].

use std::time::Duration;

use callboard_engine::budget::Budget;
use callboard_engine::{Code, Error, Json, Raise, Result};
use callboard_sdk::runtime::{Hosted, check_numbers};
use callboard_sdk::{Ctx, Workflow};
use serde::Deserialize;
use serde_json::Value;

use crate::typebox::modernize;

/// `Identity` in `host/definitions.ts`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Identity {
    Builtin(String),
    Defined(Box<Definition>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Definition {
    /// Names it in the host that made it.
    pub number: u32,
    pub name: String,
    description: String,
    inputs: Value,
    outputs: Value,
    #[serde(default)]
    auto_attach: bool,
    worktree: Option<WorktreeInputs>,
    budget: Option<BudgetFields>,
}

/// `Budget` in `types/index.d.ts`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BudgetFields {
    max_cost: Option<f64>,
    max_tokens: Option<f64>,
    max_duration_ms: Option<f64>,
    warn_at_percent: Option<f64>,
}

impl From<BudgetFields> for Budget {
    fn from(limits: BudgetFields) -> Self {
        let whole = |amount: f64| amount.ceil() as u64;
        let budget = limits.max_cost.into_iter().fold(Self::new(), Self::max_cost);
        let budget = limits.max_tokens.map(whole).into_iter().fold(budget, Self::max_tokens);
        let time = limits.max_duration_ms.map(whole).map(Duration::from_millis);
        let budget = time.into_iter().fold(budget, Self::max_time);
        limits.warn_at_percent.map(|percent| percent as u8).into_iter().fold(budget, Self::warn_at_percent)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorktreeInputs {
    git_worktree_dir: String,
    base_branch: Option<String>,
}

impl Definition {
    pub fn into_workflow<Fut>(self, body: impl Fn(Ctx) -> Fut + Send + Sync + 'static) -> Workflow
    where
        Fut: Future<Output = Result<Json>> + Send + 'static,
    {
        let (inputs, outputs) = (modernize(self.inputs), modernize(self.outputs));
        let mut workflow = Workflow::untyped(&self.name, inputs, outputs, move |ctx, _| body(ctx))
            .with_description(&self.description)
            .with_budget(self.budget.unwrap_or_default().into())
            .refusing(|inputs| check_numbers(inputs.as_str()));
        if self.auto_attach {
            workflow = workflow.auto_attach();
        }
        if let Some(inputs) = self.worktree {
            workflow = workflow.worktree_from_inputs(&inputs.git_worktree_dir, inputs.base_branch.as_deref());
        }
        workflow
    }
}

pub(crate) fn builtin(builtins: &[Workflow], name: &str) -> Result<Workflow> {
    let found = builtins.iter().find(|builtin| builtin.name() == name).cloned();
    found.ok_or_else(|| Error::new(Code::WorkflowNotFound, format!("there is no built-in workflow {name:?}")))
}
