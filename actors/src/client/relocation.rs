//! Where a run belongs now, if its project has been renamed or is on another machine.

use callboard_engine::event::Launch;

use super::Client;
use crate::runtime::run_dir;

impl Client {
    /// `launch`, moved to this client's folder if its own is gone. That folder must hold the run's files or
    /// its workflow, so that agents are never let loose in another project.
    pub(super) fn relocated(&self, launch: &Launch) -> Launch {
        let moved = self.moved_here(launch);
        let has_workflow =
            moved.file != launch.file && moved.file.as_ref().is_some_and(|file| file.is_file());
        let has_moved = !launch.cwd.exists() && (has_workflow || run_dir(&moved).is_dir());
        if has_moved { moved } else { launch.clone() }
    }

    /// What a fork of `origin` starts from. It never runs in a worker's folder, which may be on another machine.
    pub(super) fn relocated_for_fork(&self, origin: &Launch) -> Launch {
        if origin.options.queue.is_none() {
            return self.relocated(origin);
        }
        let moved = self.moved_here(origin);
        Launch { file: moved.file.filter(|file| file.exists()), ..moved }
    }

    fn moved_here(&self, launch: &Launch) -> Launch {
        let mut moved = launch.clone();
        moved.move_to(self.cwd());
        moved
    }
}
