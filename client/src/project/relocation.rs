//! Where a run belongs now, if its project has been renamed or is on another machine.

use std::path::{Path, PathBuf};

use callboard_engine::event::LaunchRecord;
use callboard_workspace::project::project_root;
use callboard_workspace::run_files::run_dir;

use crate::client::Client;

/// The file of the run's workflow. One above the run's folder keeps its old path when the project moves,
/// so it is looked for at the same place in the present project.
pub(crate) fn workflow_file(launch: &LaunchRecord) -> Option<PathBuf> {
    let file = launch.file.as_deref()?;
    let old_roots = file.ancestors().skip(1).take_while(|folder| !folder.exists());
    let moved =
        old_roots.flat_map(|old| file.strip_prefix(old)).map(|path| project_root(&launch.cwd).join(path));
    Some(moved.filter(|moved| moved.is_file()).last().unwrap_or_else(|| file.to_owned()))
}

/// Whether the workflow's file is where `moved` has it, and went there with the folder of `launch`.
pub(crate) fn has_moved_workflow(launch: &LaunchRecord, moved: &LaunchRecord) -> bool {
    moved.file != launch.file && moved.file.as_ref().is_some_and(|file| file.is_file())
}

impl Client {
    /// `launch`, moved to this client's folder or project if its own is gone. That must hold the run's files or
    /// its workflow, so that agents are never let loose in another project.
    pub(crate) fn relocated(&self, launch: &LaunchRecord) -> LaunchRecord {
        let fits = |moved: &LaunchRecord| has_moved_workflow(launch, moved) || run_dir(moved).is_dir();
        self.possible_moves(launch).into_iter().find(fits).unwrap_or_else(|| launch.clone())
    }

    /// What `launch` would be if a folder that is gone had become this client's folder or project.
    pub(crate) fn possible_moves(&self, launch: &LaunchRecord) -> Vec<LaunchRecord> {
        let rename = |(old, new): (&Path, &Path)| {
            let rebase =
                |path: &Path| Some(new.join(path.strip_prefix(old).ok()?).components().collect::<PathBuf>());
            let cwd = rebase(&launch.cwd).filter(|cwd| cwd.is_dir())?;
            let file = launch.file.as_deref().and_then(rebase).or_else(|| launch.file.clone());
            Some(LaunchRecord { cwd, file, ..launch.clone() })
        };
        // The run may have been launched in a subfolder of the one that was renamed.
        let gone = launch.cwd.ancestors().take_while(|folder| !folder.exists());
        gone.flat_map(|old| [(old, self.cwd()), (old, self.project())]).filter_map(rename).collect()
    }

    /// What a fork of `origin` starts from. It never runs in a worker's folder, which may be on another machine.
    pub(crate) fn relocated_for_fork(&self, origin: &LaunchRecord) -> LaunchRecord {
        if origin.options.queue.is_none() {
            return self.relocated(origin);
        }
        let mut moved = origin.clone();
        moved.move_to(self.cwd());
        LaunchRecord { file: moved.file.filter(|file| file.exists()), ..moved }
    }
}
