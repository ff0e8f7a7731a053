//! Decides everything about a run that has an owner.
//!
//! Each input is turned at once into events, which change the tree, and effects, which wait in a
//! [`Commit`] until those events are saved. Only stopping work, and going on where there is nothing
//! to save, happen without waiting.

mod commit;
mod control;
mod delegation;
mod inquiry;
mod masking;
mod parking;
mod revising;
mod sandbox;
mod slots;
mod spending;
mod work;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

pub use commit::{Attempt, Commit, Effect, Summary};
pub use delegation::SubagentCall;
pub(crate) use revising::REPLACED;
pub use slots::ConcurrencyLimit;
use slots::Slots;
pub use work::{CallPolicy, Report};

use crate::ending::Ending;
use crate::event::{Call, Event, Outcome, RunOptions, Warning};
use crate::mailbox::Queue;
use crate::mask::Mask;
use crate::revision::OnChange;
use crate::tree::Tree;
use crate::{Code, Digest, Error, NodeId, NodeMap, NodeStatus, Phase, limits};

/// Why a run lets its work in flight finish and starts no more.
#[derive(Clone, Debug)]
pub enum WindDown {
    /// It cannot go on until this is put right.
    Block(Error),
    /// Another process will carry it on.
    HandOver,
    /// The same, but its calls in flight have had their time.
    CutOff,
    /// Only if it has been waiting for a person, and for nothing else, since this was last asked.
    IfIdle,
}

/// The tree of an owned run, with all that is not worth saving: who waits for what.
#[derive(Debug)]
pub struct RunMachine {
    tree: Tree,
    now: u64,
    slots: Slots,
    /// The unsettled nodes that a body has asked for since the run was claimed.
    asked: NodeMap<CallPolicy>,
    /// The members of each fail-fast group that has not failed.
    groups: HashMap<(NodeId, u32), HashSet<NodeId>>,
    /// Outcomes that a pause keeps from their bodies.
    withheld: Vec<NodeId>,
    warned: HashSet<Warning>,
    winding_down: Option<WindDown>,
    /// When a run whose time is up stops waiting for its calls in flight.
    cut_off_at: Option<u64>,
    /// How the run stood when it was last found idle.
    idle_mark: Option<(u64, usize)>,
    retry_unknown: bool,
    /// Whether the run is a row of a batch.
    pub is_row: bool,
    /// The credentials of the owner's process.
    pub mask: Mask,
    draft: Commit,
    /// Events that are not worth a commit, and go with the next.
    deferred: Vec<Event>,
    sealed: VecDeque<(Commit, Summary)>,
    immediate: Vec<Effect>,
}

impl RunMachine {
    /// Takes up a run that has no live owner.
    pub fn new(tree: Tree, now: u64) -> Self {
        let mut machine = Self {
            now: tree.now,
            warned: tree.warnings.iter().cloned().collect(),
            tree,
            slots: Slots::default(),
            asked: NodeMap::default(),
            groups: HashMap::new(),
            withheld: Vec::new(),
            winding_down: None,
            cut_off_at: None,
            idle_mark: None,
            retry_unknown: false,
            is_row: false,
            mask: Mask::default(),
            draft: Commit::default(),
            deferred: Vec::new(),
            sealed: VecDeque::new(),
            immediate: Vec::new(),
        };
        // Dated by the dead owner's last event, so that the time since then is not counted as work.
        if machine.tree.owner.is_some() {
            machine.record(Event::Released { crashed: true });
        }
        machine.now = now;
        machine
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Sets the time of the inputs that follow. Call it before each one.
    pub fn at(&mut self, now: u64) -> &mut Self {
        if self.draft.weight > limits::FRAME_BYTES {
            self.sealed.push_back((std::mem::take(&mut self.draft), Summary::of(&self.tree)));
        }
        self.now = now;
        self
    }

    /// Saves the time, which also shows whether the run is still ours.
    pub fn mark_time(&mut self) {
        if self.is_owned() {
            self.apply(Event::Clock(self.now));
        }
    }

    /// Makes `owner` the run's owner, unless the run has crashed too often without getting anywhere.
    pub fn claim(&mut self, owner: &str) {
        if self.tree.crashes_without_progress <= limits::TAKEOVERS_WITHOUT_PROGRESS {
            self.record(Event::Claimed { owner: owner.to_owned() });
            return self.warn_of_masked_inputs();
        }
        let message = format!(
            "the run crashed after each of {} takeovers, saving nothing",
            limits::TAKEOVERS_WITHOUT_PROGRESS
        );
        let error = Error::new(Code::TooManyCrashes, message)
            .with_help("find what kills its process, such as running out of memory, then resume it");
        self.record(Event::Ended(Arc::new(Ending::blocked(error))));
    }

    /// A person's resume: takes back a resumable ending and the failures behind it. With `retry_unknown`, `once` tools
    /// that were cut off run again too.
    pub fn reopen(&mut self, retry_unknown: bool, on_change: OnChange) {
        self.retry_unknown = retry_unknown;
        let mut nodes = if self.tree.ending.is_some() { self.tree.worth_retrying() } else { Vec::new() };
        if retry_unknown {
            let unknown = self.tree.nodes().filter(|(_, node)| {
                matches!(&node.outcome, Some(Outcome::Failed(error)) if error.is(Code::OutcomeUnknown))
                    && self
                        .tree
                        .get(node.run)
                        .is_none_or(|child| !child.is_settled() || nodes.contains(&node.run))
            });
            let unknown: Vec<_> = unknown.map(|(id, _)| id).collect();
            nodes.extend(unknown);
            nodes.sort();
            nodes.dedup();
        }
        self.note_resume(on_change, !nodes.is_empty());
        if self.tree.ending.is_some() || !nodes.is_empty() {
            self.record(Event::Reopened(nodes));
        }
    }

    pub fn configure(&mut self, options: RunOptions) {
        if options != self.tree.launch.options {
            self.record(Event::Configured(Box::new(options)));
        }
    }

    pub fn move_to(&mut self, cwd: &Path) {
        if cwd != self.tree.launch.cwd {
            self.record(Event::Moved(cwd.to_owned()));
        }
    }

    /// Notes the version of the code with which the run goes on.
    pub fn adopt_code(&mut self, code: Digest) {
        if self.tree.code != Some(code) {
            self.record(Event::Versioned(code));
        }
    }

    /// Records `warning`, unless the run already has it.
    pub fn warn(&mut self, warning: Warning) {
        let warning = self.mask.masked(warning);
        if self.is_owned() && self.warned.insert(warning.clone()) {
            self.record(Event::Warned(warning));
        }
    }

    /// Records `warning` on the run, and on the stage whose result it casts doubt on.
    pub fn flag(&mut self, node: NodeId, warning: Warning) {
        let warning = self.mask.masked(warning);
        let stage = self.tree[self.tree.conversation_of(node)].stage.as_ref();
        if self.is_owned() && stage.is_some_and(|stage| !stage.warnings.contains(&warning)) {
            self.record(Event::Flagged { node, warning: warning.clone() });
            self.warn(warning);
        }
    }

    /// Notes what a stage has turned to, for its timeline.
    pub fn enter(&mut self, attempt: Attempt, phase: Phase) {
        if self.is_running(attempt) {
            self.tree.shift(attempt.node, Some(phase), self.now);
            self.deferred.push(Event::Entered { node: attempt.node, phase, at: self.now });
        }
    }

    pub fn wind_down(&mut self, reason: WindDown) {
        match reason {
            WindDown::CutOff => self.release(),
            WindDown::IfIdle => self.park_if_idle(),
            reason => _ = self.winding_down.get_or_insert(reason),
        }
    }

    /// Lets go of the run at once, cutting off its calls in flight.
    pub fn release(&mut self) {
        if self.is_owned() {
            self.immediate.extend(self.asked.drain().map(|(node, _)| Effect::Abort(node)));
            self.record(Event::Released { crashed: false });
        }
    }

    /// The run's bodies have crashed, but its owner has not. This is a takeover by the same owner: calls
    /// in flight are cut off, pauses stay, and nothing starts until a new body asks for it.
    pub fn restart(&mut self) {
        let Some(owner) = self.tree.owner.clone() else { return };
        self.immediate.extend(self.asked.drain().map(|(node, _)| Effect::Abort(node)));
        (self.slots, self.groups, self.withheld, self.retry_unknown) = Default::default();
        self.record(Event::Released { crashed: true });
        self.claim(&owner);
    }

    pub fn is_owned(&self) -> bool {
        self.tree.owner.is_some()
    }

    /// Whether nothing has stopped `attempt` since it started.
    pub fn is_running(&self, attempt: Attempt) -> bool {
        let node = &self.tree[attempt.node];
        node.status == NodeStatus::Running && node.attempts == attempt.number
    }

    /// The effects that wait for no commit.
    pub fn take_immediate(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.immediate)
    }

    /// Starts whatever may start, and gives the next commit. Ask again once that one is saved.
    pub fn take_commit(&mut self) -> Option<(Commit, Summary)> {
        if let Some(sealed) = self.sealed.pop_front() {
            return Some(sealed);
        }
        if self.is_owned() {
            self.start_waiting();
            self.finish_winding_down();
        }
        if !self.draft.events.is_empty() || !self.draft.pages.is_empty() {
            self.draft.events.append(&mut self.deferred);
        }
        let draft = std::mem::take(&mut self.draft);
        let is_empty = draft.events.is_empty() && draft.pages.is_empty() && draft.effects.is_empty();
        (!is_empty).then(|| (draft, Summary::of(&self.tree)))
    }

    fn finish_winding_down(&mut self) {
        if self.tree.working > 0 {
            return;
        }
        match self.winding_down.take() {
            Some(WindDown::Block(error)) => self.end_midway(error),
            Some(_) => self.release(),
            None => {}
        }
    }

    /// Ends the run with its calls open. A row that its own budget stops has failed: the batch has nothing to wait for.
    fn end_midway(&mut self, error: Error) {
        let has_failed = self.is_row && crate::budget::is_own_limit(&error);
        self.end(if has_failed { Ending::failed(error) } else { Ending::blocked(error) });
    }

    fn end(&mut self, ending: Ending) {
        self.record(Event::Ended(Arc::new(ending)));
        self.draft.effects.push(Effect::Notify);
        self.release();
    }

    fn record(&mut self, mut event: Event) {
        self.mask(&mut event);
        self.sync_clock();
        self.apply(event);
    }

    fn sync_clock(&mut self) {
        if self.now != self.tree.now {
            self.apply(Event::Clock(self.now));
        }
    }

    fn apply(&mut self, event: Event) {
        if let Err(error) = self.tree.apply(&event) {
            // Saving it would damage the journal. The run crashes instead, and can be resumed.
            panic!("the machine made an impossible event: {error}");
        }
        self.keep(event);
    }

    fn keep(&mut self, event: Event) {
        if let Event::Queued { node, message } = &event
            && message.queue == Queue::Steer
        {
            self.draft.effects.push(Effect::Alert(*node));
        }
        self.draft.needs_flush |= match &event {
            Event::Clock(_) | Event::Added(_) | Event::Prompted { .. } | Event::Waiting(_) => false,
            Event::Signed { .. } | Event::Arguments { .. } | Event::FileRead { .. } => false,
            Event::Output { .. } | Event::Told { .. } | Event::ReturnedBy { .. } => false,
            Event::Started(node) => {
                matches!(self.tree[*node].call, Call::Tool { once: true, .. } | Call::Prompt(_))
            }
            _ => true,
        };
        self.draft.weight += event.weight();
        self.draft.events.append(&mut self.deferred);
        self.draft.events.push(event);
    }
}
