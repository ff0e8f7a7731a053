//! Telling from an executor's lock file that it has died, without waiting for its lease to run out.

use std::fs::File;
use std::path::Path;

/// Whether the file is here and its executor no longer holds it. The lock is shared, so that two who
/// ask at once do not take each other for the executor.
pub(crate) fn holder_is_dead(lock_file: &Path) -> bool {
    lock_file.is_file() && File::open(lock_file).is_ok_and(|file| file.try_lock_shared().is_ok())
}
