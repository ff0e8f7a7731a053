//! Where workflow files are looked for.

use std::path::{Path, PathBuf};

use callboard_engine::{Code, normalize_name};
use callboard_sdk::Diagnostic;
use callboard_workspace::project::project_root;

use crate::atomic::ConfigScope;
use crate::imports::is_module;
use crate::packages::Package;

/// A project's workflow files, in order of precedence.
#[derive(Default)]
pub(crate) struct Discovery {
    pub files: Vec<PathBuf>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Discovery {
    pub fn of(cwd: &Path) -> Self {
        let (mut discovery, root) = (Self::default(), project_root(cwd));
        discovery.add_folder(&root.join(".callboard/workflows"));
        Self::with_scopes(discovery, &ConfigScope::both(root))
    }

    /// Only those of the user's own settings, in which the project has no say.
    pub fn of_user(cwd: &Path) -> Self {
        Self::with_scopes(Self::default(), &ConfigScope::both(project_root(cwd))[1..])
    }

    fn with_scopes(mut discovery: Self, scopes: &[ConfigScope]) -> Self {
        let mut labels = Vec::new();
        for scope in scopes {
            discovery.diagnostics.extend(scope.diagnostics.iter().cloned());
            for (label, path) in &scope.workflows {
                if !labels.contains(&label) {
                    labels.push(label);
                    discovery.add_configured(path);
                }
            }
            scope.dirs.iter().for_each(|dir| discovery.add_folder(&dir.join("workflows")));
        }
        let mut installed = Vec::new();
        for dir in scopes.iter().flat_map(|scope| &scope.dirs) {
            for package in Package::listed_in(dir, &mut discovery.diagnostics) {
                // The project's entry for a package hides the user's.
                if !installed.contains(&package.identity) {
                    discovery.add_package(&package);
                    installed.push(package.identity);
                }
            }
        }
        discovery
    }

    fn add_package(&mut self, package: &Package) {
        let mut own = Self::default();
        match package.paths() {
            Some(paths) => paths.iter().for_each(|path| own.add_configured(path)),
            None if package.dir.is_dir() => {
                own.add_folder(&package.dir.join("workflows"));
                own.add_folder(&package.dir.join("workflow"));
            }
            // A package may be a single file, and is then no workflow.
            None if package.dir.is_file() => {}
            None => own.add_configured(&package.dir),
        }
        self.diagnostics.extend(own.diagnostics);
        own.files.into_iter().filter(|file| package.offers(file)).for_each(|file| self.add_file(file));
    }

    fn add_configured(&mut self, path: &Path) {
        if path.is_dir() {
            self.add_folder(path);
        } else if path.is_file() {
            self.add_file(path.to_owned());
        } else {
            let message = "this configured path is not there";
            self.diagnostics.push(Diagnostic::new(Code::PathNotFound, message, Some(path)));
        }
    }

    /// Subfolders hold helpers, and are passed over, as links are.
    fn add_folder(&mut self, dir: &Path) {
        let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut files: Vec<_> = files.map(|entry| entry.path()).filter(|file| is_module(file)).collect();
        files.sort();
        files.into_iter().for_each(|file| self.add_file(file));
    }

    fn add_file(&mut self, file: PathBuf) {
        if !self.files.contains(&file) {
            self.files.push(file);
        }
    }
}

pub(crate) fn is_named(file: &Path, name: &str) -> bool {
    file.file_stem().is_some_and(|stem| normalize_name(&stem.to_string_lossy()) == name)
}
