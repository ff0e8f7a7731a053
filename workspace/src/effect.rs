//! What a tool did, and what it was refused.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One thing that a call of a tool did or tried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolEffect {
    /// A file was created, written or removed.
    Changed(PathBuf),
    /// This command was run.
    Ran(String),
    /// A page was asked of this host.
    Fetched(String),
    /// The sandbox did not allow something.
    Refused(SandboxRefusal),
}

/// Something that the sandbox did not allow. Its `Display` is worded for the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxRefusal {
    /// What was tried, such as `write /etc/hosts`.
    pub action: String,
    /// Why it is not allowed.
    pub reason: String,
    /// The line under `[sandbox]` that would allow it. `None` if only the mode `off` would.
    pub setting: Option<String>,
}

impl fmt::Display for SandboxRefusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "The sandbox refused to {}: {}.", self.action, self.reason)
    }
}
