//! The root actor: it holds a run's lease, feeds the machine and commits what that decides.

mod budget;
mod commits;
mod effects;
mod frames;
mod messages;
mod restart;
mod stop;
mod tripwire;

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use callboard_engine::command::Verdict;
use callboard_engine::conversation::Entry;
use callboard_engine::machine::{Attempt, Effect, RunMachine, Summary};
use callboard_engine::{Digest, NodeMap, Result};
use callboard_store::Lease;
use frames::Frames;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use restart::Restart;
use stop::Stop;
use tokio::sync::oneshot;
pub(crate) use tripwire::{Point, Tripwire};

use super::purse::Purses;
use super::run::Results;
use super::shared_budget::Membership;
use super::stage::Guest;
use super::{Asked, Executor, RootMessage, RunScope, StatusFile, Work, job, now};
use crate::ctx::Place;
use crate::telemetry::Observed;
use crate::{Run, Workflow};

pub(crate) type RootRef = ActorRef<RootMessage>;

/// A run that has just been admitted or claimed.
pub(crate) struct RunStart {
    pub machine: RunMachine,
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
    machine: RunMachine,
    frames: Frames,
    /// What waits for the frame in flight.
    in_flight: Option<(Vec<Effect>, Summary)>,
    observed: Observed,
    flush_is_queued: bool,
    /// Attempts whose starts are saved, and that have no actor yet. No frame is sent while there are any,
    /// so none begins after a pause has been acknowledged. Each counts in its budgets already, as a whole wave must.
    due: VecDeque<(Attempt, Purses)>,
    asked: NodeMap<Asked>,
    /// The work of subagents that have not settled, by identity.
    subagent_work: HashMap<Digest, Work>,
    /// The other agents that stages talk to.
    guests: NodeMap<Arc<Guest>>,
    shared_budget: Option<Membership>,
    time_watch: Option<budget::Timer>,
    /// The running children that have budgets of their own.
    allowances: NodeMap<budget::Allowance>,
    bodies: NodeMap<ActorRef<Results>>,
    /// The actors of stages and tools.
    workers: NodeMap<ActorCell>,
    waiting_stages: NodeMap<(Attempt, oneshot::Sender<Vec<Entry>>)>,
    waiting_senders: HashMap<u128, oneshot::Sender<Verdict>>,
    done: Option<oneshot::Sender<Result<Run>>>,
    tripwire: Option<Arc<Tripwire>>,
    /// What the outermost body is started from.
    entry: (Workflow, Place),
    restart: Option<Restart>,
    status_file: Option<StatusFile>,
}

impl Executor {
    /// Starts a run's actors. The receiver gets the run as it is when this process is done with it.
    pub fn start_run(self: &Arc<Self>, start: RunStart) -> (RootRef, oneshot::Receiver<Result<Run>>) {
        let (done, finished) = oneshot::channel();
        (job::spawn_under(&self.supervisor, RootActor, (self.clone(), start, done)), finished)
    }
}

impl Actor for RootActor {
    type Msg = RootMessage;
    type State = Root;
    type Arguments = (Arc<Executor>, RunStart, oneshot::Sender<Result<Run>>);

    async fn pre_start(
        &self,
        me: RootRef,
        (executor, start, done): Self::Arguments,
    ) -> Result<Root, ActorProcessingErr> {
        let RunStart { mut machine, lease, head, workflow, place, headless } = start;
        let (services, store) = (executor.services.clone(), executor.store.clone());
        machine.mask = services.agent.secrets().clone();
        executor.enrol(lease.key, me.clone());
        if machine.tree().forked_from().is_some() {
            let _ = std::fs::remove_file(super::run_dir(&machine.tree().launch).join(super::UNUSED_COPY));
        }
        let mut scope = RunScope::new(services, store, lease.key, machine.tree(), headless);
        scope.is_row |= machine.is_row;
        let shared = machine.tree().launch.options.shared_budget.as_deref();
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
            machine,
            frames: Frames::new(lease, head),
            in_flight: None,
            observed: Observed::default(),
            flush_is_queued: false,
            due: VecDeque::new(),
            asked: NodeMap::default(),
            subagent_work: HashMap::new(),
            guests: NodeMap::default(),
            shared_budget,
            time_watch: None,
            allowances: NodeMap::default(),
            bodies: NodeMap::default(),
            workers: NodeMap::default(),
            waiting_stages: NodeMap::default(),
            waiting_senders: HashMap::new(),
            done: Some(done),
            tripwire: workflow.tripwire.clone(),
            entry: (workflow, place),
            restart: None,
        };
        root.machine.at(now());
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

impl Drop for Root {
    fn drop(&mut self) {
        self.executor.discharge(self.scope.key, &self.me);
    }
}
