//! `callboard cancel`

use callboard_engine::Result;

use crate::control::targets;
use crate::process::{Context, Status};
use crate::prompts::ask;

/// End a run for good
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard cancel 3f2a9c1e")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, the newest that has not ended, after asking
    run: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let run = targets::run_or_newest(client, self.run.as_deref()).await?;
        ask::confirm(cx, self.yes || self.run.is_some(), &format!("Cancel run {run} for good?")).await?;
        targets::show_one(cx, &client.cancel(&run).await?).await
    }
}
