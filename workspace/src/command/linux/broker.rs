//! Answers the system calls that the filter hands over.

#![allow(non_upper_case_globals, reason = "the names are the `libc` crate's")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::thread;

use libc::*;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::Mode;
use rustix::io::Errno;

use super::caller::{Caller, SyscallResult, is_confined};
use super::files::Files;
use super::filter::{ATTRIBUTES, FCHMODAT2, RENAMEAT};
use super::reporter::Reporter;
use super::sockets::Sockets;
use super::stand_ins::StandIns;
use super::sys::Listener;
use crate::command::job::Job;

/// Returns when no confined process is left.
pub(super) fn serve(listener: Listener, job: &Job, reporter: &Arc<Reporter>) {
    let (listener, stand_ins) = (Arc::new(listener), &StandIns::new(&job.rules));
    let mut sockets = Sockets::new(job, reporter);
    let mut has_umask = false;
    loop {
        let Ok(call) = listener.receive() else {
            let mut polled = [PollFd::new(&listener.0, PollFlags::IN)];
            let _ = rustix::event::poll(&mut polled, None);
            if polled[0].revents().contains(PollFlags::HUP) {
                return;
            }
            continue;
        };
        let (number, arguments) = (c_long::from(call.data.nr), call.data.args);
        // Each caller's own mask is applied instead. By its first call, the command has inherited ours.
        if !has_umask && is_confined(call.pid) {
            rustix::process::umask(Mode::empty());
            has_umask = true;
        }
        let caller = Caller { thread: call.pid, id: call.id, listener: &listener };
        let [a, b, c, ..] = arguments;
        let answer = match number {
            SYS_socket => sockets.create(a as i32, b as i32, c as i32),
            SYS_socketpair => Sockets::create_pair(a as i32, b as i32),
            SYS_connect => sockets.connect(&caller, a as i32, b, c as u32),
            SYS_bind => sockets.bind(&caller, a as i32, b, c as u32),
            SYS_listen => sockets.listen(&caller, a),
            // A process that could not be dumped could not be read, and so could open nothing.
            SYS_prctl => Ok(SyscallResult::Done),
            SYS_clone | SYS_unshare | SYS_prlimit64 => Err(Errno::PERM.into()),
            SYS_ioctl | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => Err(Errno::OPNOTSUPP.into()),
            _ if ATTRIBUTES.contains(&number) => Err(Errno::OPNOTSUPP.into()),
            _ => on_files(&Files { caller, job, reporter, stand_ins }, number, arguments),
        };
        respond(&listener, call.id, answer);
    }
}

fn on_files(files: &Files, number: c_long, [a, b, c, d, e, _]: [u64; 6]) -> io::Result<SyscallResult> {
    let path = |folder, address| files.caller.path(folder, address);
    match number {
        SYS_openat if c as i32 & O_PATH != 0 => Ok(SyscallResult::Proceed),
        SYS_openat => files.open(&path(a, b)?, c as i32, d as u32),
        SYS_mkdirat => files.make_folder(&path(a, b)?, c as u32),
        SYS_mknodat => files.make_node(&path(a, b)?, c as u32),
        SYS_unlinkat => files.remove(&path(a, b)?, c as i32),
        RENAMEAT => files.rename(&path(a, b)?, &path(c, d)?, 0),
        SYS_renameat2 => files.rename(&path(a, b)?, &path(c, d)?, e as u32),
        SYS_linkat => files.link(&path(a, b)?, &path(c, d)?, e as i32),
        SYS_symlinkat => files.symlink(&files.caller.text(a)?, &path(b, c)?),
        SYS_truncate => files.truncate(&path(AT_FDCWD as u64, a)?, b),
        SYS_fchmod => files.set_mode((a, 0, 0), b as u32),
        SYS_fchmodat => files.set_mode((a, b, 0), c as u32),
        FCHMODAT2 => files.set_mode((a, b, d as i32), c as u32),
        SYS_fchown => files.set_owner((a, 0, 0), b as u32, c as u32),
        SYS_fchownat => files.set_owner((a, b, e as i32), c as u32, d as u32),
        SYS_utimensat => files.set_times((a, b, d as i32), c),
        _ => match newer_form(number, [a, b, c]) {
            Some((number, [a, b, c, d, e])) => on_files(files, number, [a, b, c, d, e, 0]),
            None => Err(Errno::NOSYS.into()),
        },
    }
}

#[cfg(target_arch = "x86_64")]
fn newer_form(number: c_long, [a, b, c]: [u64; 3]) -> Option<(c_long, [u64; 5])> {
    const HERE: u64 = AT_FDCWD as u64;
    Some(match number {
        SYS_open => (SYS_openat, [HERE, a, b, c, 0]),
        SYS_creat => (SYS_openat, [HERE, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b, 0]),
        SYS_mkdir => (SYS_mkdirat, [HERE, a, b, 0, 0]),
        SYS_mknod => (SYS_mknodat, [HERE, a, b, c, 0]),
        SYS_unlink => (SYS_unlinkat, [HERE, a, 0, 0, 0]),
        SYS_rmdir => (SYS_unlinkat, [HERE, a, AT_REMOVEDIR as u64, 0, 0]),
        SYS_rename => (SYS_renameat2, [HERE, a, HERE, b, 0]),
        SYS_link => (SYS_linkat, [HERE, a, HERE, b, 0]),
        SYS_symlink => (SYS_symlinkat, [a, HERE, b, 0, 0]),
        SYS_chmod => (SYS_fchmodat, [HERE, a, b, 0, 0]),
        SYS_chown => (SYS_fchownat, [HERE, a, b, c, 0]),
        SYS_lchown => (SYS_fchownat, [HERE, a, b, c, AT_SYMLINK_NOFOLLOW as u64]),
        _ => return None,
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn newer_form(_: c_long, _: [u64; 3]) -> Option<(c_long, [u64; 5])> {
    None
}

fn respond(listener: &Arc<Listener>, id: u64, answer: io::Result<SyscallResult>) {
    let give = |file: OwnedFd, opened_with: i32, how: c_ulong, number: i32| {
        let (srcfd, newfd_flags) = (file.as_raw_fd() as u32, (opened_with & O_CLOEXEC) as u32);
        listener.give(seccomp_notif_addfd { id, flags: how as u32, srcfd, newfd: number as u32, newfd_flags })
    };
    let mut response = seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
    let result = match answer {
        Ok(SyscallResult::Done) => Ok(0),
        Ok(SyscallResult::Proceed) => {
            response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            Ok(0)
        }
        Ok(SyscallResult::Opened { file, flags }) if flags & O_ACCMODE == O_RDONLY => {
            match give(file, flags, SECCOMP_ADDFD_FLAG_SEND, 0) {
                Ok(_) => return,
                failed => failed,
            }
        }
        // Our copy is closed before the caller goes on, or a program that it has just written could not be run.
        Ok(SyscallResult::Opened { file, flags }) => give(file, flags, 0, 0),
        Ok(SyscallResult::Replaced { number, file, flags }) => {
            give(file, flags, SECCOMP_ADDFD_FLAG_SETFD, number).map(|_| 0)
        }
        Ok(SyscallResult::Later(work)) => {
            let listener = listener.clone();
            match thread::Builder::new().spawn(move || respond(&listener, id, work())) {
                Ok(_) => return,
                Err(error) => Err(error),
            }
        }
        Err(error) => Err(error),
    };
    match result {
        Ok(value) => response.val = value.into(),
        Err(error) => response.error = -error.raw_os_error().unwrap_or(EIO),
    }
    // Fails only if the caller has been killed.
    let _ = listener.respond(response);
}
