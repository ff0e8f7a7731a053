//! The sandbox's settings, and which of them win.

use std::path::{Path, PathBuf};

use callboard_engine::sandbox::{Permissions, SandboxMode};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// What a stage's tools may do: a stage's `sandbox` option, or `[sandbox]` in `callboard.toml`.
///
/// The lists of the two add up. A relative path starts at the project's root, and `~/` at the home folder.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of mode, read, write, env and network")]
#[must_use]
#[non_exhaustive]
pub struct Sandbox {
    /// The mode, in place of the default.
    pub mode: Option<SandboxMode>,
    /// Further files and folders to read.
    #[serde(deserialize_with = "paths")]
    pub read: Vec<PathBuf>,
    /// Further files and folders to write.
    #[serde(deserialize_with = "paths")]
    pub write: Vec<PathBuf>,
    /// Further variables for commands. A name that ends in `*` stands for all that begin so.
    #[serde(deserialize_with = "names")]
    pub env: Vec<String>,
    /// Whether commands may use the network.
    pub network: Option<bool>,
}

impl Sandbox {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this mode.
    pub fn mode(self, mode: SandboxMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Also allows reading these.
    pub fn read(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.read.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Also allows writing these.
    pub fn write(mut self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.write.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Also gives commands these variables.
    pub fn env(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.env.extend(names.into_iter().map(Into::into));
        self
    }

    /// With `true`, lets commands use the network.
    pub fn network(self, network: bool) -> Self {
        Self { network: Some(network), ..self }
    }

    /// These settings over `shared`'s.
    pub(crate) fn or(self, shared: &Self) -> Self {
        let (mode, network) = (self.mode.or(shared.mode), self.network.or(shared.network));
        Self { mode, network, ..self }.read(&shared.read).write(&shared.write).env(&shared.env)
    }

    /// What is wrong with it, if anything.
    pub(crate) fn problem(&self) -> Option<&'static str> {
        let paths = self.read.iter().chain(&self.write).find_map(|path| path_problem(path));
        paths.or_else(|| self.env.iter().find_map(|name| name_problem(name)))
    }
}

/// What a stage with `option` may do, given the `project`'s settings, the `launch`'s mode and its
/// `usual` one. If both the launch and the stage name a mode, the stricter holds.
pub fn permissions(
    option: &Sandbox,
    project: &Sandbox,
    launch: Option<SandboxMode>,
    usual: SandboxMode,
) -> Permissions {
    let Sandbox { mode, read, write, env, network } = option.clone().or(project);
    match launch.into_iter().chain(option.mode).min().or(mode).unwrap_or(usual) {
        SandboxMode::Off => Permissions { mode: SandboxMode::Off, ..Permissions::default() },
        mode => Permissions { mode, read, write, env, network: network == Some(true) },
    }
}

/// Where a person can allow what a stage with `option` was refused. `setting` is a line of
/// `[sandbox]` that would allow it, if any but `mode = "off"` would.
pub fn remedy(option: &Sandbox, setting: Option<&str>) -> String {
    let setting = setting.unwrap_or(r#"mode = "off""#);
    let mode = setting.strip_prefix("mode = ").and_then(|name| name.trim_matches('"').parse().ok());
    let is_own = match mode {
        Some(needed) => option.mode.is_some_and(|own| own < needed),
        None => setting.starts_with("network") && option.network == Some(false),
    };
    match mode {
        _ if is_own => format!("{setting} in the stage's sandbox option"),
        Some(mode) => format!("--sandbox {mode}"),
        None => format!("{setting} under [sandbox] in callboard.toml"),
    }
}

impl From<SandboxMode> for Sandbox {
    fn from(mode: SandboxMode) -> Self {
        Self::new().mode(mode)
    }
}

fn path_problem(path: &Path) -> Option<&'static str> {
    match path.to_str() {
        None => Some("a path is not UTF-8"),
        Some(text) if text.trim().is_empty() || text.contains('\0') => Some("a path is blank or has a NUL"),
        Some(text) if text.contains('*') => Some("a path is no pattern: name a file, or a whole folder"),
        Some(_) => None,
    }
}

fn name_problem(name: &str) -> Option<&'static str> {
    let is_plain = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    let is_name = !name.is_empty() && name.strip_suffix('*').unwrap_or(name).chars().all(is_plain);
    (!is_name).then_some("`env` takes the names of variables, such as GH_TOKEN or AWS_*, and no values")
}

fn paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(from)?;
    let problem = paths.iter().find_map(|path| path_problem(path));
    problem.map_or(Ok(paths), |problem| Err(D::Error::custom(problem)))
}

fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(from)?;
    let problem = names.iter().find_map(|name| name_problem(name));
    problem.map_or(Ok(names), |problem| Err(D::Error::custom(problem)))
}
