//! The rules that give a run, a child run and a batch their status.
//!
//! A run's [saved](Tree::status) status follows from its journal, and is stored in its row. The journal cannot say that
//! the owner has died, so people are given the [`shown`] status, which adds that.

#[cfg(test)]
mod tests;

use crate::ending::Ending;
use crate::event::Outcome;
use crate::tree::Tree;
use crate::{NodeId, NodeKind, NodeStatus, RunStatus};

impl Tree {
    /// The root run's saved status, which is never `crashed`.
    pub fn status(&self) -> RunStatus {
        let awaits_worker = self.launch.options.queue.is_some() && self.owner.is_none() && !self.parked;
        match &self.ending {
            Some(ending) => ending.status,
            None if self.held => RunStatus::Paused,
            None if awaits_worker => RunStatus::Pending,
            None if self.has_pause() && self.working == 0 => RunStatus::Paused,
            None if self.claims == 0 => RunStatus::Pending,
            None => RunStatus::Running,
        }
    }
}

/// The status that people see. A run is parked if its worker let go of it while it waits for an answer.
pub fn shown(saved: RunStatus, has_live_owner: bool, is_parked: bool) -> RunStatus {
    if saved == RunStatus::Running && !has_live_owner && !is_parked { RunStatus::Crashed } else { saved }
}

/// The saved status of the runs that are shown with this one.
pub fn saved_as(shown: RunStatus) -> RunStatus {
    if shown == RunStatus::Crashed { RunStatus::Running } else { shown }
}

/// The status of the child run `child`, given how its root is shown.
pub fn of_child(tree: &Tree, child: NodeId, root: RunStatus, root_has_live_owner: bool) -> RunStatus {
    let inside = || tree.nodes().filter(|(_, node)| node.is_shown() && tree.is_within(node.run, child));
    let is_working = inside()
        .any(|(_, node)| node.status == NodeStatus::Running && node.call.kind() != NodeKind::Workflow);
    let has_pause = inside()
        .any(|(id, node)| node.status == NodeStatus::Paused || (!node.is_settled() && tree.is_held(id)));
    let is_paused = tree.is_held(child) || (has_pause && !is_working);
    child_status(tree[child].outcome.as_ref(), is_paused, root, root_has_live_owner)
}

fn child_status(outcome: Option<&Outcome>, is_paused: bool, root: RunStatus, is_owned: bool) -> RunStatus {
    match outcome {
        Some(Outcome::Ending(ending)) => ending.status,
        Some(Outcome::Failed(_)) => RunStatus::Failed,
        Some(Outcome::Skipped(_)) => RunStatus::Skipped,
        Some(_) => RunStatus::Cancelled,
        None if !matches!(root, RunStatus::Running | RunStatus::Paused) => root,
        None if is_paused => RunStatus::Paused,
        None if is_owned => RunStatus::Running,
        None => root,
    }
}

/// Whether a run is running, or waiting to be started.
pub fn is_active(status: RunStatus) -> bool {
    matches!(status, RunStatus::Pending | RunStatus::Running)
}

/// Whether a run goes on without a `resume`: a live process has it, or its queue's workers will take it.
pub fn is_attended(saved: RunStatus, has_live_owner: bool, has_queue: bool) -> bool {
    has_live_owner || (has_queue && is_active(saved))
}

/// Whether `resume` would carry on a root run.
pub fn is_resumable(shown: RunStatus, ending: Option<&Ending>) -> bool {
    ending.map_or(matches!(shown, RunStatus::Paused | RunStatus::Crashed), |ending| ending.resumable)
}

/// Whether a run could ever do more.
pub fn is_open(shown: RunStatus, is_resumable: bool) -> bool {
    is_resumable || is_active(shown)
}

/// Whether a run has ended with nothing left to do.
pub fn has_succeeded(status: RunStatus) -> bool {
    matches!(status, RunStatus::Completed | RunStatus::Skipped)
}

/// Whether a run counts as failed. So does one that is blocked and cannot be resumed.
pub fn has_failed(status: RunStatus, is_resumable: bool) -> bool {
    status == RunStatus::Failed || (status == RunStatus::Blocked && !is_resumable)
}

/// Whether a run is blocked by something that can be put right.
pub fn is_blocked(status: RunStatus, is_resumable: bool) -> bool {
    status == RunStatus::Blocked && is_resumable
}

/// What a batch was last told to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Directive {
    Run,
    /// Start no row.
    Pause,
    /// Quit the rows in flight, and let go.
    Quit,
    /// Start no row, and let go once those in flight have ended.
    Cancel,
}

impl Directive {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What a batch's status depends on, besides its rows.
#[derive(Clone, Copy, Debug)]
pub struct BatchState {
    pub directive: Directive,
    /// Whether a process has claimed it and not let go. That process may have died.
    pub is_claimed: bool,
    pub has_live_owner: bool,
    pub has_queue: bool,
    /// Whether its queue's workers may start rows.
    pub is_served: bool,
}

/// How one or more rows of a batch stand.
#[derive(Clone, Copy, Debug)]
pub struct RowState {
    /// As [`shown`].
    pub status: RunStatus,
    /// Whether they could ever do more.
    pub open: bool,
    pub has_live_owner: bool,
}

impl RowState {
    /// How they count among the nodes of the run that stands for their batch.
    pub fn as_node(self) -> NodeStatus {
        match self.status {
            RunStatus::Running => NodeStatus::Running,
            RunStatus::Completed => NodeStatus::Completed,
            RunStatus::Skipped => NodeStatus::Skipped,
            RunStatus::Cancelled => NodeStatus::Cancelled,
            RunStatus::Paused => NodeStatus::Paused,
            status if has_failed(status, self.open) => NodeStatus::Failed,
            _ => NodeStatus::Pending,
        }
    }
}

/// A batch's status, which is never saved. If this gives `blocked`, [`of_blocked_batch`] has the last word.
pub fn of_batch(batch: BatchState, rows: &[RowState]) -> RunStatus {
    use RunStatus::{Blocked, Cancelled, Completed, Crashed, Failed, Paused, Pending, Running};
    let any = |status| rows.iter().any(|row| row.status == status);
    let is_told_to_run = batch.directive == Directive::Run;
    let any_starting = rows.iter().any(|row| row.status == Pending && row.has_live_owner);
    let any_unfinished = rows.iter().any(|row| row.open && row.status != Failed);
    let any_failed = rows.iter().any(|row| has_failed(row.status, row.open));
    if (is_told_to_run && batch.has_live_owner) || any(Running) || any_starting {
        Running
    } else if (batch.is_served && any(Pending)) || (batch.has_queue && any(Crashed)) {
        Pending
    } else if any_unfinished && is_told_to_run && batch.is_claimed {
        Crashed
    } else if rows.iter().any(|row| is_blocked(row.status, row.open)) && !any(Paused) {
        Blocked
    } else if any_unfinished {
        Paused
    } else if any_failed && batch.directive != Directive::Cancel {
        Failed
    } else if any_failed || any(Cancelled) {
        Cancelled
    } else {
        Completed
    }
}

/// The status of a batch with blocked rows. Unless the cause would block every row, those that have not
/// started wait only because the batch was stopped.
pub fn of_blocked_batch(is_cause_shared: bool, any_unstarted: bool) -> RunStatus {
    if any_unstarted && !is_cause_shared { RunStatus::Paused } else { RunStatus::Blocked }
}
