//! Types for an editor, with nothing installed in the project.

use std::fs;
use std::path::Path;

use callboard_engine::Result;
use callboard_sdk::Workflow;

use crate::declarations;
use crate::install::Installation;

const TSCONFIG: &str = include_str!("../types/project.tsconfig.json");

/// Gives the workflow files of the project in `cwd` the types of the SDK, `builtins`, TypeBox and Node.
///
/// It copies them to `.callboard/types/`, which ignores itself in git, and writes a
/// `.callboard/tsconfig.json` if there is none.
pub async fn provide_types(home: &Path, cwd: &Path, builtins: &[Workflow]) -> Result<()> {
    let installation = Installation::ensure(home).await?;
    let types = cwd.join(".callboard/types");
    fs::create_dir_all(types.join("builtin"))?;
    fs::write(types.join(".gitignore"), "*\n")?;
    // The declarations are copied, so that their own imports resolve through the link beside them.
    for entry in fs::read_dir(installation.dir.join("types"))? {
        let entry = entry?;
        fs::copy(entry.path(), types.join(entry.file_name()))?;
    }
    for (path, text) in declarations::of_builtins(builtins)? {
        fs::write(types.join(path), text)?;
    }
    let packages = types.join("node_modules");
    if packages.is_symlink() {
        fs::remove_file(&packages)?;
    }
    std::os::unix::fs::symlink(installation.dir.join("host/node_modules"), packages)?;
    let tsconfig = cwd.join(".callboard/tsconfig.json");
    if !tsconfig.exists() {
        // Leave no half-written file: the next call would keep it as the user's own.
        fs::write(&tsconfig, TSCONFIG).inspect_err(|_| _ = fs::remove_file(&tsconfig))?;
    }
    Ok(())
}
