//! A worktree of one stage's own, which lasts until that stage settles.
//!
//! A record in the run's folder is written before the worktree is made and deleted after it is removed,
//! so whoever next owns the run finds what a crash left behind.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Weak;

use callboard_engine::event::Outcome;
use callboard_engine::{Digest, Error, Json, NodeId, Result, normalize_name};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::git::{self, Linked, git};
use super::{checkout_of, ignored, invalid, nested, real, stays_below};
use crate::beneath;

/// Untracked settings that a stage's tools may need.
const SETTINGS: [&str; 2] = [".atomic/settings.json", ".atomic/settings.local.json"];

/// Whose worktree it is. Its path follows from this alone, so no file can have another folder removed.
#[derive(Clone, Debug)]
pub struct WorktreeOwner {
    /// Tells its run from any other, even of the same id.
    pub run_uid: Digest,
    /// The run's folder, which holds the record.
    pub run_dir: PathBuf,
    /// The stage's node.
    pub stage: NodeId,
    /// The stage's name, unless the journal has lost the stage.
    pub name: Option<String>,
    /// The folder of the checkout that the stage would otherwise work in.
    pub cwd: PathBuf,
}

/// A temporary worktree, which may not exist.
#[derive(Clone, Debug)]
pub struct Temporary {
    checkout: PathBuf,
    linked: Linked,
    branch: String,
    run_dir: PathBuf,
    stage: NodeId,
    record: Record,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Record {
    /// The commit that it started from, from when it is ready until its changes are saved.
    base: Option<String>,
    /// What we put in it, which is not the stage's doing.
    supplied: Vec<PathBuf>,
    /// Whether its last patch left out work in a repository inside it.
    #[serde(default)]
    is_kept: bool,
}

pub(super) fn records(run_dir: &Path) -> PathBuf {
    run_dir.join("worktrees")
}

pub(super) fn record(run_dir: &Path, stage: NodeId) -> PathBuf {
    records(run_dir).join(format!("{stage}.json"))
}

impl Temporary {
    /// Works out where it is or will be, and reads its record.
    pub fn locate(WorktreeOwner { run_uid, run_dir, stage, name, cwd }: WorktreeOwner) -> Result<Self> {
        let (checkout, _) = checkout_of(&cwd)?;
        let common = git::common_dir(&checkout)?;
        let main = common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&checkout);
        let all = real(&main.join(".callboard/worktrees"));
        let unique = format!("{:.12}", Digest::of([run_uid.to_string(), stage.to_string()]).to_string());
        let name = match name {
            Some(name) => {
                format!("{:.40}-{unique}", normalize_name(&name)).trim_start_matches('-').to_owned()
            }
            None => {
                let entries = all.read_dir().into_iter().flatten().flatten();
                let mut names = entries.flat_map(|entry| entry.file_name().into_string());
                names.find(|name| name.ends_with(&unique)).unwrap_or(unique)
            }
        };
        let linked = Linked { root: all.join(&name), own: common.join("worktrees").join(&name), common };
        let branch = format!("worktree-{name}");
        let mut worktree = Self { checkout, linked, branch, run_dir, stage, record: Record::default() };
        worktree.read_record();
        Ok(worktree)
    }

    /// Its top folder.
    pub fn root(&self) -> &Path {
        &self.linked.root
    }

    /// Whether an earlier attempt left it ready.
    pub fn is_ready(&self) -> bool {
        self.record.base.is_some() && self.root().join(".git").exists()
    }

    pub(super) fn may_hold_work(&self) -> bool {
        self.record.base.is_some() && self.root().exists()
    }

    /// Where it stays, if it has work that its patch could not hold.
    pub fn kept_at(&self) -> Option<&Path> {
        (self.record.is_kept && self.may_hold_work()).then(|| self.root())
    }

    /// Keeps others from adding or removing worktrees, and reads what they have recorded meanwhile.
    pub(super) fn lock(&mut self) -> Result<File> {
        git::lock(&self.linked.common).inspect(|_| self.read_record())
    }

    fn read_record(&mut self) {
        let bytes = beneath::read(&self.run_dir, &record(&self.run_dir, self.stage)).unwrap_or_default();
        self.record = serde_json::from_slice(&bytes).unwrap_or_default();
        // It goes to git as an argument.
        self.record.base.take_if(|base| !base.bytes().all(|digit| digit.is_ascii_hexdigit()));
    }

    fn write_record(&self) -> Result<()> {
        let file = record(&self.run_dir, self.stage);
        Ok(beneath::write(&self.run_dir, &file, &serde_json::to_vec(&self.record)?, 0o666)?)
    }

    /// Makes it, unless the stage has been stopped and has dropped `wanted`.
    pub fn create(
        mut self,
        base_branch: Option<&str>,
        linked: &[PathBuf],
        wanted: &Weak<()>,
    ) -> Result<Self> {
        if !git(&self.checkout, "status --porcelain --untracked-files=no --ignore-submodules=dirty")
            .bytes()?
            .is_empty()
        {
            let checkout = self.checkout.display();
            return Err(invalid(format!("{checkout} has changes that a temporary worktree would leave out"))
                .with_help("commit or stash them, then resume the run"));
        }
        self.read_record();
        if self.may_hold_work() {
            return Err(self.unlinked());
        }
        self.record = Record::default();
        self.write_record()?;
        let _alone = git::lock(&self.linked.common)?;
        if wanted.strong_count() == 0 {
            return Err(Outcome::Cancelled.into_error());
        }
        let base = match base_branch.map(str::trim).filter(|base| !base.is_empty()) {
            Some(base) => git::commit(&self.checkout, base)?,
            None => self.origin_default().or_else(|_| git::commit(&self.checkout, "HEAD"))?,
        };
        self.delete()?;
        let all = self.root().parent().unwrap_or(self.root());
        std::fs::create_dir_all(all)?;
        beneath::write(all, Path::new(".gitignore"), b"*\n", 0o666)?;
        let add = git(&self.checkout, "worktree add --no-checkout -b").args([&self.branch, "--"]);
        add.args([self.root()]).args([&base]).run()?;
        self.linked.git(git::CHECK_OUT).run()?;
        self.supply(linked)?;
        self.record.base = Some(base);
        self.write_record().map(|()| self)
    }

    fn check_linked(&self) -> Result<()> {
        if self.root().join(".git").exists() { Ok(()) } else { Err(self.unlinked()) }
    }

    fn unlinked(&self) -> Error {
        invalid(format!("{} has lost its .git file, so its changes cannot be saved", self.root().display()))
            .with_help("move that folder away, then resume the run")
    }

    fn origin_default(&self) -> Result<String> {
        let known = || git::commit(&self.checkout, "refs/remotes/origin/HEAD");
        known().or_else(|_| {
            git(&self.checkout, "remote get-url origin").run()?;
            git(&self.checkout, "-c http.lowSpeedLimit=1 -c http.lowSpeedTime=20 fetch --quiet origin")
                .run()?;
            git(&self.checkout, "remote set-head origin --auto").run()?;
            known()
        })
    }

    /// Copies and links what git leaves out and a stage's tools need.
    fn supply(&mut self, linked: &[PathBuf]) -> Result<()> {
        // Hooks are shared already, unless they are at a path in the checkout that git does not track.
        let hooks = git(&self.checkout, "config core.hooksPath").path().ok();
        for path in linked.iter().chain(&hooks) {
            self.put(path, |from, to| std::os::unix::fs::symlink(from, to))?;
        }
        for path in SETTINGS.map(PathBuf::from).iter().chain(&self.included()?) {
            // A link would bring in whatever file a stage had pointed it at.
            if let Ok(file) = beneath::open(&self.checkout, path) {
                self.put(path, |_, to| {
                    let mut copy = File::create_new(to)?;
                    copy.set_permissions(file.metadata()?.permissions())?;
                    std::io::copy(&mut &file, &mut copy).map(drop)
                })?;
            }
        }
        Ok(())
    }

    /// The ignored files that `.worktreeinclude` matches.
    fn included(&self) -> Result<Vec<PathBuf>> {
        if !self.checkout.join(".worktreeinclude").is_file() {
            return Ok(Vec::new());
        }
        let list = |patterns| git(&self.checkout, "ls-files -z --others --ignored").args(patterns).paths();
        let ignored = list(vec!["--exclude-standard", "--directory"])?;
        let ignored: std::collections::HashSet<_> = ignored.iter().map(PathBuf::as_path).collect();
        let mut matching = list(vec!["--exclude-from=.worktreeinclude"])?;
        matching.retain(|path| path.ancestors().any(|above| ignored.contains(above)));
        Ok(matching)
    }

    /// Brings `path` over from the checkout, unless that would overwrite something or leave the worktree.
    fn put(&mut self, path: &Path, bring: impl Fn(&Path, &Path) -> std::io::Result<()>) -> Result<()> {
        let path: PathBuf = path.components().collect();
        let (from, to) = (self.checkout.join(&path), self.root().join(&path));
        let is_free = to.symlink_metadata().is_err() && real(&to).starts_with(self.root());
        if stays_below(&path) && from.exists() && is_free {
            to.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| bring(&from, &to))?;
            self.record.supplied.push(path);
        }
        Ok(())
    }

    /// The path in the worktree that matches `path` in the checkout.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        Some(real(&self.root().join(real(path).strip_prefix(&self.checkout).ok()?)))
    }

    /// Makes a folder in it for the stage to work in.
    pub fn create_folder(&self, folder: &Path) -> Result<()> {
        if !folder.starts_with(self.root()) {
            return Err(invalid(format!("{} is outside the stage's worktree", folder.display()))
                .with_help("give a `cwd` that passes no symlink which leaves the worktree"));
        }
        Ok(beneath::create_dir_all(self.root(), folder)?)
    }

    /// Saves every change since the base in `patch`, a file in the run's folder, committed or not, and
    /// describes it. If a patch cannot hold them all, the worktree is marked to be kept.
    pub fn save_diff(&mut self, task: &str, patch: &Path) -> Result<Json> {
        self.check_linked()?;
        // The stage may be given more to do, so its own index is left as it is.
        let (scratch, linked) = (tempfile::tempdir()?, self.linked.clone());
        let (mut own, index) =
            (beneath::open(&linked.common, &linked.own.join("index"))?, scratch.path().join("index"));
        let mut copy = File::create(&index)?;
        std::io::copy(&mut own, &mut copy)?;
        // Git goes by the index's age to notice a file that changed in the second of its checkout.
        copy.set_modified(own.metadata()?.modified()?)?;
        let git = |words: &str| linked.git(words).index(&index);
        let exclude = |path: &PathBuf| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]);
        let repositories = nested::list(&git)?;
        git("add --all -- .").args(repositories.iter().map(exclude)).run()?;
        if !repositories.is_empty() {
            git("update-index --add --remove --").args(&repositories).run()?;
        }
        let is_kept = nested::hold_work(&git, self.root(), self.record.base.as_deref().unwrap_or("HEAD"), 0)?;
        if std::mem::replace(&mut self.record.is_kept, is_kept) != is_kept {
            self.write_record()?;
        }
        let diff = |how: &str| {
            let plain = "diff-index --cached --find-renames --no-ext-diff --no-textconv --submodule=short";
            let diff = git(plain).args(how.split(' ')).args(&self.record.base);
            diff.args(["--", "."]).args(self.record.supplied.iter().map(exclude))
        };
        beneath::write(&self.run_dir, patch, &diff("--patch --binary").bytes()?, 0o600)?;
        // It is about to be the only copy.
        beneath::open(&self.run_dir, patch)?.sync_all()?;
        let counts = diff("--numstat").text()?;
        let sum = |column| -> u64 {
            counts.lines().filter_map(|line| line.split('\t').nth(column)?.parse::<u64>().ok()).sum()
        };
        Json::of(&json!({
            "kind": "diff",
            "path": patch.to_string_lossy(),
            "taskName": task,
            "branch": self.branch,
            "diffStat": diff("--stat").text()?.trim(),
            "filesChanged": counts.lines().count(),
            "insertions": sum(0),
            "deletions": sum(1),
        }))
    }

    /// Removes it and its record, once the files that the stage has made and git ignores are in `ignored`.
    pub(super) fn remove(&mut self, ignored: &Path) -> Result<()> {
        if self.may_hold_work() {
            self.check_linked()?;
            ignored::move_out(
                &self.linked,
                (&self.run_dir, ignored),
                (&self.checkout, &self.record.supplied),
            )?;
        }
        // After a crash, a half-deleted worktree must not be taken for the stage's work.
        self.record.base = None;
        self.write_record()?;
        self.delete()?;
        Ok(beneath::remove_file(&self.run_dir, &record(&self.run_dir, self.stage))?)
    }

    /// Deletes whatever there is of it, whole or half made.
    fn delete(&self) -> Result<()> {
        // Git would find its own folder for it by what a file there says, and that is in the stage's reach.
        for folder in [self.root(), &self.linked.own].into_iter().filter(|folder| folder.exists()) {
            std::fs::remove_dir_all(folder)?;
        }
        // It fails if there is nothing left for it to delete.
        let _ = git(&self.checkout, "branch -D --").args([&self.branch]).run();
        Ok(())
    }
}
