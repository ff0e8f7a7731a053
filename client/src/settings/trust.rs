//! Which of a project's settings need trust, and whether they have it.

use std::path::{Path, PathBuf};

use callboard_agent::mask_for;
use callboard_engine::mask::MARK;
use callboard_engine::{Digest, Result};
use callboard_workspace::trust::{self, TrustRecord, is_waived};
use serde::Serialize;
use serde_json::Value;

use super::dotenv::Dotenv;
use super::{Settings, harmless};

/// What a project asks to be trusted with: running its workflow files, and the settings that start a
/// program, send a key or the journal elsewhere or loosen the sandbox.
///
/// Until it is granted, [`Settings::load`] refuses such settings and workflow files are passed over.
/// `CALLBOARD_TRUST=1` in the environment trusts every project.
pub struct Trust {
    folder: PathBuf,
    settings: Vec<Guarded>,
    saved: Option<TrustRecord>,
}

/// A table of `callboard.toml`, or a variable of `.env`.
struct Guarded {
    name: String,
    value: Value,
    /// The real environment has a variable of its name.
    is_overridden: bool,
}

/// A setting that needs trust, as it is shown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TrustedSetting {
    /// Which it is, in words: `[sandbox] in callboard.toml` or `NAME in .env`.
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
        let folder = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        Ok(Self { saved: TrustRecord::of(&folder), folder, settings })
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
        trust::grant(&self.folder, settings)
    }

    /// Takes back the trust in the project that `cwd` is in, and says whether it had any.
    pub fn revoke(cwd: &Path) -> Result<bool> {
        trust::revoke(cwd)
    }

    /// The settings that [`grant`](Self::grant) would trust, to show to the person who decides.
    pub fn settings(&self) -> Vec<TrustedSetting> {
        let show = |setting: &Guarded| TrustedSetting {
            name: setting.name.clone(),
            value: without_secrets(setting.name.split(' ').next().unwrap_or_default(), &setting.value),
            trusted: self.has(setting),
        };
        self.settings.iter().map(show).collect()
    }

    /// Refuses settings that have not been trusted as they are now.
    pub(super) fn check(&self) -> Result<()> {
        let names: Vec<_> = self.waiting().map(|setting| setting.name.as_str()).collect();
        if names.is_empty() || is_waived() {
            return Ok(());
        }
        let since = if self.saved.is_some() { " (changed since it was trusted)" } else { "" };
        Err(trust::refusal(&self.folder, &(names.join(", ") + since)))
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
