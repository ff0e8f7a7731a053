//! What a command is given in place of something that it may not read, where ordinary work would otherwise stop.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};

use super::caller::Caller;
use crate::locate::Located;
use crate::names::holds_stage_folders;
use crate::rules::{Access, Rules};
use crate::{environment, logins};

pub(super) struct StandIns<'a> {
    rules: &'a Rules,
    /// Each process, with its program, that has listed the folders of runs or worktrees.
    walkers: RefCell<HashSet<(u32, PathBuf)>>,
}

impl<'a> StandIns<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, walkers: RefCell::default() }
    }

    pub fn note_read(&self, caller: &Caller, found: &Located) {
        if holds_stage_folders(found.path()) {
            self.walkers.borrow_mut().extend(identity(caller));
        }
    }

    /// `find .` and `cp -r .` come upon the folder of every other run, and would fail with a line for each.
    pub fn empty_folder(&self, caller: &Caller, found: &Located) -> Option<OwnedFd> {
        found.path().parent().filter(|parent| found.is_dir() && holds_stage_folders(parent))?;
        identity(caller).filter(|walker| self.walkers.borrow().contains(walker))?;
        let empty = Located::entry(&environment::empty_folder(self.rules)).ok()?;
        self.rules.check(&empty, Access::Read).ok()?;
        empty.open_with(OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()).ok()
    }

    /// Git has to read a tracked file to see that it is unchanged. If it is, its content is no secret: `git show`
    /// gives the same.
    pub fn tracked_file(&self, caller: &Caller, found: &Located) -> Option<OwnedFd> {
        const LARGEST: u64 = 1 << 20;
        let index = self.rules.git_index.as_ref().filter(|_| caller.is_git())?;
        self.may_list_folder_of(found.path())?;
        let (mut content, mut listed) = (Vec::new(), Vec::new());
        found.open().ok()?.take(LARGEST).read_to_end(&mut content).ok()?;
        Located::entry(index).ok()?.open().ok()?.read_to_end(&mut listed).ok()?;
        let mut hash = sha1_smol::Sha1::from(format!("blob {}\0", content.len()));
        hash.update(&content);
        let id = hash.digest().bytes();
        listed.windows(id.len()).find(|bytes| *bytes == id)?;
        // A copy, since the file itself may gain a secret while it is open.
        in_memory(&content)
    }

    /// Git gets only its own settings this way, since it would commit any other file as it read it.
    pub fn without_logins(&self, caller: &Caller, found: &Located) -> Option<OwnedFd> {
        if caller.is_git() && !logins::is_git_config(found.path()) {
            return None;
        }
        // With no `stat`, a file is judged by its path alone.
        self.rules.check_path(found.path(), None, Access::Read).ok()?;
        self.may_list_folder_of(found.path())?;
        in_memory(logins::left_out(found).ok()??.as_bytes())
    }

    fn may_list_folder_of(&self, path: &Path) -> Option<()> {
        self.rules.check_path(path.parent()?, None, Access::Read).ok().map(drop)
    }
}

/// A shell that has expanded a pattern may go on to be another program.
fn identity(caller: &Caller) -> Option<(u32, PathBuf)> {
    Some((caller.process().ok()?, fs::read_link(caller.proc("exe")).ok()?))
}

fn in_memory(content: &[u8]) -> Option<OwnedFd> {
    let copy = File::from(memfd_create("copy", MemfdFlags::CLOEXEC).ok()?);
    copy.write_all_at(content, 0).ok()?;
    Some(copy.into())
}
