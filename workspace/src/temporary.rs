//! A stage's temporary folder. Its owner holds a lock on it, so one that a crash left can be told from one in use.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use crate::locate::real;
use crate::names::TEMPORARY;

/// A folder that is newer than this may be about to be locked.
const NEW: Duration = Duration::from_secs(60);

/// It is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct TemporaryFolder {
    path: PathBuf,
    _lock: File,
}

impl TemporaryFolder {
    pub fn choose_path() -> PathBuf {
        real(&std::env::temp_dir()).join(format!("{TEMPORARY}{:012x}", fastrand::u64(..1 << 48)))
    }

    pub fn create(path: &Path) -> io::Result<Self> {
        static SWEPT: Once = Once::new();
        SWEPT.call_once(remove_abandoned);
        DirBuilder::new().mode(0o700).create(path)?;
        let lock = File::open(path)?;
        // Where locks do not work, no folder counts as abandoned either.
        let _ = lock.try_lock_shared();
        Ok(Self { path: path.to_owned(), _lock: lock })
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn remove_abandoned() {
    let is_ours_and_old = |found: fs::Metadata| {
        let is_old = found.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > NEW));
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && is_old
    };
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY)
            && entry.metadata().is_ok_and(is_ours_and_old)
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
