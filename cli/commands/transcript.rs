//! `callboard transcript`

use callboard_engine::Result;
use callboard_sdk::{Role, TranscriptEntry};

use crate::output::{self, BAD, BUSY, DIM, GOOD, Text, WARN};
use crate::process::{Context, Status};

/// Show a stage's conversation with its model
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard transcript 3f2a9c1e synthesize --tail 5")]
pub(crate) struct Args {
    /// A run's id, or the start of one
    run: String,
    /// A stage's id or name
    stage: String,
    /// Only the last N messages
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let entries = cx.client()?.transcript(&self.run, &self.stage).await?;
        let left_out = entries.len().saturating_sub(self.tail.unwrap_or(usize::MAX));
        if entries.is_empty() {
            output::note("the stage has no messages yet");
        } else if left_out > 0 {
            output::note(format!("the last {} of {} messages", entries.len() - left_out, entries.len()));
        }
        cx.show(&entries[left_out..], conversation);
        Ok(Status::Done)
    }
}

fn conversation(entries: &[TranscriptEntry]) -> Text {
    let mut text = Text::default();
    for entry in entries {
        let (style, speaker, detail) = match entry.role {
            Role::User => (BUSY, "user", &entry.source),
            Role::Assistant => (GOOD, "assistant", &entry.model),
            _ if entry.is_error => (BAD, "tool failed", &entry.tool_name),
            _ => (WARN, "tool", &entry.tool_name),
        };
        let detail = detail.iter().map(|detail| format!(" ({})", output::one_line(detail, 100)));
        text.line(Text::styled(style.bold(), speaker).with(DIM, detail.collect::<String>()));
        // The indent keeps what is said from passing for another speaker.
        entry.text.lines().for_each(|line| text.line(format!("  {line}").trim_end()));
        for call in &entry.tool_calls {
            let call = format!("{} {}", call.name, call.arguments).replace('\n', "\n    ");
            text.line(Text::styled(WARN, "  calls ").and(call));
        }
    }
    text
}
