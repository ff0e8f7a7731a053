//! Why a model did not reply, as a type that policy can match on.

use std::fmt;
use std::time::Duration;

use callboard_engine::{Code, Error, ErrorKind, Raise};

use crate::secrets::Secrets;

/// The kinds of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// Too many requests or tokens for now.
    RateLimited,
    /// The account's credit or quota is spent.
    Quota,
    /// The key is missing, wrong or not allowed this model.
    Auth,
    /// The provider has no such model.
    UnknownModel,
    /// No connection could be made.
    Unreachable,
    /// The server failed or stalled, or its reply was cut off.
    Unavailable,
    /// The provider fails on this request every time, while it serves others.
    RequestFailed,
    /// The conversation does not fit the model's window.
    Overflow,
    /// The provider will not take this request as it is.
    Rejected,
    /// The model's reply made no sense, as with a broken tool call.
    Malformed,
    /// The model declined, or a content filter stopped it.
    Refused,
}

/// A failed call to a model.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What kind of failure it is.
    pub kind: ModelErrorKind,
    /// What the provider said.
    pub message: String,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The model's window in tokens, if the provider named it.
    pub window: Option<u64>,
    /// The request's size in tokens, if the provider named it.
    pub(crate) prompt_tokens: Option<u64>,
    /// Whether the server refused the request for its window, and not for a limit on bytes or on tokens a minute.
    pub(crate) is_over_window: bool,
    /// Whether the provider refused signed thinking that an earlier reply holds.
    pub(crate) is_stale_signature: bool,
    /// Whether it was HTTP 403 or 404, which a firewall or a gateway also gives for the text of one request.
    pub(crate) may_be_own: bool,
    pub(crate) help: Option<String>,
}

impl ModelError {
    /// An error of the given kind.
    pub fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self {
            kind,
            message,
            retry_after: None,
            window: None,
            prompt_tokens: None,
            is_over_window: false,
            is_stale_signature: false,
            may_be_own: false,
            help: None,
        }
    }

    pub(crate) fn unavailable(message: impl fmt::Display) -> Self {
        Self::new(ModelErrorKind::Unavailable, message)
    }

    pub(crate) fn too_large() -> Self {
        Self::new(ModelErrorKind::Rejected, "the reply is larger than the limit of 32 MiB")
            .with_help("ask for less at once, or have the model write it to files")
    }

    pub(crate) fn for_this_request_only(self) -> Self {
        Self::new(ModelErrorKind::RequestFailed, format!("{}, while other requests succeed", self.message))
    }

    pub(crate) fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Makes the message fit to be saved and shown.
    pub(crate) fn naming(mut self, model: &str, secrets: &Secrets) -> Self {
        self.message = secrets.mask(format!("{model}: {}", self.message));
        self
    }
}

/// What a stage does about a failed request. As a trait, it stays out of the public API.
pub trait Recovery {
    /// Whether a fallback model should be tried.
    fn tries_next_model(&self) -> bool;

    /// Whether every other stage would meet this too, so that the run should stop and wait for a resume.
    fn blocks_run(&self) -> bool;

    /// Whether a shorter conversation could succeed.
    fn is_overflow(&self) -> bool;
}

impl Recovery for ModelError {
    fn tries_next_model(&self) -> bool {
        self.kind != ModelErrorKind::Refused
    }

    fn blocks_run(&self) -> bool {
        use ModelErrorKind::*;
        match self.kind {
            RateLimited | Quota | Auth | UnknownModel | Unreachable | Unavailable => true,
            RequestFailed | Overflow | Rejected | Malformed | Refused => false,
        }
    }

    fn is_overflow(&self) -> bool {
        self.kind == ModelErrorKind::Overflow
    }
}

impl From<ModelError> for Error {
    fn from(error: ModelError) -> Self {
        use ModelErrorKind::*;
        let (code, help) = match error.kind {
            RateLimited => (Code::ModelRateLimited, "resume later, or with another `--model`"),
            Quota => (Code::ModelQuota, "add credit or wait for the quota to renew, then resume"),
            Auth => (Code::ModelAuth, "check the provider's API key, then resume"),
            UnknownModel => (
                Code::UnknownModel,
                "check the id against `callboard models`, and the base URL: most end in /v1",
            ),
            Unreachable => {
                (Code::ModelUnavailable, "check that the server is up and its base URL, then resume")
            }
            Unavailable => {
                (Code::ModelUnavailable, "resume once the provider is back, or with another `--model`")
            }
            RequestFailed => (Code::ModelFailed, "change the prompt, or resume with another `--model`"),
            Overflow => (Code::ContextOverflow, "shorten the prompt, or use a model with a larger window"),
            Rejected => {
                (Code::ModelRejected, "check the stage's thinking level, tools and images against the model")
            }
            Malformed => (Code::ModelMalformed, "simplify the stage's tools or schema, or use another model"),
            Refused => (Code::ModelRefused, "reword the stage's prompt"),
        };
        let kind = if error.blocks_run() { ErrorKind::Environment } else { ErrorKind::Failed };
        Self::new(code, error.message).with_kind(kind).with_help(error.help.as_deref().unwrap_or(help))
    }
}
