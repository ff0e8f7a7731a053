//! A worktree of one stage's own, which lasts until that stage settles.
//!
//! A record in the run's folder is written before the worktree is made and deleted after it is removed,
//! so whoever next owns the run finds what a crash left behind.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Weak;

use callboard_engine::event::Outcome;
use callboard_engine::{Error, Json, NodeId, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::git::{self, git};
use super::{checkout_of, ignored, invalid, nested, real, stays_below};

/// Untracked settings that a stage's tools may need.
const SETTINGS: [&str; 2] = [".atomic/settings.json", ".atomic/settings.local.json"];

/// The record of a temporary worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Temporary {
    pub(super) checkout: PathBuf,
    pub(super) root: PathBuf,
    branch: String,
    /// The commit that it started from, from when it is ready until its changes are saved.
    pub(super) base: Option<String>,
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
    /// The stage's worktree, if an earlier attempt left it ready.
    pub fn find(run_dir: &Path, stage: NodeId) -> Option<Self> {
        Self::read(run_dir, stage).filter(|found| found.base.is_some() && found.root.join(".git").exists())
    }

    pub(super) fn may_hold_work(&self) -> bool {
        self.base.is_some() && self.root.exists()
    }

    /// Where it stays, if it has work that its patch could not hold.
    pub fn kept_at(&self) -> Option<&Path> {
        (self.is_kept && self.may_hold_work()).then_some(self.root.as_path())
    }

    pub(super) fn read(run_dir: &Path, stage: NodeId) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(record(run_dir, stage)).ok()?).ok()
    }

    pub(super) fn write(&self, run_dir: &Path, stage: NodeId) -> Result<()> {
        let file = record(run_dir, stage);
        let draft = file.with_extension("json.new");
        std::fs::create_dir_all(records(run_dir))?;
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        Ok(std::fs::rename(draft, file)?)
    }

    /// Says where a worktree called `name` of the checkout that holds `cwd` will be.
    pub fn plan(name: &str, cwd: &Path) -> Result<Self> {
        let (checkout, _) = checkout_of(cwd)?;
        let common = git::common_dir(&checkout)?;
        let main = common.parent().filter(|_| common.ends_with(".git")).unwrap_or(&checkout);
        let root = real(&main.join(".callboard/worktrees")).join(name);
        Ok(Self {
            checkout,
            root,
            branch: format!("worktree-{name}"),
            base: None,
            supplied: Vec::new(),
            is_kept: false,
        })
    }

    /// Makes it, unless the stage has been stopped and has dropped `wanted`.
    pub fn create(
        mut self,
        (run_dir, stage): (&Path, NodeId),
        base_branch: Option<&str>,
        linked: &[PathBuf],
        wanted: &Weak<()>,
    ) -> Result<Self> {
        if !git(&self.checkout, "status --porcelain --untracked-files=no").bytes()?.is_empty() {
            let checkout = self.checkout.display();
            return Err(invalid(format!("{checkout} has changes that a temporary worktree would leave out"))
                .with_help("commit or stash them, then resume the run"));
        }
        if let Some(earlier) = Self::read(run_dir, stage).filter(Self::may_hold_work) {
            return Err(earlier.unlinked());
        }
        self.write(run_dir, stage)?;
        let _alone = git::lock(&git::common_dir(&self.checkout)?)?;
        if wanted.strong_count() == 0 {
            return Err(Outcome::Cancelled.into_error());
        }
        let base = match base_branch.map(str::trim).filter(|base| !base.is_empty()) {
            Some(base) => git::commit(&self.checkout, base)?,
            None => self.origin_default().or_else(|_| git::commit(&self.checkout, "HEAD"))?,
        };
        self.delete()?;
        let all = self.root.parent().unwrap_or(&self.root);
        std::fs::create_dir_all(all)?;
        std::fs::write(all.join(".gitignore"), "*\n")?;
        let add = git(&self.checkout, "worktree add -b").args([&self.branch, "--"]);
        add.args([&self.root]).args([&base]).run()?;
        self.supply(linked)?;
        self.base = Some(base);
        self.write(run_dir, stage).map(|()| self)
    }

    fn unlinked(&self) -> Error {
        invalid(format!("{} has lost its .git file, so its changes cannot be saved", self.root.display()))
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
            if self.checkout.join(path).is_file() {
                self.put(path, |from, to| std::fs::copy(from, to).map(drop))?;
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
        let (from, to) = (self.checkout.join(&path), self.root.join(&path));
        let is_free = to.symlink_metadata().is_err() && real(&to).starts_with(&self.root);
        if stays_below(&path) && from.exists() && is_free {
            to.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| bring(&from, &to))?;
            self.supplied.push(path);
        }
        Ok(())
    }

    /// The path in the worktree that matches `path` in the checkout.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        Some(real(&self.root.join(real(path).strip_prefix(&self.checkout).ok()?)))
    }

    /// Saves every change since the base in `patch`, committed or not, and describes it. If a patch cannot
    /// hold them all, the worktree is marked to be kept.
    pub fn save_diff(&mut self, (run_dir, stage): (&Path, NodeId), task: &str, patch: &Path) -> Result<Json> {
        // Git would go on upward, and find the checkout.
        if !self.root.join(".git").exists() {
            return Err(self.unlinked());
        }
        // The stage may be given more to do, so its own index is left as it is.
        let own = self.root.join(git(&self.root, "rev-parse --git-path index").path()?);
        let index = own.with_file_name("callboard-index");
        std::fs::copy(&own, &index)?;
        // Git goes by the index's age to notice a file that changed in the second of its checkout.
        std::fs::File::options().write(true).open(&index)?.set_modified(own.metadata()?.modified()?)?;
        git(&self.root, "add --all").index(&index).run()?;
        let is_kept = nested::hold_work(&self.root, &index, self.base.as_deref().unwrap_or("HEAD"))?;
        if std::mem::replace(&mut self.is_kept, is_kept) != is_kept {
            self.write(run_dir, stage)?;
        }
        let exclude = |path: &PathBuf| OsString::from_iter([":(exclude,literal)".as_ref(), path.as_os_str()]);
        let diff = |how: &str| {
            let plain = "diff-index --cached --find-renames --no-ext-diff --no-textconv";
            let diff = git(&self.root, plain).index(&index).args(how.split(' ')).args(&self.base);
            diff.args(["--", "."]).args(self.supplied.iter().map(exclude))
        };
        patch.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let mut file = tempfile::NamedTempFile::new_in(patch.parent().unwrap_or(patch))?;
        file.write_all(&diff("--patch --binary").bytes()?)?;
        // It is about to be the only copy.
        file.as_file().sync_all()?;
        file.persist(patch).map_err(|failure| failure.error)?;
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

    /// Moves the files that the stage has made and git ignores to the folder `to`.
    pub(super) fn save_ignored(&self, to: &Path) -> Result<()> {
        if !self.root.join(".git").exists() {
            return Err(self.unlinked());
        }
        ignored::move_out(&self.root, to, (&self.checkout, &self.supplied))
    }

    /// Deletes whatever there is of it, whole or half made.
    pub(super) fn delete(&self) -> Result<()> {
        // The record is a file that a stage's tools can reach, so it is not trusted with any other folder.
        let name = self.branch.strip_prefix("worktree-");
        if name.is_none_or(|name| self.root.file_name() != Some(name.as_ref())) {
            return Err(Error::failed(git::FAILED, "its record is damaged"));
        }
        if self.root.exists() {
            std::fs::remove_dir_all(&self.root)?;
        }
        // Each fails if there is nothing left for it to delete.
        let _ = git(&self.checkout, "worktree remove --force --force --").args([&self.root]).run();
        let _ = git(&self.checkout, "branch -D --").args([&self.branch]).run();
        Ok(())
    }
}
