//! The Postgres that callboard starts for itself when no database URL is set.
//!
//! It is made on first need and left running. It listens on a Unix socket in a folder that only
//! its own user and root can enter, so it needs no password.

mod account;
mod cluster;
mod programs;
mod server;
mod throw_away;

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use callboard_engine::{Code, Error, Raise, Result};

use self::cluster::Cluster;
pub use self::throw_away::throw_away_server;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The private Postgres of one callboard home. Any number of processes may use it at once.
#[derive(Clone, Debug)]
pub struct PrivatePostgres {
    home: PathBuf,
}

/// What [`PrivatePostgres::status`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Whether the server accepts connections.
    pub running: bool,
    /// Where it accepts them.
    pub url: Option<String>,
    /// Where its data is, or will be.
    pub data_dir: PathBuf,
    /// The major version that made the data, once there is any.
    pub version: Option<String>,
    /// The server's process id while it runs.
    pub pid: Option<u32>,
}

impl PrivatePostgres {
    /// Names the server of `home`, without touching it.
    pub fn new(home: &Path) -> Self {
        Self { home: std::path::absolute(home).unwrap_or_else(|_| home.to_owned()) }
    }

    /// Returns the server's URL, first installing, creating or starting it if need be.
    pub async fn start(&self) -> Result<String> {
        self.with_cluster(server::start).await
    }

    /// Stops the server and waits until it is gone. Returns whether it was running.
    pub async fn stop(&self) -> Result<bool> {
        self.with_cluster(server::stop).await
    }

    /// Starts the server again whenever it has crashed, for as long as it `is_needed`. One that was told to
    /// stop is left so.
    pub async fn restart_after_crashes(self, is_needed: impl Fn() -> bool) {
        let mut trouble = None;
        while is_needed() {
            if server::has_crashed(&Cluster::of(&self.home)) {
                let restarted = self.with_cluster(server::restart).await;
                match &restarted {
                    Ok(true) => {
                        tracing::warn!("the private Postgres had crashed, and has been started again")
                    }
                    Err(error) if trouble.as_ref() != Some(error) => {
                        tracing::error!(code = %error.code, "{error}")
                    }
                    _ => {}
                }
                trouble = restarted.err();
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    /// Describes the server, and changes nothing.
    pub async fn status(&self) -> Result<ServerStatus> {
        self.with_cluster(|cluster| {
            let serving = server::serving(cluster);
            Ok(ServerStatus {
                running: serving.is_some(),
                url: serving.as_ref().map(server::Postmaster::url),
                data_dir: cluster.data(),
                version: cluster.major_version()?.map(|major| major.to_string()),
                pid: serving.map(|postmaster| postmaster.pid),
            })
        })
        .await
    }

    /// Uses a thread of its own: a runtime that shuts down would wait for a `spawn_blocking` task,
    /// and an install can take minutes. Every step is safe to abandon.
    async fn with_cluster<T: Send + 'static>(&self, work: fn(&Cluster) -> Result<T>) -> Result<T> {
        let cluster = Cluster::of(&self.home);
        let (done, result) = tokio::sync::oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || done.send(work(&cluster)).ok())
            .doing("start a thread for", &self.home)?;
        result.await.map_err(|_| failed("the thread that manages the private Postgres panicked"))?
    }
}

fn failed(message: impl std::fmt::Display) -> Error {
    Error::new(Code::PrivatePostgresFailed, message).with_help(
        "set CALLBOARD_HOME to a folder of your own on a local disk with free space, \
         or CALLBOARD_DATABASE_URL to another Postgres",
    )
}

/// Says which step an I/O error belongs to.
trait IoContext<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| failed(format!("could not {verb} {}: {error}", path.display())))
    }
}

fn open_lock_file(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).doing("open", path)
}

/// Waits for the lock, which lasts until every copy of the file is closed, by death or otherwise.
fn lock(path: &Path) -> Result<File> {
    let file = open_lock_file(path)?;
    file.lock().doing("lock", path)?;
    Ok(file)
}

/// The end of a program's output, where it says what went wrong.
fn last_lines(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<&str> = text.trim().lines().collect();
    lines[lines.len().saturating_sub(8)..].join("\n")
}
