//! What a stage may do, as it is saved with the stage. Every type here is stored: see [`crate::format`].

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{Code, Error, Raise};

/// How far a stage's tools are confined. The modes are ordered from the strictest.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", parse_err_ty = Error, parse_err_fn = unknown_mode)]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum SandboxMode {
    /// They write only in the run's folder and a private temporary one.
    #[default]
    ReadOnly,
    /// They also write in the stage's folder or worktree.
    Workspace,
    /// They have all the rights of the user.
    Off,
}

/// A mode, and what is allowed besides. Paths are as the settings give them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub mode: SandboxMode,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub env: Vec<String>,
    pub network: bool,
}

/// All that a later attempt, or a chat, needs in order to do no more than the stage could.
///
/// A path in the run's working folder is relative to that, so that it moves with the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageSetup {
    pub permissions: Permissions,
    /// Where its tools work. With a temporary worktree, this is the matching folder of the checkout.
    pub cwd: PathBuf,
    /// The top of the worktree that holds `cwd`.
    pub worktree: Option<PathBuf>,
    pub has_temporary_worktree: bool,
    /// Those of its `reads` that are outside the run's working folder.
    pub reads: Vec<PathBuf>,
    /// `None` means the default tools.
    pub tools: Option<Box<ToolOptions>>,
}

/// The options that choose a stage's tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOptions {
    pub only: Option<Vec<String>>,
    pub excluded: Vec<String>,
    pub has_no_builtins: bool,
    pub has_none: bool,
    pub mcp_allow: Option<Vec<String>>,
    pub mcp_deny: Vec<String>,
}

impl SandboxMode {
    /// Its name, as a person writes it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

fn unknown_mode(_: &str) -> Error {
    Error::new(Code::InvalidOption, "the sandbox's mode is read-only, workspace or off")
        .with_help("give one of those")
}

impl Permissions {
    /// What both these and `other` allow.
    pub fn within(mut self, other: &Self) -> Self {
        match (self.mode, other.mode) {
            (_, SandboxMode::Off) => return self,
            (SandboxMode::Off, _) => return other.clone(),
            _ => {}
        }
        self.read.retain(|path| other.read.contains(path));
        self.write.retain(|path| other.write.contains(path));
        self.env.retain(|name| other.env.contains(name));
        Self { mode: self.mode.min(other.mode), network: self.network && other.network, ..self }
    }
}

/// `path` as it is saved for a run that works in `cwd`. The journal keeps paths as text.
pub fn saved_path(path: &Path, cwd: &Path) -> PathBuf {
    path.strip_prefix(cwd).unwrap_or(path).to_string_lossy().into_owned().into()
}
