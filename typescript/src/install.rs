//! Finding Node, and installing the host on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use callboard_engine::{Code, Digest, Error, Raise, Result, text};
use callboard_sdk::ProcessGroup;
use callboard_sdk::runtime::find_program;
use tokio::process::Command;

const OLDEST_NODE: u32 = 20;

macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "host/build.js",
    "host/bun.ts",
    "host/clock.ts",
    "host/commands.ts",
    "host/context.ts",
    "host/definitions.ts",
    "host/errors.ts",
    "host/files.ts",
    "host/main.ts",
    "host/modules.ts",
    "host/package-lock.json",
    "host/package.json",
    "host/run.ts",
    "host/sdk.ts",
    "host/sources.ts",
    "host/stage.ts",
    "host/values.ts",
    "host/waits.ts",
    "host/wire.ts",
    "types/bun.d.ts",
    "types/index.d.ts",
    "types/steering-context.d.ts",
];

/// A host that is ready to start.
#[derive(Debug)]
pub(crate) struct Installation {
    pub node: PathBuf,
    /// Named after its content, so that versions of callboard can share a home.
    pub dir: PathBuf,
}

impl Installation {
    pub async fn ensure(home: &Path) -> Result<Self> {
        let node = find_node()?;
        let version = Digest::of(FILES.iter().map(|(_, content)| content)).to_string();
        let installation = Self { node, dir: home.join("node").join(&version[..16]) };
        if !installation.script().is_file() {
            installation.check_node().await?;
            installation.install().await.map_err(|cause| {
                let message =
                    format!("cannot install the TypeScript host in {}: {cause}", installation.dir.display());
                Error::new(Code::NodeInstallFailed, message)
                    .with_help("check that npm can reach its registry and write there, then try again")
            })?;
        }
        Ok(installation)
    }

    pub fn script(&self) -> PathBuf {
        self.dir.join("host/dist/host.cjs")
    }

    /// Refuses a Node that is broken or too old. This starts it, so it is kept off the usual path.
    pub async fn check_node(&self) -> Result<()> {
        supported_version(&self.node).await.map(drop)
    }

    /// Builds it in a temporary folder, under a lock, and then moves it into place, so that it is whole or absent.
    async fn install(&self) -> Result<()> {
        fs::create_dir_all(self.dir.parent().unwrap_or(&self.dir))?;
        let lock = File::create(self.dir.with_extension("lock"))?;
        let locked = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await;
        let _lock = locked.map_err(Error::msg)??;
        if self.script().is_file() {
            return Ok(());
        }
        let npm = find_program("npm").ok_or_else(|| Error::msg("npm is not on the PATH"))?;
        tracing::info!("installing the TypeScript host with npm, once");
        let draft = self.dir.with_extension("partial");
        for leftover in [&draft, &self.dir].into_iter().filter(|dir| dir.exists()) {
            fs::remove_dir_all(leftover)?;
        }
        for (name, content) in FILES {
            let path = draft.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&draft))?;
            fs::write(path, content)?;
        }
        let host = draft.join("host");
        let flags = ["--ignore-scripts", "--include=optional", "--prefer-offline", "--no-audit", "--no-fund"];
        run(Command::new(npm).arg("ci").args(flags).current_dir(&host)).await?;
        run(Command::new(&self.node).arg("build.js").current_dir(&host)).await?;
        Ok(fs::rename(draft, &self.dir)?)
    }
}

/// The version of the Node that would run workflow files, or why it cannot.
pub async fn node_version() -> Result<String> {
    supported_version(&find_node()?).await
}

fn find_node() -> Result<PathBuf> {
    find_program("node").ok_or_else(|| no_node("Node.js is not on the PATH"))
}

async fn supported_version(node: &Path) -> Result<String> {
    let version = run(Command::new(node).arg("--version")).await;
    let version = version.map_err(|error| no_node(&format!("{} does not run: {error}", node.display())))?;
    let version = version.trim();
    let major = version.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major >= OLDEST_NODE) {
        return Ok(version.to_owned());
    }
    Err(no_node(&format!("{} is {version}", node.display())))
}

/// What `command` prints, if it succeeds.
async fn run(command: &mut Command) -> Result<String> {
    let (_group, child) =
        ProcessGroup::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let output = child.wait_with_output().await?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let mut error =
        Error::msg(text::summarize_unmasked(String::from_utf8_lossy(&output.stderr).trim(), 2000));
    // A registry's address may hold a token.
    text::redact(&mut error, &str::to_owned);
    Err(Error::msg(format!("{error} ({})", output.status)))
}

fn no_node(cause: &str) -> Error {
    Error::new(Code::NodeNotFound, format!("workflow files need Node.js {OLDEST_NODE} or newer, but {cause}"))
        .with_help(
            "install it with npm from https://nodejs.org/en/download, or with `brew install node`, \
             `sudo apt install nodejs npm` or `sudo dnf install nodejs`",
        )
}
