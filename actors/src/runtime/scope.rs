//! What all the actors of a process share, and what all those of one root run do.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use callboard_agent::Agent;
use callboard_engine::budget::Holder;
use callboard_engine::event::{LaterOption, Launch};
use callboard_engine::fork::Relocation;
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Digest, Error, NodeId, Result};
use callboard_store::{RunKey, Store};
use callboard_workspace::beneath;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::audience::Audience;
use super::former::Former;
use super::purse::Purse;
use super::run_sandbox::RunSandbox;
use super::traffic::Traffic;
use crate::Settings;
use crate::telemetry::{Exporter, Meter};

const STARTING_COMMANDS: usize = 16;

pub(crate) struct Services {
    pub settings: Settings,
    pub agent: Agent,
    pub meter: Meter,
    pub code_files: crate::catalog::CodeFiles,
    /// Sends traces, if they are asked for.
    pub exporter: Option<Exporter>,
}

pub(crate) struct RunScope {
    pub services: Arc<Services>,
    pub store: Store,
    pub key: RunKey,
    pub id: String,
    pub uid: Digest,
    /// Whether there is nobody to answer questions.
    pub headless: bool,
    /// The output files that this replay has written.
    pub restored: Mutex<HashSet<PathBuf>>,
    /// Takes the run's folder out of the texts that identify its calls.
    pub anonymous: Relocation,
    /// The same, as it would have been in each folder that the run has left and in each run that it was forked from.
    pub formerly: Former,
    /// How many finished stages the latest revision has had redone.
    pub redone: Mutex<u32>,
    /// Whether its bodies are only replayed, to see what they would ask.
    pub is_rehearsal: bool,
    /// Whether it is a row of a batch, or a fork of one.
    pub is_row: bool,
    model: Option<String>,
    mode: Option<SandboxMode>,
    sandbox: OnceLock<RunSandbox>,
    cwd: PathBuf,
    pub(super) audience: Arc<Audience>,
    pub(super) purse: Arc<Purse>,
    /// The purse of the budget that it shares with other runs.
    pub(super) shared_purse: Option<Arc<Purse>>,
    pub(super) traffic: Traffic,
    /// Bounds the commands that are saved as started and have yet to start.
    pub(super) starting_commands: Semaphore,
    dir: PathBuf,
    dir_exists: AtomicBool,
}

/// Where a run's files go.
pub(crate) fn run_dir(launch: &Launch) -> PathBuf {
    run_dir_in(&launch.cwd, launch)
}

/// Where they would go if its project were in `cwd`.
pub(crate) fn run_dir_in(cwd: &Path, launch: &Launch) -> PathBuf {
    let name: String = launch.workflow.chars().take(100).collect();
    cwd.join(".callboard/runs").join(format!("{name}-{}", launch.id))
}

/// Where the export of a stage's conversation goes.
pub(crate) fn transcript_path(run_dir: &Path, stage: NodeId) -> PathBuf {
    run_dir.join(format!("transcripts/{stage}.jsonl"))
}

impl RunScope {
    pub fn new(services: Arc<Services>, store: Store, key: RunKey, tree: &Tree, headless: bool) -> Self {
        let launch = &tree.launch;
        let (id, model, dir) = (launch.id.clone(), launch.options.model.clone(), run_dir(launch));
        Self {
            services,
            store,
            key,
            id,
            uid: launch.uid,
            headless,
            restored: Mutex::default(),
            anonymous: Relocation::anonymous(&dir),
            formerly: Former::of(tree, &launch.id),
            redone: tree.revision(NodeId::ROOT).map_or(0, |revision| revision.redone).into(),
            is_rehearsal: false,
            is_row: launch.options.later.contains(&LaterOption::ForkOfRow),
            model,
            mode: launch.options.sandbox(),
            sandbox: OnceLock::new(),
            cwd: launch.cwd.clone(),
            audience: Arc::default(),
            purse: Purse::own(Holder::of(launch, None), launch.options.own_budget(), tree.usage),
            shared_purse: None,
            traffic: Traffic::default(),
            starting_commands: Semaphore::new(STARTING_COMMANDS),
            dir,
            dir_exists: false.into(),
        }
    }

    /// The scope of bodies that are only replayed, and know their run as `id`.
    pub fn for_rehearsal(self, tree: &Tree, id: &str) -> Self {
        Self { is_rehearsal: true, id: id.into(), formerly: Former::of(tree, id), ..self }
    }

    /// These finished stages were counted as redone, and are needed after all.
    pub fn count_reinstated(&self, stages: u32) {
        let mut redone = self.redone.lock();
        *redone = redone.saturating_sub(stages);
    }

    /// What stands for the path of an output in the journal, and in that of a fork.
    pub fn output_hash(&self, path: &Path) -> Digest {
        Digest::of([&*self.anonymous.text(&path.to_string_lossy())])
    }

    /// The credentials of this process.
    pub fn secrets(&self) -> &callboard_engine::mask::Mask {
        self.services.agent.secrets()
    }

    pub fn settings(&self) -> &Settings {
        &self.services.settings
    }

    /// The folder that the run was launched in, or has moved to.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// Made on first need, as a run without stages has none.
    pub fn sandbox(&self) -> &RunSandbox {
        self.sandbox.get_or_init(|| RunSandbox::new(&self.cwd, &self.dir, self.mode, &self.services))
    }

    /// The model of stages that name none.
    pub fn default_model(&self) -> Option<&str> {
        self.model.as_deref().or(self.settings().model.as_deref())
    }

    pub fn transcript_path(&self, stage: NodeId) -> PathBuf {
        transcript_path(&self.dir, stage)
    }

    /// The same, for a stage that may have named a folder for it.
    pub fn transcript_path_in(&self, dir: Option<&Path>, stage: NodeId) -> PathBuf {
        dir.map_or_else(|| self.transcript_path(stage), |dir| dir.join(self.transcript_name(stage)))
    }

    /// The stage of this run whose transcript `file` is.
    pub fn stage_of_transcript(&self, file: &Path) -> Option<NodeId> {
        let stage = file.file_stem()?.to_str()?.rsplit('.').next()?.parse().ok()?;
        let is_ours = self.transcript_path(stage) == file || file.ends_with(self.transcript_name(stage));
        (stage != NodeId::ROOT && is_ours).then_some(stage)
    }

    /// The name of a transcript file in a folder that other runs may share.
    pub fn transcript_name(&self, stage: NodeId) -> String {
        format!("{}.{stage}.jsonl", self.id)
    }

    /// The run's folder, which may not exist.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder for the files of one stage or child run.
    pub fn node_dir(&self, node: NodeId) -> PathBuf {
        self.dir.join(node.to_string())
    }

    /// The run's folder, made on first need so that a run without files leaves none.
    pub fn create_dir(&self) -> Result<&Path> {
        if !self.dir_exists.load(Ordering::Acquire) {
            self.sandbox().check_run_folder()?;
            let created = std::fs::create_dir_all(self.dir.join("transcripts"));
            let ignore = |()| beneath::write(&self.dir, Path::new(".gitignore"), b"*\n", 0o666);
            created.and_then(ignore).map_err(|error| {
                Error::new(Code::RunDirFailed, format!("cannot create {}: {error}", self.dir.display()))
                    .with_help("make that folder writable, then resume the run")
            })?;
            self.dir_exists.store(true, Ordering::Release);
        }
        Ok(&self.dir)
    }
}
