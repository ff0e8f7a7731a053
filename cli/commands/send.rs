//! `callboard send`

use std::path::PathBuf;

use callboard_client::Sent;
use callboard_engine::Result;
use callboard_workspace::text_file;
use itertools::Itertools;

use crate::control::sending::{DeliveryFlag, deliver, single_receipt};
use crate::inputs::encoding::EncodingFlag;
use crate::output::{self, BOLD, Text};
use crate::process::{Context, Status};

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
    #[command(flatten)]
    files: EncodingFlag,
    /// How it should reach the stage
    #[arg(long, value_enum, default_value = "auto")]
    delivery: DeliveryFlag,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let text = match &self.file {
            Some(file) => text_file::read_input(file, self.files.encoding)?,
            None => self.text.unwrap_or_default(),
        };
        let sent = deliver(cx.client()?, &self.run, &self.stage, &text, self.delivery.into()).await?;
        match single_receipt(&sent, &self.stage) {
            Some(only) => cx.show(only, |_| lines(&sent)),
            None => cx.show(&sent[..], lines),
        }
        let delivered = || sent.iter().filter(|sent| sent.status == "ok");
        delivered().flat_map(|sent| &sent.message).dedup().for_each(output::note);
        Ok(if delivered().next().is_some() { Status::Done } else { Status::Refused })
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
