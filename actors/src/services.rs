//! What all the actors of a process share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use callboard_agent::Agent;
use callboard_sdk::Sandbox;
use callboard_sdk::runtime::RunDefaults;

use crate::root::Tripwire;
use crate::telemetry::{Exporter, Meter};

pub struct Services {
    pub settings: RuntimeSettings,
    pub agent: Agent,
    pub meter: Meter,
    pub code_files: Box<CodeFiles>,
    /// Sends traces, if they are asked for.
    pub exporter: Option<Exporter>,
    /// Where a test wants its runs to crash.
    pub tripwire: Option<Arc<Tripwire>>,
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
