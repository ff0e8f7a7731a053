//! The root actor: it holds a run's lease, feeds the conductor and commits what that decides.
//!
//! One frame is in flight at a time, and all that happens meanwhile shares the next. The root never
//! waits for it, so a pause or a cancel always gets through.

mod budget;
mod effects;
mod frames;
mod restart;
mod tripwire;

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use callboard_engine::command::Verdict;
use callboard_engine::conductor::{Attempt, Conductor, Effect, Report, Summary};
use callboard_engine::conversation::Entry;
use callboard_engine::ending::Ending;
use callboard_engine::event::{Call, NewNode};
use callboard_engine::{Digest, Error, NodeId, Result, codec};
use callboard_store::{Appended, Lease};
use frames::Frames;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use restart::Restart;
use tokio::sync::oneshot;
pub(crate) use tripwire::{Point, TRIPPED, Tripwire};

use super::run::Results;
use super::shared_budget::Membership;
use super::stage::Guest;
use super::{Asked, Executor, NodeRef, Request, RootMessage, RunScope, StatusFile, Target, Work, job, now};
use crate::ctx::Place;
use crate::telemetry::Observed;
use crate::{Run, Workflow};

pub(crate) type RootRef = ActorRef<RootMessage>;

/// A run that has just been admitted or claimed.
pub(crate) struct Takeoff {
    pub conductor: Conductor,
    pub lease: Lease,
    pub head: i64,
    pub workflow: Workflow,
    pub place: Place,
    pub headless: bool,
}

struct RootActor;

struct Root {
    me: RootRef,
    executor: Arc<Executor>,
    scope: Arc<RunScope>,
    conductor: Conductor,
    frames: Frames,
    /// What waits for the frame in flight.
    in_flight: Option<(Vec<Effect>, Summary)>,
    observed: Observed,
    flush_is_queued: bool,
    /// Attempts whose starts are saved, and that have no actor yet. No frame is sent while there are any,
    /// so none begins after a pause has been acknowledged.
    due: VecDeque<Attempt>,
    asked: HashMap<NodeId, Asked>,
    /// The work of subagents that have not settled, by identity.
    errands: HashMap<Digest, Work>,
    /// The other agents that stages talk to.
    guests: HashMap<NodeId, Arc<Guest>>,
    shared_budget: Option<Membership>,
    time_watch: Option<budget::Timer>,
    /// The running children that have budgets of their own.
    allowances: HashMap<NodeId, budget::Allowance>,
    bodies: HashMap<NodeId, ActorRef<Results>>,
    /// The actors of stages and tools.
    workers: HashMap<NodeId, ActorCell>,
    waiting_stages: HashMap<NodeId, (Attempt, oneshot::Sender<Vec<Entry>>)>,
    waiting_senders: HashMap<u128, oneshot::Sender<Verdict>>,
    done: Option<oneshot::Sender<Result<Run>>>,
    tripwire: Option<Arc<Tripwire>>,
    /// What the outermost body is started from.
    entry: (Workflow, Place),
    restart: Option<Restart>,
    status_file: Option<StatusFile>,
}

/// Why a root stops.
enum Stop {
    /// It has let go of the run, and that is saved.
    Released,
    Displaced,
    Crashed(Error),
}

impl Executor {
    /// Starts a run's actors. The receiver gets the run as it is when this process is done with it.
    pub fn take_off(self: &Arc<Self>, takeoff: Takeoff) -> (RootRef, oneshot::Receiver<Result<Run>>) {
        let (done, finished) = oneshot::channel();
        (job::spawn_under(&self.supervisor, RootActor, (self.clone(), takeoff, done)), finished)
    }
}

impl Actor for RootActor {
    type Msg = RootMessage;
    type State = Root;
    type Arguments = (Arc<Executor>, Takeoff, oneshot::Sender<Result<Run>>);

    async fn pre_start(
        &self,
        me: RootRef,
        (executor, takeoff, done): Self::Arguments,
    ) -> Result<Root, ActorProcessingErr> {
        let Takeoff { conductor, lease, head, workflow, place, headless } = takeoff;
        let (services, store) = (executor.services.clone(), executor.store.clone());
        executor.enrol(lease.key, me.clone());
        let mut scope = RunScope::new(services, store, lease.key, conductor.tree(), headless);
        let shared = conductor.tree().launch.options.shared_budget.as_deref();
        let shared_budget = shared.map(|name| executor.join_budget(name, &me));
        if let Some(shared) = &shared_budget {
            shared.balance().await;
            scope.shared_purse = Some(shared.purse().clone());
        }
        let scope = Arc::new(scope);
        if let Some(notifier) = &executor.notifier {
            notifier.subscribe(lease, head).await;
        }
        let mut root = Root {
            status_file: StatusFile::keep(&me, &scope, &executor.registration.name),
            me,
            executor,
            scope,
            conductor,
            frames: Frames::new(lease, head),
            in_flight: None,
            observed: Observed::default(),
            flush_is_queued: false,
            due: VecDeque::new(),
            asked: HashMap::new(),
            errands: HashMap::new(),
            guests: HashMap::new(),
            shared_budget,
            time_watch: None,
            allowances: HashMap::new(),
            bodies: HashMap::new(),
            workers: HashMap::new(),
            waiting_stages: HashMap::new(),
            waiting_senders: HashMap::new(),
            done: Some(done),
            tripwire: workflow.tripwire.clone(),
            entry: (workflow, place),
            restart: None,
        };
        root.conductor.at(now());
        root.adopt_budget();
        let _ = root.me.cast(RootMessage::Flush);
        root.start_body(&root.me.get_cell(), root.entry.clone());
        Ok(root)
    }

    async fn handle(
        &self,
        me: RootRef,
        message: RootMessage,
        root: &mut Root,
    ) -> Result<(), ActorProcessingErr> {
        let handled = catch_unwind(AssertUnwindSafe(|| root.handle(message)));
        let stop =
            handled.unwrap_or_else(|panic| Err(Stop::Crashed(job::panicked("the run's root", &*panic))));
        if let Err(stop) = stop {
            root.bodies.drain().for_each(|(_, body)| body.kill());
            let result = root.stop(stop).await;
            if let Some(done) = root.done.take() {
                let _ = done.send(result);
            }
            me.stop(None);
        }
        Ok(())
    }

    /// Bodies, stages and tools report their own ends.
    async fn handle_supervisor_evt(
        &self,
        _: RootRef,
        _: SupervisionEvent,
        _: &mut Root,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl Root {
    fn handle(&mut self, message: RootMessage) -> Result<(), Stop> {
        self.check_tripwire(&message)?;
        let now = now();
        let conductor = self.conductor.at(now);
        match message {
            RootMessage::Requests(run, requests) => {
                requests.into_iter().for_each(|request| self.grant(run, request, now));
            }
            RootMessage::BodiesStopped => self.restart = Some(Restart::Ready),
            RootMessage::ToolEnded(attempt, result) => {
                self.workers.remove(&attempt.node);
                conductor.tool_ended(attempt, result);
            }
            RootMessage::StageReported(attempt, entries, report, reply) => {
                let delegates = matches!(report, Report::Delegates(_));
                conductor.stage_reported(attempt, entries, report);
                if delegates && self.scope.headless {
                    let stages = conductor.tree().with_subagents(attempt.node);
                    stages.into_iter().for_each(|id| conductor.refuse_if_asking(id));
                }
                if conductor.is_running(attempt) {
                    self.waiting_stages.insert(attempt.node, (attempt, reply));
                }
            }
            RootMessage::Delegating(attempt, errands) => {
                let is_open = |identity| {
                    conductor
                        .subagent(attempt.node, identity)
                        .is_none_or(|id| !conductor.tree()[id].is_settled())
                };
                let open = errands.into_iter().filter(|(identity, _)| is_open(*identity));
                self.errands.extend(open.map(|(identity, work)| (identity, Work::Stage(work))));
            }
            RootMessage::Hosting(attempt, guest) if conductor.is_running(attempt) => {
                self.guests.remove(&attempt.node);
                self.guests.extend(guest.map(|guest| (attempt.node, guest)));
            }
            RootMessage::Hosting(..) => {}
            RootMessage::Wasted(stage, model, usage) => conductor.wasted(stage, &model, usage),
            RootMessage::WatchTime(NodeId::ROOT) => self.watch_time(),
            RootMessage::WatchTime(child) => self.watch_child_time(child),
            RootMessage::RanOut(mark) => {
                self.shared_budget.iter().for_each(|shared| conductor.run_out(mark, &shared.purse().holder));
                self.watch_time();
            }
            RootMessage::CountWaiting => conductor.set_waiting(self.scope.traffic.read()),
            RootMessage::Warn(warning) => conductor.warn(warning),
            RootMessage::Wake(node) => conductor.wake(node),
            // Once the run is let go, its sender carries the command out.
            RootMessage::Command(..) if !conductor.is_owned() => {}
            RootMessage::Command(envelope, reply) => {
                self.waiting_senders.extend(reply.map(|reply| (envelope.id, reply)));
                let _ = conductor.command(envelope);
                self.adopt_budget();
            }
            RootMessage::WindDown(reason) => conductor.wind_down(reason),
            RootMessage::Tick => conductor.mark_time(),
            RootMessage::Entered(attempt, phase) => {
                conductor.enter(attempt, phase);
                return Ok(());
            }
            RootMessage::Watched(stage) => {
                self.scope.audience.admit(stage, &self.me, &self.scope.store, self.scope.key);
                return Ok(());
            }
            RootMessage::Inspect(look) => {
                look(conductor.tree());
                return Ok(());
            }
            RootMessage::DispatchMore => self.dispatch_some(),
            RootMessage::Flush => {
                self.flush_is_queued = false;
                return self.flush();
            }
            RootMessage::Appended(verdict) => self.appended(verdict)?,
        }
        self.publish_standing();
        let immediate = self.conductor.take_immediate();
        self.carry_out(immediate);
        if self.in_flight.is_none() && !std::mem::replace(&mut self.flush_is_queued, true) {
            let _ = self.me.cast(RootMessage::Flush);
        }
        Ok(())
    }

    fn grant(&mut self, run: NodeId, request: Request, now: u64) {
        let conductor = self.conductor.at(now);
        if !conductor.accepts_calls(run) || self.restart.is_some() {
            return;
        }
        match request {
            Request::Call(target, terms, asked) => {
                let id = match target {
                    Target::New(new, node) => self.add(new, node),
                    Target::Known {
                        node,
                        saw,
                        call: Call::Stage { prompt: Some(prompt) } | Call::Turn { prompt, .. },
                    } => node.get().inspect(|&id| conductor.prompt(id, saw, prompt)),
                    Target::Known { node, .. } => node.get(),
                };
                if let Some(id) = id {
                    self.asked.insert(id, asked);
                    self.conductor.ask(id, terms);
                    if self.scope.headless {
                        self.conductor.refuse_if_asking(id);
                    }
                }
            }
            Request::Declare(new, node) => drop(self.add(new, Some(node))),
            Request::Send(node, number, letter) => {
                if let Some(id) = node.get() {
                    conductor.author_sent(id, number, letter);
                }
            }
            Request::Abort(node) => node.get().into_iter().for_each(|id| conductor.author_aborted(id)),
            Request::Warn(warning) => conductor.warn(warning),
            Request::Finish(mut ending) => {
                ending
                    .error
                    .iter_mut()
                    .for_each(|error| error.message = self.scope.services.agent.mask(&error.message));
                conductor.finish(run, *ending);
                self.bodies.remove(&run).iter().for_each(|body| body.kill());
            }
            Request::Replayed(..) | Request::Idle => {}
            Request::Crash(cause) => {
                tracing::warn!("{cause}; replaying run {}", self.scope.id);
                self.begin_restart();
            }
        }
    }

    fn add(&mut self, new: NewNode, node: Option<NodeRef>) -> Option<NodeId> {
        let added = self
            .conductor
            .add(new)
            .map_err(|limit| self.conductor.finish(NodeId::ROOT, Ending::failed(limit)));
        added.ok().inspect(|&id| node.iter().for_each(|node| node.set(id)))
    }

    fn flush(&mut self) -> Result<(), Stop> {
        while self.in_flight.is_none() && self.due.is_empty() {
            let Some((commit, summary)) = self.conductor.take_commit() else {
                if !self.conductor.is_owned() {
                    return Err(Stop::Released);
                }
                self.finish_restart();
                return Ok(());
            };
            let immediate = self.conductor.take_immediate();
            self.carry_out(immediate);
            if commit.events.is_empty() && commit.pages.is_empty() {
                self.carry_out(commit.effects);
            } else {
                self.executor.append(self.frames.next(&commit, summary), self.me.clone());
                self.observed = Observed::of(&commit.events, self.conductor.tree(), &self.scope.services);
                self.in_flight = Some((commit.effects, summary));
            }
        }
        Ok(())
    }

    fn appended(&mut self, verdict: Appended) -> Result<(), Stop> {
        let Some((effects, summary)) = self.in_flight.take() else { return Ok(()) };
        match verdict {
            Appended::Written => {
                self.frames.written();
                std::mem::take(&mut self.observed).publish(&self.scope.services);
                self.carry_out(effects);
            }
            Appended::Behind { head } => {
                let lost = || Stop::Crashed(codec::damaged("Postgres has lost frames that it had flushed"));
                self.executor
                    .append(self.frames.again_after(head, summary).ok_or_else(lost)?, self.me.clone());
                self.in_flight = Some((effects, summary));
            }
            Appended::Fenced => return Err(Stop::Displaced),
            Appended::Refused(cause) => return Err(Stop::Crashed(cause)),
        }
        Ok(())
    }

    async fn stop(&mut self, stop: Stop) -> Result<Run> {
        self.guests.clear();
        if let Some(shared) = &self.shared_budget {
            shared.balance().await;
        }
        let id = &self.scope.id;
        match stop {
            Stop::Released => {
                crate::worktree::remove_settled(self.conductor.tree()).await;
                let run = Run::of(self.conductor.tree(), None, now());
                if let Some(file) = self.status_file.take() {
                    file.close(&run).await;
                }
                Ok(run)
            }
            Stop::Displaced => {
                Err(Error::refused("RUN_TAKEN_OVER", format!("another process has taken over run {id}"))
                    .with_help(format!("follow it with `callboard wait {id}`")))
            }
            Stop::Crashed(cause) => {
                let Executor { store, registration, .. } = &*self.executor;
                while let Err(error) = store.give_back(self.frames.lease(), &registration.id).await {
                    tracing::debug!("cannot let go of the crashed run {id} yet: {error}");
                    tokio::time::sleep(std::time::Duration::from_millis(250)).await;
                }
                let mut error = Error::environment("RUN_CRASHED", format!("run {id} crashed: {cause}"));
                error.errors = vec![cause];
                Err(error.with_help(format!("carry it on with `callboard resume {id}`")))
            }
        }
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.executor.discharge(self.scope.key, &self.me);
    }
}
