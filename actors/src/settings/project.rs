//! Which project a folder is in.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Settings;

/// `.callboard/runs` is not among them: it appears in any folder where a run is launched.
const MARKERS: [&str; 4] =
    ["callboard.toml", ".callboard/workflows", ".callboard/prompts", ".callboard/skills"];
/// In the home folder these hold the user's settings, and no project's.
const ATOMIC_MARKERS: [&str; 2] = [".atomic", ".pi"];
/// The mode of a folder such as `/tmp`, where any user could leave settings.
const SHARED: u32 = 0o1002;

impl Settings {
    /// The root of the project: the nearest folder from `cwd` up that has settings or workflows, or else
    /// the git root, or else `cwd`. The search ends at the git root or the home folder.
    pub fn project_root(cwd: &Path) -> &Path {
        let home = dirs::home_dir().map(|home| home.canonicalize().unwrap_or(home));
        for folder in cwd.ancestors() {
            if folder != cwd
                && folder.metadata().is_ok_and(|about| about.permissions().mode() & SHARED == SHARED)
            {
                break;
            }
            let has = |name: &str| folder.join(name).symlink_metadata().is_ok();
            if MARKERS.into_iter().any(has) {
                return folder;
            } else if home.as_deref() == Some(folder) {
                break;
            } else if has(".git") || ATOMIC_MARKERS.into_iter().any(has) {
                return folder;
            }
        }
        cwd
    }
}
