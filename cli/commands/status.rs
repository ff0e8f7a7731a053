//! `callboard status`

use std::path::PathBuf;

use callboard_client::Roster;
use callboard_engine::{Result, RunStatus};

use crate::follow::watch;
use crate::output;
use crate::process::context::Context;
use crate::process::exit::Status;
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
    let names: Vec<_> = RunStatus::ALL.iter().map(|status| status.as_str()).collect();
    RunStatus::named(name).ok_or_else(|| format!("give one of {}", names.join(", ")))
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let roster = || {
            let roster = self.project.iter().fold(client.roster(), Roster::of_project);
            let roster = self.workflow.iter().fold(roster, Roster::of_workflow);
            self.status.into_iter().fold(roster, Roster::with_status)
        };
        match &self.run {
            Some(run) if self.watch => {
                let look = async || Ok(vec![client.status(run).await?]);
                let end = async { drop(client.wait(run).await) };
                return watch::follow(cx, look, end, |runs| &runs[0], run_details).await;
            }
            None if self.watch => {
                let look = async || roster().runs(self.limit as usize).await;
                return watch::follow(cx, look, std::future::pending(), |runs| runs, run_table).await;
            }
            Some(run) => {
                let run = client.status(run).await?;
                cx.show_run(&run, run_details).await?;
                if cx.json {
                    warn_of_older_code(&run);
                }
            }
            None => {
                let limit = self.limit as usize;
                let runs = roster().runs(limit + 1).await?;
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
