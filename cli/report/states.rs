//! The word and the colour of each state. The page has the same in `web/assets/format.js`.

use callboard_client::Run;
use callboard_engine::{NodeStatus, RunStatus};
use clap::builder::styling::Style;

use crate::output::{ASKS, BAD, BUSY, DIM, GOOD, WARN};

/// Whether a run is shown as awaiting input, and not as running.
pub(crate) fn is_asking(run: &Run) -> bool {
    run.status == RunStatus::Running && !run.awaiting_input.is_empty()
}

/// Whether the nodes that were running have lost their process. A batch's rows each have their own.
pub(crate) fn has_stopped(run: &Run) -> bool {
    run.owner.is_none() && run.batch.is_none()
}

pub(crate) fn node_word(status: NodeStatus, run: &Run) -> &'static str {
    match status {
        NodeStatus::Running if has_stopped(run) => "stopped",
        NodeStatus::AwaitingInput => "awaiting input",
        _ => status.as_str(),
    }
}

/// How many of its requests are held back, for each reason that there is.
pub(crate) fn waits(run: &Run) -> impl Iterator<Item = String> {
    let held = [(run.waiting.rate_limit, "a rate limit or retry"), (run.waiting.budget, "the budget")];
    held.into_iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("{count} waiting on {why}"))
}

pub(crate) fn run_style(status: RunStatus) -> Style {
    match status {
        RunStatus::Completed => GOOD,
        RunStatus::Running => BUSY,
        RunStatus::Failed | RunStatus::Crashed | RunStatus::Blocked => BAD,
        RunStatus::Paused => WARN,
        _ => DIM,
    }
}

pub(super) fn node_style(status: NodeStatus) -> Style {
    match status {
        NodeStatus::Completed => GOOD,
        NodeStatus::Running => BUSY,
        NodeStatus::Failed => BAD,
        NodeStatus::Paused => WARN,
        NodeStatus::AwaitingInput => ASKS,
        _ => DIM,
    }
}
