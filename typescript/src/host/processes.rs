//! The processes of this machine, and killing a family of them.

use std::collections::HashSet;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getsid};

/// How often to look again for what was forked meanwhile. It bounds the work if a parent cannot be stopped.
const MOST_ROUNDS: usize = 20;

pub(super) struct Process {
    id: Pid,
    pub parent: Pid,
}

impl Process {
    /// Whether it has started a session of its own, as a daemon does, or is in a daemon's session.
    pub fn is_detached(&self) -> bool {
        getsid(Some(self.id)) != getsid(None)
    }

    /// The value of a variable in the environment that it started with, if we may read that.
    pub fn variable(&self, name: &str) -> Option<String> {
        let (text, separator) = if cfg!(target_os = "linux") {
            (std::fs::read(format!("/proc/{}/environ", self.id)).ok()?, '\0')
        } else {
            (ps(&["-Eww", "-o", "command=", "-p", &self.id.to_string()]), ' ')
        };
        let text = String::from_utf8_lossy(&text);
        text.split(separator)
            .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.trim().to_owned()))
    }
}

/// Kills the processes that are `chosen`, their descendants, and the groups that any of them lead.
///
/// All are stopped before any is killed. Otherwise a shell would see its command end, and run its next line.
pub(super) fn kill_families(chosen: impl Fn(&Process) -> bool) {
    let mut stopped = HashSet::new();
    for _ in 0..MOST_ROUNDS {
        let before = stopped.len();
        for process in all() {
            let is_family = stopped.contains(&process.parent)
                || getpgid(Some(process.id)).is_ok_and(|leader| stopped.contains(&leader));
            if !stopped.contains(&process.id) && (is_family || chosen(&process)) {
                let _ = kill(process.id, Signal::SIGSTOP);
                stopped.insert(process.id);
            }
        }
        if stopped.len() == before {
            break;
        }
    }
    stopped.into_iter().for_each(|id| _ = kill(id, Signal::SIGKILL));
}

fn all() -> Vec<Process> {
    let parse = |id: &str, parent: &str| {
        let (id, parent) = (id.parse().ok()?, parent.trim().parse().ok()?);
        Some(Process { id: Pid::from_raw(id), parent: Pid::from_raw(parent) })
    };
    if !cfg!(target_os = "linux") {
        let table = ps(&["-ax", "-o", "pid=", "-o", "ppid="]);
        let table = String::from_utf8_lossy(&table);
        let rows = table.lines().filter_map(|row| row.trim().split_once(' '));
        return rows.filter_map(|(id, parent)| parse(id, parent)).collect();
    }
    let read = |entry: std::fs::DirEntry| {
        // "id (name) state parent …", where the name may hold anything.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        parse(entry.file_name().to_str()?, stat.rsplit_once(") ")?.1.split(' ').nth(1)?)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn ps(args: &[&str]) -> Vec<u8> {
    std::process::Command::new("/bin/ps").args(args).output().map(|output| output.stdout).unwrap_or_default()
}
