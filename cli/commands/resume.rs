//! `callboard resume`

use std::path::PathBuf;

use callboard_client::{Resume, RunListCache};
use callboard_engine::{Result, RunStatus};
use callboard_workspace::text_file;

use super::resume_all;
use super::run::RunFlags;
use crate::control::builder::IfSome;
use crate::control::detach;
use crate::follow::foreground;
use crate::inputs::encoding::EncodingFlag;
use crate::output::{self, units};
use crate::process::{Context, Status, background};
use crate::{report, terminal};

/// How many runs are looked through for those that can be resumed.
const MOST_LISTED: usize = 200;

/// Carry on a run that was paused, crashed, failed or is blocked
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard resume
  callboard resume 3f2a9c1e --model openai/gpt-5-mini
  callboard resume 3f2a9c1e 'branch-*' --message \"Keep it short\"")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, pick one of this project's at a terminal, or else list them
    #[arg(group = "which")]
    run: Option<String>,
    /// Release only this paused stage, or those that match this glob
    stage: Option<String>,
    /// Say this to each stage that is released
    #[arg(long, value_name = "TEXT", requires = "which", allow_hyphen_values = true)]
    message: Option<String>,
    /// Take that message from this file (`-`: stdin)
    #[arg(long, value_name = "FILE", requires = "which", conflicts_with = "message")]
    message_file: Option<PathBuf>,
    #[command(flatten)]
    files: EncodingFlag,
    /// Run `once` tools again whose outcome is unknown
    #[arg(long, requires = "which")]
    retry_unknown: bool,
    /// Run the calls that differ from the saved ones in their places
    #[arg(long, requires = "which")]
    redo_changed: bool,
    /// Give such calls the saved results in their places
    #[arg(long, requires = "which", conflicts_with = "redo_changed")]
    keep_changed: bool,
    /// Resume every run of this project that is blocked, crashed, failed or paused
    #[arg(long, value_name = "S", group = "which", value_parser = resume_all::parse_status)]
    status: Option<RunStatus>,
    /// With --status, the runs of this queue instead, from any project
    #[arg(long, value_name = "Q", requires = "status")]
    queue: Option<String>,
    /// Return once the run is admitted, and leave it to a background process
    #[arg(long, requires = "run")]
    detach: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        if let Some(status) = self.status {
            let resume = self.resume()?.headless(true);
            return resume_all::execute(cx, status, self.queue.as_deref(), resume).await;
        }
        let run = match &self.run {
            Some(run) => Some(run.clone()),
            None if terminal::can_pick(cx) => terminal::pick_to_resume(cx).await?,
            None => return list(cx).await,
        };
        let Some(run) = &run else { return Ok(Status::Done) };
        if self.detach && !background::enter_background() {
            return detach::repeat(cx, None).await;
        }
        let resume = cx.client()?.resume(run, self.resume()?.headless(cx.headless()));
        foreground::drive_if_here(cx, resume).await
    }

    fn resume(&self) -> Result<Resume> {
        let mut resume = self.flags.resume().retry_unknown(self.retry_unknown);
        if self.redo_changed {
            resume = resume.redo_changed();
        } else if self.keep_changed {
            resume = resume.keep_changed();
        }
        let message = match &self.message_file {
            Some(file) => Some(text_file::read_input(file, self.files.encoding)?),
            None => self.message.clone(),
        };
        Ok(resume.if_some(self.stage.as_ref(), Resume::stage).if_some(message, Resume::message))
    }
}

async fn list(cx: &Context) -> Result<Status> {
    let client = cx.client()?;
    let mut runs = RunListCache::new(client).of_project(client.cwd()).runs(MOST_LISTED).await?;
    runs.retain(|run| run.resumable);
    cx.show(&runs[..], report::run_table);
    output::note(match runs.first() {
        Some(run) => format!("choose one: {} resume {}", report::program(), units::short_id(&run.run_id)),
        None => "no run of this project is waiting to be resumed".into(),
    });
    Ok(Status::Done)
}
