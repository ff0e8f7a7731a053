//! Which host a run goes to, and what becomes of the run when that dies.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_actors::{Bridge, Ctx, Settings, Workflow};
use callboard_engine::{Error, Json, Result};
use parking_lot::Mutex;

use crate::body;
use crate::host::Host;
use crate::install::Installation;

/// The host that some files were loaded in, and that their runs share. It is started again on need.
pub(crate) struct Venue {
    home: Option<PathBuf>,
    cwd: PathBuf,
    builtins: Arc<[Workflow]>,
    shared: tokio::sync::Mutex<Option<Arc<Host>>>,
    /// The runs that have lost a host. Any of them may be the cause, so each gets its own.
    suspects: Mutex<HashSet<String>>,
}

impl Venue {
    pub fn new(home: Option<PathBuf>, cwd: &Path, builtins: Arc<[Workflow]>) -> Arc<Self> {
        let (shared, suspects) = Default::default();
        Arc::new(Self { home, cwd: cwd.into(), builtins, shared, suspects })
    }

    pub async fn host(&self) -> Result<Arc<Host>> {
        let mut shared = self.shared.lock().await;
        match shared.as_ref().filter(|host| host.is_usable()) {
            Some(host) => Ok(host.clone()),
            None => Ok(shared.insert(self.start_host().await?).clone()),
        }
    }

    pub async fn installation(&self) -> Result<Installation> {
        let home =
            self.home.clone().map_or_else(|| Settings::from_env().map(|settings| settings.home), Ok)?;
        Installation::ensure(&home).await
    }

    async fn start_host(&self) -> Result<Arc<Host>> {
        Host::start(&self.installation().await?, &self.cwd, self.builtins.clone())
    }

    /// Runs the body of the workflow `name` in `file`.
    pub async fn perform(&self, file: &Path, name: &str, ctx: Ctx) -> Result<Json> {
        let is_alone = self.suspects.lock().contains(ctx.run_id());
        let host = if is_alone { self.start_host().await? } else { self.host().await? };
        let result = body::perform(&host, (file.to_string_lossy(), name), &ctx).await;
        let died = || Error::failed("HOST_DIED", format!("the Node process of {name} died: {}", host.fate()));
        if is_alone {
            self.suspects.lock().remove(ctx.run_id());
            let help = "it died twice, the second time with no other run in it; \
                        look for process.exit, an error thrown in a callback or too little memory, then resume";
            let result = result.unwrap_or_else(|| Err(died().with_help(help)));
            host.stop("its run is over");
            return result;
        }
        if let Some(result) = result {
            return result;
        }
        self.suspects.lock().insert(ctx.run_id().into());
        Bridge::new(&ctx).crash(died());
        std::future::pending().await
    }
}
