//! The end of a temporary worktree: what a stage without an answer changed is saved before it is removed.

use std::path::{Path, PathBuf};

use callboard_engine::event::{Outcome, Warning};
use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, NodeStatus, Result};

use super::temporary::{Temporary, record, records};
use super::{git, off_thread};
use crate::runtime::run_dir;

/// Removes the worktrees that `tree`, which has to be saved, has no more use for. Those of a blocked run's
/// open stages stay, for its resume.
pub(crate) fn remove_settled(tree: &Tree) -> impl Future<Output = ()> + use<> {
    let is_over = |&stage: &NodeId| tree.get(stage).map_or(!tree.is_open(), |node| node.is_settled());
    let stages = files_with_stages(tree).into_iter().filter(|(file, _)| !is_patch(file));
    let removals: Vec<_> =
        stages.map(|(_, stage)| stage).filter(is_over).map(|id| remove(tree, id)).collect();
    async move {
        for removal in removals {
            removal.await;
        }
    }
}

/// Removes the worktree and branch of a settled stage, unless they hold changes that cannot be saved.
pub(crate) fn remove(tree: &Tree, stage: NodeId) -> impl Future<Output = ()> + use<> {
    let dir = run_dir(&tree.launch);
    // An answer comes with its patch. A resume starts any other stage over, so each attempt has its own file.
    let unanswered = tree.get(stage).filter(|node| !matches!(node.outcome, Some(Outcome::Answer(_))));
    let patch = unanswered.map(|node| records(&dir).join(format!("{stage}.{}.patch", node.attempts)));
    let ignored = dir.join(format!("ignored/{stage}.{}", tree.get(stage).map_or(0, |node| node.attempts)));
    async move {
        if let Err(error) = off_thread(move || save_and_remove(&dir, stage, patch, &ignored)).await {
            tracing::warn!("cannot remove the worktree of {stage}: {error}");
        }
    }
}

fn save_and_remove(run_dir: &Path, stage: NodeId, patch: Option<PathBuf>, ignored: &Path) -> Result<()> {
    let Some(found) = Temporary::read(run_dir, stage) else { return Ok(()) };
    let _alone = git::lock(&git::common_dir(&found.checkout)?)?;
    // Another thread may have been here first.
    let Some(mut found) = Temporary::read(run_dir, stage) else { return Ok(()) };
    if let Some(patch) = patch.filter(|_| found.may_hold_work()) {
        found.save_diff((run_dir, stage), "", &patch)?;
        if patch.metadata()?.len() == 0 {
            std::fs::remove_file(patch)?;
        }
    }
    if found.kept_at().is_some() {
        return Ok(());
    }
    if found.may_hold_work() {
        found.save_ignored(ignored)?;
    }
    // After a crash, a half-deleted worktree must not be taken for the stage's work.
    found.base = None;
    found.write(run_dir, stage)?;
    found.delete()?;
    Ok(std::fs::remove_file(record(run_dir, stage))?)
}

/// Says where the changes of the stages that ended without an answer are.
pub(crate) fn unfinished_work(tree: &Tree) -> Vec<Warning> {
    let statuses = [NodeStatus::Failed, NodeStatus::Cancelled, NodeStatus::Skipped];
    if statuses.iter().all(|&status| tree.counts.of(status) == 0) {
        return Vec::new();
    }
    let warning = |(file, stage): (PathBuf, NodeId)| {
        let node = tree.get(stage).filter(|node| statuses.contains(&node.status))?;
        let changes = format!("the changes of {} ({stage})", node.name);
        if is_patch(&file) {
            return Some(Warning::new(
                "WORKTREE_PATCH",
                format!("{changes} are saved in {}", file.display()),
            ));
        }
        // While the run has an owner, that may be about to save them.
        let kept = Temporary::read(&run_dir(&tree.launch), stage)?;
        let message = format!("{changes} are not all saved as a patch, and stay in {}", kept.root.display());
        (tree.owner.is_none() && kept.may_hold_work()).then(|| Warning::new("WORKTREE_KEPT", message))
    };
    files_with_stages(tree).into_iter().filter_map(warning).collect()
}

/// The run's records of worktrees and its patches of unfinished work, in order of their stages.
fn files_with_stages(tree: &Tree) -> Vec<(PathBuf, NodeId)> {
    let files = std::fs::read_dir(records(&run_dir(&tree.launch))).into_iter().flatten().flatten();
    let with_stage = |file: std::fs::DirEntry| {
        let name = file.file_name().into_string().ok().filter(|name| !name.ends_with(".new"))?;
        Some((file.path(), name.split('.').next()?.parse().ok()?))
    };
    let mut files: Vec<(PathBuf, NodeId)> = files.filter_map(with_stage).collect();
    files.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
    files
}

fn is_patch(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "patch")
}
