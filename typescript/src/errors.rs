//! What JavaScript throws, as callboard's errors.

use callboard_engine::error::{failed_call, set_failed_call};
use callboard_engine::{Code, Error, Raise};
use serde::Deserialize;

/// What `describe` in `host/errors.ts` makes of a thrown value.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Thrown {
    message: String,
    name: Option<String>,
    code: Option<String>,
    exit_code: Option<i32>,
    stdout: Option<String>,
    stderr: Option<String>,
    /// The author's file and line.
    place: Option<String>,
    /// Our own error, if that is what was thrown.
    original: Option<Error>,
    /// Our own error, if what was thrown wraps one.
    cause: Option<Error>,
}

const THROWN_AT: &str = "thrown at ";

impl Thrown {
    /// The error of a body. One of ours keeps its identity, so that a resume retries the call that failed.
    pub fn into_error(self) -> Error {
        self.original_or(Error::msg(""))
    }

    /// Our own error if that is what was thrown, and otherwise `error` filled in with what was.
    fn original_or(self, mut error: Error) -> Error {
        let mut error = self.original.unwrap_or_else(|| {
            set_failed_call(&mut error, self.cause.as_ref().and_then(failed_call));
            (error.exit_code, error.stdout, error.stderr) = (self.exit_code, self.stdout, self.stderr);
            error
        });
        (error.message, error.name) = (self.message, self.name);
        error.help = match (self.place, error.help.take()) {
            (Some(place), None) => Some(format!("{THROWN_AT}{place}")),
            (Some(place), Some(help)) if !help.starts_with(THROWN_AT) => {
                Some(format!("{THROWN_AT}{place}; {help}"))
            }
            (_, help) => help,
        };
        error
    }

    /// The error of a tool. It keeps a code such as `ENOENT`, which the body may go by.
    pub fn into_tool_error(self) -> Error {
        let says_abort =
            matches!(self.name.as_deref(), Some("AbortError" | "CanceledError" | "CancelledError"))
                || matches!(self.code.as_deref(), Some("ABORT_ERR" | "ERR_CANCELED"));
        let is_of_process = self.exit_code.is_some() || self.stdout.is_some() || self.stderr.is_some();
        let is_code = |code: &&str| {
            (1..=64).contains(&code.len())
                && code.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
        };
        let error = match self.code.as_deref().filter(is_code) {
            _ if says_abort && !is_of_process => Error::new(Code::ToolAborted, ""),
            Some(own) => Error::failed(own, ""),
            None => Error::new(Code::ToolFailed, ""),
        };
        self.original_or(error)
    }

    /// All of it in one text, for where there is no room for help.
    pub fn summary(&self) -> String {
        let name = self.name.as_ref().filter(|name| *name != "Error" && !self.message.starts_with(*name));
        let name = name.map(|name| format!("{name}: ")).unwrap_or_default();
        // After a missing module's name, Node lists the modules that required it. Those are the host's, so drop them.
        let message = self.message.split("\nRequire stack:").next().unwrap_or_default();
        let place = self.place.as_ref().map(|place| format!(" (at {place})")).unwrap_or_default();
        format!("{name}{}{place}", message.split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

pub(crate) fn type_error(message: String) -> Error {
    let mut error = Error::new(Code::InvalidOption, message);
    error.name = Some("TypeError".into());
    error
}

pub(crate) fn admission_closed() -> Error {
    Error::new(Code::AdmissionClosed, "the run has ended, so admission is closed")
        .with_help("await every call before the workflow returns")
}
