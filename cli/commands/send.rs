//! `callboard send`

use std::io::Read;
use std::path::{Path, PathBuf};

use callboard_engine::limits;

use crate::context::Context;
use crate::exit::Status;
use crate::output::{self, BOLD, Text};
use crate::{Client, Delivery, Error, Result, RunStatus, Sent, detach};

/// Answer a question, or tell a stage something
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard send 3f2a9c1e confirm yes
  callboard send 3f2a9c1e 'branch-*' \"Skip the vendored code\" --delivery steer")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: String,
    /// A stage or a question, by id or name, or a glob over names
    stage: String,
    /// The answer or the message
    #[arg(required_unless_present = "file", allow_hyphen_values = true)]
    text: Option<String>,
    /// Take the text from this file (`-`: stdin)
    #[arg(long, conflicts_with = "text")]
    file: Option<PathBuf>,
    /// How it should reach the stage
    #[arg(long, value_enum, default_value = "auto")]
    delivery: How,
}

/// How a message should reach a stage.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum How {
    /// Answer an open question, resume a paused stage, or steer a running one
    Auto,
    /// Only as the answer to an open question
    Answer,
    /// As a turn of its own
    Prompt,
    /// After the tool calls under way
    Steer,
    /// After the turn
    #[value(name = "followUp", aliases = ["follow-up", "followup"])]
    FollowUp,
    /// With the release of a paused stage
    Resume,
}

impl From<How> for Delivery {
    fn from(how: How) -> Self {
        match how {
            How::Auto => Self::Auto,
            How::Answer => Self::Answer,
            How::Prompt => Self::Prompt,
            How::Steer => Self::Steer,
            How::FollowUp => Self::FollowUp,
            How::Resume => Self::Resume,
        }
    }
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let text = self.file.as_deref().map_or_else(|| Ok(self.text.unwrap_or_default()), read)?;
        let sent = deliver(cx.client()?, &self.run, &self.stage, &text, self.delivery.into()).await?;
        match alone(&sent, &self.stage) {
            Some(only) => cx.show(only, |_| lines(&sent)),
            None => cx.show(&sent[..], lines),
        }
        let mut advice: Vec<_> =
            sent.iter().filter(|sent| sent.status == "ok").flat_map(|sent| &sent.message).collect();
        advice.dedup();
        advice.into_iter().for_each(output::note);
        Ok(if sent.iter().any(|sent| sent.status == "ok") { Status::Done } else { Status::Refused })
    }
}

/// Sends a message. If it releases a run that no process owns, one is started in the background.
pub(crate) async fn deliver(
    client: &Client,
    run: &str,
    stage: &str,
    text: &str,
    delivery: Delivery,
) -> Result<Vec<Sent>> {
    let mut sent = client.send(run, stage, text, delivery).await?;
    if sent.iter().any(|sent| sent.delivery == "resume" && !sent.attended) {
        let started = detach::start(client, ["resume", "--detach", "--", run, stage], Some(&[])).await;
        for sent in sent.iter_mut().filter(|sent| sent.status == "ok") {
            sent.message = Some(match &started {
                Err(error) if error.code != "RUN_OWNED" => {
                    format!(
                        "saved, but the run could not be carried on here ({error}); use `callboard resume {run}`"
                    )
                }
                _ => {
                    (sent.workflow_status, sent.attended) = (RunStatus::Running, true);
                    format!("the run goes on in the background; follow it with `callboard wait {run}`")
                }
            });
        }
    }
    Ok(sent)
}

/// The one receipt of a message that was not sent to a glob.
pub(crate) fn alone<'a>(sent: &'a [Sent], selector: &str) -> Option<&'a Sent> {
    match sent {
        [only] if only.stage_name == selector || !selector.contains(['*', '?', '[', '{']) => Some(only),
        _ => None,
    }
}

fn lines(sent: &[Sent]) -> Text {
    let mut text = Text::default();
    for sent in sent {
        let what = match sent.delivery {
            "answer" => "answered",
            "steer" => "steered",
            "followUp" => "queued for after its turn",
            "resume" => "resumed",
            "held" => "held until it runs",
            "prompt" => sent.reply.as_deref().unwrap_or("saved"),
            _ => &format!("nothing was done, as {}", sent.message.as_deref().unwrap_or_default()),
        };
        let stage = format!("{} ({}):", output::one_line(&sent.stage_name, 48), sent.stage_id);
        text.line(Text::styled(BOLD, stage).and(" ").and(what));
    }
    text
}

/// A message from a file, or from standard input.
pub(super) fn read(file: &Path) -> Result<String> {
    let source: std::io::Result<Box<dyn Read>> = if file == "-" {
        Ok(Box::new(std::io::stdin()))
    } else {
        std::fs::File::open(file).map(|file| Box::new(file) as _)
    };
    let unreadable = |cause: String| {
        Error::usage("INVALID_USAGE", format!("cannot read {}: {cause}", file.display()))
            .with_help("name a file of UTF-8 text")
    };
    let mut bytes = Vec::new();
    let read = source.and_then(|source| source.take(limits::VALUE_BYTES as u64 + 1).read_to_end(&mut bytes));
    limits::check_size("the message", read.map_err(|error| unreadable(error.to_string()))?)?;
    String::from_utf8(bytes).map_err(|error| unreadable(error.to_string()))
}
