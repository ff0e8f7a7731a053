//! Showing the user a page. The workflow does this itself, as a stage cannot reach the desktop, and what its
//! commands start ends with them.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use callboard_sdk::builtin::{WritableFolders, find_program};
use callboard_sdk::{BoxError, Code, Ctx, Result};
use tokio::process::Command;
use url::Url;

use crate::folder::Folder;

const PROGRAM: &str = "playwright-cli";
const LONGEST_START: Duration = Duration::from_secs(60);

/// Where `playwright-cli` is on `PATH`.
pub fn find() -> Option<PathBuf> {
    find_program(PROGRAM)
}

pub fn url(page: &Path) -> String {
    Url::from_file_path(page).map(String::from).unwrap_or_default()
}

/// Opens `page` in a window that stays, as the tool `name`. A failure is only a warning.
pub async fn show(ctx: &Ctx, name: &str, folder: &Folder, page: &Path) -> Result<()> {
    let files = folder.files.clone();
    let attempt = move |page: PathBuf, _| {
        let files = files.clone();
        async move { Ok::<_, BoxError>(open(&files, &page).await.err().map(|failure| failure.to_string())) }
    };
    if let Some(failure) = ctx.tool(name, page.to_owned(), attempt).await? {
        let message = format!("open {} yourself, as it could not be shown: {failure}", page.display());
        ctx.warn(Code::NotDisplayed, message);
    }
    Ok(())
}

async fn open(files: &WritableFolders, page: &Path) -> Result<(), BoxError> {
    let program = find().ok_or("playwright-cli is not on PATH")?;
    if files.hold(&program) || files.hold(&program.canonicalize()?) {
        return Err(
            "playwright-cli is installed where a stage could change it; install it with `npm install -g`"
                .into(),
        );
    }
    files.read(page)?;
    // It obeys a settings file in its folder, so that must be none that a stage could write.
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(program);
    command.args(["-s=callboard", "open", "--headed", &url(page)]).current_dir(&folder).kill_on_drop(true);
    command.env("PLAYWRIGHT_MCP_ALLOW_UNRESTRICTED_FILE_ACCESS", "1");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let status = tokio::time::timeout(LONGEST_START, command.status()).await??;
    if status.success() {
        Ok(())
    } else {
        Err(format!("`{PROGRAM} open --headed` ended with {status}").into())
    }
}
