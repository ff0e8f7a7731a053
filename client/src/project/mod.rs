//! Keeping projects apart, although they share a database.

pub(crate) mod relocation;

use std::path::{Path, PathBuf};

use callboard_engine::event::LaunchRecord;
use callboard_engine::{Code, Error, Raise, Result};
use callboard_store::LaunchFolder;
use callboard_workspace::project::project_root;
use callboard_workspace::run_files::{run_dir, run_dir_in};

use self::relocation::{has_moved_workflow, workflow_file};
use crate::Settings;
use crate::client::Client;

/// What may show that a command in another folder is of the project that launched a run or a batch.
pub(crate) struct Evidence {
    /// Whether the command's workflow has the code that it was launched or run with.
    pub is_same_code: bool,
    /// False if it would drop rows from a batch. A run's inputs have to be the same in any case.
    pub keeps_rows: bool,
    /// The ids of runs whose folders would have moved with the project.
    pub runs: Vec<String>,
}

impl Evidence {
    /// A fork's workflow is that of the run that its command names, whichever project gives the command.
    pub fn of_fork(id: &str) -> Self {
        Self { is_same_code: true, keeps_rows: true, runs: vec![id.to_owned()] }
    }
}

impl Client {
    /// The saved folders whose runs are those of the project that `cwd` is in.
    pub(crate) async fn folders_of_project(&self, cwd: &Path) -> Result<Vec<String>> {
        let (folders, cwd) = (self.store().await?.folders().await?, real(cwd));
        let root = project_root(&cwd);
        // A project that has moved took its runs' files along, which shows where its root was.
        let former_root = |LaunchFolder { cwd: saved, sample }: &LaunchFolder| {
            let ((workflow, id), saved) = (sample.clone()?, Path::new(saved));
            let launch = LaunchRecord { workflow, id, ..LaunchRecord::default() };
            let has_files = |old: &&Path| {
                saved.strip_prefix(old).is_ok_and(|inside| run_dir_in(&root.join(inside), &launch).is_dir())
            };
            let mut gone = saved.ancestors().take_while(|old| old.is_absolute() && !old.exists());
            gone.find(has_files).map(Path::to_owned)
        };
        let former_roots: Vec<_> = folders.iter().filter_map(former_root).collect();
        let belongs = |saved: &String| {
            let saved = Path::new(saved);
            saved.is_absolute() && project_root(&real(saved)) == root
                || former_roots.iter().any(|old| saved.starts_with(old))
        };
        Ok(folders.into_iter().map(|folder| folder.cwd).filter(belongs).collect())
    }

    /// The client to carry `launch` on: this one, or one with the settings of the run's own project.
    pub(crate) fn for_project_of(&self, launch: &LaunchRecord) -> Result<Client> {
        let cwd = &launch.cwd;
        let is_elsewhere = || {
            launch.options.queue.is_none()
                && cwd != self.cwd()
                && cwd.exists()
                && project_root(cwd) != self.project()
        };
        let Some(builder) = self.0.builder.as_ref().filter(|_| is_elsewhere()) else {
            return Ok(self.clone());
        };
        let mut others = self.0.others.lock();
        if let Some(other) = others.get(cwd) {
            return Ok(other.clone());
        }
        // The run is in this database, whichever one that project names.
        let mut settings =
            Settings { database_url: self.settings().database_url.clone(), ..Settings::load(cwd)? };
        settings.env.extend(settings.database_url.clone().map(|url| ("CALLBOARD_DATABASE_URL".into(), url)));
        let other = builder.clone().cwd(cwd).settings(settings).build()?;
        others.insert(cwd.clone(), other.clone());
        Ok(other)
    }

    /// Refuses to take `again` for a repeat of `first`, whose id it has, if it comes from another project.
    pub(crate) fn check_repeat(
        &self,
        first: &LaunchRecord,
        again: &LaunchRecord,
        evidence: &Evidence,
    ) -> Result<()> {
        let (there, here) = (real(&first.cwd), real(&again.cwd));
        let file = |launch: &LaunchRecord| workflow_file(launch).as_deref().map(real);
        let is_near = |launch: &LaunchRecord| {
            let there = real(&launch.cwd);
            there == here
                || (there.starts_with(&here) || here.starts_with(&there))
                    && project_root(&there) == project_root(&here)
                    && file(launch) == file(again)
        };
        // Any project may have a file of the same name, so that alone does not show a move.
        let has_moved_to = |moved: &LaunchRecord| {
            let has_files = |id: &String| run_dir(&LaunchRecord { id: id.clone(), ..moved.clone() }).is_dir();
            is_near(moved)
                && (evidence.is_same_code && has_moved_workflow(first, moved)
                    || evidence.runs.iter().any(has_files))
        };
        // A queue's runs use its workers' folder and code. With no file, as for a built-in, only the rows show whose they are.
        let is_checkout = first.options.queue.is_some()
            && (again.options.queue.is_some() || !there.exists())
            && if again.file.is_some() { evidence.is_same_code } else { evidence.keeps_rows };
        if there == here
            || is_checkout
            || there.exists() && is_near(first)
            || self.possible_moves(first).iter().any(has_moved_to)
        {
            return Ok(());
        }
        let id = &first.id;
        Err(Error::new(Code::RunIdTaken, format!("{id} was launched in another folder, {}", there.display()))
            .with_help(format!("choose another id; to carry that one on, use `callboard resume {id}`")))
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
