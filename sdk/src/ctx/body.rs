//! Runs a workflow's body.
//!
//! It polls the body itself, so that it knows when the body is idle: results go in one at a time, each
//! after the body has done all that it can with the one before. That makes a replay take the same path.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use callboard_engine::ending::{BodyEnd, Ending};
use callboard_engine::replay::{Replay, Settlement};
use callboard_engine::{Json, Result, RunStatus};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::calls::{Blockage, BodyWaker, Calls};
use super::protocol::BodyRequest;
use super::{Ctx, RunPlace, Workflow};
use crate::actor_waker::ActorWaker;
use crate::panics::panicked;
use crate::runtime::Waiter;
use crate::scope::Runtime;

/// How much a body may do before others get a turn.
const STEPS_AT_ONCE: usize = 4096;

/// The results that have come since the last message. With none, it only says to look again.
pub type Results = Vec<(Waiter, Settlement)>;

/// A workflow's body, with the calls that it has made.
pub struct Body {
    workflow: Workflow,
    ctx: Ctx,
    actor: Arc<ActorWaker>,
    waker: Arc<BodyWaker>,
    /// How many results the body had when it last waited for nothing outside `ctx`.
    waits_began_at: u32,
    /// Whether it has done all that it could, so that only a result or a wait outside `ctx` leads it on.
    is_at_rest: bool,
    future: Option<BoxFuture<'static, Result<Json>>>,
    end: Option<BodyEnd>,
}

impl Body {
    /// The body of `workflow` at `place`, to be given the saved results in `replay`.
    pub fn new(
        scope: Arc<dyn Runtime>,
        (workflow, mut place): (Workflow, RunPlace),
        replay: Replay<Waiter>,
    ) -> Self {
        let actor = Arc::new(ActorWaker {
            wake_actor: OnceLock::new(),
            is_notified: true.into(),
            body_is_awake: true.into(),
        });
        let asked = place.inputs.member("max_concurrency").and_then(|value| value.decode::<f64>().ok());
        let concurrency = asked.filter(|&asked| asked >= 1.0).map_or(scope.default_concurrency, |n| n as u32);
        let waker = BodyWaker::new(Waker::from(actor.clone()));
        let calls = Calls::new(scope.clone(), &place, replay, concurrency, actor.clone(), &waker);
        let inputs = place.inputs.clone();
        let worktree = workflow.apply_to(&mut place);
        let ctx = Ctx::new(scope, place, calls);
        // Tokio's budget would make a body that has work to do look idle.
        let future = Some(tokio::task::unconstrained(workflow.start(ctx.clone(), inputs, worktree)).boxed());
        Self { workflow, ctx, actor, waker, waits_began_at: 0, is_at_rest: false, future, end: None }
    }

    /// Says how to get [`Self::advance`] called again.
    pub fn on_wake(&self, wake: impl Fn() + Send + Sync + 'static) {
        self.actor.wake_actor.get_or_init(|| Box::new(wake));
    }

    /// Takes in `results`, runs the body as far as it can go, and has `send` pass on what it asks for.
    pub fn advance(
        &mut self,
        results: Results,
        send: impl FnOnce(Vec<BodyRequest>),
    ) -> Option<Box<Blockage>> {
        self.actor.is_notified.store(true, SeqCst);
        let mut calls = self.ctx.calls();
        if calls.closed {
            return None;
        }
        for (waiter, settlement) in results {
            calls.replay.results.offer(waiter, settlement);
        }
        drop(calls);
        let at_rest = (0..STEPS_AT_ONCE).any(|_| !self.step());
        let mut calls = self.ctx.calls();
        let has_ended = match &self.end {
            Some(BodyEnd::Returned(_)) => at_rest && calls.is_drained(),
            other => other.is_some(),
        };
        let end = calls.exit.clone().or_else(|| self.end.take_if(|_| has_ended));
        if let Some(end) = end.filter(|_| !calls.is_blocked()) {
            finish(&mut calls, end, &self.workflow, self.ctx.place());
        }
        let blockage = calls.take_blockage();
        self.is_at_rest = at_rest && !calls.is_remote;
        if self.is_at_rest {
            // Any further call before the next result follows a timer, a file or another task.
            let position = calls.position();
            calls.wakes.note(position, self.waits_began_at);
        }
        let is_idle = at_rest && !calls.is_remote_busy && !calls.holds_result();
        if is_idle && self.ctx.scope().is_rehearsal {
            let request = if calls.is_rehearsed() { BodyRequest::CaughtUp } else { BodyRequest::Idle };
            calls.request(request);
        }
        let requests = calls.take_requests(is_idle);
        if !requests.is_empty() {
            send(requests);
        }
        // Whoever touched the calls or woke the body just now found `is_notified` set, and sent nothing.
        self.actor.is_notified.store(false, SeqCst);
        if !at_rest || self.actor.body_is_awake.load(SeqCst) || calls.can_release() {
            self.actor.notify();
        }
        blockage
    }

    /// Polls the body, or else hands it one result, or else decides on the calls that wait. False if there was nothing to do.
    fn step(&mut self) -> bool {
        if self.actor.body_is_awake.swap(false, SeqCst) {
            self.poll();
            return true;
        }
        let mut calls = self.ctx.calls();
        let goes_on = calls.exit.is_none() && !matches!(self.end, Some(BodyEnd::Threw(_)));
        let has_waits = self.waker.has_waits();
        if goes_on && calls.release_one() {
            self.is_at_rest = false;
            if !has_waits {
                self.waits_began_at = calls.position();
            }
            return true;
        }
        goes_on && calls.decide()
    }

    fn poll(&mut self) {
        let Some(future) = &mut self.future else { return };
        let (waker, wakes) = (Waker::from(self.waker.clone()), self.waker.take_wakes());
        if std::mem::take(&mut self.is_at_rest) && wakes > 1 {
            self.ctx.calls().wakes.are_several = true;
        }
        let polled = catch_unwind(AssertUnwindSafe(|| future.poll_unpin(&mut Context::from_waker(&waker))));
        if let Poll::Ready(result) =
            polled.unwrap_or_else(|panic| Poll::Ready(Err(panicked("the workflow", &*panic))))
        {
            self.end = Some(result.map_or_else(BodyEnd::Threw, BodyEnd::Returned));
            self.future = None;
        }
    }
}

fn finish(calls: &mut Calls, end: BodyEnd, workflow: &Workflow, place: &RunPlace) {
    let ending = match workflow.output_schema() {
        Ok(schema) => Ending::decide(end, calls.summary(), schema),
        Err(error) => Ending::failed(error),
    };
    if ending.status == RunStatus::Completed {
        calls.drop_unclaimed();
        // They may be in its outputs, which a rehearsal compares.
        if place.depth > 0 {
            calls.save_readings();
        }
    }
    calls.request(BodyRequest::Finish(Box::new(ending)));
    calls.closed = true;
}

impl Drop for Body {
    /// Clones of the `Ctx` may outlive the run, and must not keep it waiting or alive.
    fn drop(&mut self) {
        let left = self.ctx.calls().abandon();
        drop(left);
    }
}
