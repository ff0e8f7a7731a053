//! Ending a run early, on purpose.

use callboard_engine::ending::BodyEnd;
use callboard_engine::{Code, Error, Json, Raise, Result, RunStatus};
use serde::Serialize;

use super::Ctx;

/// How [`Ctx::exit`] ends a run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Exit {
    status: RunStatus,
    resumable: bool,
    reason: Option<String>,
    outputs: Result<Option<Json>>,
}

impl Exit {
    /// Ends it as completed, skipped, cancelled, blocked or failed.
    pub fn new(status: RunStatus) -> Self {
        Self { status, resumable: false, reason: None, outputs: Ok(None) }
    }

    /// Says why.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Gives some or all of the declared outputs.
    pub fn outputs(self, outputs: impl Serialize) -> Self {
        Self { outputs: Json::of(&outputs).map(Some), ..self }
    }

    /// Lets a run that exits as failed be resumed.
    pub fn resumable(self) -> Self {
        Self { resumable: true, ..self }
    }
}

impl Ctx {
    /// Ends this run, though not its parent, and skips what it left open. Return the error that this
    /// gives; dropping it does not undo the exit, and the first exit stands.
    pub fn exit(&self, exit: Exit) -> Error {
        let Exit { status, resumable, reason, outputs } = exit;
        let end = outputs.map_or_else(BodyEnd::Threw, |outputs| BodyEnd::Exited {
            status,
            resumable,
            reason,
            outputs,
        });
        let mut calls = self.calls();
        calls.exit.get_or_insert(end);
        calls.wake_actor();
        exited()
    }
}

pub(super) fn exited() -> Error {
    Error::new(Code::WorkflowExit, "the workflow has exited")
}
