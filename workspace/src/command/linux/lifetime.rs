//! Sees that nothing outlives a command. Whatever loses its parent becomes our child, `setsid` or not.

use std::os::unix::net::UnixStream;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Reaps children until `command` is among them, and gives its wait status.
pub(super) fn wait_for(command: Pid) -> io::Result<i32> {
    loop {
        match retry_on_intr(|| process::wait(WaitOptions::empty()))? {
            Some((child, status)) if child == command => return Ok(status.as_raw()),
            _ => {}
        }
    }
}

/// Waits until `server` ends or callboard hangs up, which it also does by dying. Then ends everything.
pub(super) fn end_on_hang_up(server: Pid, connection: &UnixStream) {
    if let Ok(ended) = process::pidfd_open(server, PidfdFlags::empty()) {
        let mut either = [PollFd::new(&ended, PollFlags::IN), PollFd::new(connection, PollFlags::RDHUP)];
        let _ = retry_on_intr(|| poll(&mut either, None));
    }
    // In a process namespace, this takes all the others with it.
    let _ = process::kill_process(server, Signal::KILL);
    let _ = wait_for(server);
    end_descendants();
}

/// Kills our children, then theirs as they become ours, until none is left.
pub(super) fn end_descendants() {
    while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        let Ok(children) = fs::read_to_string("/proc/thread-self/children") else { return };
        let children: Vec<Pid> =
            children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)).collect();
        for &child in &children {
            // A whole group dies at once, however fast it forks. No group spans sessions, and theirs are their own.
            if let Some(group) = process::getpgid(Some(child)).ok().filter(|group| !group.is_init())
                && Ok(group) != process::getpgid(None)
            {
                let _ = process::kill_process_group(group, Signal::KILL);
            }
            let _ = process::kill_process(child, Signal::KILL);
        }
        if !children.is_empty() {
            let _ = process::wait(WaitOptions::empty());
        }
    }
}
