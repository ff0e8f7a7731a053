//! Git worktrees for stages to work in: reusable ones that an author names, and temporary ones.
//!
//! A body only works out paths. Git runs when a stage or a run starts, off the actors' threads, so a
//! replay of finished stages runs none.

mod closing;
mod git;
mod ignored;
mod nested;
mod programs;
mod reusable;
mod temporary;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use callboard_engine::{Code, Error, Raise, Result};
pub use closing::{ignored_work, remove, remove_settled, unfinished_work};
pub use git::unfiltered_file;
pub use reusable::{GitWorktree, Reusable, setup_git_worktree};
pub use temporary::{Temporary, WorktreeOwner};
use tokio::sync::Semaphore;

/// The worktree that a stage works in.
#[derive(Clone, Debug)]
pub enum Isolation {
    /// One that the author has named.
    Reusable(Arc<Reusable>),
    /// One of its own.
    Temporary,
}

/// Runs git without holding up an actor, and without a wide fan-out using up the blocking threads.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    static THREADS: Semaphore = Semaphore::const_new(8);
    let _permit = THREADS.acquire().await;
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::wrap(Code::GitFailed, error))?
}

/// The absolute `path` with no `..` and no symlink, whether or not it exists yet.
fn real(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(real.pop()),
            other => real.push(other),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

/// Whether the relative `path` stays below the folder that it starts at.
pub fn stays_below(path: &Path) -> bool {
    let descend = |depth: u32, component| match component {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    path.components().try_fold(0, descend).is_some()
}

/// The root of the checkout that holds `cwd`, and the way from there to `cwd`.
fn checkout_of(cwd: &Path) -> Result<(PathBuf, PathBuf)> {
    let cwd = real(&std::path::absolute(cwd)?);
    let root = cwd.ancestors().find(|dir| dir.join(".git").exists()).ok_or_else(|| {
        invalid(format!("a worktree needs a git repository, and {} is not in one", cwd.display()))
            .with_help("launch from a git checkout, or go without a worktree")
    })?;
    Ok((root.to_owned(), cwd.strip_prefix(root).unwrap_or(&cwd).to_owned()))
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidWorktree, message)
}
