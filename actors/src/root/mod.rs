//! The root actor: it holds a run's lease, feeds the machine and commits what that decides.

mod commits;
mod effects;
mod frames;
mod messages;
mod restart;
mod stop;

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use callboard_engine::command::Verdict;
use callboard_engine::conversation::Entry;
use callboard_engine::machine::{Attempt, Effect, Environment, RunMachine, Summary};
use callboard_engine::{Digest, NodeMap, Result};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Asked, Results, RunPlace, Work, check_answer, now, panicked, wording};
use callboard_store::Lease;
use callboard_workspace::run_files::{UNUSED_COPY, run_dir};
use frames::Frames;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use restart::Restart;
use stop::Stop;
use tokio::sync::oneshot;

use crate::budget::{RunBudgets, StageAccounts};
use crate::executor::Executor;
use crate::external_agent::ExternalAgent;
use crate::job;
use crate::observer::RunObserver;
use crate::protocol::{RootMessage, RootRef};
use crate::scope::RunScope;
use crate::telemetry::Observed;

/// A run that has just been admitted or claimed.
pub struct RunStart {
    pub machine: RunMachine,
    pub lease: Lease,
    pub head: i64,
    pub workflow: Workflow,
    pub place: RunPlace,
    pub headless: bool,
    /// Whether it is a row of a batch.
    pub is_row: bool,
}

struct RootActor;

struct Root {
    me: RootRef,
    executor: Arc<Executor>,
    scope: Arc<RunScope>,
    machine: RunMachine,
    /// When the root took up the message that it is handling.
    now: u64,
    frames: Frames,
    /// What waits for the frame in flight.
    in_flight: Option<(Vec<Effect>, Summary)>,
    observed: Observed,
    flush_is_queued: bool,
    /// Attempts whose starts are saved, and that have no actor yet. No frame is sent while there are any, so that
    /// none can begin after a pause has been acknowledged. Each has joined its budgets already, so that the first
    /// stage of a wide wave knows how many others share what is left.
    due: VecDeque<(Attempt, StageAccounts)>,
    asked: NodeMap<Asked>,
    /// The work of subagents that have not settled, by identity.
    subagent_work: HashMap<Digest, Work>,
    /// The other agents that stages talk to.
    external_agents: NodeMap<Arc<ExternalAgent>>,
    budgets: RunBudgets,
    bodies: NodeMap<ActorRef<Results>>,
    /// The actors of stages and tools.
    workers: NodeMap<ActorCell>,
    waiting_stages: NodeMap<(Attempt, oneshot::Sender<Vec<Entry>>)>,
    waiting_senders: HashMap<u128, oneshot::Sender<Verdict>>,
    observer: Box<dyn RunObserver>,
    /// What the outermost body is started from.
    entry: (Workflow, RunPlace),
    restart: Option<Restart>,
}

impl Executor {
    /// Starts a run's actors.
    pub fn start_run(self: &Arc<Self>, start: RunStart, observer: Box<dyn RunObserver>) -> RootRef {
        job::spawn_under(&self.supervisor, RootActor, (self.clone(), start, observer))
    }
}

impl Actor for RootActor {
    type Msg = RootMessage;
    type State = Root;
    type Arguments = (Arc<Executor>, RunStart, Box<dyn RunObserver>);

    async fn pre_start(
        &self,
        me: RootRef,
        (executor, start, mut observer): Self::Arguments,
    ) -> Result<Root, ActorProcessingErr> {
        let RunStart { machine, lease, head, workflow, place, headless, is_row } = start;
        let (services, store) = (executor.services.clone(), executor.store.clone());
        let mask = services.agent.secrets().clone();
        let machine = machine.with_environment(Environment { mask, is_row, headless, wording, check_answer });
        executor.register(lease.key, me.clone());
        if machine.tree().forked_from().is_some() {
            let _ = std::fs::remove_file(run_dir(&machine.tree().launch).join(UNUSED_COPY));
        }
        let mut scope = RunScope::new(services, store, lease.key, machine.tree(), headless);
        scope.info.is_row |= is_row;
        let budgets = RunBudgets::open(machine.tree(), &me, &executor.shared_budgets).await;
        let scope = Arc::new(scope);
        observer.starting(&me, &scope).await;
        let mut root = Root {
            me,
            executor,
            scope,
            machine,
            now: now(),
            frames: Frames::new(lease, head),
            in_flight: None,
            observed: Observed::default(),
            flush_is_queued: false,
            due: VecDeque::new(),
            asked: NodeMap::default(),
            subagent_work: HashMap::new(),
            external_agents: NodeMap::default(),
            budgets,
            bodies: NodeMap::default(),
            workers: NodeMap::default(),
            waiting_stages: NodeMap::default(),
            waiting_senders: HashMap::new(),
            observer,
            entry: (workflow, place),
            restart: None,
        };
        root.feed(root.budgets.adopt_limits(root.machine.tree()));
        root.perform_immediate();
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
        let stop = handled.unwrap_or_else(|panic| Err(Stop::Crashed(panicked("the run's root", &*panic))));
        if let Err(stop) = stop {
            root.bodies.drain().for_each(|(_, body)| body.kill());
            let left = root.stop(stop).await;
            root.observer.stopped(left.map(|()| root.machine.tree())).await;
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
        self.executor.unregister(self.scope.key, &self.me);
    }
}
