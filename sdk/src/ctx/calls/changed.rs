//! The calls that match no saved one: holding them until the body is idle, and acting on what they prove to be.

use std::sync::Arc;
use std::time::Instant;

use callboard_engine::event::{CallSpec, Outcome, Warning};
use callboard_engine::machine::BodyInput;
use callboard_engine::replay::{Change, Comparison, Decision, FreshResult, Saved, Sought};
use callboard_engine::signature::Facet;
use callboard_engine::{Code, NodeId, NodeKind, NodeStatus};

use super::difference::{Blockage, summary};
use super::{Calls, UnsentCall};
use crate::ctx::expectation::Expectation;
use crate::runtime::{BodyRequest, NodeRef, Waiter, Work};

/// How many calls a warning names.
const MOST_NAMED: usize = 10;

pub(super) struct Undecided {
    unsent: UnsentCall,
    waiter: Waiter,
    stale: Option<NodeId>,
    /// How many requests were in the outbox before it.
    after: usize,
}

/// Whether a changed call stops the body.
pub(super) enum BlockState {
    Open,
    /// It will at this time, unless the body makes another saved call.
    Due(Instant),
    /// It does. The reason is taken once, to tell the root.
    Blocked(Option<Box<Blockage>>),
}

impl BlockState {
    pub fn reopen(&mut self) {
        if let Self::Due(_) = self {
            *self = Self::Open;
        }
    }
}

impl Calls {
    pub(super) fn defer(&mut self, unsent: UnsentCall, waiter: Waiter, stale: Option<NodeId>) {
        self.undecided.push(Undecided { unsent, waiter, stale, after: self.outbox.len() });
        self.actor.notify();
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.block_state, BlockState::Blocked(_))
    }

    pub fn take_blockage(&mut self) -> Option<Box<Blockage>> {
        if let BlockState::Blocked(reason) = &mut self.block_state { reason.take() } else { None }
    }

    /// Decides on the calls that wait, if the body is idle. False if there was nothing to do.
    pub fn decide(&mut self) -> bool {
        if self.undecided.is_empty() || self.is_remote_busy || self.is_blocked() || self.holds_result() {
            return false;
        }
        let Some(decisions) = self.compare() else { return false };
        self.block_state = BlockState::Open;
        let (mut requests, mut sent) = (std::mem::take(&mut self.outbox).into_iter(), 0);
        let mut redone = Vec::new();
        for (call, decision) in std::mem::take(&mut self.undecided).into_iter().zip(decisions) {
            self.outbox.extend(requests.by_ref().take(call.after - sent));
            sent = call.after;
            if let Decision::Replace(change, _) = &decision
                && change.saved.settlement.is_some()
                && change.saved.call.kind() != NodeKind::Tool
            {
                let Saved { name, node, .. } = &change.saved;
                redone.push(format!("{name} ({} since {node})", summary(change)));
            }
            if self.scope.is_rehearsal {
                self.rehearse(call, decision)
            } else {
                self.apply_decision(call, decision)
            }
        }
        self.outbox.extend(requests);
        if !redone.is_empty() {
            self.warn(Code::CallsRedone, format!("running afresh: {}", first_few(&redone)));
        }
        true
    }

    fn compare(&mut self) -> Option<Vec<Decision>> {
        let (results, rewrites) = (&self.replay.results, &self.rewrites);
        let fits = self.undecided.iter().map(|call| |saved: &Saved| call.unsent.expects.fit(saved, rewrites));
        let fits: Vec<_> = fits.collect();
        let calls = self.undecided.iter().zip(&fits).map(|(call, fit)| Comparison {
            sought: &call.unsent.sought,
            basis: results.basis(call.waiter.position),
            stale: call.stale,
            fit,
        });
        let compared = self.replay.saved.compare(&calls.collect::<Vec<_>>(), &mut self.scope.redone.lock());
        match (compared, &self.block_state) {
            (Ok(decisions), _) => return Some(decisions),
            (Err(blocked), BlockState::Due(at)) if *at <= Instant::now() => {
                let unsent = &self.undecided[blocked.call].unsent;
                self.block_state =
                    BlockState::Blocked(Some(Box::new(Blockage::new(*blocked, unsent, &self.scope))));
            }
            (Err(_), BlockState::Open) => {
                self.block_state = BlockState::Due(self.notify_after_grace(std::time::Duration::ZERO))
            }
            (Err(_), _) => {}
        }
        None
    }

    fn apply_decision(&mut self, Undecided { unsent, waiter, .. }: Undecided, decision: Decision) {
        match decision {
            Decision::New => self.send(unsent, waiter, None, Vec::new()),
            Decision::Continue(saved) => self.reuse(saved, unsent, waiter),
            Decision::Keep(change) => {
                let signature = unsent.sought.signature.clone();
                self.request(BodyRequest::Input(BodyInput::Keep(change.saved.node, signature)));
                self.mark_as_kept(&change);
                self.reuse(change.saved, unsent, waiter);
            }
            Decision::Replace(change, turns) => {
                let supersedes = std::iter::once(change.saved.node).chain(turns).collect();
                self.send(unsent, waiter, None, supersedes);
            }
        }
    }

    pub(super) fn mark_as_ambiguous(&mut self, saved: &Saved) {
        let message = format!(
            "{:?} may have got the saved result of another call that asks the same; give each its own \
             arguments or prompt",
            saved.name
        );
        self.mark(saved, Warning::new(Code::CallAmbiguous, message));
    }

    /// Marks a saved call that may not be the one that `sought` stands for.
    pub(super) fn mark_if_uncertain(&mut self, saved: &Saved, sought: &Sought) {
        let name = &saved.name;
        if saved.is_guess {
            self.mark_as_ambiguous(saved);
        }
        if sought.is_renamed(saved) {
            let id = &self.scope.id;
            let message = format!(
                "{name:?} is reused on the assumption that {id:?} in it is the run's id; the saved call has an \
                 earlier run's id there"
            );
            self.mark(saved, Warning::new(Code::CallAmbiguous, message));
            // Only a replay can mark it, and none enters an ended child unless that differs.
            if self.scope.is_rehearsal && self.run != NodeId::ROOT {
                self.request(BodyRequest::Differs(self.run, None));
            }
        }
    }

    /// Marks a saved result that may rest on what a call before it did, now that the call has been redone.
    pub(super) fn mark_if_doubtful(
        &mut self,
        saved: &Saved,
        claim: u32,
        expects: &Expectation,
        position: u32,
    ) {
        let Saved { node, name, call, .. } = saved;
        if self.rewrites.has_redone_stage_since(claim) {
            let although = "although a stage before it has been redone";
            if expects.may_hide_its_input() {
                self.warn(Code::ToolReused, format!("the tool {name:?} is not run again, {although}"));
            } else if call.kind() == NodeKind::Prompt {
                self.warn(Code::AnswerReused, format!("the question {node} is not asked again, {although}"));
            }
        }
        let last = self.replay.results.fresh_result(position).filter(|last| last.claim > claim);
        // A tool of the same name is the next round of a loop, and does not rest on the one before.
        let last = last.filter(|last| call.kind() != NodeKind::Tool || last.name != *name);
        let Some(&FreshResult { is_redone_tool, is_retried_tool, .. }) = last else { return };
        let message = format!("{name:?} is not run again, although the tool before it has run afresh");
        if expects.may_read_any_file() && (is_redone_tool || is_retried_tool) {
            self.mark(saved, Warning::new(Code::StageReused, message));
        } else if call.kind() == NodeKind::Tool && is_redone_tool {
            self.mark(saved, Warning::new(Code::ToolReused, message));
        }
    }

    fn mark(&mut self, saved: &Saved, warning: Warning) {
        self.request(match saved.call.kind() {
            NodeKind::Stage => BodyRequest::Flag(NodeRef::of(saved.node), warning),
            _ => BodyRequest::Warn(warning),
        });
    }

    fn mark_as_kept(&mut self, change: &Change) {
        let Saved { node, name, settlement, .. } = &change.saved;
        if !change.is_tolerated() {
            let message =
                format!("the saved result of {name} ({node}) is kept, although {}", summary(change));
            self.mark(&change.saved, Warning::new(Code::CallKept, message));
        } else if change.in_options.contains(&Facet::Model)
            && let Some(Outcome::Answer(answer)) = settlement.as_ref().map(|saved| &saved.outcome)
        {
            let message = format!(
                "stages that now name another model reuse the answers of {}; `callboard fork {} --changed` redoes them",
                answer.model, self.scope.id
            );
            self.warn(Code::ModelChanged, message);
        }
    }

    /// A changed call is never answered: code outside `ctx` would act on a result that is not its own.
    fn rehearse(&mut self, Undecided { unsent, waiter, .. }: Undecided, decision: Decision) {
        match decision {
            Decision::Keep(change) => return self.reuse(change.saved, unsent, waiter),
            Decision::Continue(saved) => return self.reuse(saved, unsent, waiter),
            Decision::Replace(change, _) if change.saved.settlement.is_some() => match &unsent.work {
                Work::Stage(_) => self.request(BodyRequest::Differs(change.saved.node, None)),
                Work::Child(_) if !change.in_call => {
                    self.request(BodyRequest::Differs(change.saved.node, Some(unsent.work.clone())))
                }
                _ => {}
            },
            Decision::Replace(..) | Decision::New => {}
        }
        self.send(unsent, waiter, None, Vec::new());
    }

    /// Tells of the saved results that a body which has completed did not ask for, which now count for nothing.
    pub fn drop_unclaimed(&mut self) {
        let succeeded = |saved: &&Saved| {
            saved.settlement.as_ref().is_some_and(|done| done.outcome.status() == NodeStatus::Completed)
        };
        let unused = self.replay.saved.unclaimed().filter(succeeded);
        let names: Vec<Arc<str>> = unused.map(|saved| saved.name.clone()).collect();
        if !names.is_empty() {
            let message = format!("the workflow no longer needed the saved results of {}", first_few(&names));
            self.warn(Code::ResultsUnused, message);
        }
        let settled = self.replay.saved.unclaimed().filter(|saved| saved.settlement.is_some());
        // A tool has had its effect, whether or not the workflow still asks for it.
        let dropped: Vec<_> = settled
            .filter(|saved| !matches!(saved.call, CallSpec::Tool { .. }))
            .map(|saved| saved.node)
            .collect();
        if !dropped.is_empty() {
            self.request(BodyRequest::Input(BodyInput::Drop(dropped)));
        }
    }

    pub(super) fn warn(&mut self, code: Code, message: String) {
        self.request(BodyRequest::Warn(Warning::new(code, message)));
    }
}

fn first_few<T: std::borrow::Borrow<str>>(items: &[T]) -> String {
    let named = items[..items.len().min(MOST_NAMED)].join(", ");
    match items.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
