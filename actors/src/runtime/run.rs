//! The actor of one run's body.
//!
//! It polls the body itself, so that it knows when the body is idle: results go in one at a time, each
//! after the body has done all that it can with the one before. That makes a replay take the same path.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};

use callboard_engine::ending::{Departure, Ending};
use callboard_engine::machine::WindDown;
use callboard_engine::replay::{Replay, Settlement};
use callboard_engine::{Json, Result, RunStatus};
use futures::FutureExt;
use futures::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::{Request, RootMessage, RootRef, RunScope, job};
use crate::ctx::Place;
use crate::ctx::calls::{Calls, Waiter};
use crate::{Ctx, Workflow};

/// How much a body may do before others get a turn.
const STEPS_AT_ONCE: usize = 4096;

/// The results that have come since the last message. With none, it only says to look again.
pub(super) type Results = Vec<(Waiter, Settlement)>;

/// Gets a run's actor to look at its body.
#[derive(Debug)]
pub(crate) struct Alarm {
    actor: OnceLock<ActorRef<Results>>,
    /// The actor is looking, or has a message that will make it.
    rung: AtomicBool,
    body_is_awake: AtomicBool,
}

impl Alarm {
    pub fn ring(&self) {
        if !self.rung.swap(true, SeqCst)
            && let Some(actor) = self.actor.get()
        {
            let _ = actor.cast(Vec::new());
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.body_is_awake.store(true, SeqCst);
        self.ring();
    }
}

struct RunActor;

struct Body {
    root: RootRef,
    workflow: Workflow,
    ctx: Ctx,
    alarm: Arc<Alarm>,
    future: Option<BoxFuture<'static, Result<Json>>>,
    departure: Option<Departure>,
}

pub(super) fn spawn(
    supervisor: &ActorCell,
    root: RootRef,
    scope: Arc<RunScope>,
    (workflow, mut place): (Workflow, Place),
    replay: Replay<Waiter>,
) -> ActorRef<Results> {
    let alarm = Arc::new(Alarm { actor: OnceLock::new(), rung: true.into(), body_is_awake: true.into() });
    let asked = place.inputs.member("max_concurrency").and_then(|value| value.decode::<f64>().ok());
    let concurrency =
        asked.filter(|&asked| asked >= 1.0).map_or(scope.settings().default_concurrency, |n| n as u32);
    let calls = Calls::new(scope.clone(), &place, replay, concurrency, alarm.clone());
    let inputs = place.inputs.clone();
    let worktree = workflow.move_in(&mut place);
    let ctx = Ctx::new(scope, place, calls);
    // Tokio's budget would make a body that has work to do look idle.
    let future = Some(tokio::task::unconstrained(workflow.start(ctx.clone(), inputs, worktree)).boxed());
    job::spawn_under(supervisor, RunActor, Body { root, workflow, ctx, alarm, future, departure: None })
}

impl Actor for RunActor {
    type Msg = Results;
    type State = Body;
    type Arguments = Body;

    async fn pre_start(&self, me: ActorRef<Results>, body: Body) -> Result<Body, ActorProcessingErr> {
        body.alarm.actor.get_or_init(|| me);
        Ok(body)
    }

    async fn post_start(&self, _: ActorRef<Results>, body: &mut Body) -> Result<(), ActorProcessingErr> {
        body.advance(Vec::new());
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Results>,
        results: Results,
        body: &mut Body,
    ) -> Result<(), ActorProcessingErr> {
        body.advance(results);
        Ok(())
    }

    /// Stages and tools report their own ends, to the root.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Results>,
        _: SupervisionEvent,
        _: &mut Body,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl Body {
    fn advance(&mut self, results: Results) {
        self.alarm.rung.store(true, SeqCst);
        {
            let mut calls = self.ctx.calls();
            if calls.closed {
                return;
            }
            results
                .into_iter()
                .for_each(|(waiter, settlement)| calls.replay.results.offer(waiter, settlement));
        }
        let at_rest = (0..STEPS_AT_ONCE).any(|_| !self.step());
        let mut calls = self.ctx.calls();
        let has_ended = match &self.departure {
            Some(Departure::Returned(_)) => at_rest && calls.is_drained(),
            other => other.is_some(),
        };
        let departure = calls.exit.clone().or_else(|| self.departure.take_if(|_| has_ended));
        if let Some(departure) = departure.filter(|_| !calls.is_blocked()) {
            finish(&mut calls, departure, &self.workflow, self.ctx.place());
        }
        if let Some(blockage) = calls.take_blockage() {
            let (root, scope) = (self.root.clone(), self.ctx.scope().clone());
            tokio::spawn(async move {
                let _ = root.cast(RootMessage::WindDown(WindDown::Block(blockage.explain(&scope).await)));
            });
        }
        // Any further call before the next result follows a timer or a file.
        calls.wakes += u32::from(at_rest && !calls.is_elsewhere);
        let is_idle = at_rest && !calls.busy_elsewhere && !calls.holds_result();
        if is_idle && self.ctx.scope().is_rehearsal {
            let request = if calls.is_rehearsed() { Request::CaughtUp } else { Request::Idle };
            calls.request(request);
        }
        let requests = calls.take_requests(is_idle);
        if !requests.is_empty() {
            let _ = self.root.cast(RootMessage::Requests(self.ctx.place().run, requests));
        }
        // Whoever touched the calls or woke the body just now found the alarm rung, and sent nothing.
        self.alarm.rung.store(false, SeqCst);
        if !at_rest || self.alarm.body_is_awake.load(SeqCst) || calls.can_release() {
            self.alarm.ring();
        }
    }

    /// Polls the body, or else hands it one result, or else decides on the calls that wait. False if there was nothing to do.
    fn step(&mut self) -> bool {
        if self.alarm.body_is_awake.swap(false, SeqCst) {
            self.poll();
            return true;
        }
        let mut calls = self.ctx.calls();
        let goes_on = calls.exit.is_none() && !matches!(self.departure, Some(Departure::Threw(_)));
        goes_on && (calls.release_one() || calls.decide())
    }

    fn poll(&mut self) {
        let Some(future) = &mut self.future else { return };
        let waker = Waker::from(self.alarm.clone());
        let polled = catch_unwind(AssertUnwindSafe(|| future.poll_unpin(&mut Context::from_waker(&waker))));
        if let Poll::Ready(result) =
            polled.unwrap_or_else(|panic| Poll::Ready(Err(job::panicked("the workflow", &*panic))))
        {
            self.departure = Some(result.map_or_else(Departure::Threw, Departure::Returned));
            self.future = None;
        }
    }
}

fn finish(calls: &mut Calls, departure: Departure, workflow: &Workflow, place: &Place) {
    let ending = match workflow.output_schema() {
        Ok(schema) => Ending::decide(departure, calls.record(), schema),
        Err(error) => Ending::failed(error),
    };
    if ending.status == RunStatus::Completed {
        calls.drop_unclaimed();
        // They may be in its outputs, which a rehearsal compares.
        if place.depth > 0 {
            calls.save_readings();
        }
    }
    calls.request(Request::Finish(Box::new(ending)));
    calls.closed = true;
}

impl Drop for Body {
    /// Clones of the `Ctx` may outlive the run, and must not keep it waiting or alive.
    fn drop(&mut self) {
        let left = self.ctx.calls().abandon();
        drop(left);
    }
}
