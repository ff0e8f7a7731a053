//! Where a run's files go.

use std::path::{Path, PathBuf};

use callboard_engine::NodeId;
use callboard_engine::event::LaunchRecord;

/// A file that is in a fork's folder until a run starts there. A fork that was killed before it was saved
/// leaves such a folder behind, and its repeat may replace that.
pub const UNUSED_COPY: &str = ".unused-copy";

/// Where a run's files go.
pub fn run_dir(launch: &LaunchRecord) -> PathBuf {
    run_dir_in(&launch.cwd, launch)
}

/// Where they would go if its project were in `cwd`.
pub fn run_dir_in(cwd: &Path, launch: &LaunchRecord) -> PathBuf {
    let name: String = launch.workflow.chars().take(100).collect();
    cwd.join(".callboard/runs").join(format!("{name}-{}", launch.id))
}

/// Where the export of a stage's conversation goes.
pub fn transcript_path(run_dir: &Path, stage: NodeId) -> PathBuf {
    run_dir.join(format!("transcripts/{stage}.jsonl"))
}
