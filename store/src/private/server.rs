//! Starts and stops the server.
//!
//! A process id proves nothing after a reboot. So the server gets a locked file as its standard
//! input, which all its children inherit: the lock is free exactly when the last of them is gone.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use callboard_engine::Result;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::account::Account;
use super::cluster::{Cluster, SUPERUSER};
use super::programs::Programs;
use super::{IoContext, failed, last_lines, lock};

/// Long enough to recover from a crash on a slow disk.
const TIMEOUT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(5);

/// Given on the command line, where no edit of `postgresql.conf` can weaken them.
const SETTINGS: [&str; 7] = [
    "listen_addresses=",
    "unix_socket_permissions=0700",
    "fsync=on",
    "synchronous_commit=on",
    "full_page_writes=on",
    // Every command and worker on the machine brings a few.
    "max_connections=300",
    // systemd removes a user's shared memory segments at logout, and the server outlives that.
    "dynamic_shared_memory_type=mmap",
];

/// What `postmaster.pid` says. The file may be left over from a dead server.
pub(super) struct Postmaster {
    pub(super) pid: u32,
    port: u16,
    socket_folder: String,
    ready: bool,
}

impl Postmaster {
    fn file(cluster: &Cluster) -> PathBuf {
        cluster.data().join("postmaster.pid")
    }

    fn read(cluster: &Cluster) -> Option<Self> {
        let bytes = fs::read(Self::file(cluster)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        let [pid, _data, _started, port, socket_folder, _address, _memory, state, ..] = lines[..] else {
            return None;
        };
        Some(Self {
            pid: pid.parse().ok().filter(|&pid| pid > 0)?,
            port: port.parse().ok()?,
            socket_folder: socket_folder.to_owned(),
            ready: state.trim() == "ready",
        })
    }

    fn socket(&self) -> PathBuf {
        Path::new(&self.socket_folder).join(format!(".s.PGSQL.{}", self.port))
    }

    fn listens(&self) -> bool {
        UnixStream::connect(self.socket()).is_ok()
    }

    /// Spells out what `PGPORT`, `PGSSLMODE` and the like would otherwise decide.
    pub(super) fn url(&self) -> String {
        let escape = |byte: u8| match byte {
            b'-' | b'.' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        let host: String = self.socket_folder.bytes().map(escape).collect();
        format!("postgresql://{SUPERUSER}@{host}:{}/postgres?sslmode=disable", self.port)
    }

    /// Asks for a fast shutdown, which ends sessions and writes a checkpoint.
    fn interrupt(&self) -> Result<()> {
        match kill(Pid::from_raw(self.pid.cast_signed()), Signal::SIGINT) {
            Ok(()) | Err(Errno::ESRCH) => Ok(()),
            Err(error) => Err(failed(format!("could not stop Postgres, process {}: {error}", self.pid))),
        }
    }
}

/// The server, if it accepts connections.
pub(super) fn serving(cluster: &Cluster) -> Option<Postmaster> {
    Postmaster::read(cluster)
        .filter(|postmaster| postmaster.ready && is_alive(cluster) && postmaster.listens())
}

fn is_alive(cluster: &Cluster) -> bool {
    File::open(cluster.alive_lock())
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(super) fn start(cluster: &Cluster) -> Result<String> {
    if let Some(postmaster) = serving(cluster) {
        return Ok(postmaster.url());
    }
    let _control = cluster.take_control()?;
    // A server may be on its way up or down, or its children may have outlived it.
    let already_up = wait_until(cluster, "start", || {
        if let Some(postmaster) = serving(cluster) {
            return Ok(Some(Some(postmaster)));
        }
        if !is_alive(cluster) {
            return Ok(Some(None));
        }
        // A cleaner of /tmp or a move of the home took its socket: only a restart makes another.
        if let Some(lost) = Postmaster::read(cluster).filter(|found| found.ready && !found.socket().exists())
        {
            lost.interrupt()?;
        }
        Ok(None)
    })?;
    already_up.map_or_else(|| launch(cluster), Ok).map(|postmaster| postmaster.url())
}

/// Whether the server is gone and was not told to stop: only then does it leave its file behind.
pub(super) fn has_crashed(cluster: &Cluster) -> bool {
    !is_alive(cluster) && Postmaster::file(cluster).exists()
}

/// Starts a server that has crashed, unless another process has started or stopped it meanwhile.
pub(super) fn restart(cluster: &Cluster) -> Result<bool> {
    let _control = cluster.take_control()?;
    if has_crashed(cluster) { launch(cluster).map(|_| true) } else { Ok(false) }
}

pub(super) fn stop(cluster: &Cluster) -> Result<bool> {
    if !cluster.alive_lock().exists() {
        return Ok(false);
    }
    let _control = cluster.take_control()?;
    let mut interrupted = None;
    wait_until(cluster, "stop", || {
        if !is_alive(cluster) {
            return Ok(Some(()));
        }
        if interrupted.is_none()
            && let Some(postmaster) = Postmaster::read(cluster)
        {
            postmaster.interrupt()?;
            interrupted = Some(postmaster);
        }
        Ok(None)
    })?;
    // One that had crashed stays stopped too.
    if Postmaster::read(cluster).is_none_or(|left| !left.listens()) {
        fs::remove_file(Postmaster::file(cluster)).ok();
    }
    Ok(interrupted.inspect(|postmaster| drop(fs::remove_dir(&postmaster.socket_folder))).is_some())
}

/// Starts a server. The caller holds `control.lock`, and has seen that none of ours is alive.
fn launch(cluster: &Cluster) -> Result<Postmaster> {
    let account = Account::for_data(&cluster.data())?;
    let made_by = cluster.major_version()?;
    let programs = Programs::find_or_install(account, made_by)?;
    if made_by.is_none() {
        cluster.create(account, &programs)?;
    }
    // Not before, because creating the data decides where it goes.
    let data = cluster.data();
    // Postgres believes a stale file if another process has come to bear its process id. But a
    // server that someone started by hand holds no lock of ours, and its file must stay.
    if let Some(other) = Postmaster::read(cluster).filter(|found| found.listens() && runs_in(found, &data)) {
        return Err(failed(format!("a Postgres that callboard did not start is using {}", data.display()))
            .with_help(format!("stop it with `kill -INT {}`", other.pid)));
    }
    fs::remove_file(Postmaster::file(cluster)).ok();

    let socket_folder = cluster.create_socket_folder(account)?;
    let log = new_log(&cluster.log())?;
    let postgres = programs.path("postgres");
    let mut child = account
        .command(&postgres)
        .arg("-D")
        .arg(&data)
        .arg("-k")
        .arg(socket_folder)
        .args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]))
        .stdin(lock(&cluster.alive_lock())?)
        .stdout(log.try_clone().doing("open", &cluster.log())?)
        .stderr(log)
        .spawn()
        .doing("run", &postgres)?;
    let started = wait_until(cluster, "start", || has_started(cluster, &mut child));
    // Leaves no zombie if the server ends before this process does.
    thread::spawn(move || child.wait());
    started
}

/// Tells the file of a live server from a copy of it in a copied home.
fn runs_in(postmaster: &Postmaster, data: &Path) -> bool {
    match (fs::canonicalize(format!("/proc/{}/cwd", postmaster.pid)), fs::canonicalize(data)) {
        (Ok(its_folder), Ok(data)) => its_folder == data,
        _ => true,
    }
}

fn has_started(cluster: &Cluster, child: &mut Child) -> Result<Option<Postmaster>> {
    match child.try_wait().doing("wait for the server of", &cluster.data())? {
        None => Ok(serving(cluster)),
        Some(status) => Err(failed_with_log(cluster, &format!("ended as it started ({status})"))),
    }
}

fn new_log(path: &Path) -> Result<File> {
    fs::rename(path, path.with_extension("log.old")).ok();
    OpenOptions::new().append(true).create_new(true).mode(0o600).open(path).doing("create", path)
}

fn wait_until<T>(cluster: &Cluster, verb: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Some(value) = check()? {
            return Ok(value);
        }
        thread::sleep(POLL);
    }
    Err(failed_with_log(cluster, &format!("did not {verb} within {} s", TIMEOUT.as_secs())))
}

fn failed_with_log(cluster: &Cluster, what: &str) -> callboard_engine::Error {
    let log = cluster.log();
    failed(format!("the private Postgres {what}: {}", last_lines(&fs::read(&log).unwrap_or_default())))
        .with_help(format!("put right what {} reports, and try again", log.display()))
}
