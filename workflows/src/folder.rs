//! Where a built-in keeps its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_sdk::builtin::{WritableFolders, writable_folders};
use callboard_sdk::{Code, Ctx, Error, Raise, Result};
use serde::Serialize;
use serde_json::json;

/// A run's folder.
///
/// Its files are views of saved results, so the body writes them outside any tool. A replay then writes
/// each again, version after version, and reaches the newest before a stage can start. That is how they
/// come back on an empty disk. Stages write here too, so no link in it is followed.
pub struct Folder {
    pub dir: PathBuf,
    pub files: Arc<WritableFolders>,
}

impl Folder {
    pub fn at(ctx: &Ctx, dir: PathBuf) -> Self {
        Self { dir, files: writable_folders(ctx) }
    }

    /// The run's own folder, which the node `artifact-root` records.
    pub async fn open(ctx: &Ctx, workflow: &str) -> Result<Self> {
        let dir = ctx.run_dir()?;
        let recorded = dir.clone();
        let record = move |_, _| std::future::ready(Ok::<_, Error>(recorded.clone()));
        // The saved path is not used: a fork inherits it, and must leave that folder alone.
        ctx.tool("artifact-root", json!({"workflow": workflow}), record).await?;
        Ok(Self::at(ctx, dir))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    pub fn has_file(&self, path: &Path) -> bool {
        path.is_file() && self.files.link_on(path).is_none()
    }

    /// Writes a file, so that a reader sees all of one version.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        if self.files.read(&path).is_ok_and(|present| present == contents.as_ref()) {
            return Ok(path);
        }
        self.files.replace(&path, contents.as_ref()).map_err(|error| {
            Error::new(Code::OutputFailed, format!("cannot write {}: {error}", path.display()))
                .with_help("make the file writable, then resume the run")
        })?;
        Ok(path)
    }

    pub fn write_json(&self, name: impl AsRef<Path>, value: &impl Serialize) -> Result<PathBuf> {
        self.write(name, serde_json::to_string_pretty(value)? + "\n")
    }
}
