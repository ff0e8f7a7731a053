//! The body's side of its calls: matching them with saved ones, and keeping track of those still out.

mod changed;
mod difference;
mod inputs;
mod pace;
mod wakes;

use std::sync::Arc;
use std::task::{Context, Waker};

use callboard_engine::ending::{BodyEnd, CallSummary};
use callboard_engine::event::{CallSpec, NewNode, Outcome};
use callboard_engine::machine::{BodyInput, CallPolicy, ConcurrencyLimit, Notes};
use callboard_engine::readings::Readings;
use callboard_engine::replay::{Replay, Saved, SavedMatch, Settlement, Sought, Timing};
use callboard_engine::{CallKey, Code, Digest, Error, HasCode, NodeId, Raise, Result};
use changed::{BlockState, Undecided};
pub use difference::{Blockage, too_costly};
use futures::FutureExt;
use futures::channel::oneshot;
use inputs::InputChecks;
use pace::CallPace;
pub(crate) use wakes::BodyWaker;
use wakes::Wakes;

use super::RunPlace;
use super::expectation::Expectation;
use super::protocol::{CallRole, Waiter};
use crate::actor_waker::ActorWaker;
use crate::files::rewrites::Rewrites;
use crate::runtime::{Asked, BodyRequest, NodeRef, Target, Work};
use crate::scope::Runtime;

/// A call on its way to the root.
pub(super) struct UnsentCall {
    pub sought: Sought,
    pub expects: Expectation,
    pub policy: CallPolicy,
    pub work: Work,
    /// Learns the node's id, or holds it already if the node was declared earlier.
    pub node: Option<NodeRef>,
    pub declared: bool,
}

/// A call that has been made.
pub(super) struct Pending {
    receiver: oneshot::Receiver<Settlement>,
    /// The address of the [`BodyWaker`], and the waker to register in its place.
    wakers: (usize, Waker),
    /// Whether it is known already that its result is saved.
    pub is_replayed: bool,
}

pub struct Calls {
    pub replay: Replay<Waiter>,
    scope: Arc<dyn Runtime>,
    run: NodeId,
    /// The limit on stages that have none of their own.
    pub limit: ConcurrencyLimit,
    groups: u32,
    outbox: Vec<BodyRequest>,
    /// The calls that matched nothing, and wait until the body is idle.
    undecided: Vec<Undecided>,
    block_state: BlockState,
    pace: CallPace,
    pub wakes: Wakes,
    /// The address of the [`BodyWaker`]. A reference to it would count as a wait.
    body_waker: usize,
    inputs: InputChecks,
    pub(super) rewrites: Rewrites,
    /// What the body has read of the clock and of random values since its last call, by the result before it.
    pub(super) unsaved_readings: Vec<(NodeId, Readings)>,
    actor: Arc<ActorWaker>,
    call_count: u32,
    outstanding: u32,
    tool_failure: Option<(u32, Error)>,
    pub exit: Option<BodyEnd>,
    pub closed: bool,
    /// Set while a body in another process makes a call, as it may not have seen every result sent.
    pub remote_position: Option<u32>,
    pub is_remote_busy: bool,
    /// Whether the body is in another process, which counts its wakes.
    pub is_remote: bool,
}

impl UnsentCall {
    pub fn new(sought: Sought, expects: Expectation, work: Work) -> Self {
        Self { sought, expects, policy: CallPolicy::default(), work, node: None, declared: false }
    }
}

impl Pending {
    pub async fn settlement(self) -> Result<Settlement> {
        let Self { mut receiver, wakers: (body_waker, plain), .. } = self;
        let result = std::future::poll_fn(|context| {
            let waker = if context.waker().data().addr() == body_waker { &plain } else { context.waker() };
            receiver.poll_unpin(&mut Context::from_waker(waker))
        });
        result.await.map_err(|_| Outcome::Cancelled.into_error())
    }
}

impl Calls {
    pub fn new(
        scope: Arc<dyn Runtime>,
        place: &RunPlace,
        mut replay: Replay<Waiter>,
        concurrency: u32,
        actor: Arc<ActorWaker>,
        body_waker: &Arc<BodyWaker>,
    ) -> Self {
        if scope.is_rehearsal {
            replay.saved.rehearse();
        } else {
            replay.saved.inherit(place.effects.clone());
        }
        let inputs = InputChecks::new(place, &mut replay, &scope);
        Self {
            replay,
            scope,
            run: place.run,
            limit: ConcurrencyLimit { number: 0, width: concurrency },
            groups: 0,
            outbox: Vec::new(),
            undecided: Vec::new(),
            block_state: BlockState::Open,
            pace: CallPace::InStep,
            wakes: Wakes::default(),
            body_waker: Waker::from(body_waker.clone()).data().addr(),
            inputs,
            rewrites: place.rewrites.clone(),
            unsaved_readings: Vec::new(),
            actor,
            call_count: 0,
            outstanding: 0,
            tool_failure: None,
            exit: None,
            closed: false,
            remote_position: None,
            is_remote_busy: false,
            is_remote: false,
        }
    }

    /// Refuses calls once the body has exited or the run has ended.
    pub fn check_open(&self) -> Result<()> {
        if self.exit.is_some() {
            return Err(super::exit::exited());
        }
        if self.closed {
            return Err(Error::new(Code::AdmissionClosed, "the run has ended, so admission is closed")
                .with_help("await every call before the workflow returns"));
        }
        Ok(())
    }

    /// How many results the body has been handed.
    pub fn position(&self) -> u32 {
        self.remote_position.unwrap_or(self.replay.results.position())
    }

    /// A number that no other limit or fail-fast group of this run has.
    pub fn new_group(&mut self) -> u32 {
        self.groups += 1;
        self.groups
    }

    pub fn request(&mut self, request: BodyRequest) {
        if !self.closed {
            self.outbox.push(request);
            self.actor.notify();
        }
    }

    /// Makes the run's actor look again at what it may do.
    pub fn wake_actor(&self) {
        self.actor.notify();
    }

    /// Adds a stage that has no prompt yet.
    pub(super) fn declare(&mut self, sought: Sought, node: NodeRef) {
        let new = self.new_node(sought.identity, sought.name, sought.call, self.position());
        self.request(BodyRequest::Declare(new, node));
    }

    /// Its ordinal is given when it leaves the outbox, as ordinals follow the order of nodes.
    fn new_node(&self, identity: Digest, name: Arc<str>, call: CallSpec, position: u32) -> NewNode {
        let (key, results_seen) =
            (CallKey { identity, ordinal: 0 }, self.replay.results.basis(position).seen);
        NewNode { run: self.run, key, name, call, results_seen }
    }

    /// Counts as work something that adds no call of its own.
    pub(super) fn note_work(&mut self) {
        self.call_count += 1;
    }

    pub(super) fn submit(&mut self, mut unsent: UnsentCall) -> Pending {
        // A changed call is found by its name, which is saved masked.
        self.scope.secrets().apply(&mut unsent.sought.name);
        let kind = match unsent.sought.call {
            CallSpec::Tool { returns_failure, .. } => CallRole::Tool { returns_failure },
            CallSpec::Prompt(_) => CallRole::Question,
            _ => CallRole::Work,
        };
        let (sender, receiver) = oneshot::channel();
        self.call_count += 1;
        self.outstanding += u32::from(kind != CallRole::Question);
        self.save_readings();
        let position = self.position();
        let waiter = Waiter { sender, number: self.call_count, position, kind };
        let timing = self.timing(position);
        let UnsentCall { sought, expects, declared, work, .. } = &unsent;
        let fit = |saved: &Saved| expects.fit(saved, &self.rewrites);
        let (lineage, last) =
            (|| self.replay.results.lineage(position), self.replay.results.fresh_result(position));
        let found = if *declared {
            SavedMatch::Nothing
        } else {
            self.replay.saved.find(sought, (lineage, last, timing.is_out_of_step), fit)
        };
        // Two stages that ask the same may swap answers, unless their tools are closures of their branches.
        if !matches!(work, Work::Stage(work) if !work.has_custom_tools()) {
            let own = if let SavedMatch::Same(saved) | SavedMatch::Reinstated(saved) = &found {
                Some(saved)
            } else {
                None
            };
            if let Some(contested) = self.replay.saved.contested_by(sought, timing, own) {
                self.mark_as_ambiguous(&contested);
            }
        }
        let may_have_changed =
            self.replay.saved.has_unclaimed() || self.replay.saved.moved_effect(sought).is_some();
        if let SavedMatch::Reinstated(saved) = &found {
            self.scope.count_reinstated(saved.stages);
            self.request(BodyRequest::Input(BodyInput::Reinstate(saved.node)));
        }
        let mut is_replayed = false;
        match found {
            SavedMatch::Same(saved) | SavedMatch::Reinstated(saved) => {
                is_replayed = saved.settlement.is_some();
                self.block_state.reopen();
                self.reuse(saved, unsent, waiter);
            }
            SavedMatch::Stale(node) => self.defer(unsent, waiter, Some(node)),
            SavedMatch::Nothing if !declared && may_have_changed => {
                self.defer(unsent, waiter, None);
            }
            SavedMatch::Nothing => self.send(unsent, waiter, None, Vec::new()),
        }
        Pending { receiver, wakers: (self.body_waker, Waker::from(self.actor.clone())), is_replayed }
    }

    fn timing(&mut self, position: u32) -> Timing {
        let (wake, began_at) = self.wakes.before_call(position).unzip();
        let results = &self.replay.results;
        Timing {
            position,
            wake,
            basis: results.basis(position),
            least_results_seen: results.least_results_seen(began_at.unwrap_or(position)),
            is_out_of_step: wake.is_some() && matches!(self.pace, CallPace::Free),
        }
    }

    /// Saves the times and random values that the body has read. Only a call or a child's success does this, so
    /// a body that failed because of the time reads the clock again on a resume.
    pub fn save_readings(&mut self) {
        let readings = self.unsaved_readings.drain(..);
        self.outbox.extend(
            readings.map(|(after, readings)| BodyRequest::Input(BodyInput::Observe(after, readings))),
        );
    }

    /// Gives a call the result of `saved`, or else its node.
    fn reuse(&mut self, mut saved: Saved, unsent: UnsentCall, waiter: Waiter) {
        unsent.node.iter().for_each(|node| node.set(saved.node));
        self.mark_if_uncertain(&saved, &unsent.sought);
        let Some(settlement) = saved.settlement.take() else {
            return self.send(unsent, waiter, Some(saved.node), Vec::new());
        };
        self.reach(&unsent.sought.name, &[saved.node]);
        self.mark_if_doubtful(&saved, settlement.claim, &unsent.expects, waiter.position);
        if self.scope.is_rehearsal {
            self.request(BodyRequest::Replayed(saved.node, unsent.work));
        }
        self.replay.results.offer(waiter, settlement);
        self.actor.notify();
    }

    /// Asks the root to run a call: on the `saved` node, or on a new one that `supersedes` others.
    fn send(
        &mut self,
        mut unsent: UnsentCall,
        waiter: Waiter,
        saved: Option<NodeId>,
        supersedes: Vec<NodeId>,
    ) {
        if saved.is_none() {
            self.warn_if_rounds_share_an_input(&unsent.sought, waiter.position);
        }
        let mut files = Vec::new();
        if let Work::Stage(work) = &unsent.work {
            let node = unsent.node.get_or_insert_default();
            files.extend(work.reads.iter().map(|path| BodyRequest::file_read(Some(node.clone()), path)));
        }
        let former =
            self.reach(&unsent.sought.name, if saved.is_some() { saved.as_slice() } else { &supersedes });
        self.watch_inputs(&mut unsent, waiter.position, former);
        let UnsentCall { sought, expects, policy, work, node, declared } = unsent;
        let (Sought { name, call, identity, signature, .. }, position) = (sought, waiter.position);
        let arguments = expects.shown_arguments(&self.scope).filter(|_| saved.is_none());
        let output = if let Work::Stage(work) = &work { work.output.as_deref() } else { None };
        let output = output.map(|path| self.scope.output_hash(path));
        // The key of a new tool, question or child run is its whole signature, so it needs no notes.
        let is_plain = !matches!(work, Work::Stage(_)) && saved.is_none() && arguments.is_none();
        let notes = (!is_plain || !supersedes.is_empty())
            .then(|| Box::new(Notes { signature, arguments, output, supersedes }));
        let target = if declared || saved.is_some() {
            let node = node.unwrap_or_default();
            saved.into_iter().for_each(|saved| node.set(saved));
            Target::Known { node, results_seen: self.replay.results.basis(position).seen, call }
        } else {
            Target::New(self.new_node(identity, name, call, position), node)
        };
        self.request(BodyRequest::Call(target, policy, Asked { work, waiter }, notes));
        files.into_iter().for_each(|file| self.request(file));
    }

    pub fn can_release(&mut self) -> bool {
        !self.closed
            && self.replay.results.can_release(!self.is_remote_busy)
            && !self.is_rehearsed()
            && !self.holds_result()
    }

    /// Whether a rehearsal has seen all of the root's calls. Its body then gets no further result to act on.
    pub fn is_rehearsed(&self) -> bool {
        self.scope.is_rehearsal && self.run == NodeId::ROOT && !self.replay.saved.has_unclaimed()
    }

    /// Hands the body its next result, if it may have one now.
    pub fn release_one(&mut self) -> bool {
        if self.is_rehearsed() || self.holds_result() {
            return false;
        }
        let Some((waiter, settlement)) =
            self.replay.results.release(!self.is_remote_busy, |waiter| waiter.position)
        else {
            return false;
        };
        let position = self.replay.results.position();
        let fresh = self.replay.results.fresh_result(position);
        if fresh.is_some_and(|fresh| !settlement.replayed || fresh.is_redone_tool || fresh.is_retried_tool) {
            self.note_rerun(&settlement);
        }
        if settlement.replayed && matches!(waiter.kind, CallRole::Tool { .. }) {
            self.inputs.after_saved_tool = Some(position);
        }
        self.outstanding -= u32::from(waiter.kind != CallRole::Question);
        if let (CallRole::Tool { returns_failure }, Outcome::Failed(error)) =
            (waiter.kind, &settlement.outcome)
            && (!returns_failure || error.is(Code::ToolAborted))
            && self.tool_failure.as_ref().is_none_or(|(earliest, _)| waiter.number < *earliest)
        {
            self.tool_failure = Some((waiter.number, error.clone()));
        }
        if self.replay.saved.has_unclaimed() {
            self.rewrites.note_work(&settlement);
        }
        // The body may have stopped waiting, as the loser of a race has.
        let _ = waiter.sender.send(settlement);
        true
    }

    /// Whether a body that has returned has nothing left to wait for.
    pub fn is_drained(&self) -> bool {
        self.outstanding == 0 || self.tool_failure.is_some()
    }

    /// What the root should hear now. Nothing starts while a replay may yet come to a changed call.
    pub fn take_requests(&mut self, is_idle: bool) -> Vec<BodyRequest> {
        let is_replaying = !self.undecided.is_empty()
            || (!is_idle && (self.replay.saved.has_unclaimed() || self.inputs.is_waiting()));
        if is_replaying && !self.closed {
            return Vec::new();
        }
        if !self.closed && is_idle {
            self.check_inputs();
        }
        if !self.closed && !self.scope.is_rehearsal && self.replay.saved.catch_up() {
            self.outbox.push(BodyRequest::CaughtUp);
        }
        for request in &mut self.outbox {
            if let BodyRequest::Call(Target::New(new, _), ..) | BodyRequest::Declare(new, _) = request {
                new.key.ordinal = self.replay.saved.next_ordinal(new.key.identity);
            }
        }
        std::mem::take(&mut self.outbox)
    }

    /// Tells the root that the body's process has died, and drops all other requests.
    pub fn crash(&mut self, cause: Error) {
        self.request(BodyRequest::Crash(cause));
        self.outbox.retain(|request| matches!(request, BodyRequest::Crash(_)));
        (self.undecided, self.block_state, self.is_remote_busy) = (Vec::new(), BlockState::Open, false);
    }

    /// Refuses further calls. Drop the result after unlocking, as dropping a waiter can run the body's code.
    pub fn abandon(&mut self) -> impl Sized + use<> {
        self.closed = true;
        (std::mem::take(&mut self.outbox), std::mem::take(&mut self.undecided), self.replay.results.abandon())
    }

    pub fn summary(&self) -> CallSummary {
        let tool_failure = self.tool_failure.as_ref().map(|(_, error)| error.clone());
        CallSummary { made_calls: self.call_count > 0, tool_failure }
    }
}
