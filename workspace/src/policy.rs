//! One stage's sandbox.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::effect::SandboxRefusal;
use crate::environment;
use crate::locate::Located;
use crate::rules::{Access, Rules};
use crate::scope::SandboxScope;
use crate::temporary::TemporaryFolder;

/// What one stage may do. Its methods block. It owns the stage's temporary folder, which goes when it does.
#[derive(Debug)]
pub struct Policy {
    scope: SandboxScope,
    rules: OnceLock<Rules>,
    temporary: Mutex<Option<TemporaryFolder>>,
}

impl Policy {
    /// Does no I/O, since most stages of a wide run are only waiting.
    pub fn new(scope: SandboxScope) -> Self {
        Self { scope, rules: OnceLock::new(), temporary: Mutex::new(None) }
    }

    /// What it was made from.
    pub fn scope(&self) -> &SandboxScope {
        &self.scope
    }

    /// Whether somebody else may use `path`. For a use of our own, [`allows`](Self::allows) leaves no gap
    /// between the check and the use.
    pub fn check(&self, path: &Path, access: Access) -> Result<(), SandboxRefusal> {
        let path = self.scope.folder.join(path);
        let found = Located::at(&path).map_err(|error| SandboxRefusal {
            action: format!("{} {}", access.verb(), path.display()),
            reason: format!("there is no telling where it leads ({error})"),
            setting: None,
        })?;
        self.allows(&found, access)?;
        // Somebody else may remove or move a folder whole, with no check of each file in it.
        if access == Access::Write && found.is_dir() && !self.is_temporary(found.path()) {
            return Err(SandboxRefusal {
                action: format!("write {}", path.display()),
                reason: "it is a folder, and only files can be checked".into(),
                setting: None,
            });
        }
        Ok(())
    }

    /// Whether the stage may use what was found.
    pub fn allows(&self, found: &Located, access: Access) -> Result<(), SandboxRefusal> {
        self.rules().check(found, access)?;
        if access == Access::Write && self.is_temporary(found.path()) {
            // If this fails, so does the write.
            let _ = self.make_temporary();
        }
        Ok(())
    }

    /// Whether a real path is in the stage's temporary folder.
    pub fn is_temporary(&self, path: &Path) -> bool {
        path.starts_with(&self.rules().temporary)
    }

    pub(crate) fn rules(&self) -> &Rules {
        self.rules.get_or_init(|| self.scope.rules(TemporaryFolder::choose_path()))
    }

    pub(crate) fn make_temporary(&self) -> io::Result<()> {
        let mut temporary = self.temporary.lock();
        if temporary.is_none() {
            let folder = TemporaryFolder::create(&self.rules().temporary)?;
            environment::make_home(&self.scope, self.rules())?;
            *temporary = Some(folder);
        }
        Ok(())
    }
}
