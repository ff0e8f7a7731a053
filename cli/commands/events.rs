//! `callboard events`

use std::time::{Duration, UNIX_EPOCH};

use callboard_client::RunEvent;
use callboard_engine::Result;
use futures::TryStreamExt;

use crate::control::targets;
use crate::output::{self, BOLD, DIM, PLAIN, Text};
use crate::process::{Context, Status};

/// Show what has happened in a run, and who told it what
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard events 3f2a9c1e
  callboard events 3f2a9c1e --follow --notices --json")]
pub(crate) struct Args {
    /// A run's id, or the start of one; without it, the newest that has not ended
    run: Option<String>,
    /// Keep printing until the run has ended or stopped
    #[arg(short, long)]
    follow: bool,
    /// Only the run's endings and questions
    #[arg(long)]
    notices: bool,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let run = targets::run_or_newest(client, self.run.as_deref()).await?;
        let mut events = client.events(&run, self.follow).await?;
        while let Some(event) = events.try_next().await? {
            if event.notice || !self.notices {
                cx.show(&event, line);
            }
        }
        Ok(Status::Done)
    }
}

fn line(event: &RunEvent) -> Text {
    let at = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(event.at));
    let stage = event.stage_name.as_ref().zip(event.stage_id.as_ref());
    let details = [
        stage.map(|(name, id)| format!("{} ({id})", output::one_line(name, 48))),
        event.by.as_ref().zip(event.via.as_ref()).map(|(by, via)| format!("by {by} via {via}")),
        event.delivery.filter(|_| event.kind == "send").map(|delivery| format!("as {delivery}")),
        event.code.clone(),
        event.message.as_ref().map(|message| output::one_line(message, 240)),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    let kind = Text::styled(if event.notice { BOLD } else { PLAIN }, &event.kind);
    let gap = if details.is_empty() { 0 } else { 19_usize.saturating_sub(event.kind.len()).max(1) };
    Text::styled(DIM, format!("{at}  ")).and(kind).and(" ".repeat(gap)).and(details.join("  "))
}
