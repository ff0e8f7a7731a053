//! Which workflow files wait for the project to be trusted. Evaluating one runs its code.

use std::path::{Path, PathBuf};

use callboard_engine::{Error, normalize_name};
use callboard_workspace::project::project_root;

use crate::discovery::{Discovery, is_named};
use crate::imports::{Sources, is_module};

/// The workflow files that the project that `cwd` is in supplies or points to.
pub fn project_files(cwd: &Path) -> Vec<PathBuf> {
    let (mut files, users) = (Discovery::of(cwd).files, Discovery::of_user(cwd).files);
    files.retain(|file| !users.contains(file));
    files
}

/// Whether someone who gives this name or path can only mean a workflow of the project itself. This
/// evaluates nothing. `is_builtin` says that a workflow of the name is compiled in.
pub fn names_own_workflow(target: &str, cwd: &Path, is_builtin: impl Fn(&str) -> bool) -> bool {
    let (file, name) = (cwd.join(target), normalize_name(target));
    if target.contains('/') || target.contains('.') && file.is_file() {
        return is_module(&file) && belongs_to_project(&file, cwd);
    }
    let any_claims = |files: Vec<PathBuf>| files.iter().any(|file| claims(file, &name));
    !is_builtin(&name) && !any_claims(Discovery::of_user(cwd).files) && any_claims(project_files(cwd))
}

/// Whether the file is called `name`, or has that written in its code.
pub(crate) fn claims(file: &Path, name: &str) -> bool {
    is_named(file, name) || Sources::of(file).mention(name)
}

pub(crate) fn refusal(file: &Path, cwd: &Path) -> Error {
    callboard_workspace::trust::refusal(cwd, &format!("the workflow file {}", file.display()))
}

/// The user's own files may lie in the project too, if that is the home folder.
pub(crate) fn belongs_to_project(file: &Path, cwd: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    let is_inside = real(file).zip(real(project_root(cwd))).is_some_and(|(it, root)| it.starts_with(root));
    is_inside && !Discovery::of_user(cwd).files.iter().any(|users| real(users) == real(file))
}
