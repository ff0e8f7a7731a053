//! Finds where a path really leads, and keeps hold of the folder there. What is then checked is what is then
//! opened, whatever links are swapped in meanwhile.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

/// As in Linux.
const MOST_LINKS: usize = 40;

#[cfg(target_os = "linux")]
const TO_SEARCH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const TO_SEARCH: OFlags = OFlags::RDONLY;

/// A name in an open folder. It need not exist.
#[derive(Debug)]
pub struct Located {
    path: PathBuf,
    folder: OwnedFd,
    /// The folders between `folder` and `name`, which do not exist.
    missing: Vec<OsString>,
    name: OsString,
    pub(crate) stat: Option<Stat>,
}

impl Located {
    /// Follows every link in `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::walk(path, true, |_, target| Ok(Some(target)))
    }

    /// Follows every link in `path`, unless it is the last part.
    pub fn entry(path: &Path) -> io::Result<Self> {
        Self::walk(path, false, |_, target| Ok(Some(target)))
    }

    /// `follow` is given each link and its target, and says where to go on. `None` stops at the link.
    pub(crate) fn walk(
        path: &Path,
        follows_last: bool,
        follow: impl Fn(&Path, PathBuf) -> io::Result<Option<PathBuf>>,
    ) -> io::Result<Self> {
        let mut ahead: Vec<OsString> = parts(&std::path::absolute(path)?).rev().collect();
        let (mut path, mut above, mut links) = (PathBuf::from("/"), Vec::new(), 0);
        let mut folder = open_folder(fs::CWD, "/".as_ref())?;
        loop {
            let Some(name) = ahead.pop() else {
                // The path ended in `..`, or is the root.
                let name = path.file_name().unwrap_or(".".as_ref()).to_owned();
                let stat = Some(fs::fstat(&folder)?);
                return Ok(Self { path, folder: above.pop().unwrap_or(folder), missing: ahead, name, stat });
            };
            if name == ".." {
                path.pop();
                folder = above.pop().unwrap_or(folder);
                continue;
            }
            path.push(&name);
            if !ahead.is_empty()
                && let Ok(inner) = open_folder(folder.as_fd(), &name)
            {
                above.push(std::mem::replace(&mut folder, inner));
                continue;
            }
            let stat = match fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) if !ahead.iter().any(|name| name == "..") => {
                    path.extend(ahead.iter().rev());
                    ahead.push(name);
                    let name = ahead.remove(0);
                    ahead.reverse();
                    return Ok(Self { path, folder, missing: ahead, name, stat: None });
                }
                stat => stat?,
            };
            if kind(&stat) == FileType::Symlink && (follows_last || !ahead.is_empty()) {
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                let target = OsString::from_vec(fs::readlinkat(&folder, &name, Vec::new())?.into_bytes());
                if let Some(target) = follow(&path, target.into())? {
                    path.pop();
                    ahead.extend(parts(&target).rev());
                    if target.is_absolute() {
                        path = "/".into();
                        folder = above.drain(..).next().unwrap_or(folder);
                    }
                    continue;
                }
            }
            if ahead.is_empty() {
                return Ok(Self { path, folder, missing: ahead, name, stat: Some(stat) });
            }
            // Either this is no folder, or somebody has just made it one.
            let inner = open_folder(folder.as_fd(), &name)?;
            above.push(std::mem::replace(&mut folder, inner));
        }
    }

    /// The absolute path, with no link above its last part.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether anything has this name.
    pub fn exists(&self) -> bool {
        self.stat.is_some()
    }

    /// Whether it is a folder.
    pub fn is_dir(&self) -> bool {
        self.is(FileType::Directory)
    }

    pub(crate) fn is(&self, wanted: FileType) -> bool {
        self.stat.is_some_and(|stat| kind(&stat) == wanted)
    }

    /// The arguments for a system call such as `openat`.
    pub(crate) fn parts(&self) -> io::Result<(BorrowedFd<'_>, &OsStr)> {
        if self.missing.is_empty() { Ok((self.folder.as_fd(), &self.name)) } else { Err(Errno::NOENT.into()) }
    }

    pub(crate) fn open_with(&self, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        let (folder, name) = self.parts()?;
        Ok(fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, mode)?)
    }

    /// Opens a regular file, and never waits for the other end of a pipe.
    pub(crate) fn open_file(&self, flags: OFlags, mode: Mode) -> io::Result<File> {
        self.refuse_special()?;
        let file = File::from(self.open_with(flags | OFlags::NONBLOCK | OFlags::NOCTTY, mode)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(not_regular()) }
    }

    fn refuse_special(&self) -> io::Result<()> {
        if self.exists() && !self.is(FileType::RegularFile) { Err(not_regular()) } else { Ok(()) }
    }

    /// Opens a regular file for reading.
    pub fn open(&self) -> io::Result<File> {
        self.open_file(OFlags::RDONLY, Mode::empty())
    }

    /// The names in a folder, each with whether it leads to a folder.
    pub fn list(&self) -> io::Result<Vec<(OsString, bool)>> {
        let folder = self.open_with(OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())?;
        let mut entries = Vec::new();
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                FileType::Symlink | FileType::Unknown => {
                    fs::statat(&folder, name, AtFlags::empty()).map_or(FileType::Unknown, |stat| kind(&stat))
                }
                known => known,
            };
            if name != "." && name != ".." {
                entries.push((name.to_owned(), kind == FileType::Directory));
            }
        }
        Ok(entries)
    }

    pub(crate) fn create_parents(&mut self) -> io::Result<()> {
        while let Some(name) = self.missing.first() {
            match fs::mkdirat(&self.folder, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => self.folder = open_folder(self.folder.as_fd(), name)?,
                Err(error) => return Err(error.into()),
            }
            self.missing.remove(0);
        }
        Ok(())
    }

    /// Creates or replaces a regular file, and any folders above it. After a crash it is wholly old or wholly
    /// new, and it is on disk when this returns. Other hard links to it keep the old content.
    pub fn replace(&mut self, content: &[u8]) -> io::Result<()> {
        self.refuse_special()?;
        let old_mode = self.stat.map(|stat| Mode::from_raw_mode(stat.st_mode & 0o777));
        if old_mode.is_some_and(|mode| !mode.intersects(Mode::WUSR | Mode::WGRP | Mode::WOTH)) {
            return Err(io::Error::other("the file is read-only"));
        }
        self.put(Mode::from_raw_mode(0o666), |file| {
            old_mode.map(|mode| fs::fchmod(&file, mode)).transpose()?;
            file.write_all(content)?;
            file.sync_all()
        })?;
        // Some file systems cannot flush a folder.
        let _ = fs::openat(&self.folder, ".", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
            .and_then(fs::fsync);
        Ok(())
    }

    /// Fills a new file, and then gives it this name.
    pub(crate) fn put(
        &mut self,
        mode: Mode,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.create_parents()?;
        let draft = format!(".callboard-{:016x}.tmp", fastrand::u64(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.folder, &draft, flags, mode)?);
        let put =
            fill(&mut file).and_then(|()| Ok(fs::renameat(&self.folder, &draft, &self.folder, &self.name)?));
        if put.is_err() {
            let _ = fs::unlinkat(&self.folder, &draft, AtFlags::empty());
        }
        put
    }
}

/// `path` with its links followed as far as it exists.
pub(crate) fn real(path: &Path) -> PathBuf {
    Located::at(path).map_or_else(|_| path.to_owned(), |found| found.path)
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn not_regular() -> io::Error {
    io::Error::other("not a regular file")
}

fn parts(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    let named = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    named.map(|part| part.as_os_str().to_owned())
}

fn open_folder(folder: BorrowedFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    fs::openat(
        folder,
        name,
        TO_SEARCH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
}
