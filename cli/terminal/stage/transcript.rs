//! A conversation as lines: who said what, and each tool call with its result.

use std::collections::HashMap;

use callboard_engine::Json;
use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_sdk::{Role, TranscriptCall, TranscriptEntry};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use serde_json::Value;

use crate::terminal::markdown;
use crate::terminal::text::{self, Lines};
use crate::terminal::theme::{ACCENT, BAD, BOLD, BUSY, DIM, GOOD, PLAIN, WARN};

/// How many lines are shown of a message, and of a tool's result, until the person asks for all.
const MESSAGE_LINES: usize = 10;
const RESULT_LINES: usize = 3;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct TranscriptStyle {
    pub width: usize,
    pub in_full: bool,
}

impl TranscriptStyle {
    /// With `is_idle`, the messages of a chat that have had no reply are shown as held.
    pub fn transcript(self, entries: &[TranscriptEntry], is_idle: bool) -> Lines {
        let unanswered = entries.iter().rposition(|entry| entry.source.as_deref() != Some("chat"));
        let mut lines = Lines::new();
        for (place, entry) in entries.iter().enumerate() {
            match (entry.role, entry.source.as_deref()) {
                (Role::User, Some("chat")) if is_idle && Some(place) > unanswered => {
                    lines.extend(self.message("you", "held until your next message", WARN, &entry.text));
                }
                (Role::User, source) => lines.extend(self.said(source.unwrap_or_default(), &entry.text)),
                (Role::Assistant, _) => {
                    lines.extend(self.reply(&entry.text));
                    let results =
                        entries[place + 1..].iter().take_while(|entry| entry.role != Role::Assistant);
                    let results: HashMap<_, _> =
                        results.filter_map(|result| Some((result.tool_call_id.as_ref()?, result))).collect();
                    for call in &entry.tool_calls {
                        lines.extend(self.call(call, results.get(&call.id).copied()));
                    }
                }
                _ => {}
            }
        }
        lines
    }

    pub fn reply(self, text: &str) -> Lines {
        if text.trim().is_empty() {
            return Lines::new();
        }
        spaced(text::hang(markdown::render(text, self.room(2)), Span::styled("● ", BUSY), "  ".into()))
    }

    /// A message to the model, beside a bar, under who it is from and a note.
    pub fn message(self, from: &str, note: &str, style: Style, text: &str) -> Lines {
        let mut lines = vec![text::dotted([text::span(from, style.bold()), text::span(note, style)])];
        lines.extend(self.folded(text::paragraph(text, PLAIN, self.room(2)), MESSAGE_LINES));
        spaced(text::hang(lines, Span::styled("▎ ", style), Span::styled("▎ ", style)))
    }

    /// A value under a label.
    pub fn value(self, label: &str, text: &str) -> Lines {
        let mut lines = vec![text::span(label, DIM).into()];
        lines.extend(text::hang(text::paragraph(text, PLAIN, self.room(2)), "  ".into(), "  ".into()));
        spaced(lines)
    }

    fn said(self, source: &str, text: &str) -> Lines {
        match source {
            "nudge" if !self.in_full => spaced(vec![Span::styled("↻ told to carry on", DIM).into()]),
            "steer" => self.message("steer", "", ACCENT, text),
            "followUp" => self.message("follow-up", "", ACCENT, text),
            "chat" => self.message("you", "", ACCENT, text),
            other => self.message(other, "", DIM, text),
        }
    }

    fn call(self, call: &TranscriptCall, result: Option<&TranscriptEntry>) -> Lines {
        let (mark, style) = match result {
            Some(result) if result.is_error => ("✗ ", BAD),
            Some(_) => ("✓ ", GOOD),
            None => ("○ ", BUSY),
        };
        let mut head = Line::from(vec![Span::styled(mark, style), text::span(&call.name, BOLD), " ".into()]);
        let mut body = Lines::new();
        if self.in_full || call.name == STRUCTURED_OUTPUT {
            let arguments = Json::parse(&call.arguments).map_or(call.arguments.clone(), |json| json.pretty());
            body = self.folded(text::paragraph(&arguments, PLAIN, self.room(4)), MESSAGE_LINES);
        } else {
            head.push_span(text::span(&brief(&call.arguments), PLAIN));
        }
        if let Some(result) = result.filter(|result| result.is_error || call.name != STRUCTURED_OUTPUT) {
            let output = text::paragraph(&result.text, if result.is_error { BAD } else { DIM }, self.room(4));
            body.extend(self.folded(output, RESULT_LINES));
        }
        let bar = Span::styled("  │ ", DIM);
        spaced([text::fit(head, self.width)].into_iter().chain(text::hang(body, bar.clone(), bar)).collect())
    }

    fn folded(self, mut lines: Lines, most: usize) -> Lines {
        if !self.in_full && lines.len() > most + 1 {
            let more = text::counted(lines.split_off(most).len(), "more line");
            lines.push(Span::styled(format!("… {more} (ctrl+o)"), DIM.italic()).into());
        }
        lines
    }

    fn room(self, margin: usize) -> usize {
        self.width.saturating_sub(margin)
    }
}

/// The values of a call's arguments, without their names.
fn brief(arguments: &str) -> String {
    let Ok(Value::Object(members)) = serde_json::from_str(arguments) else { return arguments.to_owned() };
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    members.values().map(shown).collect::<Vec<_>>().join(" · ")
}

pub(super) fn spaced(mut lines: Lines) -> Lines {
    lines.push(Line::default());
    lines
}
