//! The git repository that a stage's folder is in.

use std::fs;
use std::path::{Path, PathBuf};

use crate::locate::real;

pub(crate) struct Repository {
    /// The top of the checkout.
    pub top: PathBuf,
    /// Where the checkout's own index and `HEAD` are.
    pub own: PathBuf,
    /// Where the objects, refs and settings are. Only for a linked worktree is it not `own`.
    pub common: PathBuf,
}

impl Repository {
    /// No stage can write any of the files that this believes.
    pub fn around(folder: &Path) -> Option<Self> {
        let top = folder.ancestors().find(|above| above.join(".git").exists())?.to_owned();
        let marker = top.join(".git");
        let own = if marker.is_dir() { real(&marker) } else { pointer(&marker, "gitdir: ")? };
        let common = pointer(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        // A folder out of an archive could point anywhere. A worktree is pointed back at, and a submodule is kept
        // in the repository above it.
        let is_its_own = pointer(&own.join("gitdir"), "") == Some(marker)
            || own == common && top.ancestors().any(|above| own.starts_with(above.join(".git")));
        let is_whole = own.join("HEAD").is_file() && common.join("objects").is_dir();
        (is_its_own && is_whole && own.starts_with(&common)).then_some(Self { top, own, common })
    }

    /// Its hooks and settings, with those that its settings name.
    pub fn trusted_files(&self) -> Vec<PathBuf> {
        let mut files = ["hooks", "config", "config.lock"].map(|name| self.common.join(name)).to_vec();
        let mut is_include = false;
        for line in fs::read_to_string(&files[1]).unwrap_or_default().lines().map(str::trim) {
            if line.starts_with('[') {
                is_include = line.to_lowercase().starts_with("[include");
            } else if let Some((key, value)) = line.split_once('=') {
                let value = value.trim().trim_matches('"');
                match key.trim().to_lowercase().as_str() {
                    _ if matches!(value, "" | ".") => {}
                    "hookspath" => files.push(self.top.join(value)),
                    "path" if is_include => files.push(self.common.join(value)),
                    _ => {}
                }
            }
        }
        // A hook is often a link to a script in the checkout.
        let hooks = fs::read_dir(&files[0]).into_iter().flatten().flatten();
        files.extend(
            hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink())).map(|hook| hook.path()),
        );
        files
    }
}

/// The path that a file of one line names, which starts at the file's folder.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    Some(real(&file.parent()?.join(text.strip_prefix(prefix)?.trim_end())))
}
