//! Which project a folder is in, and where callboard's own home is.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use callboard_engine::{Code, Error, Raise, Result};

/// `.callboard/runs` is not among them: it appears in any folder where a run is launched.
const MARKERS: [&str; 4] =
    ["callboard.toml", ".callboard/workflows", ".callboard/prompts", ".callboard/skills"];
/// In the home folder these hold the user's settings, and no project's.
const ATOMIC_MARKERS: [&str; 2] = [".atomic", ".pi"];
/// The mode of a folder such as `/tmp`, where any user could leave settings.
const SHARED: u32 = 0o1002;

/// The root of the project: the nearest folder from `cwd` up that has settings or workflows, or else
/// the git root, or else `cwd`. The search ends at the git root or the home folder.
pub fn project_root(cwd: &Path) -> &Path {
    let home = dirs::home_dir().map(|home| home.canonicalize().unwrap_or(home));
    for folder in cwd.ancestors() {
        if folder != cwd && folder.metadata().is_ok_and(|about| about.permissions().mode() & SHARED == SHARED)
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

/// Where data, logs and the private Postgres live.
pub fn home() -> Result<PathBuf> {
    let chosen = std::env::var_os("CALLBOARD_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = chosen.or_else(|| Some(dirs::data_dir()?.join("callboard"))).ok_or_else(|| {
        Error::new(Code::HomeUnusable, "this user has no data folder").with_help("set CALLBOARD_HOME")
    })?;
    Ok(std::path::absolute(home)?)
}
