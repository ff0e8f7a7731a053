//! Which projects may have their code run and their settings used. The records are in callboard's home,
//! where no project can supply one.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use callboard_engine::{Code, Digest, Error, HasCode, Raise, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::project::{home, project_root};

const NOT_TRUSTED: &str = " is not trusted";

/// What was granted and could not be saved, as where home is read-only. It holds for this process.
static UNSAVED: Mutex<Vec<TrustRecord>> = Mutex::new(Vec::new());

/// What a project was trusted with.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrustRecord {
    /// For whoever reads the file. Its name is a hash of this.
    folder: String,
    /// A hash of each setting, by its name.
    pub settings: BTreeMap<String, String>,
}

impl TrustRecord {
    fn file(folder: &Path) -> Result<PathBuf> {
        Ok(home()?.join("trusted").join(format!("{}.json", Digest::of([folder.as_os_str().as_bytes()]))))
    }

    /// One that cannot be read grants nothing.
    pub fn of(folder: &Path) -> Option<Self> {
        let unsaved = UNSAVED.lock().iter().rfind(|record| Path::new(&record.folder) == folder).cloned();
        unsaved.or_else(|| serde_json::from_slice(&std::fs::read(Self::file(folder).ok()?).ok()?).ok())
    }

    /// The file is whole or absent, and only its owner may read it.
    fn save(&self, file: &Path) -> io::Result<()> {
        let folder = file.parent().unwrap_or(file);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec_pretty(self)?)?;
        draft.persist(file).map(drop).map_err(|failure| failure.error)
    }
}

/// Remembers that the project at `folder` is trusted, with these hashes of its settings.
pub fn grant(folder: &Path, settings: BTreeMap<String, String>) -> Result<()> {
    let record = TrustRecord { folder: folder.display().to_string(), settings };
    let file = TrustRecord::file(folder)?;
    record.save(&file).map_err(|error| {
        UNSAVED.lock().push(record.clone());
        cannot_write(&file, &error)
    })
}

/// Forgets that for the project that `cwd` is in, and says whether it was trusted.
pub fn revoke(cwd: &Path) -> Result<bool> {
    let folder = root_of(cwd);
    let file = TrustRecord::file(&folder)?;
    UNSAVED.lock().retain(|record| Path::new(&record.folder) != folder);
    match std::fs::remove_file(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).map_err(|error| cannot_write(&file, &error)),
    }
}

/// Whether the workflow files of the project that `cwd` is in may be evaluated.
pub fn covers_code(cwd: &Path) -> bool {
    is_waived() || TrustRecord::of(&root_of(cwd)).is_some()
}

/// The error for `what`, which the project that `cwd` is in has not been trusted with.
pub fn refusal(cwd: &Path, what: &str) -> Error {
    Error::new(Code::Untrusted, format!("{}{NOT_TRUSTED}", root_of(cwd).display())).with_help(format!(
        "this needs trust: {what}\nread that, then run `callboard trust` in that folder; in CI, set CALLBOARD_TRUST=1"
    ))
}

/// The folder that such an error is about. It may have come from a background process, as text.
pub fn refused_folder(error: &Error) -> Option<&Path> {
    error.message.strip_suffix(NOT_TRUSTED).filter(|_| error.is(Code::Untrusted)).map(Path::new)
}

/// Whether every project is trusted. Only the real environment is asked, never `.env`.
pub fn is_waived() -> bool {
    std::env::var_os("CALLBOARD_TRUST").is_some_and(|value| value == "1" || value == "true")
}

/// The real path of the project that `cwd` is in.
fn root_of(cwd: &Path) -> PathBuf {
    let cwd = std::path::absolute(cwd).unwrap_or_else(|_| cwd.to_owned());
    let root = project_root(&cwd);
    root.canonicalize().unwrap_or_else(|_| root.to_owned())
}

fn cannot_write(file: &Path, error: &io::Error) -> Error {
    Error::new(Code::HomeUnusable, format!("cannot write {}: {error}", file.display()))
        .with_help("set CALLBOARD_HOME to a folder that you can write in, or set CALLBOARD_TRUST=1")
}
