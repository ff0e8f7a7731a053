//! What a run was launched with.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::sandbox::SandboxMode;
use crate::{Digest, Json};

/// What a run was asked to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub id: String,
    /// Random, so that a reused id does not repeat idempotency keys.
    pub uid: Digest,
    pub workflow: String,
    /// The file that defines the workflow, unless it is compiled in.
    pub file: Option<PathBuf>,
    /// Validated, with defaults filled in.
    pub inputs: Json,
    pub cwd: PathBuf,
    pub options: RunOptions,
    pub at: u64,
}

impl LaunchRecord {
    /// Changes its folder. A workflow file inside that goes along.
    pub fn move_to(&mut self, cwd: &Path) {
        if let Some(inside) = self.file.as_ref().and_then(|file| file.strip_prefix(&self.cwd).ok()) {
            self.file = Some(cwd.join(inside));
        }
        self.cwd = cwd.to_owned();
    }
}

impl Default for LaunchRecord {
    fn default() -> Self {
        let (id, uid, workflow, file, cwd, options, at) = Default::default();
        Self { id, uid, workflow, file, inputs: Json::empty_object(), cwd, options, at }
    }
}

/// Settings of one run that outlast its process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunOptions {
    /// The model of stages that name none.
    pub model: Option<String>,
    /// The most stages in flight in the whole tree.
    pub concurrency: Option<u32>,
    /// The only agent tools allowed.
    pub tools: Option<Vec<String>>,
    /// The queue whose workers run it.
    pub queue: Option<String>,
    /// The limits that a person set, which override the workflow's.
    pub budget: Budget,
    /// The workflow's own limits, as they were when the run was last claimed.
    pub workflow_budget: Budget,
    /// The name of a further budget, which it shares with other runs.
    pub shared_budget: Option<String>,
    /// Where further options go, since a stored struct cannot gain a field.
    pub later: Vec<LaterOption>,
}

/// An option of a run that format 1 does not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LaterOption {
    /// The mode that a person chose for its stages.
    Sandbox(SandboxMode),
    /// It is a fork of one row of a batch, so its stages are confined as a row's are.
    ForkOfRow,
}

impl RunOptions {
    /// The limits on this run alone.
    pub fn own_budget(&self) -> Budget {
        self.budget.or(self.workflow_budget)
    }

    /// The mode that a person chose for its stages.
    pub fn sandbox(&self) -> Option<SandboxMode> {
        self.later.iter().find_map(|option| match option {
            LaterOption::Sandbox(mode) => Some(*mode),
            _ => None,
        })
    }

    pub fn set_sandbox(&mut self, mode: SandboxMode) {
        self.later.retain(|option| !matches!(option, LaterOption::Sandbox(_)));
        self.later.insert(0, LaterOption::Sandbox(mode));
    }
}
