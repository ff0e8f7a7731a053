//! The options of a resume.

use callboard_engine::budget::Budget;
use callboard_engine::event::RunOptions;
use callboard_engine::revision::OnChange;
use callboard_engine::sandbox::SandboxMode;
use callboard_sdk::Workflow;

/// How [`Client::resume`](crate::Client::resume) carries a run on.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Resume {
    pub(crate) stage: Option<String>,
    pub(crate) message: Option<String>,
    pub(crate) retry_unknown: bool,
    pub(crate) on_change: OnChange,
    /// What replaces the run's own options.
    pub(crate) options: RunOptions,
    pub(crate) headless: bool,
    pub(crate) workflow: Option<Workflow>,
    /// Whether a batch is starting the run. Inputs that it cannot run with then block it, and stop no other row.
    pub(crate) is_row: bool,
}

impl Resume {
    /// Resumes the whole run as it was launched.
    pub fn new() -> Self {
        Self::default()
    }

    /// Releases only this paused stage, or those that match this glob.
    pub fn stage(self, stage: impl Into<String>) -> Self {
        Self { stage: Some(stage.into()), ..self }
    }

    /// Gives each stage that it releases this message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// With `true`, runs `once` tools again whose outcome is unknown.
    pub fn retry_unknown(self, retry_unknown: bool) -> Self {
        Self { retry_unknown, ..self }
    }

    /// Runs the calls that differ from the saved ones in their places, where the run would block with `CALL_CHANGED`.
    pub fn redo_changed(self) -> Self {
        Self { on_change: OnChange::Redo, ..self }
    }

    /// Gives such calls the saved results in their places.
    pub fn keep_changed(self) -> Self {
        Self { on_change: OnChange::Keep, ..self }
    }

    /// Changes the model of stages that name none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.options.model = Some(model.into());
        self
    }

    /// Changes the sandbox's mode for the stages that have not completed.
    pub fn sandbox(mut self, mode: SandboxMode) -> Self {
        self.options.set_sandbox(mode);
        self
    }

    /// Changes the cap on stages in flight.
    pub fn concurrency(mut self, stages: u32) -> Self {
        self.options.concurrency = Some(stages);
        self
    }

    /// Changes the limits that `budget` sets: those of the run's shared budget, if it has one. What has
    /// been spent stays spent.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// With `true`, questions fail instead of waiting for an answer.
    pub fn headless(self, headless: bool) -> Self {
        Self { headless, ..self }
    }

    /// Uses this definition, in place of looking for it.
    pub fn workflow(self, workflow: &Workflow) -> Self {
        Self { workflow: Some(workflow.clone()), ..self }
    }
}
