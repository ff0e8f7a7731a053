//! Exit codes.

use std::process::ExitCode;

use callboard_client::Run;
use callboard_engine::{Error, ErrorKind, RunStatus, run_status};

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(i32)]
pub(crate) enum Status {
    /// The run completed or was skipped, or the command took effect.
    Done = 0,
    /// The run failed, was cancelled or is blocked for good.
    Failed = 1,
    /// Bad usage, input, config or workflow file.
    Usage = 2,
    /// The run has stopped and waits for `resume`.
    Stopped = 3,
    /// Refused by the run's state.
    Refused = 4,
    /// The database, Node or a model is not available.
    Environment = 5,
}

impl Status {
    /// For the commands that report a run's status in their exit code.
    pub fn of_run(run: &Run) -> Self {
        match run.status {
            status if run_status::has_failed(status, run.resumable) => Self::Failed,
            RunStatus::Cancelled => Self::Failed,
            RunStatus::Blocked | RunStatus::Paused | RunStatus::Crashed => Self::Stopped,
            _ => Self::Done,
        }
    }

    pub fn of_error(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Usage => Self::Usage,
            ErrorKind::Refused => Self::Refused,
            ErrorKind::Environment => Self::Environment,
            _ => Self::Failed,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}
