//! The one error type: what a command prints, a workflow catches and the journal keeps.
//!
//! A workflow may give its errors any code, ours included. So an error remembers whether callboard raised it, and
//! all decisions go by [`HasCode::is`], never by the text in `code`.

mod code;
mod next_step;

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

pub use self::code::{Code, ErrorKind};
pub use self::next_step::{NextStep, Wording, add_help};
use crate::{NodeId, RunStatus};

/// A result whose error has a stable code, a cause and a next step.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a workflow or a tool may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error with a stable code, a cause and a next step. It reads as its [`ErrorDetails`].
#[derive(Clone, PartialEq)]
pub struct Error(pub(crate) Box<ErrorDetails>);

/// The parts of an [`Error`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorDetails {
    /// Who can put it right.
    pub kind: ErrorKind,
    /// A stable name that scripts may match, such as `RUN_OWNED`.
    pub code: String,
    /// What went wrong.
    pub message: String,
    /// What to do next.
    pub help: Option<String>,
    /// The error's class in the language that raised it, such as `TypeError`.
    pub name: Option<String>,
    /// The exit code of the process that failed.
    pub exit_code: Option<i32>,
    /// What that process printed.
    pub stdout: Option<String>,
    /// What that process printed as errors.
    pub stderr: Option<String>,
    /// The failures that this one sums up.
    pub errors: Vec<Error>,
    /// The call that failed, so that a resume knows what to try again.
    pub(crate) node: Option<NodeId>,
    /// The code that callboard gave it. `None` if a workflow made it.
    #[serde(skip)]
    pub(crate) raised_as: Option<Code>,
    /// What is still to be put into words as its `help`.
    #[serde(skip)]
    pub(crate) next_step: Option<NextStep>,
}

impl Error {
    fn with_code(kind: ErrorKind, code: &str, message: impl fmt::Display) -> Self {
        Self(Box::new(ErrorDetails {
            kind,
            code: code.to_owned(),
            message: message.to_string(),
            help: None,
            name: None,
            exit_code: None,
            stdout: None,
            stderr: None,
            errors: Vec::new(),
            node: None,
            raised_as: None,
            next_step: None,
        }))
    }

    /// A workflow's own failure.
    pub fn msg(message: impl fmt::Display) -> Self {
        Self::new(Code::WorkflowFailed, message)
    }

    /// An error of kind [`ErrorKind::Failed`]. Its `code` is only shown: callboard decides nothing by it.
    pub fn failed(code: &str, message: impl fmt::Display) -> Self {
        Self::with_code(ErrorKind::Failed, code, message)
    }

    /// An error of kind [`ErrorKind::Usage`].
    pub fn usage(code: &str, message: impl fmt::Display) -> Self {
        Self::with_code(ErrorKind::Usage, code, message)
    }

    /// An error of kind [`ErrorKind::Refused`].
    pub fn refused(code: &str, message: impl fmt::Display) -> Self {
        Self::with_code(ErrorKind::Refused, code, message)
    }

    /// An error of kind [`ErrorKind::Environment`].
    pub fn environment(code: &str, message: impl fmt::Display) -> Self {
        Self::with_code(ErrorKind::Environment, code, message)
    }

    /// Whether Postgres could not be used, or only after a lock is freed, so that the same call may work later.
    pub fn is_database_down(&self) -> bool {
        self.is_any(&[Code::DatabaseUnavailable, Code::DatabaseLocked])
    }

    /// Whether a command was refused because its run has ended.
    pub fn is_already_ended(&self) -> bool {
        self.is(Code::WorkflowTerminal)
    }

    /// Changes who can put it right.
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    /// Adds the next step.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Takes an [`Error`] as it is, and any other under `code` with its chain of causes.
    pub fn adopt(code: &str, error: impl Into<BoxError>) -> Self {
        error.into().downcast().map_or_else(|other| Self::failed(code, describe(&*other)), |ours| *ours)
    }
}

/// Makes callboard's own errors. As a trait, it stays out of the public API, where codes are text.
pub trait Raise {
    /// An error that callboard itself raises. A workflow uses [`Error::msg`] or [`Error::failed`].
    fn new(code: Code, message: impl fmt::Display) -> Self;

    /// The same as [`Error::adopt`], under one of callboard's codes.
    fn wrap(code: Code, error: impl Into<BoxError>) -> Self;
}

impl Raise for Error {
    fn new(code: Code, message: impl fmt::Display) -> Self {
        let mut error = Self::with_code(code.kind(), code.as_ref(), message);
        error.raised_as = Some(code);
        error
    }

    fn wrap(code: Code, error: impl Into<BoxError>) -> Self {
        error.into().downcast().map_or_else(|other| Self::new(code, describe(&*other)), |ours| *ours)
    }
}

/// An error or a warning that may have one of callboard's own codes. As a trait, it stays out of the public API.
pub trait HasCode {
    /// The code that callboard raised it with, if it did.
    fn raised_as(&self) -> Option<Code>;

    /// Whether callboard raised it, with this code.
    fn is(&self, code: Code) -> bool {
        self.raised_as() == Some(code)
    }

    /// Whether callboard raised it, with one of these codes.
    fn is_any(&self, codes: &[Code]) -> bool {
        self.raised_as().is_some_and(|code| codes.contains(&code))
    }
}

impl HasCode for Error {
    fn raised_as(&self) -> Option<Code> {
        // A workflow may have changed the code of an error that it caught.
        self.raised_as.filter(|code| code.as_ref() == self.code)
    }
}

/// The error for a Postgres that cannot be reached or used.
pub fn database_down(cause: impl fmt::Display) -> Error {
    Error::new(Code::DatabaseUnavailable, format!("Postgres is not available: {cause}"))
}

/// The error for a statement that has waited too long for a lock.
pub fn database_locked() -> Error {
    Error::new(Code::DatabaseLocked, "another connection to Postgres holds a lock that this needs")
        .with_help("end its transaction; `pg_stat_activity` lists the open ones")
}

/// The error for a command to a run or a batch that has ended.
pub fn already_ended(what: impl fmt::Display, status: RunStatus) -> Error {
    Error::new(Code::WorkflowTerminal, format!("{what} has ended as {status}"))
}

/// The call that failed with `error`.
pub fn failed_call(error: &Error) -> Option<NodeId> {
    error.node
}

/// Names the call that failed with `error`, so that a resume tries that call again.
pub fn set_failed_call(error: &mut Error, call: Option<NodeId>) {
    error.node = call;
}

/// An error's message followed by those of its causes that add something.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

impl Deref for Error {
    type Target = ErrorDetails;
    fn deref(&self) -> &ErrorDetails {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorDetails {
        &mut self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(Code::IoFailed, describe(&error))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(Code::InvalidJson, error)
    }
}
