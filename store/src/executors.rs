//! Showing that a process is alive: a lease in the database, and a locked file on its machine.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use callboard_engine::{Code, Error, Raise, Result, codec};

use crate::errors::unavailable;
use crate::lock_file::holder_is_dead;
use crate::pool::Fetch;
use crate::{DedicatedConnection, Store};

/// This process as an owner of runs. Dropping it frees them at once for others on this machine.
#[derive(Debug)]
pub struct Registration {
    pub id: String,
    /// For people: the host and the process id.
    pub name: String,
    pub lease: Duration,
    lock_file: PathBuf,
    _lock: File,
}

impl Registration {
    /// Takes a new lock file in `folder`. The lease starts with the first [`DedicatedConnection::beat`].
    pub fn new(folder: &Path, lease: Duration) -> Result<Self> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let lock_file = std::path::absolute(folder)?.join(format!("{id}.lock"));
        let locked = std::fs::create_dir_all(folder).and_then(|()| File::create_new(&lock_file));
        let lock = locked.and_then(|file| file.lock().map(|()| file)).map_err(|error| {
            Error::new(Code::HomeUnusable, format!("cannot write in {}: {error}", folder.display()))
                .with_help("set CALLBOARD_HOME to a folder that you can write in")
        })?;
        let host = nix::unistd::gethostname().unwrap_or_default();
        let name = format!("{} (pid {})", host.to_string_lossy(), std::process::id());
        Ok(Self { id, name, lease, lock_file, _lock: lock })
    }
}

impl DedicatedConnection {
    /// Starts or extends the lease, and says whether it had lapsed.
    pub async fn beat(&mut self, executor: &Registration, within: Duration) -> Result<bool> {
        let query = sqlx::query_as(include_str!("../sql/heartbeat.sql"))
            .bind(&executor.id)
            .bind(&executor.name)
            .bind(executor.lock_file.to_string_lossy())
            .bind(executor.lease.as_secs_f64())
            .bind(i16::from(codec::FORMAT));
        Ok(self.fetch::<(bool,)>(within, query).await? != [(false,)])
    }
}

impl Store {
    /// Ends the lease, and clears away what executors that died a day ago or more left behind.
    pub async fn retire(&self, executor: &Registration) -> Result<()> {
        let query = "DELETE FROM callboard.executors WHERE id IN (
                SELECT id FROM callboard.executors WHERE id = $1 OR lease_until < now() - interval '1 day'
                FOR UPDATE SKIP LOCKED
            ) RETURNING id || '.lock'";
        let query = sqlx::query_as(query).bind(&executor.id);
        let gone: Vec<(String,)> = query.all(&self.pool).await.map_err(unavailable)?;
        let names = gone.iter().filter_map(|(name,)| Path::new(name).file_name());
        for file in names.map(|name| executor.lock_file.with_file_name(name)) {
            if file == executor.lock_file || holder_is_dead(&file) {
                let _ = std::fs::remove_file(file);
            }
        }
        Ok(())
    }
}
