//! Turning what is saved with a stage into the policy of its tools, for the stage and for chats with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::sandbox::{SandboxMode, StageSetup};
use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::Sandbox;
use callboard_workspace::project::project_root;
use callboard_workspace::{Policy, SandboxScope, WritableFolders};
use parking_lot::Mutex;

use crate::services::Services;

/// What callboard itself keeps in a run's folder.
const OUR_FILES: [&str; 5] = ["transcripts", "worktrees", "ignored", "status.json", ".gitignore"];

type Files = Arc<[PathBuf]>;

/// What the policies of one run's stages have in common.
pub struct RunSandbox {
    /// The run's working folder.
    cwd: PathBuf,
    project: PathBuf,
    dir: PathBuf,
    hidden: Vec<PathBuf>,
    workflow_paths: Vec<PathBuf>,
    /// What the project's workflows import, whether or not this run uses them.
    code_files: Vec<PathBuf>,
    /// The last argument and result of [`Self::with_code_files`].
    last_imports: Mutex<Option<(Files, Files)>>,
    settings: Sandbox,
    /// The mode that was asked for the whole run, if any.
    mode: Option<SandboxMode>,
    pub folders: Arc<WritableFolders>,
}

impl RunSandbox {
    /// For a run that works in `cwd`, keeps its files in `dir` and was launched with `mode`.
    pub fn new(cwd: &Path, dir: &Path, mode: Option<SandboxMode>, services: &Services) -> Self {
        let settings = &services.settings;
        let sandbox = Self {
            cwd: cwd.to_owned(),
            project: project_root(cwd).to_owned(),
            dir: dir.to_owned(),
            hidden: settings.files.iter().chain([&settings.home]).cloned().collect(),
            workflow_paths: settings.workflow_paths.clone(),
            code_files: (services.code_files)(cwd),
            last_imports: Mutex::default(),
            settings: settings.sandbox.clone(),
            mode: mode.or(settings.sandbox.mode),
            folders: Arc::new(WritableFolders::new(dir)),
        };
        sandbox.note_stage(None, cwd);
        sandbox
    }

    /// A workflow's `imports`, and then those of the whole project. The stages of one workflow share the list.
    pub fn with_code_files(&self, imports: &Files) -> Files {
        let mut last = self.last_imports.lock();
        last.take_if(|(own, _)| !Arc::ptr_eq(own, imports));
        let join = || (imports.clone(), imports.iter().chain(&self.code_files).cloned().collect());
        last.get_or_insert_with(join).1.clone()
    }

    /// A stage with this option works in `folder`. If it is confined, links there are not trusted from now on.
    pub fn note_stage(&self, option: Option<&Sandbox>, folder: &Path) {
        if self.mode == Some(SandboxMode::Off) && option.is_none_or(|option| option.mode.is_none()) {
            return;
        }
        self.folders.add(&self.project);
        self.folders.add(folder);
        let granted = option.into_iter().chain([&self.settings]).flat_map(|sandbox| &sandbox.write);
        granted.for_each(|path| self.folders.add(&self.resolve(path)));
    }

    /// Refuses a run's folder that is a link, as one in a clone may be. Every stage could write where it leads.
    pub fn check_run_folder(&self) -> Result<()> {
        if !self.dir.is_symlink() {
            return Ok(());
        }
        let message = format!("the run's folder {} is a symbolic link", self.dir.display());
        Err(Error::new(Code::RunDirFailed, message).with_help("remove the link, then resume the run"))
    }

    /// Refuses that, and a working folder that a stage may have pointed elsewhere.
    pub fn check_folder(&self, folder: &Path) -> Result<()> {
        self.check_run_folder()?;
        let Some(link) = self.folders.link_on(folder) else { return Ok(()) };
        let message =
            format!("the stage's folder is behind {}, a link that a stage could have made", link.display());
        Err(Error::new(Code::InvalidOption, message).with_help("give the real folder as `cwd`"))
    }

    /// The policy of a stage, or nothing if it is unconfined. `folder` is the top of its worktree, or else
    /// where it works.
    pub fn policy<'a>(
        &self,
        setup: &StageSetup,
        folder: &Path,
        reads: &[PathBuf],
        imports: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Option<Arc<Policy>> {
        let permissions = Some(&setup.permissions).filter(|own| own.mode != SandboxMode::Off)?;
        // Otherwise one stage could choose what the next is allowed, by leaving a link at such a path.
        let unlinked = |paths: &[PathBuf]| {
            paths.iter().filter(|path| self.folders.link_on(&self.resolve(path)).is_none()).cloned().collect()
        };
        let imports = imports.into_iter().map(|file| self.cwd.join(file));
        let code = imports.chain(self.workflow_paths.iter().chain(&self.code_files).cloned());
        Some(Arc::new(Policy::new(SandboxScope {
            writes_folder: permissions.mode == SandboxMode::Workspace,
            project: self.project.clone(),
            folder: folder.to_owned(),
            run: self.dir.clone(),
            reads: unlinked(reads),
            protected: code.chain(OUR_FILES.map(|name| self.dir.join(name))).collect(),
            hidden: self.hidden.clone(),
            read: unlinked(&permissions.read),
            write: unlinked(&permissions.write),
            env: permissions.env.clone(),
            network: permissions.network,
        })))
    }

    /// What a path in the settings stands for.
    fn resolve(&self, path: &Path) -> PathBuf {
        let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
        in_home.unwrap_or_else(|| self.project.join(path))
    }
}
