//! `callboard status`

use std::path::PathBuf;

use callboard_client::{Run, RunListCache, StatusTopic, Topic};
use callboard_engine::{Result, RunStatus};
use itertools::Itertools;

use crate::control::builder::IfSome;
use crate::follow::watch;
use crate::output;
use crate::process::{Context, Status};
use crate::report::{run_details, run_table, warn_of_older_code};

/// List runs, or show one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard status
  callboard status --project --status failed
  callboard status 3f2a9c1e --json")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: Option<String>,
    /// The most runs to list; those that could do more come first
    #[arg(long, value_name = "N", default_value_t = 50, conflicts_with = "run")]
    limit: u32,
    /// List only this project's runs, or those of the project that DIR is in
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".", conflicts_with = "run")]
    project: Option<PathBuf>,
    /// List only the runs of this workflow
    #[arg(long, value_name = "NAME", conflicts_with = "run")]
    workflow: Option<String>,
    /// List only the runs with this status, such as running, blocked or failed
    #[arg(long, value_name = "S", value_parser = parse_status, conflicts_with = "run")]
    status: Option<RunStatus>,
    /// Keep it up to date, until the run has ended or stopped
    #[arg(short, long)]
    watch: bool,
}

fn parse_status(name: &str) -> Result<RunStatus, String> {
    RunStatus::named(name).ok_or_else(|| format!("give one of {}", RunStatus::ALL.iter().join(", ")))
}

/// Gives the first so many runs of a list, at every read.
struct FirstRuns(RunListCache, usize);

impl Topic for FirstRuns {
    type Change = Vec<Run>;

    async fn read(&mut self) -> Result<Option<Vec<Run>>> {
        self.0.runs(self.1).await.map(Some)
    }
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let mut list = RunListCache::new(client)
            .if_some(self.project.as_ref(), RunListCache::of_project)
            .if_some(self.workflow.as_ref(), RunListCache::of_workflow)
            .if_some(self.status, RunListCache::with_status);
        let limit = self.limit as usize;
        match &self.run {
            Some(run) if self.watch => {
                let (topic, end) = (StatusTopic::new(client, run), async { drop(client.wait(run).await) });
                return watch::follow(cx, topic, end, std::slice::from_ref, run_details).await;
            }
            None if self.watch => {
                let (topic, end) = (FirstRuns(list, limit), std::future::pending());
                return watch::follow(cx, topic, end, Vec::as_slice, |runs| run_table(runs)).await;
            }
            Some(run) => {
                let run = client.status(run).await?;
                cx.show_run(&run, run_details).await?;
                if cx.json {
                    warn_of_older_code(&run);
                }
            }
            None => {
                let runs = list.runs(limit + 1).await?;
                cx.show(&runs[..runs.len().min(limit)], run_table);
                if runs.len() > limit {
                    output::note("there are more runs; raise --limit to see them");
                } else if runs.is_empty() && !cx.json {
                    let is_filtered =
                        self.project.is_some() || self.workflow.is_some() || self.status.is_some();
                    output::note(match is_filtered {
                        true => "no run matches; `callboard status` lists them all",
                        false => "no runs yet; `callboard list` shows what you can run",
                    });
                }
            }
        }
        Ok(Status::Done)
    }
}
