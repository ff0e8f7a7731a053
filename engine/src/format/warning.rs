//! Warnings, as the journal keeps them.

use serde::{Deserialize, Serialize};

use crate::{Code, HasCode};

/// Something that a person should know, which stops nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name that scripts may match.
    pub code: String,
    /// What happened.
    pub message: String,
}

impl Warning {
    /// A warning with this code and message.
    pub fn new(code: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self { code: code.as_ref().to_owned(), message: message.into() }
    }
}

impl HasCode for Warning {
    fn raised_as(&self) -> Option<Code> {
        self.code.parse().ok()
    }
}
