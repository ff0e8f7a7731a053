//! Getting a project trusted: by asking, or because the command shows that it is the user's own.

use std::path::{Path, PathBuf};

use callboard_client::{Trust, TrustedSetting, front};
use callboard_engine::{Error, Result};
use callboard_typescript::{names_own_workflow, project_files};
use callboard_workspace::trust::refused_folder;
use serde::Serialize;

use super::ask;
use crate::output::{self, BOLD, DIM, Text, WARN};
use crate::process::{Context, Interrupts, background};
use crate::report;

/// What trusting a project agrees to.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TrustSummary {
    pub folder: String,
    pub trusted: bool,
    workflow_files: Vec<String>,
    settings: Vec<TrustedSetting>,
}

impl TrustSummary {
    pub fn of(trust: &Trust) -> Self {
        let folder = trust.folder();
        let shown = |file: PathBuf| file.strip_prefix(folder).unwrap_or(&file).display().to_string();
        Self {
            folder: folder.display().to_string(),
            trusted: trust.is_granted(),
            workflow_files: project_files(folder).into_iter().map(shown).collect(),
            settings: trust.settings(),
        }
    }

    fn is_empty(&self) -> bool {
        self.workflow_files.is_empty() && self.settings.is_empty()
    }

    pub fn text(&self) -> Text {
        // The project chose these names, and a line end in one could pass for a line of ours.
        let one_line = |name: &str| output::one_line(name, usize::MAX);
        let mut text = Text::default();
        text.line(Text::from("Trust in ").with(BOLD, one_line(&self.folder)).and(" lets callboard"));
        text.line("  run its workflow files with your rights, now and as they change");
        for file in &self.workflow_files {
            text.line(Text::styled(DIM, format!("    {}", one_line(file))));
        }
        if !self.settings.is_empty() {
            text.line("  use these settings, until one changes");
        }
        for TrustedSetting { name, value, trusted, .. } in &self.settings {
            let is_new = if *trusted { "" } else { "(new) " };
            text.line(
                Text::from("    ").with(WARN, is_new).and(one_line(name)).with(DIM, format!(": {value}")),
            );
        }
        text
    }
}

/// Trusts this project if `workflow` is its own: whoever runs that runs the project's code anyway.
pub(crate) fn by_naming(cx: &Context, workflow: &str) -> Result<()> {
    let is_builtin =
        |name: &str| front::compiled_in(&cx.builder()).iter().any(|builtin| builtin.name() == name);
    by_use_if(|cwd| names_own_workflow(workflow, cwd, is_builtin))
}

/// Trusts this project, as the command is there to write or run its code.
pub(crate) fn by_use() -> Result<()> {
    by_use_if(|_| true)
}

fn by_use_if(shows_trust: impl FnOnce(&Path) -> bool) -> Result<()> {
    // A background process grants nothing, as an MCP client or the web page may have chosen its arguments. If a
    // person typed the command, their own process has granted trust already.
    if background::is_background() {
        return Ok(());
    }
    let cwd = std::env::current_dir()?;
    let trust = Trust::of(&cwd)?;
    if trust.is_granted() || !shows_trust(&cwd) {
        return Ok(());
    }
    match trust.grant() {
        Err(error) => tracing::warn!(code = %error.code, "trust is not remembered: {error}"),
        Ok(()) if TrustSummary::of(&trust).is_empty() => {}
        Ok(()) => {
            let (folder, program) = (trust.folder().display(), report::program());
            output::note(Text::styled(DIM, format!("{folder} is now trusted; see `{program} trust --show`")));
        }
    }
    Ok(())
}

/// Asks about this project before a command that would only pass over its workflow files.
pub(crate) async fn offer(cx: &Context) -> Result<()> {
    let cwd = std::env::current_dir()?;
    if cx.may_ask_for_trust() && !project_files(&cwd).is_empty() {
        ask_about(cx, &cwd).await?;
    }
    Ok(())
}

/// Whether `error` was for want of trust, which the person at the terminal has now given.
pub(crate) async fn is_given_after(cx: &Context, error: &Error) -> Result<bool> {
    match refused_folder(error).filter(|_| cx.may_ask_for_trust()) {
        Some(folder) => ask_about(cx, folder).await,
        None => Ok(false),
    }
}

async fn ask_about(cx: &Context, folder: &Path) -> Result<bool> {
    // Bad settings are for the command itself to report.
    let Some(trust) = Trust::of(folder).ok().filter(|trust| !trust.is_granted()) else { return Ok(false) };
    cx.note_asked_for_trust();
    output::note(TrustSummary::of(&trust).text());
    let agrees = tokio::select! {
        biased;
        () = Interrupts::next_if_caught() => false,
        agrees = ask::agrees("Trust it?") => agrees,
    };
    if agrees { trust.grant().map(|()| true) } else { Ok(false) }
}
