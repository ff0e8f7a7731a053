//! `callboard interrupt`

use callboard_client::front;
use callboard_engine::Result;

use crate::control::targets;
use crate::process::{Context, Status};
use crate::prompts::ask;

/// Pause a run, or all of them, after asking
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard interrupt --all -y")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, this project's newest that has not ended
    run: Option<String>,
    /// Hold only this stage, or those that match this glob
    stage: Option<String>,
    /// Every run of this project that has not ended
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        // A pause can be undone, so with nobody to ask it goes ahead.
        let (client, yes) = (cx.client()?, self.yes || cx.headless());
        if self.all {
            let runs = front::unfinished(client, usize::MAX).await?;
            ask::confirm(cx, yes || runs.is_empty(), &format!("Pause {} runs?", runs.len())).await?;
            let outcomes =
                targets::command_each(runs, |run| async move { client.pause(&run, None).await }).await;
            return Ok(targets::show_each(cx, &outcomes));
        }
        let run = targets::run_or_newest(client, self.run.as_deref()).await?;
        ask::confirm(cx, yes, &format!("Pause run {run}?")).await?;
        targets::show_one(cx, &client.pause(&run, self.stage.as_deref()).await?).await
    }
}
