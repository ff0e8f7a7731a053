//! `callboard prune`

use std::time::Duration;

use callboard_client::front;
use callboard_engine::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::output;
use crate::process::{Context, Status};
use crate::prompts::ask;

/// How many runs are deleted at once.
const AT_ONCE: usize = 8;

/// Delete this project's runs and batches that ended long ago
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard prune --older-than 30d --files -y")]
pub(crate) struct Args {
    /// How long a run must have gone unchanged, such as 30d or 12h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Also those that are paused, crashed or blocked; never one that a process or a queue has
    #[arg(long)]
    unfinished: bool,
    /// Also remove their folders, with the reports in them
    #[arg(long)]
    files: bool,
    /// Also those of the database's other projects
    #[arg(long)]
    all_projects: bool,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let (client, age) = (cx.client()?, self.older_than);
        let mut ids = front::older_than(client, age, self.unfinished, self.all_projects).await?;
        let count = |ids: &[String]| {
            format!("{} {}", ids.len(), if ids.len() == 1 { "run or batch" } else { "runs and batches" })
        };
        if !self.dry_run && !ids.is_empty() {
            let what = if self.files { "saved results and files" } else { "saved results" };
            ask::confirm(cx, self.yes, &format!("Delete {}, with all {what}?", count(&ids))).await?;
            let prune = async |id: String| {
                Ok::<_, Error>(front::prune(client, &id, age, self.files).await?.then_some(id))
            };
            let pruned: Vec<_> = stream::iter(ids).map(prune).buffered(AT_ONCE).try_collect().await?;
            ids = pruned.into_iter().flatten().collect();
        }
        let runs: Vec<_> = ids.iter().map(|id| json!({"runId": id, "deleted": !self.dry_run})).collect();
        cx.show(&runs, |_| ids.join("\n"));
        output::note(format!("{} {}", if self.dry_run { "would delete" } else { "deleted" }, count(&ids)));
        Ok(Status::Done)
    }
}
