//! `callboard wait`

use callboard_engine::Result;

use crate::control::targets;
use crate::process::{Context, Status};
use crate::report;

/// Wait until a run has ended or stopped, and print its outputs
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard wait \"$(callboard run nightly --detach)\"")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, the newest that has not ended
    run: Option<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let run = targets::run_or_newest(client, self.run.as_deref()).await?;
        Ok(report::outcome(cx, &client.wait(&run).await?).await)
    }
}
