//! Deciding how a run ends, from what its body did.

pub use crate::format::ending::Ending;
use crate::json::or_empty_object;
use crate::schema::Schema;
use crate::{Code, Error, Json, Raise, Result, RunStatus};

/// How a body came to its end.
#[derive(Clone, Debug)]
pub enum BodyEnd {
    Returned(Json),
    Threw(Error),
    Exited { status: RunStatus, resumable: bool, reason: Option<String>, outputs: Option<Json> },
}

/// What a body's calls mean for its ending.
#[derive(Debug, Default)]
pub struct CallSummary {
    pub made_calls: bool,
    /// The earliest tool that threw. It fails the run even if the body caught it.
    pub tool_failure: Option<Error>,
}

impl Ending {
    fn new(status: RunStatus, resumable: bool, error: Option<Error>) -> Self {
        Self { status, resumable, outputs: None, error, exited: false, exit_reason: None }
    }

    pub fn failed(error: Error) -> Self {
        Self::new(RunStatus::Failed, true, Some(error))
    }

    /// The run stops where it is, with its calls open, until `error` is put right.
    pub fn blocked(error: Error) -> Self {
        Self::new(RunStatus::Blocked, true, Some(error))
    }

    pub fn cancelled() -> Self {
        Self::new(RunStatus::Cancelled, false, None)
    }

    /// Whether the body is over. A run that an outage or a budget stopped midway is not.
    pub fn is_terminal(&self) -> bool {
        !(self.status == RunStatus::Blocked && self.resumable && self.outputs.is_none() && !self.exited)
    }

    /// The ending of a body that declared the outputs `schema`.
    pub fn decide(end: BodyEnd, calls: CallSummary, schema: &Schema) -> Self {
        let decided = match end {
            BodyEnd::Threw(error) => Err(error),
            BodyEnd::Returned(outputs) => Self::returned(outputs, calls, schema),
            BodyEnd::Exited { status, resumable, reason, outputs } => {
                Self::exited(status, resumable, reason, outputs, schema)
            }
        };
        decided.unwrap_or_else(Self::failed)
    }

    fn returned(outputs: Json, calls: CallSummary, schema: &Schema) -> Result<Self> {
        if let Some(error) = calls.tool_failure {
            return Err(error);
        }
        let outputs = or_empty_object(outputs);
        schema.check_outputs(&outputs, false)?;
        if !calls.made_calls {
            return Err(Error::new(Code::NoWork, "the workflow returned without creating any work")
                .with_help(
                    "call ctx.task, ctx.chain, ctx.parallel, ctx.stage, ctx.tool, ctx.workflow or ctx.ui; \
                 to end early on purpose, call ctx.exit",
                ));
        }
        let text = |key| outputs.member(key)?.to_value().ok()?.as_str().map(str::to_owned);
        let reported = text("status").unwrap_or_default();
        // Only these exact words, since a `status` such as "Active" is the workflow's data.
        let (status, resumable) = match reported.as_str() {
            "failed" => (RunStatus::Failed, false),
            "blocked" => (RunStatus::Blocked, false),
            "needs_human" | "incomplete" | "auth_blocked" | "active" => (RunStatus::Blocked, true),
            _ => (RunStatus::Completed, false),
        };
        let error = (status != RunStatus::Completed).then(|| {
            let mut reasons = ["summary", "remaining_work", "result"].into_iter().filter_map(text);
            let reason = reasons.find(|reason| !reason.trim().is_empty());
            reported_error(status, reason.unwrap_or_else(|| format!("the workflow's status is {reported}")))
        });
        Ok(Self { outputs: Some(outputs), ..Self::new(status, resumable, error) })
    }

    fn exited(
        status: RunStatus,
        resumable: bool,
        reason: Option<String>,
        outputs: Option<Json>,
        schema: &Schema,
    ) -> Result<Self> {
        use RunStatus::{Blocked, Cancelled, Completed, Failed, Skipped};
        if !matches!(status, Completed | Skipped | Cancelled | Blocked | Failed) {
            return Err(Error::new(Code::InvalidExit, format!("ctx.exit cannot end a run as {status}"))
                .with_help("exit as completed, skipped, cancelled, blocked or failed"));
        }
        outputs.iter().try_for_each(|outputs| schema.check_outputs(outputs, true))?;
        let error = matches!(status, Failed | Blocked).then(|| {
            reported_error(
                status,
                reason.clone().unwrap_or_else(|| format!("the workflow exited as {status}")),
            )
        });
        let resumable = resumable && status == Failed;
        Ok(Self { status, resumable, outputs, error, exited: true, exit_reason: reason })
    }
}

fn reported_error(status: RunStatus, reason: String) -> Error {
    Error::new(if status == RunStatus::Failed { Code::WorkflowFailed } else { Code::WorkflowBlocked }, reason)
}
