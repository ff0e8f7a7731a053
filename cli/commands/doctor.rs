//! `callboard doctor`

use std::time::Duration;

use callboard_client::{Client, front};
use callboard_engine::{Code, Error, Raise, Result};
use itertools::Itertools;
use serde::Serialize;
use tokio::process::Command;

use super::db;
use crate::output::{BAD, DIM, GOOD, Text, WARN};
use crate::process::{Context, Status};
use crate::prompts::trust;
use crate::report;

/// Check the settings, database, model, workflows, sandbox, Node and git
#[derive(clap::Args)]
#[command(after_help = "It starts the private Postgres if that is in use, and sends nothing to any model.

Example:
  callboard doctor")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    /// `ok`, `warning` or `failed`.
    status: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
    #[serde(skip)]
    exit: Status,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        trust::offer(cx).await?;
        let mut checks = vec![Check::required("settings", cx.client().map(settings))];
        if let Ok(client) = cx.client() {
            checks.push(Check::required("database", database(client).await));
            checks.push(Check::required("model", front::default_model(client)));
            checks.push(Check::optional("workflows", workflows(client).await));
        }
        checks.push(Check::optional("sandbox", sandbox()));
        checks.push(Check::optional("node", node().await));
        checks.push(Check::optional("npm", version_of("npm", "TypeScript workflows").await));
        checks.push(Check::optional("git", version_of("git", "worktrees").await));
        cx.show(&checks, |checks| checks.iter().fold(Text::default(), |text, check| text.and(check.lines())));
        Ok(checks.iter().map(|check| check.exit).max().unwrap_or(Status::Done))
    }
}

impl Check {
    fn required(name: &'static str, found: Result<String>) -> Self {
        match found {
            Ok(message) => Self { name, status: "ok", message, code: None, help: None, exit: Status::Done },
            Err(error) => Self {
                name,
                status: "failed",
                message: error.message.clone(),
                code: Some(error.code.clone()),
                help: error.help.clone(),
                exit: Status::of_error(&error),
            },
        }
    }

    fn optional(name: &'static str, found: Result<String>) -> Self {
        let status = if found.is_ok() { "ok" } else { "warning" };
        Self { status, exit: Status::Done, ..Self::required(name, found) }
    }

    fn lines(&self) -> Text {
        let style = match self.status {
            "ok" => GOOD,
            "warning" => WARN,
            _ => BAD,
        };
        let (mut text, next_line) = (Text::default(), format!("\n{:20}", ""));
        let status = Text::styled(style, format!("{:9}", self.status));
        let help = self.help.iter().map(|help| format!("{next_line}{help}")).collect::<String>();
        text.line(
            status.and(format!("{:11}{}", self.name, self.message.replace('\n', &next_line))).with(DIM, help),
        );
        text
    }
}

fn settings(client: &Client) -> String {
    let files = client.settings().files.iter().map(|file| file.display().to_string());
    format!("from {}", files.chain(["the environment".into()]).join(", "))
}

async fn database(client: &Client) -> Result<String> {
    client.runs(0).await?;
    let settings = client.settings();
    let private = || Ok(format!("the private Postgres of {}", settings.home.display()));
    settings.database_url.as_deref().map_or_else(private, db::without_password)
}

async fn workflows(client: &Client) -> Result<String> {
    let listing = client.workflows().await;
    let found = format!("{} found", listing.workflows.len());
    let Some(first) = listing.diagnostics.first() else { return Ok(found) };
    let message = format!("{found}, {} passed over: {}", listing.diagnostics.len(), report::explain(first));
    Err(Error::usage(&first.code, message).with_help("`callboard list` shows them all"))
}

fn sandbox() -> Result<String> {
    let found = callboard_workspace::confinement().map_err(|why| {
        let message = format!("`bash` is refused: this machine cannot confine it, because {why}");
        Error::new(Code::SandboxUnavailable, message)
            .with_help("use a machine that can, or `--sandbox off` where the machine itself is the sandbox")
    })?;
    if found.missing.is_empty() {
        return Ok(found.means);
    }
    Err(Error::new(Code::SandboxPartial, format!("{}, but {}", found.means, found.missing.join(";\n")))
        .with_help("files, secrets and the network are still guarded: docs/sandbox.md has the details"))
}

async fn node() -> Result<String> {
    // This gives up on a program that hangs.
    version_of("node", "TypeScript workflows").await?;
    callboard_typescript::node_version().await
}

async fn version_of(program: &str, needed_for: &str) -> Result<String> {
    let output = Command::new(program).arg("--version").kill_on_drop(true).output();
    match tokio::time::timeout(Duration::from_secs(5), output).await {
        Ok(Ok(output)) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().into())
        }
        _ => Err(Error::new(Code::ProgramMissing, format!("there is no working {program} on PATH"))
            .with_help(format!("install it if you want {needed_for}"))),
    }
}
