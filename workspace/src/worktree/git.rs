//! Running git. No shell is involved, and what a user wrote never reaches git as an option.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use callboard_engine::{Code, Error, Raise, Result};

use super::programs;
use crate::beneath;

/// What a git hook that launched us would have set, which points git at that hook's checkout.
const INHERITED: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// A command that has not run yet.
pub(super) struct Git {
    dir: PathBuf,
    arguments: Vec<OsString>,
    variables: Vec<(&'static str, PathBuf)>,
}

/// A linked worktree whose repository is known, so that git need not believe the `.git` file in it.
#[derive(Clone, Debug)]
pub(super) struct Linked {
    pub root: PathBuf,
    /// The folder that all the repository's worktrees share.
    pub common: PathBuf,
    /// The folder in that for this one's `HEAD` and index.
    pub own: PathBuf,
}

/// The git command `words`, which are our own, in `dir`.
pub(super) fn git(dir: &Path, words: &str) -> Git {
    Git { dir: dir.to_owned(), arguments: Vec::new(), variables: Vec::new() }.args(words.split(' '))
}

impl Linked {
    pub fn git(&self, words: &str) -> Git {
        let places =
            [("GIT_DIR", &self.own), ("GIT_COMMON_DIR", &self.common), ("GIT_WORK_TREE", &self.root)];
        Git { variables: places.map(|(name, path)| (name, path.clone())).into(), ..git(&self.root, words) }
    }
}

impl Git {
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| argument.as_ref().to_owned()));
        self
    }

    pub fn index(mut self, file: &Path) -> Self {
        self.variables.push(("GIT_INDEX_FILE", file.to_owned()));
        self
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let mut command = self.command();
        // Reading the settings runs nothing, and has to show them as they are.
        if self.arguments[0] != "config" {
            let settings = self.output(self.command().args(["config", "--list", "-z", "--show-scope"]))?;
            programs::disable(&settings, &mut command)?;
        }
        self.output(command.args(&self.arguments))
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.dir).args(["-c", "safe.bareRepository=explicit"]).stdin(Stdio::null());
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        for name in INHERITED {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    fn output(&self, command: &mut Command) -> Result<Vec<u8>> {
        let output = command.output().map_err(|error| {
            Error::new(Code::GitUnavailable, format!("cannot run git: {error}"))
                .with_help("install git, which worktrees need")
        })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let command: Vec<_> = self.arguments.iter().map(|argument| argument.to_string_lossy()).collect();
        let cause = String::from_utf8_lossy(&output.stderr);
        Err(Error::new(Code::GitFailed, format!("`git {}` failed: {}", command.join(" "), cause.trim()))
            .with_help("put right what git reports, then try again"))
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    pub fn path(self) -> Result<PathBuf> {
        let line = self.bytes()?;
        Ok(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)).into())
    }

    /// The paths that a command with `-z` lists.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        let list = self.bytes()?;
        let paths = list.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        Ok(paths.map(|path| OsStr::from_bytes(path).into()).collect())
    }
}

/// The folder that all the worktrees of `checkout`'s repository share.
pub(super) fn common_dir(checkout: &Path) -> Result<PathBuf> {
    Ok(super::real(&checkout.join(git(checkout, "rev-parse --git-common-dir").path()?)))
}

/// Fills a worktree that was added with `--no-checkout`. Git's own checkout would go by the settings of the
/// new worktree, which can differ from those that were looked at.
pub(super) const CHECK_OUT: &str = "reset --hard --quiet --no-recurse-submodules";

/// A file of the worktree `root` that is as git stores it for want of its filter, and that filter's name.
pub fn unfiltered_file(root: &Path) -> Option<(PathBuf, String)> {
    let settings = git(root, "config --list -z --show-scope").bytes().ok()?;
    programs::skipped_filters(&settings).into_iter().find_map(|filter| {
        let files = git(root, "ls-files -z --").args([format!(":(attr:filter={filter})")]).paths().ok()?;
        let (size, file) = files
            .into_iter()
            .find_map(|file| Some((root.join(&file).symlink_metadata().ok()?.len(), file)))?;
        // If the user made the worktree, their git has run the filter.
        let stored = git(root, "cat-file -s").args([OsString::from_iter([":0:".as_ref(), file.as_os_str()])]);
        (stored.text().ok()? == size.to_string()).then_some((file, filter))
    })
}

/// Keeps other threads and processes from adding or removing worktrees, which git does not make safe.
pub(super) fn lock(common_dir: &Path) -> Result<File> {
    let file = beneath::append(common_dir, Path::new("callboard-worktrees.lock"), 0o666)?;
    file.lock()?;
    Ok(file)
}

/// The commit that `revision` names, here or else at `origin`.
pub(super) fn commit(checkout: &Path, revision: &str) -> Result<String> {
    let find =
        |name: String| git(checkout, "rev-parse --verify --quiet --end-of-options").args([name]).text();
    let found = find(format!("{revision}^{{commit}}"));
    found.or_else(|_| find(format!("refs/remotes/origin/{revision}^{{commit}}"))).map_err(|_| {
        super::invalid(format!("{revision:?} names no commit in {}", checkout.display()))
            .with_help("give the base as a branch, tag or commit that exists, and fetch it first if need be")
    })
}
