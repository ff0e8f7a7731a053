//! The thread whose system call is waiting for us, and what it can be told.
//!
//! Its other threads can change its memory at any time. So each argument is copied once, and the call is made
//! here, on the copy. Only a call that is judged on its registers alone is left to the kernel.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::sys::Listener;
use crate::locate::Located;

pub(super) enum SyscallResult {
    Done,
    /// The kernel is to make the call.
    Proceed,
    /// A new descriptor, as the result. `flags` are those that it was opened with.
    Opened {
        file: OwnedFd,
        flags: i32,
    },
    /// The caller's descriptor `number` becomes this.
    Replaced {
        number: i32,
        file: OwnedFd,
        flags: i32,
    },
    /// Work that may block, and so gets a thread.
    Later(Box<dyn FnOnce() -> io::Result<SyscallResult> + Send>),
}

pub(super) struct Caller<'a> {
    pub thread: u32,
    pub id: u64,
    pub listener: &'a Listener,
}

/// A path as a call gave it.
pub(super) struct Given {
    /// Absolute.
    pub path: PathBuf,
    /// Whether it ended in `/` or `.`, which [`Path`] does not keep.
    pub names_a_folder: bool,
    pub ends_in_dot: bool,
    /// Whether it was one name in a folder that the caller has open, as in a walk through a tree.
    pub is_in_open_folder: bool,
}

impl Caller<'_> {
    /// Up to `length` bytes of its memory.
    pub fn bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let memory = File::open(self.proc("mem"))?;
        self.listener.check_waiting(self.id)?;
        let mut bytes = vec![0; length];
        let read = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    pub fn text(&self, address: u64) -> io::Result<OsString> {
        let mut bytes = self.bytes(address, libc::PATH_MAX as usize)?;
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(OsString::from_vec(bytes))
    }

    /// The path at `address`, which starts at the descriptor `folder`.
    pub fn path(&self, folder: u64, address: u64) -> io::Result<Given> {
        let text = self.text(address)?;
        let last = text.as_encoded_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let ends_in_dot = matches!(last, b"." | b"..");
        let names_a_folder = ends_in_dot || last.is_empty();
        let is_in_open_folder = folder as i32 != libc::AT_FDCWD && last.len() == text.len();
        let path = match Path::new(&text) {
            _ if text.is_empty() => return Err(Errno::NOENT.into()),
            path if path.is_absolute() => path.to_owned(),
            path => fs::read_link(self.descriptor(folder)).map_err(|_| Errno::BADF)?.join(path),
        };
        if path.is_absolute() {
            Ok(Given { path, names_a_folder, ends_in_dot, is_in_open_folder })
        } else {
            Err(Errno::NOTDIR.into())
        }
    }

    /// The link to one of its descriptors, or to its working folder.
    pub fn descriptor(&self, number: u64) -> PathBuf {
        match number as i32 {
            libc::AT_FDCWD => self.proc("cwd"),
            number => self.proc(&format!("fd/{number}")),
        }
    }

    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }

    /// Resolves a path as the caller would. It stops at a link to a descriptor that has no path.
    pub fn locate(&self, path: &Path, follows_last: bool) -> io::Result<Located> {
        Located::walk(path, follows_last, |link, target| match link.to_str() {
            Some("/proc/self") => Ok(Some(self.process()?.to_string().into())),
            Some("/proc/thread-self") => Ok(Some(format!("{}/task/{}", self.process()?, self.thread).into())),
            _ => match process_in(link) {
                Some(process) if !is_confined(process) => Err(Errno::ACCESS.into()),
                Some(_) => Ok(Some(target).filter(|path| path.is_absolute() && deleted(path).is_none())),
                None => Ok(Some(target)),
            },
        })
    }

    pub fn process(&self) -> io::Result<u32> {
        field(&self.proc("status"), "Tgid:", 10)
    }

    pub fn is_git(&self) -> bool {
        fs::read_link(self.proc("exe")).is_ok_and(|program| program.ends_with("git"))
    }

    pub fn umask(&self) -> io::Result<u32> {
        field(&self.proc("status"), "Umask:", 8)
    }

    /// The flags of one of its descriptors.
    pub fn flags(&self, number: i32) -> io::Result<i32> {
        Ok(field(&self.proc(&format!("fdinfo/{number}")), "flags:", 8)? as i32)
    }
}

/// The path that a file had, if `/proc` shows it as deleted.
pub(super) fn deleted(shown: &Path) -> Option<&Path> {
    shown.to_str()?.strip_suffix(" (deleted)").map(Path::new)
}

/// The process that a path in `/proc` is about.
pub(super) fn process_in(path: &Path) -> Option<u32> {
    path.strip_prefix("/proc").ok()?.iter().next()?.to_str()?.parse().ok()
}

/// Whether a process descends from this one. This one does not: its own `/proc` would open to us, and let a
/// command out.
pub(super) fn is_confined(process: u32) -> bool {
    let parent = |process: &u32| field(format!("/proc/{process}/status").as_ref(), "PPid:", 10).ok();
    std::iter::successors(parent(&process), parent).any(|above| above == std::process::id())
}

fn field(file: &Path, name: &str, radix: u32) -> io::Result<u32> {
    let text = fs::read(file)?;
    let value = String::from_utf8_lossy(&text)
        .lines()
        .find_map(|line| u32::from_str_radix(line.strip_prefix(name)?.trim(), radix).ok());
    Ok(value.ok_or(Errno::SRCH)?)
}
