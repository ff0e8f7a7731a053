//! The files that a stage has made in its worktree and that git ignores, which no patch holds.

use std::path::{Path, PathBuf};

use callboard_engine::Result;

use super::git::Linked;
use crate::beneath;

/// Folders that a tool makes again, by their names and by a file in them.
const CACHES: [&str; 2] = ["node_modules", "__pycache__"];
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// Moves them from `worktree` to `to` in the run's folder, apart from caches and what was `supplied` from `checkout`.
pub(super) fn move_out(
    worktree: &Linked,
    (run_dir, to): (&Path, &Path),
    (checkout, supplied): (&Path, &[PathBuf]),
) -> Result<()> {
    let root = worktree.root.as_path();
    let is_as_supplied = |path: &Path| {
        let (own, read) = (root.join(path), |dir: &Path| beneath::read(dir, path).ok());
        supplied.iter().any(|known| known == path) && (!own.is_file() || read(root) == read(checkout))
    };
    let mut left = worktree.git("ls-files -z --others --ignored --exclude-standard --directory").paths()?;
    while let Some(path) = left.pop() {
        // Git ends a folder's name with a slash, through which a link would be followed.
        let path: PathBuf = path.components().collect();
        let (from, into) = (root.join(&path), to.join(&path));
        // Git can list a file and its folder too.
        let Ok(kind) = from.symlink_metadata() else { continue };
        // A cache with an ignore file of its own is listed file by file.
        let is_in_cache = from.ancestors().take_while(|above| *above != root).any(is_cache);
        if is_in_cache || is_as_supplied(&path) {
            continue;
        }
        if kind.is_dir() {
            for entry in from.read_dir()? {
                left.push(path.join(entry?.file_name()));
            }
        } else {
            into.parent().map_or(Ok(()), |folder| beneath::create_dir_all(run_dir, folder))?;
            std::fs::rename(from, into)?;
        }
    }
    Ok(())
}

fn is_cache(path: &Path) -> bool {
    CACHES.iter().any(|name| path.ends_with(name))
        || CACHE_MARKERS.iter().any(|file| path.join(file).exists())
}
