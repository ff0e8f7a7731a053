//! The actor of one run's body.

use std::sync::Arc;

use callboard_engine::NodeId;
use callboard_engine::machine::Input;
use callboard_engine::replay::Replay;
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Body, Results, RunPlace, Waiter};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::job;
use crate::protocol::{RootMessage, RootRef};
use crate::scope::RunScope;

struct RunActor;

struct RunActorState {
    id: NodeId,
    root: RootRef,
    scope: Arc<RunScope>,
    body: Body,
}

pub fn spawn(
    supervisor: &ActorCell,
    root: RootRef,
    scope: Arc<RunScope>,
    entry: (Workflow, RunPlace),
    replay: Replay<Waiter>,
) -> ActorRef<Results> {
    let run = RunActorState { id: entry.1.run, root, body: Body::new(scope.clone(), entry, replay), scope };
    job::spawn_under(supervisor, RunActor, run)
}

impl Actor for RunActor {
    type Msg = Results;
    type State = RunActorState;
    type Arguments = RunActorState;

    async fn pre_start(
        &self,
        me: ActorRef<Results>,
        run: RunActorState,
    ) -> Result<RunActorState, ActorProcessingErr> {
        run.body.on_wake(move || drop(me.cast(Vec::new())));
        Ok(run)
    }

    async fn post_start(
        &self,
        _: ActorRef<Results>,
        run: &mut RunActorState,
    ) -> Result<(), ActorProcessingErr> {
        run.advance(Vec::new());
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Results>,
        results: Results,
        run: &mut RunActorState,
    ) -> Result<(), ActorProcessingErr> {
        run.advance(results);
        Ok(())
    }

    /// Stages and tools report their own ends, to the root.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Results>,
        _: SupervisionEvent,
        _: &mut RunActorState,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl RunActorState {
    fn advance(&mut self, results: Results) {
        let send = |requests| drop(self.root.cast(RootMessage::Requests(self.id, requests)));
        if let Some(blockage) = self.body.advance(results, send) {
            let (root, scope) = (self.root.clone(), self.scope.clone());
            tokio::spawn(async move {
                let _ = root.cast(Input::Block(blockage.explain(&*scope).await).into());
            });
        }
    }
}
