//! Submodules and other repositories inside a worktree, of which a patch holds only a commit's id.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use callboard_engine::Result;

use super::git::git;

/// Whether a repository that `index` lists in the worktree `root` has work that would go with it.
pub(super) fn hold_work(root: &Path, index: &Path, base: &str) -> Result<bool> {
    let entries = git(root, "ls-files -z --stage").index(index).paths()?;
    let mut repositories = entries.iter().filter_map(|entry| {
        let entry = entry.as_os_str().as_bytes().strip_prefix(b"160000 ")?;
        entry.splitn(2, |&byte| byte == b'\t').nth(1).map(OsStr::from_bytes)
    });
    // One that cannot be checked may hold anything.
    Ok(repositories.any(|path| holds_work(root, path, base).unwrap_or(true)))
}

fn holds_work(root: &Path, path: &OsStr, base: &str) -> Result<bool> {
    let dir = root.join(path);
    // Git does not look in the folder of a submodule that is not checked out.
    if !dir.join(".git").exists() {
        return Ok(dir.exists() && dir.read_dir()?.next().is_some());
    }
    let at_base = OsString::from_iter([base.as_ref(), ":".as_ref(), path]);
    let Ok(start) = git(root, "rev-parse --verify --quiet").args([at_base]).text() else { return Ok(true) };
    let edits = git(&dir, "status --porcelain --untracked-files=normal --ignore-submodules=none");
    let own_commits = git(&dir, "rev-list -1 --exclude=refs/tags/* --all --not --remotes").args([start]);
    Ok(!edits.bytes()?.is_empty() || !own_commits.bytes()?.is_empty())
}
