//! Where a stage works, and where its files go.

use std::path::{Path, PathBuf};

use callboard_engine::sandbox::SandboxMode;
use callboard_engine::{Code, Error, NodeId, Raise, Result};
use callboard_workspace::WritableFolders;
use callboard_workspace::worktree::{Isolation, Reusable, stays_below};

use crate::ctx::{Options, RunPlace};
use crate::runtime::StageWork;
use crate::scope::RunInfo;

/// What a stage's options say about paths, worked out.
pub(super) struct Paths {
    pub cwd: PathBuf,
    pub reads: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub isolation: Option<Isolation>,
    /// The top of the reusable worktree that holds `cwd`.
    pub worktree: Option<PathBuf>,
}

impl RunPlace {
    /// Where the root was launched, so that a worktree's path means one folder to the whole tree.
    pub fn launched_in(&self) -> PathBuf {
        self.worktree.as_ref().map_or_else(|| self.cwd.clone(), |own| own.launched_in())
    }

    /// Takes the paths out of `options`. Relative files start at `dir`, or else at the stage's folder.
    pub(super) fn paths(&self, stage: &str, options: &mut Options, dir: Option<&Path>) -> Result<Paths> {
        let invalid =
            |problem: &str| Error::new(Code::InvalidOption, format!("the stage {stage:?} {problem}"));
        let is_temporary = options.worktree == Some(true);
        let reusable = match &options.git_worktree_dir {
            Some(_) if is_temporary => {
                return Err(invalid("asks for both a temporary and a reusable worktree")
                    .with_help("leave out `worktree` or the worktree's folder"));
            }
            Some(dir) => {
                Some(Reusable::locate(dir, options.base_branch.as_deref(), &self.launched_in())?.into())
            }
            None => self.worktree.clone(),
        };
        let asked = options.cwd.as_deref().unwrap_or(Path::new(""));
        let cwd =
            reusable.as_ref().map_or_else(|| Ok(resolve(&self.cwd, asked)), |own| own.map_cwd(asked))?;
        let base = dir.map_or_else(|| cwd.clone(), |dir| resolve(&self.cwd, dir));
        let reads: Vec<_> = options.reads.take().iter().flatten().map(|path| resolve(&base, path)).collect();
        let output = match options.output.take().filter(|path| !path.as_os_str().is_empty()) {
            Some(path) if path.is_absolute() || dir.is_some() => Some(resolve(&base, &path)),
            Some(path) if is_temporary && stays_below(&path) => Some(path),
            Some(path) if is_temporary => {
                return Err(invalid(&format!("has the output {}, outside its worktree", path.display()))
                    .with_help("give a path without `..`, or an absolute one"));
            }
            Some(path) => {
                reusable.iter().try_for_each(|own| own.confine(&base.join(&path)))?;
                Some(resolve(&base, &path))
            }
            None => None,
        };
        options.session_dir = options.session_dir.take().map(|dir| resolve(&self.cwd, &dir));
        let temporary = is_temporary.then_some(Isolation::Temporary);
        let worktree = reusable.as_ref().map(|own| own.root().to_owned());
        Ok(Paths { cwd, reads, output, worktree, isolation: temporary.or(reusable.map(Isolation::Reusable)) })
    }
}

impl StageWork {
    /// The file for the answer. That of a temporary worktree is in a folder that outlasts it.
    pub fn output_path(&self, scope: &RunInfo, stage: NodeId) -> Option<PathBuf> {
        self.output.as_ref().map(|path| resolve(&scope.node_dir(stage), path))
    }

    /// Where the export of the stage's conversation goes.
    pub fn transcript_path(&self, scope: &RunInfo, stage: NodeId) -> PathBuf {
        scope.transcript_path_in(self.options.session_dir.as_deref(), stage)
    }

    /// What it may write in `workspace` mode.
    pub fn folder(&self) -> &Path {
        self.worktree.as_ref().unwrap_or(&self.cwd)
    }

    /// Its mode, if no setting names one. A batch's rows read what strangers wrote, so a stage there has to
    /// show that it is meant to write.
    pub fn usual_mode(&self, is_row: bool) -> SandboxMode {
        let writes = |tool: &String| ["write", "edit", "bash"].contains(&tool.as_str());
        let is_meant_to_write = self.isolation.is_some()
            || self.worktree.is_some()
            || self.options.tools.iter().flatten().any(writes);
        if self.is_read_only || (is_row && !is_meant_to_write) {
            SandboxMode::ReadOnly
        } else {
            SandboxMode::Workspace
        }
    }

    /// Whether any of its tools is a function of the author's.
    pub fn has_custom_tools(&self) -> bool {
        self.options.custom_tools.as_ref().is_some_and(|tools| !tools.is_empty())
    }

    /// Whether its model is offered any tool.
    pub fn has_tools(&self) -> bool {
        let has_none = self.options.no_tools == Some(crate::NoTools::All)
            || self.options.tools.as_ref().is_some_and(Vec::is_empty);
        !has_none || self.has_custom_tools()
    }

    /// Whether it works in a worktree that is made for it and then removed.
    pub fn has_temporary_worktree(&self) -> bool {
        matches!(self.isolation, Some(Isolation::Temporary))
    }
}

fn resolve(base: &Path, path: &Path) -> PathBuf {
    base.join(path).components().collect()
}

/// Saves an answer in the file that its stage names.
pub fn write_output(folders: &WritableFolders, path: &Path, answer: &str) -> Result<()> {
    folders.write(path, answer.as_bytes()).map_err(|error| {
        Error::new(Code::OutputFailed, format!("cannot write {}: {error}", path.display()))
            .with_help("the answer is saved: make the file writable, then resume the run")
    })
}
