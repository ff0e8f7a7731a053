//! Colours and marks. Only the terminal's own palette is used, so light and dark both work.

use callboard_client::{Node, Run};
use callboard_engine::{NodeStatus, RunStatus};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;

use crate::output::spinner;
use crate::report::{states, warnings};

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
pub(super) struct Badge {
    pub mark: &'static str,
    pub word: &'static str,
    pub style: Style,
}

impl Badge {
    pub fn of_status(status: NodeStatus, run: &Run) -> Self {
        let (mark, style) = match status {
            NodeStatus::Running if states::has_stopped(run) => ("■", WARN),
            NodeStatus::Running => (spinner(), BUSY),
            NodeStatus::AwaitingInput => ("?", ACCENT),
            NodeStatus::Paused => ("‖", WARN),
            NodeStatus::Completed => ("✓", GOOD),
            NodeStatus::Failed => ("✗", BAD),
            NodeStatus::Pending => ("○", DIM),
            _ => ("–", DIM),
        };
        Self { mark, word: states::node_word(status, run), style }
    }

    /// How `node` itself shows: completed with a warning is not as good as completed.
    pub fn of_node(node: &Node, run: &Run) -> Self {
        Self::of_status(node.status, run)
            .warned_if(node.status == NodeStatus::Completed && !node.warnings.is_empty())
    }

    pub fn warned_if(self, is_warned: bool) -> Self {
        if is_warned { Self { mark: "!", style: WARN, ..self } } else { self }
    }

    pub fn of_run(run: &Run) -> Self {
        let (mark, style) = match run.status {
            RunStatus::Completed if warnings::count(run).is_some() => ("!", WARN),
            _ if states::is_asking(run) => return Self::of_status(NodeStatus::AwaitingInput, run),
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
