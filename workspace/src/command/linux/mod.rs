//! Confinement on Linux.
//!
//! Landlock lets the command read and run programs, and write nothing. Neither it nor a mount can keep back a
//! name that does not exist yet, so seccomp hands each call that opens or changes a file to a supervisor, which
//! checks it as the file tools do and makes the call itself. Namespaces, where they are allowed, give the command
//! a network and a process table of its own.
//!
//! The supervisor is this executable, started afresh: a fork would take time in proportion to our memory.

mod broker;
mod caller;
mod files;
mod filter;
mod isolation;
mod lifetime;
mod reporter;
mod sockets;
mod stand_ins;
mod start;
mod sys;

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Uid, geteuid};

use super::job::{Job, JobReport};
use super::supervisor::{Confined, Supervisor};
use crate::rules::{RootAccess, Rules};
use crate::toolchains::INSTALLED;

/// Set only for a supervisor.
const MARKER: &str = "CALLBOARD_SANDBOX_SUPERVISOR";

// Runs before `main`, so that a program that embeds callboard needs to do nothing to be a supervisor too.
sys::before_main!(supervise_if_asked);

extern "C" fn supervise_if_asked() {
    if std::env::var_os(MARKER).is_some() && !sys::gained_privileges() {
        start::supervise();
    }
}

/// Why there are no namespaces, if there are none. Failures are not remembered, since they may pass.
fn lack_of_namespaces() -> Result<Option<String>, String> {
    static KNOWN: Mutex<Option<Option<String>>> = Mutex::new(None);
    let mut known = KNOWN.lock();
    if let Some(known) = &*known {
        return Ok(known.clone());
    }
    if sys::landlock_version() < 1 {
        return Err(
            "its kernel has no Landlock, which needs Linux 5.14 and `landlock` in the `lsm=` list".into()
        );
    }
    let lack = try_out(true).err();
    if lack.is_some() {
        try_out(false).map_err(|error| error.to_string())?;
    }
    Ok(known.insert(lack.map(|error| error.to_string())).clone())
}

pub(super) fn probe() -> Result<(String, Vec<String>), String> {
    let (lack, version) = (lack_of_namespaces()?, sys::landlock_version());
    let Some(why) = lack else {
        return Ok((format!("Landlock {version}, seccomp and namespaces"), Vec::new()));
    };
    let mut missing = vec![format!(
        "there are no namespaces ({why}), so commands have no Unix sockets, UDP, /dev/shm or terminals, and \
         other programs here can reach their servers"
    )];
    if version < 6 {
        missing.push("commands can signal your other processes, which Linux 6.12 would prevent".into());
    }
    Ok((format!("Landlock {version} and seccomp"), missing))
}

pub(super) fn prepare(job: Job) -> io::Result<Confined> {
    let has_namespaces = lack_of_namespaces().map_err(io::Error::other)?.is_none();
    let IdleSupervisor { connection, output, .. } = IdleSupervisor::take()?;
    Ok(Confined::Supervised(Supervisor::new(line(&Job { has_namespaces, ..job })?, connection)?, output))
}

/// A supervisor that has no job yet. It ends when its connection does.
struct IdleSupervisor {
    connection: UnixStream,
    output: io::PipeReader,
    user: Uid,
}

impl IdleSupervisor {
    /// Loading this executable is a third of what confining a command costs, so one is started ahead.
    fn take() -> io::Result<Self> {
        static SPARE: Mutex<Option<IdleSupervisor>> = Mutex::new(None);
        let next = Self::start().ok();
        let spare = std::mem::replace(&mut *SPARE.lock(), next);
        spare.filter(Self::is_usable).map_or_else(Self::start, Ok)
    }

    fn start() -> io::Result<Self> {
        let ((mut command, connection), (output, writer)) = (supervisor()?, io::pipe()?);
        command.stdout(writer.try_clone()?).stderr(writer);
        tokio::process::Command::from(command).spawn()?;
        Ok(Self { connection, output, user: geteuid() })
    }

    /// It may have been killed, or this process may have given up its rights since.
    fn is_usable(&self) -> bool {
        let mut hang_up = [PollFd::new(&self.connection, PollFlags::RDHUP)];
        self.user == geteuid() && poll(&mut hang_up, Some(&Timespec::default())) == Ok(0)
    }
}

fn supervisor() -> io::Result<(Command, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    // If our code is in a shared library, the executable is no supervisor, and the flag should make it stop.
    command.arg0("callboard-sandbox").arg("--supervise").current_dir("/").process_group(0);
    command.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.env(MARKER, "1").stdin(OwnedFd::from(theirs));
    Ok((command, ours))
}

fn line(job: &Job) -> io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(job)?, b"\n".into()].concat())
}

/// Runs a command that does nothing.
fn try_out(has_namespaces: bool) -> io::Result<()> {
    let roots = INSTALLED.system.iter().map(|root| (root.clone(), RootAccess::System)).collect();
    let (program, args) = ("/bin/sh".into(), vec!["-c".into(), ": </dev/null".into()]);
    let rules = Rules { roots, ..Rules::default() };
    let job = Job { program, args, cwd: "/".into(), env: [].into(), rules, has_namespaces };
    let (mut command, mut connection) = supervisor()?;
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    drop(command);
    let sent = line(&job).and_then(|line| connection.write_all(&line));
    let last = sent.map(|()| BufReader::new(connection).lines().map_while(Result::ok).last());
    // A program that embeds us may reap all of its children itself.
    let _ = child.wait();
    match last?.and_then(|line| serde_json::from_str(&line).ok()) {
        Some(JobReport::Ended(0)) => Ok(()),
        Some(JobReport::Failed(why)) => Err(io::Error::other(why)),
        _ => Err(io::Error::other("a trial command did not run")),
    }
}
