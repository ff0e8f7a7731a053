//! The options of a new run.

use callboard_engine::budget::Budget;
use callboard_engine::event::RunOptions;
use callboard_engine::json;
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::{Json, Result};
use callboard_sdk::Workflow;
use serde::Serialize;

use super::batch::Batch;

/// A run for [`Client::launch`](crate::Client::launch) to start.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) workflow: Workflow,
    pub(crate) inputs: Result<Json>,
    pub(crate) id: Option<String>,
    pub(crate) options: RunOptions,
    pub(crate) headless: bool,
    pub(crate) batch: Option<Batch>,
}

impl Launch {
    /// A run of `workflow`. Use `()` for no inputs.
    pub fn new(workflow: &Workflow, inputs: impl Serialize) -> Self {
        let inputs = Json::of(&inputs).map(json::or_empty_object);
        let options = RunOptions { workflow_budget: workflow.budget(), ..RunOptions::default() };
        Self { workflow: workflow.clone(), inputs, id: None, options, headless: false, batch: None }
    }

    /// Gives the run this id. Launching it again with the same inputs starts nothing new: it gives a
    /// handle on that run, which is resumed if it had stopped.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Makes it a batch: one run for each row, with these inputs where the row has none, and one budget
    /// for all. Launching it again with the same id does only the rows that are new, unfinished or failed.
    pub fn each(self, rows: Batch) -> Self {
        Self { batch: Some(rows), ..self }
    }

    /// Sets the model of stages that name none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.options.model = Some(model.into());
        self
    }

    /// Caps the stages in flight in the whole tree.
    pub fn concurrency(mut self, stages: u32) -> Self {
        self.options.concurrency = Some(stages);
        self
    }

    /// Limits what the run may spend. Each limit that it sets beats the workflow's own.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Also counts the run against the budget that [`Client::set_shared_budget`](crate::Client::set_shared_budget) gave this name.
    pub fn shared_budget(mut self, name: impl Into<String>) -> Self {
        self.options.shared_budget = Some(name.into());
        self
    }

    /// Allows only these agent tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.tools = Some(tools.into_iter().map(Into::into).collect());
        self
    }

    /// Sets the sandbox's mode, in place of the default and of `callboard.toml`'s. A stage that names a
    /// stricter one keeps that.
    pub fn sandbox(mut self, mode: SandboxMode) -> Self {
        self.options.set_sandbox(mode);
        self
    }

    /// Leaves the run to the [workers](crate::Client::worker) of this queue, who use their own folder and models.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.options.queue = Some(queue.into());
        self
    }

    /// With `true`, questions fail instead of waiting for an answer.
    pub fn headless(self, headless: bool) -> Self {
        Self { headless, ..self }
    }
}
