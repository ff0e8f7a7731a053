//! Folders and git repositories, seen from outside callboard.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::World;

/// Every file under `folder`, with its text.
pub fn files_under(folder: &Path) -> BTreeMap<PathBuf, String> {
    let read = |path: PathBuf| {
        if path.is_dir() {
            return files_under(&path);
        }
        // Sockets and links to nothing have no text.
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
        BTreeMap::from([(path, text)])
    };
    std::fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

#[track_caller]
pub fn git(dir: &Path, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args).current_dir(dir);
    let output = git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Commits all that is in the project, which becomes a repository if it is none.
pub fn commit(world: &World, message: &str) {
    for args in [&["init", "-qb", "main"][..], &["add", "-A"], &["commit", "-qm", message, "--allow-empty"]] {
        git(&world.project, args);
    }
}
