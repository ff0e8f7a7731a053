//! The actor of one run's body.

use std::sync::Arc;

use callboard_engine::NodeId;
use callboard_engine::machine::Input;
use callboard_engine::replay::Replay;
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Body, Place, Results, Waiter};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::job;
use crate::protocol::{RootMessage, RootRef};
use crate::scope::RunScope;

struct RunActor;

struct Run {
    id: NodeId,
    root: RootRef,
    scope: Arc<RunScope>,
    body: Body,
}

pub fn spawn(
    supervisor: &ActorCell,
    root: RootRef,
    scope: Arc<RunScope>,
    entry: (Workflow, Place),
    replay: Replay<Waiter>,
) -> ActorRef<Results> {
    let run = Run { id: entry.1.run, root, body: Body::new(scope.clone(), entry, replay), scope };
    job::spawn_under(supervisor, RunActor, run)
}

impl Actor for RunActor {
    type Msg = Results;
    type State = Run;
    type Arguments = Run;

    async fn pre_start(&self, me: ActorRef<Results>, run: Run) -> Result<Run, ActorProcessingErr> {
        run.body.on_wake(move || drop(me.cast(Vec::new())));
        Ok(run)
    }

    async fn post_start(&self, _: ActorRef<Results>, run: &mut Run) -> Result<(), ActorProcessingErr> {
        run.advance(Vec::new());
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Results>,
        results: Results,
        run: &mut Run,
    ) -> Result<(), ActorProcessingErr> {
        run.advance(results);
        Ok(())
    }

    /// Stages and tools report their own ends, to the root.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Results>,
        _: SupervisionEvent,
        _: &mut Run,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl Run {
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
