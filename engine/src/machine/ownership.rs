//! Taking a run up and letting it go: claims, resumes, winding down and parking.

use std::sync::Arc;

use super::{Effect, RunMachine};
use crate::ending::Ending;
use crate::event::{Event, Outcome, RunOptions};
use crate::revision::OnChange;
use crate::{Code, Error, HasCode, NodeId, NodeKind, NodeStatus, Raise, budget, limits};

/// Why a run lets its calls in flight finish and starts no more.
#[derive(Debug)]
pub(super) enum WindDown {
    /// It cannot go on until this is put right.
    Block(Error),
    /// Another process will carry it on.
    HandOver,
}

impl RunMachine {
    /// Makes `owner` the run's owner, unless the run has crashed too often without getting anywhere.
    pub(super) fn claim(&mut self, owner: String) {
        let most = limits::TAKEOVERS_WITHOUT_PROGRESS;
        if self.tree.crashes_without_progress <= most {
            self.record(Event::Claimed { owner });
            return self.warn_of_masked_inputs();
        }
        let message = format!("the run crashed after each of {most} takeovers, saving nothing");
        let error = Error::new(Code::TooManyCrashes, message)
            .with_help("find what kills its process, such as running out of memory, then resume it");
        self.decline(error);
    }

    pub(super) fn decline(&mut self, error: Error) {
        self.record(Event::Ended(Arc::new(Ending::blocked(error))));
    }

    /// Takes back a resumable ending, and the failures that led to it.
    pub(super) fn reopen(&mut self, retry_unknown: bool, on_change: OnChange) {
        self.retry_unknown = retry_unknown;
        let tree = &self.tree;
        let mut nodes = if tree.ending.is_some() { tree.worth_retrying() } else { Vec::new() };
        if retry_unknown {
            let unknown = tree.nodes().filter(|(_, node)| {
                matches!(&node.outcome, Some(Outcome::Failed(error)) if error.is(Code::OutcomeUnknown))
                    && tree.get(node.run).is_none_or(|child| !child.is_settled() || nodes.contains(&node.run))
            });
            let unknown: Vec<_> = unknown.map(|(id, _)| id).collect();
            nodes.extend(unknown);
            nodes.sort();
            nodes.dedup();
        }
        // Replay lets a changed call run only if a person has resumed the run.
        if tree.nodes().len() > 0 {
            self.record(Event::Resumed { on_change, retries: !nodes.is_empty() });
        }
        if self.tree.ending.is_some() || !nodes.is_empty() {
            self.record(Event::Reopened(nodes));
        }
    }

    pub(super) fn configure(&mut self, options: Box<RunOptions>) {
        if *options != self.tree.launch.options {
            self.record(Event::Configured(options));
        }
    }

    pub(super) fn release(&mut self) {
        if self.is_owned() {
            self.immediate.extend(self.awaited.drain().map(|(node, _)| Effect::Abort(node)));
            self.record(Event::Released { crashed: false });
        }
    }

    /// A takeover by the same owner: calls in flight are cut off, pauses stay, and nothing starts until a new body
    /// waits for it.
    pub(super) fn restart(&mut self) {
        let Some(owner) = self.tree.owner.clone() else { return };
        self.immediate.extend(self.awaited.drain().map(|(node, _)| Effect::Abort(node)));
        (self.slots, self.groups, self.withheld, self.retry_unknown) = Default::default();
        self.record(Event::Released { crashed: true });
        self.claim(owner);
    }

    pub(super) fn wind_down(&mut self, reason: WindDown) {
        let reason = match reason {
            WindDown::Block(error) => WindDown::Block(self.add_help(error)),
            other => other,
        };
        self.winding_down.get_or_insert(reason);
    }

    pub(super) fn finish_winding_down(&mut self) {
        if self.tree.working == 0 && self.is_winding_down() {
            self.cut_off();
        }
    }

    /// Ends the winding down, whatever is still in flight.
    pub(super) fn cut_off(&mut self) {
        match self.winding_down.take() {
            // A batch waits for its blocked rows, but no resume of the batch can raise a row's own budget.
            Some(WindDown::Block(error)) if self.environment.is_row && budget::is_own_limit(&error) => {
                self.end(Ending::failed(error));
            }
            Some(WindDown::Block(error)) => self.end(Ending::blocked(error)),
            _ => self.release(),
        }
    }

    pub(super) fn end(&mut self, ending: Ending) {
        self.record(Event::Ended(Arc::new(ending)));
        self.draft.effects.push(Effect::Notify);
        self.release();
    }

    /// Parks the run if it only waits for an answer or a resume, as it did when this was last called.
    /// Looking twice gives its body the time in between to make another call.
    pub(super) fn park_if_idle(&mut self) {
        let idle_at = self.only_waits().then_some((self.tree.now, self.awaited.len()));
        if std::mem::replace(&mut self.idle_at, idle_at) == idle_at && idle_at.is_some() {
            self.release();
            self.record(Event::Parked);
        }
    }

    fn only_waits(&self) -> bool {
        if self.tree.working > 0 || self.winding_down.is_some() {
            return false;
        }
        let waits = |id: NodeId| {
            matches!(self.tree[id].status, NodeStatus::AwaitingInput | NodeStatus::Paused)
                || self.tree.is_held(id)
        };
        // A child run waits if it has calls of its own, which are judged like any other.
        let waits_within = |id: NodeId| {
            self.tree[id].call.kind() == NodeKind::Workflow && !self.tree.open_nodes(id).is_empty()
        };
        // Only what the body waits for counts: until it has replayed that far, it has work to do.
        let awaited = || self.awaited.keys().copied();
        self.tree.held || (awaited().any(waits) && awaited().all(|id| waits(id) || waits_within(id)))
    }
}
