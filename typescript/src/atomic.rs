//! Atomic's folders and its config files, which are read as they are.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use callboard_engine::{Code, Json};
use callboard_sdk::Diagnostic;
use callboard_sdk::runtime::NoticeKinds;
use callboard_workspace::text_file;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The project's folders or the user's, and what their config files say.
pub struct ConfigScope {
    /// `.atomic`, then `.pi`, which is its older name.
    pub dirs: Vec<PathBuf>,
    /// The labels and paths of configured workflows.
    pub workflows: Vec<(String, PathBuf)>,
    pub diagnostics: Vec<Diagnostic>,
    files: Vec<ConfigFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConfigFile {
    workflows: Option<Map<String, Value>>,
    max_depth: Option<u32>,
    default_concurrency: Option<NonZeroU32>,
    worktree: Option<Worktree>,
    #[serde(default)]
    workflow_notifications: Notifications,
    status_file: Option<bool>,
    persist_runs: Option<bool>,
    resume_in_flight: Option<ResumeInFlight>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ResumeInFlight {
    Ask,
    Auto,
    Never,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Worktree {
    symlink_directories: Option<Vec<PathBuf>>,
}

/// Which notices are sent, unless `callboard.toml` says.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Notifications {
    pub enabled: Option<bool>,
    pub notify_on: Option<NoticeKinds>,
}

/// The limits and paths in Atomic's config files.
#[derive(Default)]
pub struct AtomicConfig {
    pub max_depth: Option<u32>,
    pub default_concurrency: Option<NonZeroU32>,
    pub symlink_directories: Option<Vec<PathBuf>>,
    pub notifications: Notifications,
    pub status_file: Option<bool>,
    /// The files and folders from which workflows are loaded.
    pub workflow_paths: Vec<PathBuf>,
}

impl ConfigFile {
    /// What it asks for that callboard does not do.
    fn unmet(&self) -> impl Iterator<Item = &'static str> {
        let unsaved = (self.persist_runs == Some(false)).then_some(
            "`persistRuns: false` is ignored: every run is saved, until `callboard delete` or `prune`",
        );
        let unasked = matches!(self.resume_in_flight, Some(ResumeInFlight::Auto)).then_some(
            "`resumeInFlight: \"auto\"` is ignored: use `callboard resume --status crashed`, or a worker",
        );
        unsaved.into_iter().chain(unasked)
    }
}

impl AtomicConfig {
    /// The project's, key by key over the user's. A file that is not valid is left out; `list` reports it.
    pub fn of(cwd: &Path) -> Self {
        let scopes = ConfigScope::both(cwd);
        let paths =
            scopes.iter().flat_map(ConfigScope::workflow_paths).chain([cwd.join(".callboard/workflows")]);
        // The project may itself be a package, of which only the usual folders count.
        let is_above = |path: &Path| {
            cwd.canonicalize().is_ok_and(|cwd| path.canonicalize().is_ok_and(|path| cwd.starts_with(path)))
        };
        let workflow_paths = paths.filter(|path| !is_above(path)).collect();
        let files: Vec<ConfigFile> = scopes.into_iter().flat_map(|scope| scope.files).collect();
        Self {
            workflow_paths,
            max_depth: files.iter().find_map(|file| file.max_depth),
            default_concurrency: files.iter().find_map(|file| file.default_concurrency),
            status_file: files.iter().find_map(|file| file.status_file),
            notifications: Notifications {
                enabled: files.iter().find_map(|file| file.workflow_notifications.enabled),
                notify_on: files.iter().find_map(|file| file.workflow_notifications.notify_on.clone()),
            },
            symlink_directories: files.into_iter().find_map(|file| file.worktree?.symlink_directories),
        }
    }
}

impl ConfigScope {
    /// The project's, then the user's.
    pub fn both(cwd: &Path) -> [Self; 2] {
        let twins = |parent: &Path| [".atomic", ".pi"].map(|name| parent.join(name));
        let agent_dirs = match std::env::var_os("ATOMIC_CODING_AGENT_DIR").filter(|dir| !dir.is_empty()) {
            Some(dir) => vec![resolve(cwd, Path::new(&dir))],
            None => {
                dirs::home_dir().iter().flat_map(|home| twins(home)).map(|dir| dir.join("agent")).collect()
            }
        };
        [Self::read(twins(cwd).into(), Some(cwd)), Self::read(agent_dirs, None)]
    }

    /// Its configured workflows, its own folders of them, and the packages that its settings name by a path.
    fn workflow_paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.workflows.iter().map(|(_, path)| path.clone()).collect();
        for dir in self.dirs.iter().filter(|dir| dir.is_dir()) {
            paths.push(dir.join("workflows"));
            let settings: Value = read_json(&dir.join("settings.json"), &mut Vec::new()).unwrap_or_default();
            for entry in settings["packages"].as_array().into_iter().flatten() {
                let source = entry.as_str().or(entry["source"].as_str());
                if let Some(package) =
                    source.and_then(|source| resolve(dir, Path::new(source)).canonicalize().ok())
                {
                    paths.extend([package.join("workflows"), package.join("workflow"), package]);
                }
            }
        }
        paths
    }

    /// Configured paths start at `base`, or else at the folder whose config they are in.
    fn read(dirs: Vec<PathBuf>, base: Option<&Path>) -> Self {
        let (mut workflows, mut diagnostics, mut files) = (Vec::new(), Vec::new(), Vec::new());
        for dir in &dirs {
            let path = dir.join("extensions/workflow/config.json");
            let Some(file) = read_json::<ConfigFile>(&path, &mut diagnostics) else { continue };
            let locate = |(label, entry): (&String, &Value)| {
                let path = entry["path"].as_str().filter(|path| !path.trim().is_empty())?;
                Some((label.clone(), resolve(base.unwrap_or(dir), Path::new(path))))
            };
            match file.workflows.iter().flatten().map(locate).collect::<Option<Vec<_>>>() {
                Some(located) => {
                    workflows.extend(located);
                    diagnostics.extend(
                        file.unmet().map(|unmet| Diagnostic::new(Code::SettingIgnored, unmet, Some(&path))),
                    );
                    files.push(file);
                }
                None => diagnostics.push(invalid(&path, "every entry of `workflows` needs a `path`")),
            }
        }
        Self { dirs, workflows, diagnostics, files }
    }
}

/// The content of `file`, if it is there and valid.
pub fn read_json<T: DeserializeOwned>(file: &Path, diagnostics: &mut Vec<Diagnostic>) -> Option<T> {
    let read = text_file::read(file).and_then(|text| {
        // `Json` takes `3.0` for an integer, as JavaScript does, but its errors name no line.
        serde_json::from_str(&text).or_else(|error| Json::parse(&text)?.decode().map_err(|_| error.into()))
    });
    read.inspect_err(|error| diagnostics.extend(file.exists().then(|| invalid(file, error)))).ok()
}

fn invalid(file: &Path, problem: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(Code::ConfigInvalid, format!("this file is ignored: {problem}"), Some(file))
}

pub fn resolve(base: &Path, path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| base.join(path)).components().collect()
}
