//! Colours and marks. Only the terminal's own palette is used, so light and dark both work.

use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::{NodeStatus, Run, RunStatus, units};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
pub(super) const DIM: Style = Style::new().add_modifier(Modifier::DIM);
pub(super) const ACCENT: Style = Style::new().fg(Color::Magenta);
pub(super) const GOOD: Style = Style::new().fg(Color::Green);
pub(super) const BUSY: Style = Style::new().fg(Color::Cyan);
pub(super) const WARN: Style = Style::new().fg(Color::Yellow);
pub(super) const BAD: Style = Style::new().fg(Color::Red);

/// How a status shows. Its word and its mark say all that its colour does.
#[derive(Clone, Copy)]
pub(super) struct Look {
    pub mark: &'static str,
    pub word: &'static str,
    pub style: Style,
}

impl Look {
    /// Without an owner, what was running is not.
    pub fn of_node(status: NodeStatus, run: &Run) -> Self {
        let (mark, word, style) = match status {
            NodeStatus::Running if run.owner.is_none() => ("■", "stopped", WARN),
            NodeStatus::Running => (spinner(), "running", BUSY),
            NodeStatus::AwaitingInput => ("?", "awaiting input", ACCENT),
            NodeStatus::Paused => ("‖", "paused", WARN),
            NodeStatus::Completed => ("✓", "completed", GOOD),
            NodeStatus::Failed => ("✗", "failed", BAD),
            NodeStatus::Pending => ("○", "pending", DIM),
            other => ("–", other.as_str(), DIM),
        };
        Self { mark, word, style }
    }

    pub fn of_run(run: &Run) -> Self {
        let (mark, style) = match run.status {
            RunStatus::Running if !run.awaiting_input.is_empty() => {
                return Self::of_node(NodeStatus::AwaitingInput, run);
            }
            RunStatus::Running => (spinner(), BUSY),
            RunStatus::Paused => ("‖", WARN),
            RunStatus::Completed => ("✓", GOOD),
            RunStatus::Failed | RunStatus::Blocked | RunStatus::Crashed => ("✗", BAD),
            RunStatus::Pending => ("○", DIM),
            _ => ("–", DIM),
        };
        Self { mark, word: run.status.as_str(), style }
    }

    pub fn span(self) -> Span<'static> {
        Span::styled(format!("{} {}", self.mark, self.word), self.style)
    }
}

pub(super) fn spinner() -> &'static str {
    const FRAMES: [&str; 8] = ["⠋", "⠙", "⠹", "⠼", "⠴", "⠦", "⠧", "⠏"];
    FRAMES[(units::since(0) / 125) as usize % FRAMES.len()]
}
