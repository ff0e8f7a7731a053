//! A stage's places, and the rules that follow from them.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::locate::real;
use crate::names::{Area, Names};
use crate::repository::Repository;
use crate::rules::{RootAccess, Rules, inode};
use crate::toolchains::INSTALLED;

/// What a commit in a linked worktree writes in the repository that it shares.
const SHARED_BY_WORKTREES: &str =
    "lfs logs objects packed-refs packed-refs.lock packed-refs.new refs reftable rr-cache";

/// The programs that callboard itself finds on `PATH`.
const OUR_PROGRAMS: [&str; 6] = ["bash", "git", "node", "npm", "npx", "sh"];

/// A stage's places and settings. Paths are absolute, but `read` and `write` may start at `~` or the project.
#[derive(Clone, Debug, Default)]
pub struct SandboxScope {
    /// Whether `folder` may be written, as in the mode `workspace`.
    pub writes_folder: bool,
    /// The project, which may be read.
    pub project: PathBuf,
    /// The stage's folder, or the top of its worktree.
    pub folder: PathBuf,
    /// The run's folder, which may be written.
    pub run: PathBuf,
    /// What the workflow gave the stage to read. This opens no secret.
    pub reads: Vec<PathBuf>,
    /// What may never be written.
    pub protected: Vec<PathBuf>,
    /// What may never be read or written.
    pub hidden: Vec<PathBuf>,
    /// The setting `read`.
    pub read: Vec<PathBuf>,
    /// The setting `write`.
    pub write: Vec<PathBuf>,
    /// The variables that commands get besides the usual ones. A name may start or end with `*`.
    pub env: Vec<String>,
    /// Whether commands may use the network.
    pub network: bool,
}

impl SandboxScope {
    pub(crate) fn rules(&self, temporary: PathBuf) -> Rules {
        let (home, project, run) = (INSTALLED.home.clone(), real(&self.project), real(&self.run));
        let mut writable = Writable(vec![project.clone(), run.clone()]);
        let folder = writable.resolve(&self.folder);
        writable.0.push(folder.clone());
        let write: Vec<_> = self.write.iter().map(|path| writable.resolve(&self.expand(path))).collect();
        writable.0.extend(write.iter().cloned());
        let read: Vec<_> = self.read.iter().map(|path| writable.resolve(&self.expand(path))).collect();
        // The names that count are those below the stage's nearest folder.
        let names = |path: &Path| {
            let below = [&run, &folder, &project].into_iter().find_map(|own| path.strip_prefix(own).ok());
            Names::of(below.unwrap_or(path), Area::Plain)
        };

        let mut roots = installed(&writable);
        let in_folder = if self.writes_folder { RootAccess::Write } else { RootAccess::Read };
        roots.extend([
            (project.clone(), RootAccess::Read),
            (folder.clone(), in_folder),
            (run.clone(), RootAccess::Write),
        ]);
        roots.push((temporary.clone(), RootAccess::Temporary));
        let given =
            self.reads.iter().map(|path| writable.resolve(path)).filter(|path| !names(path).is_secret());
        roots.extend(given.chain(read.iter().cloned()).map(|path| (path, RootAccess::Read)));
        let may_be_written = |path: &&PathBuf| !names(path).is_secret() && !names(path).is_run_later;
        roots.extend(write.iter().filter(may_be_written).map(|path| (path.clone(), RootAccess::Write)));
        if folder.join(".env/pyvenv.cfg").is_file() {
            roots.push((folder.join(".env"), RootAccess::Toolchain));
        }

        let mut protected = self.protected.clone();
        let on_path = INSTALLED
            .path
            .iter()
            .flat_map(|dir| [project.join(dir), folder.join(dir)])
            .filter(|dir| writable.holds(dir));
        protected.extend(on_path.flat_map(|dir| OUR_PROGRAMS.map(|program| dir.join(program))));
        // A repository of the whole home folder is not the project's.
        let repository = Repository::around(&folder).filter(|found| {
            found.top == project || !home.as_ref().is_some_and(|home| home.starts_with(&found.top))
        });
        if let Some(repository) = &repository {
            protected.extend(repository.trusted_files());
            roots.extend(self.git_roots(repository));
        }
        let mut secrets = Vec::new();
        for entry in fs::read_dir(&project).into_iter().flatten().flatten() {
            let names = Names::of(entry.file_name().as_ref(), Area::Plain);
            if names.is_secret() && entry.path().is_file() {
                secrets.extend(rustix::fs::stat(entry.path()).map(|stat| inode(&stat)));
            } else if names.is_run_later && entry.file_name() != ".callboard" && entry.path().is_symlink() {
                protected.extend((entry.file_name() != ".git").then(|| entry.path()));
            }
        }

        roots.sort_by_key(|(root, _)| root.as_os_str().len());
        Rules {
            roots,
            protected: with_real(&protected),
            hidden: with_real(&self.hidden),
            secrets,
            named: [read, write].concat(),
            home,
            project: Some(project),
            folder,
            git_index: repository.map(|repository| repository.own.join("index")),
            temporary,
            network: self.network,
        }
    }

    fn git_roots(&self, Repository { top, own, common }: &Repository) -> Vec<(PathBuf, RootAccess)> {
        let mut roots = vec![(top.clone(), RootAccess::Read), (common.clone(), RootAccess::Toolchain)];
        if self.writes_folder {
            roots.push((own.clone(), RootAccess::GitState));
        }
        if self.writes_folder && own != common {
            roots.extend(SHARED_BY_WORKTREES.split(' ').map(|name| (common.join(name), RootAccess::GitData)));
        }
        roots
    }

    pub(crate) fn expand(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), &INSTALLED.home) {
            (Ok(below), Some(home)) => home.join(below),
            _ => self.project.join(path),
        }
    }
}

fn installed(writable: &Writable) -> Vec<(PathBuf, RootAccess)> {
    let is_system = |path: &Path| INSTALLED.system.iter().any(|system| path.starts_with(system));
    let is_in_home = |path: &Path| INSTALLED.home.as_ref().is_some_and(|home| path.starts_with(home));
    let toolchains = (INSTALLED.toolchains.iter())
        .filter(|found| is_in_home(&found.real) || !is_system(&found.real))
        // What is in the project may be a link that a stage made.
        .filter(|found| found.given == found.real || !writable.holds(&found.given))
        .map(|found| (found.real.clone(), RootAccess::Toolchain));
    INSTALLED.system.iter().map(|dir| (dir.clone(), RootAccess::System)).chain(toolchains).collect()
}

/// A protected link protects its target too.
fn with_real(paths: &[PathBuf]) -> Vec<PathBuf> {
    let entry = |path: &Path| Some(real(path.parent()?).join(path.file_name()?));
    let mut all: Vec<_> = paths.iter().flat_map(|path| [Some(real(path)), entry(path)]).flatten().collect();
    all.sort();
    all.dedup();
    all
}

/// The folders in which some stage may have made links.
struct Writable(Vec<PathBuf>);

impl Writable {
    fn holds(&self, path: &Path) -> bool {
        self.0.iter().any(|folder| path.starts_with(folder))
    }

    /// Follows the links in `path`, but none that could be a stage's. Otherwise one stage could leave a link
    /// where the next is given a file, and so choose what that one may reach.
    fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                resolved.pop();
                continue;
            }
            let may_be_planted = self.holds(&resolved) && part.as_os_str() != ".callboard";
            resolved.push(part);
            if !may_be_planted && resolved.is_symlink() {
                resolved = real(&resolved);
            }
        }
        resolved
    }
}
