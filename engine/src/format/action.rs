//! What an agent's tool did.

use serde::{Deserialize, Serialize};

use super::warning::Warning;
use crate::Code;

/// One thing that a tool did, or was kept from. It is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// A file's path.
    Changed(String),
    /// The start of a command.
    Ran(String),
    /// A page's host.
    Fetched(String),
    /// `action` begins with a verb, and `setting` says how a person can allow it.
    Refused { action: String, setting: String },
}

impl Action {
    /// The doubt that it casts on its stage's result. It names no path, so that a thousand stages with one
    /// cause add one line to the run's warnings.
    pub(crate) fn warning(&self) -> Option<Warning> {
        let Self::Refused { action, .. } = self else { return None };
        let what = match action.split(' ').next() {
            Some("read") => "read a file",
            Some("write") => "write a file",
            Some("connect") => "use the network",
            _ => "run a command",
        };
        Some(Warning::new(Code::SandboxRefused, format!("the sandbox did not let the agent {what}")))
    }

    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Changed(text) | Self::Ran(text) | Self::Fetched(text) => 4 + text.len(),
            Self::Refused { action, setting } => 8 + action.len() + setting.len(),
        }
    }
}
