//! Running one workflow inside another.

use callboard_engine::budget::Enforce;
use callboard_engine::event::{self, CallSpec, Outcome};
use callboard_engine::{Code, Error, Json, Raise, Result, RunStatus, identity, json, mask};
use serde::Serialize;

use super::calls::UnsentCall;
use super::expectation::Expectation;
use super::lazy::Lazy;
use super::{Ctx, RunPlace};
use crate::Workflow;
use crate::runtime::{BodyRequest, Work};

/// A call of [`Ctx::workflow`]. Await it for the child's result.
#[must_use = "a call does nothing until it is awaited"]
pub struct Child(Lazy<Plan, Result<ChildResult>>);

struct Plan {
    ctx: Ctx,
    workflow: Workflow,
    inputs: Result<Json>,
    name: String,
}

/// How a child run ended, if it did not fail.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChildResult {
    /// The workflow's name.
    pub workflow: String,
    /// The child run's id.
    pub run_id: String,
    /// Its status.
    pub status: RunStatus,
    /// Whether it exited early or is blocked, in which case outputs may be missing.
    pub exited: bool,
    /// Its outputs.
    pub outputs: Json,
    /// Why it exited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_reason: Option<String>,
}

impl Ctx {
    /// Runs `workflow` as a child of this run, whose stages show in this run's graph.
    pub fn workflow(&self, workflow: &Workflow, inputs: impl Serialize) -> Child {
        let name = format!("workflow:{}", workflow.name());
        let inputs = Json::of(&inputs).map(json::or_empty_object);
        Child(Lazy::new(Plan { ctx: self.clone(), workflow: workflow.clone(), inputs, name }))
    }
}

impl Child {
    /// Names its node, in place of `workflow:<name>`.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.0.plan().name = name.into();
        self
    }
}

impl_future!(Child, Result<ChildResult>, Plan::execute);

impl Plan {
    async fn execute(self) -> Result<ChildResult> {
        let Self { ctx, workflow, inputs, name } = self;
        let (parent, max_depth) = (ctx.place(), ctx.scope().max_depth);
        if parent.depth + 1 >= max_depth {
            return Err(Error::new(Code::MaxDepth, format!("maxDepth exceeded (max {max_depth})"))
                .with_help("nest fewer workflows, or raise `max_depth` in callboard.toml"));
        }
        let given = workflow.resolve_inputs(&inputs?)?;
        let inputs = ctx.scope().secrets().masked(given.clone());
        workflow.budget().check()?;
        let child = event::ChildSpec { workflow: workflow.name().into(), inputs: inputs.clone() };
        let sought = ctx.sought(name.as_str().into(), CallSpec::Workflow(Box::new(child)), |folder| {
            identity::child(&name, workflow.name(), &given, folder)
        });
        let pending = {
            let mut calls = ctx.open_calls()?;
            if inputs != given {
                calls.request(BodyRequest::Warn(mask::warning("a workflow's inputs")));
            }
            let (rewrites, effects) = (calls.rewrites.clone(), calls.replay.saved.unclaimed_effects());
            let place = RunPlace { depth: parent.depth + 1, inputs, rewrites, effects, ..parent.clone() };
            let (expects, work) = (Box::new(workflow.clone()), Box::new((workflow.clone(), place)));
            calls.submit(UnsentCall::new(sought, Expectation::Outputs(expects), Work::Child(work)))
        };
        let settlement = pending.settlement().await?;
        let Outcome::Ending(ending) = settlement.outcome else { return Err(settlement.outcome.into_error()) };
        Ok(ChildResult {
            workflow: workflow.name().into(),
            run_id: format!("{}.{}", ctx.scope().id, settlement.node),
            status: ending.status,
            exited: ending.exited || ending.status == RunStatus::Blocked,
            outputs: ending.outputs.clone().unwrap_or_else(Json::empty_object),
            exit_reason: ending.exit_reason.clone(),
        })
    }
}
