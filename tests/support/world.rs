//! One test's own project folder, home, database and model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use callboard::{Client, Settings, WorkflowFiles};
use serde_json::Value;

use super::{Finished, Model, Process, plain, postgres, until, until_some};

/// What a command inherits from the tests' own environment. Keys and callboard's settings are not among it.
const INHERITED: &[&str] =
    &["PATH", "LANG", "TMPDIR", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CALLBOARD_LOG"];

pub struct World {
    pub model: Model,
    /// The folder that commands run in.
    pub project: PathBuf,
    pub home: PathBuf,
    pub binary: PathBuf,
    /// The whole environment of its commands.
    pub env: BTreeMap<String, String>,
    _folder: tempfile::TempDir,
}

impl World {
    /// With `callboard` itself.
    pub fn new() -> Self {
        Self::with_private_postgres().with_env("CALLBOARD_DATABASE_URL", postgres::new_database())
    }

    /// With the binary of `tests/fixture`, which has the tests' Rust workflows in it.
    pub fn with_fixture() -> Self {
        Self::new().using_example("fixture")
    }

    /// With no database URL, so that callboard starts a server which this test alone may stop or crash.
    pub fn with_private_postgres() -> Self {
        let (folder, model) = (postgres::open_folder(), Model::start());
        let root = folder.path().canonicalize().unwrap();
        let (project, home, user) = (root.join("project"), root.join("home"), root.join("user"));
        [&project, &user].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        let is_inherited =
            |name: &str| INHERITED.contains(&name) || name.to_lowercase().starts_with("npm_config_");
        let env = std::env::vars().filter(|(name, _)| is_inherited(name)).collect();
        let (url, binary) = (model.url(), env!("CARGO_BIN_EXE_callboard").into());
        Self { model, project, home: home.clone(), binary, env, _folder: folder }
            .with_env("HOME", user.display())
            .with_env("USER", "tester")
            .with_env("CALLBOARD_HOME", home.display())
            .with_env("CALLBOARD_TRUST", 1)
            .with_env("OPENAI_BASE_URL", url)
            .with_env("CALLBOARD_MODEL", "openai/scripted")
    }

    /// Runs its commands with the binary of this Cargo example.
    pub fn using_example(mut self, name: &str) -> Self {
        self.binary = Path::new(env!("CARGO_BIN_EXE_callboard")).with_file_name("examples").join(name);
        assert!(self.binary.exists(), "the example {name} is not built: run `cargo test` without `--test`");
        self
    }

    pub fn with_env(mut self, name: &str, value: impl ToString) -> Self {
        self.env.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    /// A command that has not started, with no input.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(&self.project).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn start(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    /// Runs a command to its end.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Finished {
        self.start(args).finish()
    }

    /// What a command prints with `--json`, given that it exits with `code`.
    #[track_caller]
    pub fn json(&self, code: i32, args: &[&str]) -> Value {
        self.cli(&[&["--json"], args].concat()).exits(code).json()
    }

    #[track_caller]
    pub fn status(&self, run: &str) -> Value {
        self.json(0, &["status", run])
    }

    #[track_caller]
    pub fn stages(&self, run: &str) -> Vec<Value> {
        serde_json::from_value(self.json(0, &["stages", run])).unwrap()
    }

    /// Each node's name with this field of it.
    #[track_caller]
    pub fn each(&self, run: &str, field: &str) -> Vec<String> {
        self.stages(run)
            .iter()
            .map(|node| format!("{} {}", plain(&node["name"]), plain(&node[field])))
            .collect()
    }

    /// A client of its database in the test's own process, with the project's workflow files.
    pub fn client(&self) -> Client {
        let mut settings = Settings::from_env().unwrap();
        (settings.home, settings.database_url) = (self.home.clone(), Some(self.database_url()));
        let files = WorkflowFiles::new(Vec::new()).home(&self.home).trusted();
        Client::builder().settings(settings).cwd(&self.project).source(files).build().unwrap()
    }

    /// Waits until the run exists and `holds` for it, and gives it.
    #[track_caller]
    pub fn until_run(&self, run: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until_some(what, || {
            Some(self.cli(&["--json", "status", run]).json())
                .filter(|run| run["runId"].is_string() && holds(run))
        })
    }

    /// Waits until this many of the run's nodes are saved as completed.
    #[track_caller]
    pub fn until_completed(&self, run: &str, nodes: u64) {
        self.until_run(run, &format!("{nodes} nodes have completed"), |run| {
            run["counts"]["completed"] == nodes
        });
    }

    /// Waits until the run `r` has this many open questions, and gives them.
    #[track_caller]
    pub fn until_questions(&self, questions: usize) -> Vec<Value> {
        let open = |run: &Value| run["awaitingInput"].as_array().unwrap().clone();
        open(&self.until_run("r", "it asks", |run| open(run).len() == questions))
    }

    /// Writes a file in the project, with its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// The lines that workflows have added to `effects.log`: a record of side effects kept outside callboard.
    pub fn effects(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.project.join("effects.log")).unwrap_or_default();
        log.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn until_effect(&self, effect: &str) {
        until(&format!("the effect {effect:?}"), || self.effects().iter().any(|line| line == effect));
    }

    /// Lets a workflow that waits for the file `gates/<name>` go on.
    pub fn open_gate(&self, name: &str) {
        self.write(&format!("gates/{name}"), "");
    }

    pub fn database_url(&self) -> String {
        let private = || self.cli(&["db", "url"]).exits(0).stdout.trim().to_owned();
        self.env.get("CALLBOARD_DATABASE_URL").cloned().unwrap_or_else(private)
    }

    /// Runs `sql` in its database, and gives the first column of each row as text.
    pub fn sql(&self, sql: &str) -> Vec<String> {
        postgres::query(&self.database_url(), sql)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        postgres::stop_private(&self.home);
    }
}
