//! A command's calls on files, checked and then made on its behalf.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::caller::{Caller, Given, SyscallResult, deleted, is_confined, process_in};
use super::reporter::Reporter;
use super::stand_ins::StandIns;
use crate::command::job::Job;
use crate::effect::SandboxRefusal;
use crate::locate::Located;
use crate::names::{fits, is_git_object, is_git_ref};
use crate::rules::{Access, Region};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Caches and locks that tools try to write and do without. Nobody needs to hear of those refusals.
const OPTIONAL: [&str; 7] = [
    "__pycache__",
    "fontconfig",
    "hsperfdata_*",
    "libuuid",
    ".package-cache*",
    ".global-cache*",
    "CACHEDIR.TAG",
];

/// A file whose attributes are to change: a descriptor, the address of a path that starts there or 0, and flags.
type Subject = (u64, u64, i32);

pub(super) struct Files<'a> {
    pub caller: Caller<'a>,
    pub job: &'a Job,
    pub reporter: &'a Reporter,
    pub stand_ins: &'a StandIns<'a>,
}

impl Files<'_> {
    pub fn open(&self, given: &Given, raw_flags: i32, mode: u32) -> io::Result<SyscallResult> {
        let mut flags = OFlags::from_bits_retain(raw_flags as u32) | OFlags::NOCTTY;
        let creates = flags.contains(OFlags::CREATE);
        let is_exclusive = creates && flags.contains(OFlags::EXCL);
        let writes = raw_flags & libc::O_ACCMODE != libc::O_RDONLY || flags.contains(OFlags::TRUNC);
        let follows = given.names_a_folder || !flags.contains(OFlags::NOFOLLOW) && !is_exclusive;
        let mut found = self.caller.locate(&given.path, follows)?;
        let opened = move |file| SyscallResult::Opened { file, flags: raw_flags };
        if flags.contains(OFlags::TMPFILE) {
            return Err(Errno::OPNOTSUPP.into());
        } else if creates && given.names_a_folder || writes && found.is_dir() {
            return Err(Errno::ISDIR.into());
        } else if !found.exists() && !creates {
            return Err(Errno::NOENT.into());
        } else if found.exists() && is_exclusive {
            return Err(Errno::EXIST.into());
        } else if found.is(FileType::Symlink) && !follows {
            return Err(Errno::LOOP.into());
        } else if given.names_a_folder {
            flags |= OFlags::DIRECTORY;
        }

        if found.is(FileType::Symlink) {
            let held = self.hold_pathless(&found, if writes { Access::Write } else { Access::Read })?;
            let reopen = move || Ok(opened(fs::open(path_of(&held), flags, Mode::empty())?));
            return Ok(SyscallResult::Later(Box::new(reopen)));
        }
        if self.is_device(found.path()) && found.exists() || !writes && is_public_in_proc(&found) {
            return found.open_with(flags - OFlags::CREATE, Mode::empty()).map(opened);
        }
        if writes || !found.exists() {
            let region = self.check(&found, Access::Write)?;
            self.separate_from_other_links(&mut found)?;
            self.note(&found, &region);
        } else if let Err(refusal) = self.job.rules.check(&found, Access::Read) {
            return self.open_refused(given, &found, refusal).map(opened);
        } else {
            self.stand_ins.note_read(&self.caller, &found);
            flags -= OFlags::CREATE;
        }
        let mode = if flags.contains(OFlags::CREATE) { self.new_mode(mode)? } else { Mode::empty() };
        if found.is(FileType::Fifo) {
            return Ok(SyscallResult::Later(Box::new(move || found.open_with(flags, mode).map(opened))));
        }
        found.open_with(flags, mode).map(opened)
    }

    pub fn make_folder(&self, given: &Given, mode: u32) -> io::Result<SyscallResult> {
        let found = self.vacant(given)?;
        let mut writable = self.job.rules.roots.iter().filter(|(_, grant)| grant.writes());
        if !writable.any(|(root, _)| root.starts_with(found.path())) {
            self.check(&found, Access::Write)?;
        }
        let (folder, name) = found.parts()?;
        fs::mkdirat(folder, name, self.new_mode(mode)?)?;
        self.reporter.made_folder(found.path());
        Ok(SyscallResult::Done)
    }

    pub fn make_node(&self, given: &Given, mode: u32) -> io::Result<SyscallResult> {
        let kind = match mode & libc::S_IFMT {
            libc::S_IFIFO => FileType::Fifo,
            0 | libc::S_IFREG => FileType::RegularFile,
            _ => return Err(Errno::PERM.into()),
        };
        let found = self.vacant(given)?;
        self.note(&found, &self.check(&found, Access::Write)?);
        let (folder, name) = found.parts()?;
        done(fs::mknodat(folder, name, kind, self.new_mode(mode)?, 0))
    }

    pub fn remove(&self, given: &Given, flags: i32) -> io::Result<SyscallResult> {
        let found = self.entry(given)?;
        found.stat.ok_or(Errno::NOENT)?;
        // Git and others tidy up by trying to remove each folder above a file, so this is no refusal.
        let rules = &self.job.rules;
        if flags & libc::AT_REMOVEDIR != 0
            && (rules.check(&found, Access::Write).is_err()
                || rules.check_not_above_kept(found.path()).is_err())
            && rules.check(&found, Access::Read).is_ok()
            && found.list().is_ok_and(|entries| !entries.is_empty())
        {
            return Err(Errno::NOTEMPTY.into());
        }
        let region = self.check_entry(&found)?;
        let (folder, name) = found.parts()?;
        fs::unlinkat(folder, name, AtFlags::from_bits_retain(flags as u32))?;
        self.note(&found, &region);
        Ok(SyscallResult::Done)
    }

    /// Between regions it fails as it does between disks, and `mv` then copies each file, which is checked.
    pub fn rename(&self, from: &Given, to: &Given, flags: u32) -> io::Result<SyscallResult> {
        let (source, target) = (self.entry(from)?, self.entry(to)?);
        source.stat.ok_or(Errno::NOENT)?;
        let flags = RenameFlags::from_bits_retain(flags);
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::INVAL.into());
        } else if flags.contains(RenameFlags::NOREPLACE) && target.exists() {
            return Err(Errno::EXIST.into());
        } else if to.names_a_folder && !source.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        let region = self.check_entry(&source)?;
        // Git moves no folder of its own, and one that moved would take its objects along.
        let moves_git_folder = region.area.is_git() && (source.is_dir() || target.is_dir());
        if region != self.check_entry(&target)? || moves_git_folder {
            return Err(Errno::XDEV.into());
        }
        self.check_not_a_root(&source, &target)?;
        let ((from_folder, from_name), (to_folder, to_name)) = (source.parts()?, target.parts()?);
        fs::renameat_with(from_folder, from_name, to_folder, to_name, flags)?;
        if source.is_dir() && !self.is_temporary(&source) {
            self.reporter.moved_folder(source.path());
        }
        self.note(&source, &region);
        self.note(&target, &region);
        Ok(SyscallResult::Done)
    }

    /// A second name for a file is a way to write it, so the first has to be writable too.
    pub fn link(&self, from: &Given, to: &Given, flags: i32) -> io::Result<SyscallResult> {
        let source = self.caller.locate(&from.path, flags & libc::AT_SYMLINK_FOLLOW != 0)?;
        source.stat.ok_or(Errno::NOENT)?;
        let target = self.vacant(to)?;
        let region = self.check_entry(&target)?;
        self.check(&source, Access::Read)?;
        if self.job.rules.check(&source, Access::Write).ok().as_ref() != Some(&region) {
            return Err(Errno::XDEV.into());
        }
        self.check_not_a_root(&source, &target)?;
        let ((from_folder, from_name), (to_folder, to_name)) = (source.parts()?, target.parts()?);
        fs::linkat(from_folder, from_name, to_folder, to_name, AtFlags::empty())?;
        self.note(&target, &region);
        Ok(SyscallResult::Done)
    }

    pub fn symlink(&self, content: &OsStr, given: &Given) -> io::Result<SyscallResult> {
        let found = self.vacant(given)?;
        let region = self.check_entry(&found)?;
        // Git would follow it, and so would the policy of the next stage.
        if region.area.is_git() || self.is_root(&found) {
            return Err(Errno::PERM.into());
        }
        let (folder, name) = found.parts()?;
        fs::symlinkat(content, folder, name)?;
        self.note(&found, &region);
        Ok(SyscallResult::Done)
    }

    pub fn truncate(&self, given: &Given, length: u64) -> io::Result<SyscallResult> {
        match self.open(given, libc::O_WRONLY, 0)? {
            SyscallResult::Opened { file, .. } => done(fs::ftruncate(file, length)),
            _ => Err(Errno::INVAL.into()),
        }
    }

    pub fn set_mode(&self, subject: Subject, mode: u32) -> io::Result<SyscallResult> {
        let held = self.hold(subject, Some(mode))?;
        // No setuid or setgid program is left behind.
        let allowed = match FileType::from_raw_mode(fs::fstat(&held)?.st_mode) {
            FileType::Symlink => return Err(Errno::OPNOTSUPP.into()),
            FileType::Directory => 0o3777,
            _ => 0o777,
        };
        done(fs::chmod(path_of(&held), Mode::from_raw_mode(mode & allowed)))
    }

    pub fn set_owner(&self, subject: Subject, user: u32, group: u32) -> io::Result<SyscallResult> {
        let [user, group] = [user, group].map(|id| (id != u32::MAX).then_some(id));
        let (user, group) = (user.map(Uid::from_raw), group.map(Gid::from_raw));
        done(fs::chownat(self.hold(subject, None)?, "", user, group, AtFlags::EMPTY_PATH))
    }

    pub fn set_times(&self, subject: Subject, address: u64) -> io::Result<SyscallResult> {
        let numbers: Vec<i64> = match address {
            0 => vec![0, fs::UTIME_NOW, 0, fs::UTIME_NOW],
            _ => self
                .caller
                .bytes(address, 32)?
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(i64::from_ne_bytes)
                .collect(),
        };
        let [access, access_nanos, change, change_nanos] = numbers[..] else {
            return Err(Errno::FAULT.into());
        };
        let times = Timestamps {
            last_access: Timespec { tv_sec: access, tv_nsec: access_nanos },
            last_modification: Timespec { tv_sec: change, tv_nsec: change_nanos },
        };
        let held = self.hold(subject, None)?;
        done(fs::utimensat(CWD, path_of(&held), &times, AtFlags::empty()))
    }

    /// Takes hold of a file whose attributes the command may change, and notes it if its mode is to change.
    fn hold(&self, (descriptor, address, flags): Subject, new_mode: Option<u32>) -> io::Result<OwnedFd> {
        let is_descriptor =
            address == 0 || flags & libc::AT_EMPTY_PATH != 0 && self.caller.text(address)?.is_empty();
        let (path, follows) = match is_descriptor {
            true => (self.caller.descriptor(descriptor), true),
            false => (self.caller.path(descriptor, address)?.path, flags & libc::AT_SYMLINK_NOFOLLOW == 0),
        };
        let mut found = self.caller.locate(&path, follows)?;
        let stat = found.stat.ok_or(Errno::NOENT)?;
        if follows && found.is(FileType::Symlink) {
            return self.hold_pathless(&found, Access::Write);
        }
        // Git touches an object that it would have added, so that is judged as a new one is.
        let as_new = || self.job.rules.check_path(found.path(), None, Access::Write).ok();
        let object = is_git_object(found.path()).then(as_new).flatten().filter(|region| region.area.is_git());
        let region = object.map_or_else(|| self.check(&found, Access::Write), Ok)?;
        self.separate_from_other_links(&mut found)?;
        if new_mode.is_some_and(|mode| (mode ^ stat.st_mode) & 0o777 != 0) {
            self.note(&found, &region);
        }
        found.open_with(OFlags::PATH, Mode::empty())
    }

    /// Takes hold of the pipe, memory or deleted file behind a link such as `/proc/self/fd/1`.
    fn hold_pathless(&self, link: &Located, access: Access) -> io::Result<OwnedFd> {
        let (folder, name) = link.parts()?;
        let held = fs::openat(folder, name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        // The command may have put another file under that number by now, so it is our own that is judged.
        let (shown, stat) = (std::fs::read_link(path_of(&held))?, fs::fstat(&held)?);
        let starts = |prefix: &str| shown.as_os_str().as_encoded_bytes().starts_with(prefix.as_bytes());
        let was_allowed = |path| self.job.rules.check_path(path, Some(&stat), access).is_ok();
        match starts("pipe:")
            || stat.st_nlink == 0 && (starts("/memfd:") || deleted(&shown).is_some_and(was_allowed))
        {
            true => Ok(held),
            false => Err(Errno::ACCESS.into()),
        }
    }

    /// Answers a call to read what may not be read.
    fn open_refused(
        &self,
        given: &Given,
        found: &Located,
        mut refusal: SandboxRefusal,
    ) -> io::Result<OwnedFd> {
        let (caller, stand_ins, rules) = (&self.caller, self.stand_ins, &self.job.rules);
        if let Some(file) =
            stand_ins.empty_folder(caller, found).or_else(|| stand_ins.tracked_file(caller, found))
        {
            return Ok(file);
        }
        if let Some(file) = stand_ins.without_logins(caller, found) {
            if rules.network {
                self.reporter.refused_if_it_fails(refusal);
            }
            return Ok(file);
        }
        let Ok(below) = found.path().strip_prefix(&rules.folder) else {
            return Err(self.refuse(found.path(), refusal));
        };
        // `grep -r` did not ask for this file, and says itself that it had to pass it over.
        if given.is_in_open_folder {
            return Err(Errno::ACCESS.into());
        }
        if caller.is_git() {
            refusal.reason += &format!(". To have git leave it out, add `-- . ':!{}'`", below.display());
        }
        Err(self.refuse(found.path(), refusal))
    }

    /// A file's other names may be anywhere, as with pnpm's store, so it is a copy that gets changed.
    fn separate_from_other_links(&self, found: &mut Located) -> io::Result<()> {
        let is_shared = |stat: &fs::Stat| stat.st_nlink > 1 && found.is(FileType::RegularFile);
        let Some(stat) = found.stat.filter(is_shared).filter(|_| !self.is_temporary(found)) else {
            return Ok(());
        };
        let mut original = found.open()?;
        found.put(Mode::from_raw_mode(stat.st_mode & 0o777), |copy| {
            io::copy(&mut original, copy)?;
            // Only root can give a file away.
            let _ = std::os::unix::fs::fchown(&*copy, Some(stat.st_uid), Some(stat.st_gid));
            copy.set_modified(original.metadata()?.modified()?)
        })
    }

    fn entry(&self, given: &Given) -> io::Result<Located> {
        if given.ends_in_dot {
            return Err(Errno::INVAL.into());
        }
        let found = self.caller.locate(&given.path, false)?;
        if given.names_a_folder && found.exists() && !found.is_dir() {
            Err(Errno::NOTDIR.into())
        } else {
            Ok(found)
        }
    }

    fn vacant(&self, given: &Given) -> io::Result<Located> {
        let found = self.caller.locate(&given.path, false)?;
        if found.exists() { Err(Errno::EXIST.into()) } else { Ok(found) }
    }

    fn new_mode(&self, asked: u32) -> io::Result<Mode> {
        Ok(Mode::from_raw_mode(asked & 0o777 & !self.caller.umask()?))
    }

    fn is_device(&self, path: &Path) -> bool {
        let is_terminal = path.starts_with("/dev/pts") || path == "/dev/ptmx";
        DEVICES.iter().any(|device| path == *device) || self.job.has_namespaces && is_terminal
    }

    fn is_temporary(&self, found: &Located) -> bool {
        found.path().starts_with(&self.job.rules.temporary) || found.path().starts_with("/dev/shm")
    }

    fn is_root(&self, found: &Located) -> bool {
        self.job.rules.roots.iter().any(|(root, grant)| grant.writes() && root == found.path())
    }

    /// Only a regular file may take the place of a root, as `packed-refs` does.
    fn check_not_a_root(&self, source: &Located, target: &Located) -> io::Result<()> {
        let involves_root = self.is_root(source) || self.is_root(target);
        if involves_root && !source.is(FileType::RegularFile) { Err(Errno::XDEV.into()) } else { Ok(()) }
    }

    fn check(&self, found: &Located, access: Access) -> io::Result<Region<'_>> {
        self.job.rules.check(found, access).map_err(|refusal| self.refuse(found.path(), refusal))
    }

    /// For a name that is to go, or to lead somewhere else.
    fn check_entry(&self, found: &Located) -> io::Result<Region<'_>> {
        let region = self.check(found, Access::Write)?;
        self.job
            .rules
            .check_not_above_kept(found.path())
            .map_err(|refusal| self.refuse(found.path(), refusal))?;
        Ok(region)
    }

    fn refuse(&self, path: &Path, refusal: SandboxRefusal) -> io::Error {
        let is_optional =
            |name: &OsStr| OPTIONAL.iter().any(|pattern| fits(pattern, &name.to_string_lossy()));
        // Many programs look around these, and through the folders above their own. Git tries to tidy its config
        // whenever it deletes a branch, and to save a login again whenever it has used one.
        let is_routine = ["/proc", "/sys", "/dev", "/run"].iter().any(|system| path.starts_with(system))
            || ["config.lock", ".git-credentials.lock", "git/credentials.lock"]
                .iter()
                .any(|lock| path.ends_with(lock))
            || self.job.rules.folder.parent().is_some_and(|parent| parent.starts_with(path));
        if is_routine {
            self.reporter.refused_if_it_fails(refusal);
        } else if !path.iter().any(is_optional) {
            self.reporter.refused(refusal);
        }
        Errno::ACCESS.into()
    }

    fn note(&self, found: &Located, region: &Region) {
        let is_listed = !region.area.is_git() || is_git_ref(found.path());
        if is_listed && !found.is_dir() && !self.is_temporary(found) {
            self.reporter.changed(found.path(), !found.exists());
        }
    }
}

/// Whether this is about the command's own processes, or is what `/proc` tells every user about the machine.
fn is_public_in_proc(found: &Located) -> bool {
    let is_public = || found.stat.is_some_and(|stat| stat.st_mode & 0o004 != 0);
    found.path().starts_with("/proc") && process_in(found.path()).map_or_else(is_public, is_confined)
}

fn path_of(held: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", held.as_raw_fd()).into()
}

fn done(result: rustix::io::Result<()>) -> io::Result<SyscallResult> {
    Ok(result.map(|()| SyscallResult::Done)?)
}
