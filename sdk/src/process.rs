//! Process groups that cannot outlive their owner.

use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

/// Waits for the end of its input, then kills its own group.
const WATCHDOG: &str = "trap '' HUP INT QUIT TERM TSTP TTIN TTOU; read -r _; kill -s KILL 0";

/// Nothing is ever written to this pipe. It ends when this process does, however that comes about.
static LIFELINE: Mutex<Option<(PipeReader, PipeWriter)>> = Mutex::new(None);

/// Bounds the commands that are being started, which are the only ones that a cancel cannot call off.
static STARTING: Semaphore = Semaphore::const_new(2);

/// A command and all that it starts. They are killed when this is dropped, or when this process dies, even by
/// `kill -9`. Only a process that leaves the group escapes.
///
/// The group's leader is a small watchdog that is started first. So the command is never unwatched, and the
/// group's id cannot pass to another process while we may still signal it.
#[derive(Debug)]
pub struct ProcessGroup {
    id: Pid,
    _watchdog: Child,
}

impl ProcessGroup {
    /// [`spawn`](Self::spawn), for callers that may come a thousand at once. Starting a process blocks its
    /// thread, so they take turns off the async threads, and one that is dropped while it waits starts nothing.
    pub async fn spawn_in_turn(mut command: Command) -> io::Result<(Self, Child)> {
        in_turn(move || Self::spawn(&mut command)).await?
    }

    /// Waits until the commands that are now in line to start have had their turns.
    pub async fn wait_for_backlog() {
        drop(STARTING.acquire().await);
    }

    /// Starts `command` in a new group. It must not read the terminal, as the group is in the background.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        crate::open_files::raise_limit();
        let lifeline = match &mut *LIFELINE.lock() {
            Some((reader, _)) => reader.try_clone()?,
            unmade => unmade.insert(io::pipe()?).0.try_clone()?,
        };
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "callboard-watchdog"])
            .env_clear()
            .current_dir("/")
            .stdin(lifeline)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let id = watchdog.id().and_then(|id| i32::try_from(id).ok());
        let id = id.ok_or_else(|| io::Error::other("the watchdog has no process id"))?;
        let group = Self { id: Pid::from_raw(id), _watchdog: watchdog };
        let child = command.process_group(id).spawn()?;
        Ok((group, child))
    }
}

/// Runs `start`, which starts a process, in its turn. See [`ProcessGroup::spawn_in_turn`].
pub async fn in_turn<T: Send + 'static>(start: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    crate::open_files::raise_limit();
    let _turn = STARTING.acquire().await;
    Ok(tokio::task::spawn_blocking(start).await?)
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Fails only if the group is gone already.
        let _ = killpg(self.id, Signal::SIGKILL);
    }
}

/// The absolute path of the program `name` on `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let found = std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(name)).find(runs)?;
    std::path::absolute(found).ok()
}
