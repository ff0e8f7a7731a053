//! What all the actors of one root run share.

use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use callboard_engine::conversation::EntryPage;
use callboard_engine::sandbox::SandboxMode;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, NodeId, Raise, Result};
use callboard_sdk::runtime::{Candidate, ModelChoice, RunInfo, Runtime};
use callboard_sdk::{ModelInfo, Sandbox};
use callboard_store::{RunKey, Store};
use callboard_workspace::{WritableFolders, beneath};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use crate::broadcaster::ActivityBroadcaster;
use crate::held_requests::HeldRequests;
use crate::run_sandbox::RunSandbox;
use crate::services::{RuntimeSettings, Services};
use crate::telemetry::Tracer;

const STARTING_COMMANDS: usize = 16;

pub struct RunScope {
    pub info: RunInfo,
    pub services: Arc<Services>,
    pub store: Store,
    pub key: RunKey,
    mode: Option<SandboxMode>,
    sandbox: OnceLock<RunSandbox>,
    pub(crate) broadcaster: Arc<ActivityBroadcaster>,
    pub(crate) held_requests: HeldRequests,
    /// Bounds the commands that are saved as started and have yet to start.
    pub(crate) starting_commands: Semaphore,
    dir_exists: AtomicBool,
}

impl RunScope {
    pub fn new(services: Arc<Services>, store: Store, key: RunKey, tree: &Tree, headless: bool) -> Self {
        let launch = &tree.launch;
        Self {
            info: RunInfo::new(tree, headless, &services.settings.run_defaults, services.agent.secrets()),
            services,
            store,
            key,
            mode: launch.options.sandbox(),
            sandbox: OnceLock::new(),
            broadcaster: Arc::default(),
            held_requests: HeldRequests::default(),
            starting_commands: Semaphore::new(STARTING_COMMANDS),
            dir_exists: false.into(),
        }
    }

    pub fn settings(&self) -> &RuntimeSettings {
        &self.services.settings
    }

    pub(crate) fn tracer(&self) -> Tracer<'_> {
        Tracer { exporter: self.services.exporter.as_ref(), run: &self.info }
    }

    /// Made on first need, as a run without stages has none.
    pub fn sandbox(&self) -> &RunSandbox {
        self.sandbox.get_or_init(|| RunSandbox::new(self.cwd(), self.dir(), self.mode, &self.services))
    }
}

impl Deref for RunScope {
    type Target = RunInfo;
    fn deref(&self) -> &RunInfo {
        &self.info
    }
}

impl Runtime for RunScope {
    fn create_dir(&self) -> Result<&Path> {
        if !self.dir_exists.load(Ordering::Acquire) {
            self.sandbox().check_run_folder()?;
            let created = std::fs::create_dir_all(self.dir().join("transcripts"));
            let ignore = |()| beneath::write(self.dir(), Path::new(".gitignore"), b"*\n", 0o666);
            created.and_then(ignore).map_err(|error| {
                Error::new(Code::RunDirFailed, format!("cannot create {}: {error}", self.dir().display()))
                    .with_help("make that folder writable, then resume the run")
            })?;
            self.dir_exists.store(true, Ordering::Release);
        }
        Ok(self.dir())
    }

    fn writable_folders(&self) -> &Arc<WritableFolders> {
        &self.sandbox().folders
    }

    fn note_stage(&self, option: Option<&Sandbox>, folder: &Path) {
        self.sandbox().note_stage(option, folder);
    }

    fn candidates(&self, choice: &ModelChoice, default: Option<&str>) -> Result<Vec<Candidate>> {
        self.services.agent.candidates(choice, default)
    }

    fn models(&self) -> Vec<ModelInfo> {
        self.services.agent.models()
    }

    fn find_window<'a>(&'a self, model: &'a Candidate) -> BoxFuture<'a, Option<u64>> {
        self.services.agent.find_window(model).boxed()
    }

    fn conversation(&self, stage: NodeId) -> BoxFuture<'_, Result<Vec<EntryPage>>> {
        self.store.conversation(self.key, stage).boxed()
    }

    fn conversation_now(&self, stage: NodeId) -> Result<Vec<EntryPage>> {
        let read = || -> Result<Vec<EntryPage>> {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let store = self.store.with_own_pool();
                let pages = store.conversation(self.key, stage).await;
                store.close().await;
                pages
            })
        };
        std::thread::scope(|threads| threads.spawn(read).join())
            .unwrap_or_else(|_| Err(Error::new(Code::Panicked, "reading the stage's messages panicked")))
    }
}
