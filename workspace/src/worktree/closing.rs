//! The end of a temporary worktree: what a stage without an answer changed is saved before it is removed.

use std::path::{Path, PathBuf};

use callboard_engine::event::{Outcome, Warning};
use callboard_engine::tree::Tree;
use callboard_engine::{Code, NodeId, NodeStatus, Result};

use super::off_thread;
use super::temporary::{Temporary, WorktreeOwner, record, records};
use crate::beneath;

const IGNORED: &str = "ignored";

/// Removes the worktrees that `tree`, which has to be saved, has no more use for. Those of a blocked run's
/// open stages stay, for its resume.
pub fn remove_settled(tree: &Tree, run_dir: &Path) -> impl Future<Output = ()> + use<> {
    let is_over = |&stage: &NodeId| tree.get(stage).map_or(!tree.is_open(), |node| node.is_settled());
    let stages = files_with_stages(run_dir).into_iter().filter(|(file, _)| !is_patch(file));
    let removals: Vec<_> =
        stages.map(|(_, stage)| stage).filter(is_over).map(|id| remove(tree, run_dir, id)).collect();
    async move {
        for removal in removals {
            removal.await;
        }
    }
}

/// Removes the worktree and branch of a settled stage, unless they hold changes that cannot be saved.
pub fn remove(tree: &Tree, run_dir: &Path, stage: NodeId) -> impl Future<Output = ()> + use<> {
    let owner = owner(tree, run_dir, stage);
    // An answer comes with its patch. A resume starts any other stage over, so each attempt has its own file.
    let unanswered = tree.get(stage).filter(|node| !matches!(node.outcome, Some(Outcome::Answer(_))));
    let patch = unanswered.map(|node| records(run_dir).join(format!("{stage}.{}.patch", node.attempts)));
    let ignored =
        run_dir.join(format!("{IGNORED}/{stage}.{}", tree.get(stage).map_or(0, |node| node.attempts)));
    async move {
        if let Err(error) = off_thread(move || save_and_remove(owner, patch, &ignored)).await {
            tracing::warn!("cannot remove the worktree of {stage}: {error}");
        }
    }
}

/// The stage as the journal has it.
fn owner(tree: &Tree, run_dir: &Path, stage: NodeId) -> WorktreeOwner {
    let (node, cwd) = (tree.get(stage), &tree.launch.cwd);
    WorktreeOwner {
        run_uid: tree.launch.uid,
        run_dir: run_dir.to_owned(),
        stage,
        name: node.map(|node| node.name.to_string()),
        cwd: node.and_then(|node| node.setup()).map_or_else(|| cwd.clone(), |setup| cwd.join(&setup.cwd)),
    }
}

fn save_and_remove(owner: WorktreeOwner, patch: Option<PathBuf>, ignored: &Path) -> Result<()> {
    let (run_dir, record) = (owner.run_dir.clone(), record(&owner.run_dir, owner.stage));
    if !record.exists() {
        return Ok(());
    }
    let mut found = Temporary::locate(owner)?;
    let _alone = found.lock()?;
    // Another thread may have been here first.
    if !record.exists() {
        return Ok(());
    }
    if let Some(patch) = patch.filter(|_| found.may_hold_work()) {
        found.save_diff("", &patch)?;
        if patch.metadata()?.len() == 0 {
            beneath::remove_file(&run_dir, &patch)?;
        }
    }
    if found.kept_at().is_some() { Ok(()) } else { found.remove(ignored) }
}

/// Says where the files are that stages made and git ignores.
pub fn ignored_work(tree: &Tree, run_dir: &Path) -> Option<Warning> {
    // Most runs that have no stage need not touch the disk.
    let folder =
        (tree.usage != Default::default()).then(|| run_dir.join(IGNORED)).filter(|it| it.is_dir())?;
    let message = format!("no patch holds the files that git ignores; they are in {}", folder.display());
    Some(Warning::new(Code::WorktreeIgnored, message))
}

/// Says where the changes of the stages that ended without an answer are.
pub fn unfinished_work(tree: &Tree, run_dir: &Path) -> Vec<Warning> {
    let statuses = [NodeStatus::Failed, NodeStatus::Cancelled, NodeStatus::Skipped];
    if statuses.iter().all(|&status| tree.counts.of(status) == 0) {
        return Vec::new();
    }
    let warning = |(file, stage): (PathBuf, NodeId)| {
        let node = tree.get(stage).filter(|node| statuses.contains(&node.status))?;
        let changes = format!("the changes of {} ({stage})", node.name);
        if is_patch(&file) {
            return Some(Warning::new(
                Code::WorktreePatch,
                format!("{changes} are saved in {}", file.display()),
            ));
        }
        // While the run has an owner, that may be about to save them.
        let kept = tree.owner.is_none().then(|| Temporary::locate(owner(tree, run_dir, stage)))?.ok()?;
        let message =
            format!("{changes} are not all saved as a patch, and stay in {}", kept.root().display());
        kept.may_hold_work().then(|| Warning::new(Code::WorktreeKept, message))
    };
    files_with_stages(run_dir).into_iter().filter_map(warning).collect()
}

/// The run's records of worktrees and its patches of unfinished work, in order of their stages.
fn files_with_stages(run_dir: &Path) -> Vec<(PathBuf, NodeId)> {
    let files = std::fs::read_dir(records(run_dir)).into_iter().flatten().flatten();
    let with_stage = |file: std::fs::DirEntry| {
        let name = file
            .file_name()
            .into_string()
            .ok()
            .filter(|name| name.ends_with(".json") || name.ends_with(".patch"))?;
        Some((file.path(), name.split('.').next()?.parse().ok()?))
    };
    let mut files: Vec<(PathBuf, NodeId)> = files.filter_map(with_stage).collect();
    files.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
    files
}

fn is_patch(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "patch")
}
