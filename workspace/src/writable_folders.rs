//! callboard's own reads and writes at paths that a workflow names.
//!
//! They have all the user's rights, so a stage must not be able to redirect them. Below a folder that a stage
//! could write, no link is followed. Elsewhere a link is the user's own.

use std::collections::HashSet;
use std::io::ErrorKind::{FileTooLarge, InvalidData, NotFound, QuotaExceeded, StorageFull};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use parking_lot::RwLock;

use crate::beneath;

/// The folders that a run's confined stages could write.
#[derive(Debug)]
pub struct WritableFolders {
    /// The run's own. No stage can write the folders above it, though they are in the project.
    run: PathBuf,
    others: RwLock<HashSet<PathBuf>>,
}

impl WritableFolders {
    /// Only the run's own folder, so far.
    pub fn new(run: &Path) -> Self {
        Self { run: run.to_owned(), others: RwLock::default() }
    }

    /// A stage may write `folder`.
    pub fn add(&self, folder: &Path) {
        let folder = without_dots(folder);
        let is_known = {
            let others = self.others.read();
            folder.ancestors().any(|above| others.contains(above))
        };
        if !is_known {
            // A path may reach it by the name that the user gave, or by its real one.
            let real = folder.canonicalize().ok().filter(|_| self.link_on(&folder).is_none());
            self.others.write().extend(real.into_iter().chain([folder]));
        }
    }

    /// Whether `path` is in one of them.
    pub fn hold(&self, path: &Path) -> bool {
        self.locate(path).is_some()
    }

    /// The first link on the way to `path` that a stage could have made.
    pub fn link_on(&self, path: &Path) -> Option<PathBuf> {
        let mut steps: Vec<_> = path.ancestors().collect();
        steps.reverse();
        let is_suspect = |step: &&Path| step.is_symlink() && self.hold(step);
        // Most paths are a folder's own top, and need no look at the disk.
        let is_top = self.others.read().contains(path);
        if is_top && self.base_of(path).is_none() {
            return None;
        }
        steps.into_iter().find(is_suspect).map(Path::to_owned)
    }

    /// A file's content.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        match self.locate(path) {
            Some((base, inner)) => beneath::read(&base, &inner).map_err(|error| self.explain(path, error)),
            None => fs::read(path),
        }
    }

    /// The same, as text.
    pub fn read_to_string(&self, path: &Path) -> io::Result<String> {
        String::from_utf8(self.read(path)?).map_err(|error| io::Error::new(InvalidData, error))
    }

    /// Writes a file, with its folders, and never leaves half of it. Where no stage can write, that may be
    /// a device, or a link to the file.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if self.locate(path).is_some() {
            return self.replace(path, bytes);
        }
        let with_folders =
            |_| path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
        fs::write(path, bytes).or_else(with_folders).inspect_err(|error| {
            let is_cut = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
            if is_cut && path.symlink_metadata().is_ok_and(|about| about.is_file()) {
                let _ = fs::remove_file(path);
            }
        })
    }

    /// Puts a file in place in one step, with the permissions of the one that was there.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let old = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
        self.replace_as(path, bytes, old.map_or(0o666, |old| old.permissions().mode() as u16 & 0o777))
    }

    /// The same, for a file that only this user may read.
    pub fn write_private(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.replace_as(path, bytes, 0o600)
    }

    fn replace_as(&self, path: &Path, bytes: &[u8], mode: u16) -> io::Result<()> {
        let beside = || (path.parent().unwrap_or(path).to_owned(), path.to_owned());
        let (base, inner) = self.locate(path).unwrap_or_else(beside);
        let write = || beneath::write(&base, &inner, bytes, mode);
        let written = match write() {
            Err(error) if error.kind() == NotFound => fs::create_dir_all(&base).and_then(|()| write()),
            written => written,
        };
        written.map_err(|error| self.explain(path, error))
    }

    fn explain(&self, path: &Path, error: io::Error) -> io::Error {
        let Some(link) = self.link_on(path) else { return error };
        let link = link.display();
        io::Error::other(format!(
            "{link} is a link that a stage could have made; remove it, or name the real path"
        ))
    }

    /// The writable folder that `path` is below, and `path` as it starts with that.
    fn locate(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let path = without_dots(path);
        if let Some(base) = self.base_of(&path) {
            return Some((base, path));
        }
        // A link of the user's may lead there. It is looked for from the top, before any that is not theirs.
        let mut folders: Vec<_> = path.ancestors().skip(1).collect();
        folders.reverse();
        folders.into_iter().filter(|folder| folder.is_symlink()).find_map(|link| {
            let real = link.canonicalize().ok()?.join(path.strip_prefix(link).ok()?);
            Some((self.base_of(&real)?, real))
        })
    }

    /// The outermost of them that holds `path`, as a stage could have replaced any other.
    fn base_of(&self, path: &Path) -> Option<PathBuf> {
        if path.starts_with(&self.run) {
            return (path != self.run).then(|| self.run.clone());
        }
        let others = self.others.read();
        let is_above_run =
            self.run.starts_with(path) && path.components().any(|part| part.as_os_str() == ".callboard");
        path.ancestors()
            .skip(1)
            .filter(|above| !is_above_run && others.contains(*above))
            .last()
            .map(Path::to_owned)
    }
}

/// `path` with each `..` taken as written, and not as a link before it would have it.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
