//! `callboard reload`

use callboard_engine::Result;

use crate::output;
use crate::process::{Context, Status};
use crate::prompts::trust;
use crate::report::{self, Reloaded};

/// Read the workflows and the settings again, and report what is wrong with them
#[derive(clap::Args)]
#[command(after_help = "Every command reads them afresh, and a run keeps the code that it started with.

Example:
  callboard reload")]
pub(crate) struct Args;

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        trust::offer(cx).await?;
        let reloaded = Reloaded::of(cx.client()?).await;
        for diagnostic in &reloaded.diagnostics {
            output::warn(&diagnostic.code, report::explain(diagnostic));
        }
        cx.show(&reloaded, |reloaded| format!("found {} workflows", reloaded.workflow_count));
        Ok(Status::Done)
    }
}
