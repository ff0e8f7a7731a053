//! `callboard quit`

use callboard_client::front;
use callboard_engine::Result;

use crate::control::targets;
use crate::process::{Context, Status};

/// Hold a run and let its process go; `resume` carries it on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard quit 3f2a9c1e
  callboard quit --all")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, this project's newest that has not ended
    run: Option<String>,
    /// Every run of this project that has not ended
    #[arg(long, conflicts_with = "run")]
    all: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        if self.all {
            let runs = front::unfinished(client, usize::MAX).await?;
            let outcomes = targets::command_each(runs, |run| async move { client.quit(&run).await }).await;
            return Ok(targets::show_each(cx, &outcomes));
        }
        let run = targets::run_or_newest(client, self.run.as_deref()).await?;
        targets::show_one(cx, &client.quit(&run).await?).await
    }
}
