//! A worktree at a path that the author chose. It is made on first use and never removed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::Result;
use serde::Serialize;

use super::git::{self, git};
use super::{checkout_of, invalid, off_thread, real};

/// A worktree that is ready for use.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GitWorktree {
    /// The worktree's top folder.
    pub worktree_root: PathBuf,
    /// The folder in it that matches the one in the checkout.
    pub cwd: PathBuf,
    /// The top folder of the checkout.
    pub repository_root: PathBuf,
    /// Whether this call made it.
    pub created: bool,
}

/// Makes a detached worktree at `dir` of the repository that holds `cwd`, or checks the one that is there.
///
/// A relative `dir` starts at the checkout's top folder, and has to lead out of it. `base_branch` is
/// where a new worktree starts, by default `HEAD`. This blocks until git is done.
pub fn setup_git_worktree(
    dir: impl AsRef<Path>,
    base_branch: Option<&str>,
    cwd: impl AsRef<Path>,
) -> Result<GitWorktree> {
    Reusable::locate(dir.as_ref(), base_branch, cwd.as_ref())?.set_up_now()
}

/// Where a reusable worktree is, or will be.
#[derive(Debug)]
pub struct Reusable {
    root: PathBuf,
    checkout: PathBuf,
    /// From the checkout's top to the folder of the launch.
    inner: PathBuf,
    base: String,
}

impl Reusable {
    /// Works out the paths, and runs no git.
    pub fn locate(dir: &Path, base_branch: Option<&str>, launched_in: &Path) -> Result<Self> {
        const HELP: &str = "name a folder outside the checkout, such as ../work";
        if dir.to_string_lossy().trim().is_empty() {
            return Err(invalid("the worktree's folder is blank".into()).with_help(HELP));
        }
        let (checkout, inner) = checkout_of(launched_in)?;
        let root = real(&checkout.join(dir));
        if root.starts_with(&checkout) {
            let (root, checkout) = (root.display(), checkout.display());
            return Err(invalid(format!("the worktree {root} is in the checkout {checkout}")).with_help(HELP));
        }
        let base = base_branch.map(str::trim).filter(|base| !base.is_empty()).unwrap_or("HEAD").to_owned();
        Ok(Self { root, checkout, inner, base })
    }

    /// The folder in the checkout that it was asked for from.
    pub fn launched_in(&self) -> PathBuf {
        self.checkout.join(&self.inner)
    }

    /// Its top folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder in it that matches that of the launch.
    pub fn default_cwd(&self) -> PathBuf {
        real(&self.root.join(&self.inner))
    }

    /// The folder in the worktree that a stage's `cwd` stands for.
    pub fn map_cwd(&self, cwd: &Path) -> Result<PathBuf> {
        let mut mapped = real(&self.default_cwd().join(cwd));
        if let Some(inner) = mapped.strip_prefix(&self.checkout).ok().filter(|_| cwd.is_absolute()) {
            mapped = self.root.join(inner);
        }
        self.confine(&mapped).map(|()| mapped)
    }

    /// Refuses a path that leads out of the worktree.
    pub fn confine(&self, path: &Path) -> Result<()> {
        if real(path).starts_with(&self.root) {
            return Ok(());
        }
        Err(invalid(format!("{} is outside the worktree {}", path.display(), self.root.display()))
            .with_help("give a path that stays in the worktree, and passes no symlink that leaves it"))
    }

    /// Makes it, or checks the one that is there.
    pub async fn set_up(self: Arc<Self>) -> Result<()> {
        off_thread(move || self.set_up_now().map(drop)).await
    }

    fn set_up_now(&self) -> Result<GitWorktree> {
        let common = git::common_dir(&self.checkout)?;
        let _alone = git::lock(&common)?;
        let created = !self.root.exists();
        if created {
            let base = git::commit(&self.checkout, &self.base)?;
            // Forced, as git may still list a worktree here whose folder was deleted.
            git(&self.checkout, "worktree add --no-checkout --force --detach --")
                .args([&self.root])
                .args([base])
                .run()?;
            git(&self.root, git::CHECK_OUT).run().inspect_err(|_| _ = std::fs::remove_dir_all(&self.root))?;
        } else if !self.root.join(".git").exists() || git::common_dir(&self.root).ok() != Some(common) {
            let (root, checkout) = (self.root.display(), self.checkout.display());
            return Err(invalid(format!(
                "{root} exists, and is not a worktree of the repository {checkout}"
            ))
            .with_help("name a folder that does not exist yet, or one from `git worktree list`"));
        }
        let cwd = self.map_cwd(Path::new(""))?;
        // The folder of the launch may hold nothing that git tracks.
        std::fs::create_dir_all(&cwd)?;
        let (worktree_root, repository_root) = (self.root.clone(), self.checkout.clone());
        Ok(GitWorktree { worktree_root, cwd, repository_root, created })
    }
}
