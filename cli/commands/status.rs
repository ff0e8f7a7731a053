//! `callboard status`

use crate::context::Context;
use crate::exit::Status;
use crate::report::{run_details, run_table};
use crate::{Result, output, watch};

/// List runs, or show one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard status
  callboard status 3f2a9c1e --json")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: Option<String>,
    /// The most runs to list; those that could do more come first
    #[arg(long, value_name = "N", default_value_t = 50, conflicts_with = "run")]
    limit: u32,
    /// Keep it up to date, until the run has ended or stopped
    #[arg(short, long)]
    watch: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        match &self.run {
            Some(run) if self.watch => {
                let look = async || Ok(vec![client.status(run).await?]);
                let end = async { drop(client.wait(run).await) };
                return watch::follow(cx, look, end, |runs| &runs[0], run_details).await;
            }
            None if self.watch => {
                let look = async || client.runs(self.limit as usize).await;
                return watch::follow(cx, look, std::future::pending(), |runs| runs, run_table).await;
            }
            Some(run) => cx.show_run(&client.status(run).await?, run_details).await?,
            None => {
                let limit = self.limit as usize;
                let runs = client.runs(limit + 1).await?;
                cx.show(&runs[..runs.len().min(limit)], run_table);
                if runs.len() > limit {
                    output::note("there are more runs; raise --limit to see them");
                } else if runs.is_empty() && !cx.json {
                    output::note("no runs yet; `callboard list` shows what you can run");
                }
            }
        }
        Ok(Status::Done)
    }
}
