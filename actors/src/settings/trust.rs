//! Which projects may have their code run and their settings used. The records are in callboard's home,
//! where no project can supply one.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use callboard_agent::mask_for;
use callboard_engine::mask::MARK;
use callboard_engine::{Code, Digest, Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dotenv::Dotenv;
use super::{Settings, harmless, home};

const NOT_TRUSTED: &str = " is not trusted";

/// What was granted and could not be saved, as where home is read-only. It holds for this process.
static UNSAVED: Mutex<Vec<Record>> = Mutex::new(Vec::new());

/// What a project asks to be trusted with: running its workflow files, and the settings that start a
/// program, send a key or the journal elsewhere or loosen the sandbox.
///
/// Until it is granted, [`Settings::load`] refuses such settings and workflow files are passed over.
/// `CALLBOARD_TRUST=1` in the environment trusts every project.
pub struct Trust {
    folder: PathBuf,
    settings: Vec<Guarded>,
    saved: Option<Record>,
}

/// A table of `callboard.toml`, or a variable of `.env`.
struct Guarded {
    name: String,
    value: Value,
    /// The real environment has a variable of its name.
    is_overridden: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    /// For whoever reads the file. Its name is a hash of this.
    folder: String,
    /// A hash of each setting, by its name.
    settings: BTreeMap<String, String>,
}

/// A setting that needs trust, as it is shown.
#[doc(hidden)]
#[derive(Serialize)]
pub struct TrustedSetting {
    pub name: String,
    /// Without its keys and passwords.
    pub value: Value,
    /// Whether it has been trusted as it is now.
    pub trusted: bool,
}

impl Trust {
    /// What the project that `cwd` is in asks for now. This runs nothing, and fails only on bad settings.
    pub fn of(cwd: &Path) -> Result<Self> {
        Settings::read(&std::path::absolute(cwd)?).map(|(_, trust)| trust)
    }

    pub(super) fn new(root: &Path, file: &toml::Table, dotenv: &Dotenv) -> Result<Self> {
        let mut settings = Vec::new();
        for (name, table) in harmless::beyond_harmless(file) {
            let mut value = serde_json::to_value(table)?;
            value.sort_all_objects();
            settings.push(Guarded {
                name: format!("[{name}] in callboard.toml"),
                value,
                is_overridden: false,
            });
        }
        settings.extend(dotenv.variables.iter().map(|(name, value)| Guarded {
            name: format!("{name} in .env"),
            value: value.as_str().into(),
            is_overridden: std::env::var(name).is_ok_and(|real| !real.is_empty()),
        }));
        let folder = real(root);
        Ok(Self { saved: Record::of(&folder), folder, settings })
    }

    /// The project's root.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the project is trusted, with its settings as they are now.
    pub fn is_granted(&self) -> bool {
        is_waived() || self.saved.is_some() && self.waiting().next().is_none()
    }

    /// Trusts the project, with its settings as they were when this was made, and remembers that.
    pub fn grant(&self) -> Result<()> {
        let settings = self.settings.iter().map(|setting| (setting.name.clone(), setting.hash())).collect();
        let record = Record { folder: self.folder.display().to_string(), settings };
        let file = Record::file(&self.folder)?;
        record.save(&file).map_err(|error| {
            UNSAVED.lock().push(record.clone());
            cannot_write(&file, &error)
        })
    }

    /// Takes back the trust in the project that `cwd` is in, and says whether it had any.
    pub fn revoke(cwd: &Path) -> Result<bool> {
        let folder = root_of(cwd);
        let file = Record::file(&folder)?;
        UNSAVED.lock().retain(|record| Path::new(&record.folder) != folder);
        match std::fs::remove_file(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| cannot_write(&file, &error)),
        }
    }

    #[doc(hidden)]
    pub fn settings(&self) -> Vec<TrustedSetting> {
        let show = |setting: &Guarded| TrustedSetting {
            name: setting.name.clone(),
            value: without_secrets(setting.name.split(' ').next().unwrap_or_default(), &setting.value),
            trusted: self.has(setting),
        };
        self.settings.iter().map(show).collect()
    }

    /// Whether the workflow files of the project that `cwd` is in may be evaluated.
    #[doc(hidden)]
    pub fn covers_code(cwd: &Path) -> bool {
        is_waived() || Record::of(&root_of(cwd)).is_some()
    }

    /// The error for `what`, which the project that `cwd` is in has not been trusted with.
    #[doc(hidden)]
    pub fn refusal(cwd: &Path, what: &str) -> Error {
        Error::new(Code::Untrusted, format!("{}{NOT_TRUSTED}", root_of(cwd).display())).with_help(format!(
            "this needs trust: {what}\nread that, then run `callboard trust` in that folder; in CI, set CALLBOARD_TRUST=1"
        ))
    }

    /// The folder that such an error is about. It may have come from a background process, as text.
    #[doc(hidden)]
    pub fn refused_folder(error: &Error) -> Option<&Path> {
        error.message.strip_suffix(NOT_TRUSTED).filter(|_| error.is(Code::Untrusted)).map(Path::new)
    }

    /// Refuses settings that have not been trusted as they are now.
    pub(super) fn check(&self) -> Result<()> {
        let names: Vec<_> = self.waiting().map(|setting| setting.name.as_str()).collect();
        if names.is_empty() || is_waived() {
            return Ok(());
        }
        let since = if self.saved.is_some() { " (changed since it was trusted)" } else { "" };
        Err(Self::refusal(&self.folder, &(names.join(", ") + since)))
    }

    fn waiting(&self) -> impl Iterator<Item = &Guarded> {
        self.settings.iter().filter(|setting| !setting.is_overridden && !self.has(setting))
    }

    fn has(&self, setting: &Guarded) -> bool {
        self.saved.as_ref().is_some_and(|saved| saved.settings.get(&setting.name) == Some(&setting.hash()))
    }
}

impl std::fmt::Debug for Trust {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trust").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl Guarded {
    fn hash(&self) -> String {
        Digest::of([self.value.to_string()]).to_string()
    }
}

impl Record {
    fn file(folder: &Path) -> Result<PathBuf> {
        Ok(home()?.join("trusted").join(format!("{}.json", Digest::of([folder.as_os_str().as_bytes()]))))
    }

    /// One that cannot be read grants nothing.
    fn of(folder: &Path) -> Option<Self> {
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

/// Only the real environment is asked, never `.env`.
fn is_waived() -> bool {
    std::env::var_os("CALLBOARD_TRUST").is_some_and(|value| value == "1" || value == "true")
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn root_of(cwd: &Path) -> PathBuf {
    real(Settings::project_root(&std::path::absolute(cwd).unwrap_or_else(|_| cwd.to_owned())))
}

fn cannot_write(file: &Path, error: &io::Error) -> Error {
    Error::new(Code::HomeUnusable, format!("cannot write {}: {error}", file.display()))
        .with_help("set CALLBOARD_HOME to a folder that you can write in, or set CALLBOARD_TRUST=1")
}

/// Each value is masked on its own, so that none can hide another. What runs, which variables it is given
/// and which server is called are always shown.
fn without_secrets(name: &str, value: &Value) -> Value {
    match value {
        Value::Object(table) => {
            table.iter().map(|(key, value)| (key.clone(), without_secrets(key, value))).collect()
        }
        Value::String(url) if name == "webhook" => reqwest::Url::parse(url)
            .map_or(MARK.into(), |url| format!("{}/{MARK}", url.origin().ascii_serialization()).into()),
        Value::String(text) if name != "command" && !text.contains("${") => {
            mask_for(vec![(name.into(), text.clone())]).masked(value.clone())
        }
        other => other.clone(),
    }
}
