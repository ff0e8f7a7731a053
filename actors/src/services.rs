//! What all the actors of a process share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callboard_agent::Agent;
use callboard_engine::Result;
use callboard_sdk::Sandbox;
use callboard_sdk::runtime::RunDefaults;

use crate::telemetry::{Exporter, Meter};

pub struct Services {
    pub settings: RuntimeSettings,
    pub agent: Agent,
    pub meter: Meter,
    pub code_files: Box<CodeFiles>,
    /// Sends traces, if they are asked for.
    pub exporter: Option<Exporter>,
    pub step_hook: Option<StepHook>,
}

/// Is told of each [`ResultPhase`] of every run, with the call's name. An error crashes the run before the step has any
/// further effect. The restarts of `callboard::testing` are made with this; the command line sets none.
pub type StepHook = Arc<dyn Fn(ResultPhase, &str) -> Result<()> + Send + Sync>;

/// How far the result of a call has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultPhase {
    /// A tool's result or a model's reply has come, and is not saved.
    Produced,
    /// The call's outcome is saved, and its body has not seen it.
    Saved,
}

/// Finds the files that listing the workflows of a folder's project would run.
type CodeFiles = dyn Fn(&Path) -> Vec<PathBuf> + Send + Sync;

/// The settings that actors go by. `Settings` describes each.
pub struct RuntimeSettings {
    pub home: PathBuf,
    pub lease: Duration,
    pub run_defaults: RunDefaults,
    pub max_turns: u32,
    pub symlink_directories: Vec<PathBuf>,
    pub sandbox: Sandbox,
    pub files: Vec<PathBuf>,
    pub workflow_paths: Vec<PathBuf>,
}
