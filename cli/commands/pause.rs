//! `callboard pause`

use callboard_engine::Result;

use crate::control::targets;
use crate::process::{Context, Status};

/// Hold a run or some of its stages; the process that runs it stays
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard pause
  callboard pause 3f2a9c1e 'branch-*'")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, this project's newest that has not ended
    run: Option<String>,
    /// Hold only this stage, or those that match this glob
    stage: Option<String>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let run = targets::run_or_newest(client, self.run.as_deref()).await?;
        targets::show_one(cx, &client.pause(&run, self.stage.as_deref()).await?).await
    }
}
