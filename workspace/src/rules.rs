//! The one decision: may this real path be read, or written?

use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use crate::effect::SandboxRefusal;
use crate::locate::Located;
use crate::logins;
use crate::names::{Area, Names, is_git_object};

/// What is to be done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading a file or listing a folder.
    Read,
    /// Creating, changing or removing it.
    Write,
}

impl Access {
    /// Also the name of the setting that allows it.
    pub(crate) fn verb(self) -> &'static str {
        if self == Self::Read { "read" } else { "write" }
    }
}

/// What a stage may do below a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RootAccess {
    /// Read what every user may, so that root gains nothing.
    System,
    /// Read, certificates included.
    Toolchain,
    Read,
    Write,
    /// Write as in a git folder.
    GitState,
    /// Write as among git's objects and refs.
    GitData,
    /// Anything, under any name.
    Temporary,
}

impl RootAccess {
    pub fn writes(self) -> bool {
        !matches!(self, Self::System | Self::Toolchain | Self::Read)
    }

    fn area(self) -> Area {
        match self {
            Self::GitState => Area::GitState,
            Self::GitData => Area::GitData,
            _ => Area::Plain,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Denial {
    Outside,
    Secret,
    Hidden,
    AnotherStages,
    RunLater,
    History,
}

/// A policy with its paths resolved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rules {
    /// Shallowest first. A path is allowed if any root above it allows it.
    pub roots: Vec<(PathBuf, RootAccess)>,
    pub protected: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The inodes of the project's secrets, which links may give other names.
    pub secrets: Vec<(u64, u64)>,
    /// The paths that settings name one by one. Only these may be sockets outside the temporary folder.
    pub named: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    pub project: Option<PathBuf>,
    pub folder: PathBuf,
    pub git_index: Option<PathBuf>,
    pub temporary: PathBuf,
    pub network: bool,
}

/// A rename or a hard link has to stay within one of these. See [`Area`].
#[derive(PartialEq, Eq)]
pub(crate) struct Region<'a> {
    root: Option<&'a Path>,
    pub area: Area,
}

impl Rules {
    pub fn check(&self, found: &Located, access: Access) -> Result<Region<'_>, SandboxRefusal> {
        self.check_path(found.path(), found.stat.as_ref(), access)
    }

    pub fn check_path(
        &self,
        path: &Path,
        stat: Option<&Stat>,
        access: Access,
    ) -> Result<Region<'_>, SandboxRefusal> {
        let mut denial = Denial::Outside;
        for (root, grant) in &self.roots {
            let Ok(below) = path.strip_prefix(root) else { continue };
            let names = Names::of(below, grant.area());
            match self.denial((root, *grant), path, names, stat, access) {
                Some(Denial::Outside) => {}
                Some(found) => denial = found,
                None if *grant == RootAccess::Temporary => {
                    return Ok(Region { root: Some(root), area: Area::Plain });
                }
                None => return Ok(Region { root: (!names.area.is_git()).then_some(root), area: names.area }),
            }
        }
        if denial == Denial::Outside && self.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            denial = Denial::Hidden;
        }
        Err(self.refusal(path, access, denial))
    }

    fn denial(
        &self,
        (root, grant): (&Path, RootAccess),
        path: &Path,
        names: Names,
        stat: Option<&Stat>,
        access: Access,
    ) -> Option<Denial> {
        // A project may be below a system folder, as `/usr/src/app` is.
        let is_installed = matches!(grant, RootAccess::System | RootAccess::Toolchain)
            && !self.project.as_ref().is_some_and(|project| path.starts_with(project));
        let is_secret_by_inode = || stat.is_some_and(|stat| self.secrets.contains(&inode(stat)));
        let holds_login = || {
            // A stage that is given the user's logins to git's hosts has the repository's too.
            let is_given = logins::is_git_config(path)
                && self.named.iter().any(|named| named.ends_with(".git-credentials"));
            !is_given && names.area != Area::Packages && stat.is_some_and(|stat| logins::are_in(path, stat))
        };
        let is_private = || {
            let mut above = path.ancestors().skip(1).take_while(|above| above.starts_with(root));
            stat.is_some_and(|stat| stat.st_mode & 0o004 == 0)
                || above.any(|above| rustix::fs::stat(above).is_ok_and(|stat| stat.st_mode & 0o001 == 0))
        };
        if grant == RootAccess::Temporary {
            None
        } else if self.hidden.iter().any(|hidden| path.starts_with(hidden) && hidden.starts_with(root)) {
            Some(Denial::Hidden)
        } else if names.is_another_stages {
            Some(Denial::AnotherStages)
        } else if names.is_settings
            || names.is_key && !is_installed
            || (is_secret_by_inode() || holds_login()) && !self.named.iter().any(|named| named == path)
        {
            Some(Denial::Secret)
        } else if self.is_users_own(root, path) || grant == RootAccess::System && is_private() {
            Some(Denial::Outside)
        } else if access == Access::Read {
            None
        } else if names.is_run_later || self.protected.iter().any(|protected| path.starts_with(protected)) {
            Some(Denial::RunLater)
        } else if stat.is_some() && names.area.is_git() && is_git_object(path) {
            Some(Denial::History)
        } else {
            (!grant.writes()).then_some(Denial::Outside)
        }
    }

    /// A root that takes in the whole home folder does not take in the settings and keys that are kept there.
    fn is_users_own(&self, root: &Path, path: &Path) -> bool {
        let home = self.home.as_ref().filter(|home| home.starts_with(root));
        let first = home.and_then(|home| path.strip_prefix(home).ok()?.iter().next());
        first.is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name == "Library")
    }

    /// Refuses to move, remove or put a link at a folder above a path that is protected or hidden.
    pub fn check_not_above_kept(&self, path: &Path) -> Result<(), SandboxRefusal> {
        match self.protected.iter().chain(&self.hidden).find(|kept| kept.starts_with(path)) {
            Some(kept) => Err(SandboxRefusal {
                action: format!("write {}", path.display()),
                reason: format!("it holds {}, which no stage may change", kept.display()),
                setting: None,
            }),
            None => Ok(()),
        }
    }

    fn refusal(&self, path: &Path, access: Access, denial: Denial) -> SandboxRefusal {
        let verb = access.verb();
        let listed = || Some(list_setting(verb, path));
        let scratch = || format!("Keep scratch files in $TMPDIR, which is {}", self.temporary.display());
        let (reason, setting) = match (denial, access) {
            (Denial::Hidden, _) => ("it holds callboard's own data".into(), None),
            (Denial::Secret, Access::Read) => ("it may hold secrets".into(), listed()),
            (Denial::Secret, Access::Write) => ("it is for settings or secrets".into(), None),
            (Denial::AnotherStages, Access::Read) => ("it belongs to another run or stage".into(), listed()),
            (Denial::AnotherStages, Access::Write) => ("it belongs to another run or stage".into(), None),
            (Denial::RunLater, _) => ("callboard or git trusts it outside the sandbox".into(), None),
            (Denial::History, _) => {
                ("git's objects may be added to, but not changed or removed".into(), None)
            }
            (Denial::Outside, Access::Read) => {
                ("this stage may read only the project, the system and toolchains".into(), listed())
            }
            (Denial::Outside, Access::Write) if path.starts_with(&self.folder) && self.is_read_only() => {
                (format!("this stage is read-only. {}", scratch()), Some("mode = \"workspace\"".into()))
            }
            (Denial::Outside, Access::Write) => {
                (format!("it is outside this stage's folders. {}", scratch()), listed())
            }
        };
        SandboxRefusal { action: format!("{verb} {}", path.display()), reason, setting }
    }

    pub fn is_read_only(&self) -> bool {
        !self.roots.iter().any(|(root, grant)| grant.writes() && *root == self.folder)
    }
}

/// A line of TOML such as `read = ["/data"]`.
pub(crate) fn list_setting(key: &str, path: &Path) -> String {
    format!("{key} = {}", serde_json::json!([path.to_string_lossy()]))
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
pub(crate) fn inode(stat: &Stat) -> (u64, u64) {
    (stat.st_dev as u64, stat.st_ino as u64)
}
