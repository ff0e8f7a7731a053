//! What a process needs to know before it runs anything.

mod config_files;
mod dotenv;
mod harmless;
mod notices;
mod trust;

use std::collections::HashMap;
use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use callboard_actors::RuntimeSettings;
use callboard_agent::AgentConfig;
use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::runtime::RunDefaults;
use callboard_typescript::atomic;
use callboard_workspace::project::{home, project_root};
use serde::Deserialize;

use self::config_files::ConfigFiles;
use self::dotenv::Dotenv;
pub use self::notices::Notices;
pub use self::trust::{Trust, TrustedSetting};

/// The settings of one process.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Where data, logs and the private Postgres live.
    pub home: PathBuf,
    /// The Postgres to use in place of the private one.
    pub database_url: Option<String>,
    /// How long a silent process keeps its runs.
    pub lease: Duration,
    /// The most connections for reads. Commits, the lease and notifications take one more each.
    pub pool_size: u32,
    /// The model of stages and runs that name none.
    pub model: Option<String>,
    /// How many stages of one run are in flight at once, unless it asks for another number.
    pub default_concurrency: u32,
    /// The depth at which a child run is refused.
    pub max_depth: u32,
    /// The most replies that a model may take over one answer.
    pub max_turns: u32,
    /// The folders of a checkout that a temporary worktree links to.
    pub symlink_directories: Vec<PathBuf>,
    /// Whether each run keeps a `status.json` in its folder.
    pub status_file: bool,
    /// What the tools of stages may do.
    pub sandbox: callboard_sdk::Sandbox,
    /// Where notices go.
    pub notices: Notices,
    /// The `callboard.toml` files and any `.env` that were used, of which the last wins.
    pub files: Vec<PathBuf>,
    pub(crate) workflow_paths: Vec<PathBuf>,
    pub(crate) agent: AgentConfig,
    pub(crate) env: HashMap<String, String>,
}

/// The tables of `callboard.toml` that are not the agent's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tables {
    database: Database,
    limits: Limits,
    runs: Runs,
    worktree: Worktree,
    sandbox: callboard_sdk::Sandbox,
    notices: Notices,
}

const TABLES: &[&str] = &["database", "limits", "runs", "worktree", "sandbox", "notices"];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Database {
    url: Option<String>,
    lease: Option<Lease>,
    pool_size: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    default_concurrency: Option<NonZeroU32>,
    max_depth: Option<u32>,
    max_turns: Option<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Runs {
    status_file: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Worktree {
    symlink_directories: Option<Vec<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Lease(Duration);

impl TryFrom<String> for Lease {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
        let lease = humantime::parse_duration(text.trim()).ok().filter(|lease| allowed.contains(lease));
        lease.map(Self).ok_or("give a duration from 100ms to 24h, such as 10s")
    }
}

impl Settings {
    /// The settings of the project that `cwd` is in: the environment, over its `.env`, over its
    /// `callboard.toml`, over the user's, over the limits in Atomic's config.
    ///
    /// It fails with `UNTRUSTED` if one of the project's own is still waiting for [`Trust`].
    pub fn load(cwd: &Path) -> Result<Self> {
        let (settings, trust) = Self::read(cwd)?;
        trust.check().map(|()| settings)
    }

    /// The root of the project: the nearest folder from `cwd` up that has settings or workflows, or else
    /// the git root, or else `cwd`. The search ends at the git root or the home folder.
    pub fn project_root(cwd: &Path) -> &Path {
        project_root(cwd)
    }

    /// Both come from one reading of the files, so what is trusted is what is used.
    fn read(cwd: &Path) -> Result<(Self, Trust)> {
        let root = Self::project_root(cwd);
        let files = ConfigFiles::read(root)?;
        files.allow_only(&[AgentConfig::TABLES, TABLES].concat())?;
        let agent: AgentConfig = files.tables(AgentConfig::TABLES)?;
        let dotenv = Dotenv::read(root, |variable| agent.reads(variable))?;
        let trust = Trust::new(root, &files.project, &dotenv)?;
        let mut settings = Self::with_files(&files, agent, dotenv, atomic::AtomicConfig::of(root))?;
        settings.agent.start_servers_in(root);
        settings.notices.project = Some(root.to_owned());
        Ok((settings, trust))
    }

    /// The settings that this process's environment gives, without any file.
    pub fn from_env() -> Result<Self> {
        let (files, agent, dotenv, atomic) = Default::default();
        Self::with_files(&files, agent, dotenv, atomic)
    }

    pub(crate) fn for_runtime(&self) -> RuntimeSettings {
        let (model, concurrency) = (self.model.clone(), self.default_concurrency);
        RuntimeSettings {
            home: self.home.clone(),
            lease: self.lease,
            run_defaults: RunDefaults { model, concurrency, max_depth: self.max_depth },
            max_turns: self.max_turns,
            symlink_directories: self.symlink_directories.clone(),
            sandbox: self.sandbox.clone(),
            files: self.files.clone(),
            workflow_paths: self.workflow_paths.clone(),
        }
    }

    /// The agent's tables, with the secrets among the other settings, which a program may have changed.
    pub(crate) fn for_agent(&self) -> AgentConfig {
        let mut config = self.agent.clone();
        let urls = [("DATABASE_URL", &self.database_url), ("WEBHOOK_URL", &self.notices.webhook)];
        let secrets = urls.into_iter().filter_map(|(name, url)| Some((name.into(), url.clone()?)));
        config.private.values.extend(secrets);
        config
    }

    fn with_files(
        files: &ConfigFiles,
        mut agent: AgentConfig,
        dotenv: Dotenv,
        atomic: atomic::AtomicConfig,
    ) -> Result<Self> {
        let Tables { database, limits, runs, worktree, sandbox, notices } = files.tables(TABLES)?;
        let mut env = environment();
        agent.private.values = dotenv.values;
        for (name, value) in dotenv.variables {
            if let std::collections::hash_map::Entry::Vacant(unset) = env.entry(name) {
                agent.private.withheld.push(unset.key().clone());
                unset.insert(value);
            }
        }
        if let Some(url) = database.url {
            // This is where the agent looks for the password that it must mask.
            env.entry("CALLBOARD_DATABASE_URL".into()).or_insert(url);
        }
        let lease = env.get("CALLBOARD_LEASE").map(|text| {
            Lease::try_from(text.clone()).map_err(|help| {
                Error::new(Code::ConfigInvalid, format!("CALLBOARD_LEASE is {text:?}")).with_help(help)
            })
        });
        Ok(Self {
            home: home()?,
            database_url: env.get("CALLBOARD_DATABASE_URL").cloned(),
            lease: lease.transpose()?.or(database.lease).map_or(Duration::from_secs(10), |lease| lease.0),
            pool_size: database.pool_size.map_or(4, NonZeroU32::get),
            model: env.get("CALLBOARD_MODEL").cloned(),
            default_concurrency: limits
                .default_concurrency
                .or(atomic.default_concurrency)
                .map_or(4, NonZeroU32::get),
            max_depth: limits.max_depth.or(atomic.max_depth).unwrap_or(4),
            max_turns: limits.max_turns.map_or(500, NonZeroU32::get),
            symlink_directories: worktree
                .symlink_directories
                .or(atomic.symlink_directories)
                .unwrap_or_else(|| vec!["node_modules".into()]),
            status_file: runs.status_file.or(atomic.status_file).unwrap_or(false),
            sandbox,
            notices: notices.or(atomic.notifications),
            workflow_paths: atomic.workflow_paths,
            files: files.paths().into_iter().chain(dotenv.path).collect(),
            agent,
            env,
        })
    }
}

/// The variables that are text, and not empty.
fn environment() -> HashMap<String, String> {
    let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    std::env::vars_os().filter_map(text).filter(|(_, value)| !value.is_empty()).collect()
}
