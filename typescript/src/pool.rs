//! Which host a run goes to, and what becomes of the run when that dies.
//!
//! Runs share one host. A run that is known to have crashed it replays alone, and fails if it crashes there
//! too. If nobody knows which it was, the runs replay in two halves, and so on until the culprit is alone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use callboard_engine::{Code, Error, Json, Raise, Result};
use callboard_sdk::runtime::Bridge;
use callboard_sdk::{Ctx, Workflow};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::body;
use crate::host::{Blame, Host};
use crate::install::Installation;
use crate::snapshot::CodeSnapshot;

/// The hosts that this process may have besides the shared ones. Further runs wait for one to end.
static SPARE_HOSTS: Semaphore = Semaphore::const_new(8);

/// The hosts that run one snapshot of some files. They are started on need.
pub(crate) struct HostPool {
    pub snapshot: Arc<CodeSnapshot>,
    home: Option<PathBuf>,
    cwd: PathBuf,
    builtins: Arc<[Workflow]>,
    shared: Arc<HostGroup>,
    /// Keeps the shared host alive between runs.
    kept: Mutex<Option<Arc<InUse>>>,
    /// The runs that may have crashed a host, by id.
    suspects: Mutex<HashMap<String, Arc<HostGroup>>>,
    has_crashed: AtomicBool,
}

/// Runs that share a host.
#[derive(Default)]
struct HostGroup {
    host: tokio::sync::Mutex<Weak<InUse>>,
    halves: OnceLock<[Arc<HostGroup>; 2]>,
    /// How many runs have been sent to the halves.
    sent: AtomicUsize,
}

/// A host, which ends soon after this is dropped.
struct InUse {
    host: Arc<Host>,
    /// How many runs it has been given in all.
    runs: AtomicUsize,
}

impl HostPool {
    pub fn new(home: Option<PathBuf>, cwd: &Path, builtins: Arc<[Workflow]>) -> Arc<Self> {
        let (snapshot, shared, kept, suspects, has_crashed) = Default::default();
        Arc::new(Self { snapshot, home, cwd: cwd.into(), builtins, shared, kept, suspects, has_crashed })
    }

    pub async fn shared_host(&self) -> Result<Arc<Host>> {
        Ok(self.host_of(&self.shared).await?.host.clone())
    }

    pub async fn installation(&self) -> Result<Installation> {
        let home = self.home.clone().map_or_else(callboard_workspace::project::home, Ok)?;
        Installation::ensure(&home).await
    }

    async fn host_of(&self, group: &Arc<HostGroup>) -> Result<Arc<InUse>> {
        let mut current = group.host.lock().await;
        match current.upgrade() {
            Some(in_use) if in_use.host.is_usable() => return Ok(in_use),
            Some(in_use) => in_use.host.stop("it was replaced"),
            None => {}
        }
        let is_shared = Arc::ptr_eq(group, &self.shared);
        let permit = if is_shared { None } else { SPARE_HOSTS.acquire().await.ok() };
        let (installation, snapshot) = (self.installation().await?, self.snapshot.clone());
        let host = Host::start(&installation, &self.cwd, self.builtins.clone(), snapshot, permit)?;
        if self.has_crashed.load(Relaxed) {
            host.order(&["track"]);
        }
        let in_use = Arc::new(InUse { host, runs: 0.into() });
        *current = Arc::downgrade(&in_use);
        if is_shared {
            *self.kept.lock() = Some(in_use.clone());
        }
        Ok(in_use)
    }

    /// Runs the body of the workflow `name` in `file`.
    pub async fn run_body(&self, file: &Path, name: &str, ctx: Ctx) -> Result<Json> {
        let bridge = Bridge::new(&ctx);
        let id = bridge.run_id();
        let suspect = self.suspects.lock().get(id).cloned();
        let group = suspect.as_ref().unwrap_or(&self.shared);
        // Without this, a replay would take a body that waits for a host for one that has made all its calls.
        bridge.set_busy(true);
        let in_use = self.host_of(group).await?;
        in_use.runs.fetch_add(1, Relaxed);
        if let Some(result) = body::run_body(&in_use.host, (file.to_string_lossy(), name), &ctx).await {
            self.suspects.lock().remove(id);
            return result;
        }
        self.has_crashed.store(true, Relaxed);
        let (blame, cause) = in_use.host.blame(id);
        let died = Error::new(Code::HostDied, format!("{name} crashed in its Node process: {cause}"));
        if suspect.is_some() && in_use.runs.load(Relaxed) == 1 {
            self.suspects.lock().remove(id);
            in_use.host.stop("its run has failed");
            return Err(died.with_help(
                "it crashed before, and now with no other run in that process; \
                 look for process.exit, an error thrown in a callback or too little memory, then resume",
            ));
        }
        let next = match blame {
            Blame::ThisRun => Some(Arc::default()),
            Blame::Another => None,
            Blame::Unknown => Some(group.next_half()),
        };
        self.suspects.lock().extend(next.map(|group| (id.to_owned(), group)));
        drop(in_use);
        bridge.crash(died);
        std::future::pending().await
    }
}

impl HostGroup {
    fn next_half(&self) -> Arc<Self> {
        self.halves.get_or_init(Default::default)[self.sent.fetch_add(1, Relaxed) % 2].clone()
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.host.retire();
    }
}
