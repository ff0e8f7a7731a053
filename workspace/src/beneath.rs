//! callboard's own reading and writing in folders that a stage can write.
//!
//! `base` is trusted, and no link below it is followed. `path` is relative to `base`, or starts with it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::locate::{Located, real};

/// Opens a regular file for reading.
pub fn open(base: &Path, path: &Path) -> io::Result<File> {
    locate(base, path, true)?.open()
}

/// The content of a regular file.
pub fn read(base: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    open(base, path)?.read_to_end(&mut content)?;
    Ok(content)
}

/// Atomically creates or replaces a file or a link, and any folders above it. It does not wait for the disk.
pub fn write(base: &Path, path: &Path, content: &[u8], mode: u16) -> io::Result<()> {
    entry(base, path)?.put(permissions(mode), |file| file.write_all(content))
}

/// Opens a regular file for appending. It and the folders above it are created if need be.
pub fn append(base: &Path, path: &Path, mode: u16) -> io::Result<File> {
    let mut found = locate(base, path, true)?;
    found.create_parents()?;
    found.open_file(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE, permissions(mode))
}

/// Creates a folder, and any above it.
pub fn create_dir_all(base: &Path, path: &Path) -> io::Result<()> {
    entry(base, &path.join("any"))?.create_parents()
}

/// Removes a file or a link.
pub fn remove_file(base: &Path, path: &Path) -> io::Result<()> {
    let found = entry(base, path)?;
    let (folder, name) = found.parts()?;
    Ok(rustix::fs::unlinkat(folder, name, AtFlags::empty())?)
}

/// The name itself, which may be that of a link.
pub fn entry(base: &Path, path: &Path) -> io::Result<Located> {
    locate(base, path, false)
}

fn locate(base: &Path, path: &Path, refuses_last: bool) -> io::Result<Located> {
    let below = path.strip_prefix(base).unwrap_or(path);
    if !below.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(io::Error::other(format!("it is not inside {}", base.display())));
    }
    Located::walk(&real(base).join(below), refuses_last, |link, _| {
        Err(io::Error::other(format!("{} is a link, which callboard does not follow there", link.display())))
    })
}

fn permissions(mode: u16) -> Mode {
    Mode::from_raw_mode(rustix::fs::RawMode::from(mode))
}
