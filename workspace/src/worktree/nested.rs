//! Submodules and other repositories inside a worktree, of which a patch holds only a commit's id.
//!
//! Git must not look into one by itself, as it would then go by settings that we have not seen.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use callboard_engine::Result;

use super::git::{Git, git};

const DEEPEST: u32 = 8;

/// Gives a command in the repository that holds others.
pub(super) type Outer<'a> = &'a dyn Fn(&str) -> Git;

/// The paths of the repositories in `outer`'s index.
pub(super) fn list(outer: Outer) -> Result<Vec<PathBuf>> {
    let entries = outer("ls-files -z --stage").paths()?;
    let repositories = entries.iter().filter_map(|entry| {
        let entry = entry.as_os_str().as_bytes().strip_prefix(b"160000 ")?;
        entry.splitn(2, |&byte| byte == b'\t').nth(1).map(|path| OsStr::from_bytes(path).into())
    });
    Ok(repositories.collect())
}

/// Whether a repository inside `outer`, whose top is `root`, has work that would go with it.
pub(super) fn hold_work(outer: Outer, root: &Path, base: &str, depth: u32) -> Result<bool> {
    // One that cannot be checked may hold anything.
    Ok(list(outer)?
        .iter()
        .any(|path| depth == DEEPEST || holds_work(outer, root, path, base, depth).unwrap_or(true)))
}

fn holds_work(outer: Outer, root: &Path, path: &Path, base: &str, depth: u32) -> Result<bool> {
    let dir = root.join(path);
    // Git does not look in the folder of a submodule that is not checked out.
    if !dir.join(".git").exists() {
        return Ok(dir.exists() && dir.read_dir()?.next().is_some());
    }
    let at_base = OsString::from_iter([base.as_ref(), ":".as_ref(), path.as_os_str()]);
    let Ok(start) = outer("rev-parse --verify --quiet").args([at_base]).text() else { return Ok(true) };
    let inner = |words: &str| git(&dir, words);
    let edits = inner("status --porcelain --untracked-files=normal --ignore-submodules=dirty");
    let own_commits = inner("rev-list -1 --exclude=refs/tags/* --all --not --remotes").args([start]);
    Ok(!edits.bytes()?.is_empty()
        || !own_commits.bytes()?.is_empty()
        || hold_work(&inner, &dir, "HEAD", depth + 1)?)
}
