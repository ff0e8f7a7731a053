//! `callboard trust`

use std::path::PathBuf;

use callboard_client::{Settings, Trust};
use callboard_engine::{Code, Error, Raise, Result};
use serde_json::json;

use crate::output::{self, Text};
use crate::process::{Context, Status};
use crate::prompts::ask;
use crate::prompts::trust::TrustSummary;

/// Let callboard use a project's settings and evaluate its workflow files
///
/// It shows what that agrees to. A setting that changes later needs trust again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard trust --show
  callboard trust
  callboard trust --revoke")]
pub(crate) struct Args {
    /// A folder of the project [default: the current one]
    folder: Option<PathBuf>,
    /// Only show what needs trust, and whether it has it
    #[arg(long, conflicts_with_all = ["revoke", "yes"])]
    show: bool,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
    /// Do not ask at a terminal
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let given = self.folder.map_or_else(std::env::current_dir, Ok)?;
        let cwd = match given.canonicalize() {
            Ok(cwd) if cwd.is_dir() => cwd,
            // Trust can be revoked for a folder that is gone, as it may come back with other content.
            Err(_) if self.revoke => std::path::absolute(&given)?,
            _ => {
                return Err(Error::new(Code::InvalidPath, format!("{} is not a folder", given.display()))
                    .with_help("give a project's folder, or run this in one"));
            }
        };
        if self.revoke {
            let (was_trusted, folder) = (Trust::revoke(&cwd)?, Settings::project_root(&cwd).display());
            cx.show(&json!({"folder": folder.to_string(), "trusted": false}), |_| {
                format!("{folder} {} trusted", if was_trusted { "is no longer" } else { "was not" })
            });
            return Ok(Status::Done);
        }
        let trust = Trust::of(&cwd)?;
        let mut summary = TrustSummary::of(&trust);
        let asks = !(self.show || self.yes || summary.trusted || cx.headless());
        if asks {
            output::note(summary.text());
            ask::confirm(cx, false, "Trust it?").await?;
        }
        if !self.show {
            trust.grant()?;
            summary.trusted = true;
        }
        cx.show(&summary, |summary| {
            let verdict =
                format!("{} is {}trusted", summary.folder, if summary.trusted { "" } else { "not " });
            if asks { Text::from(verdict) } else { summary.text().and(verdict) }
        });
        Ok(Status::Done)
    }
}
