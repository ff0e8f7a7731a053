//! An actor in a root's place, for bodies and stages that run outside a run. Whoever starts it answers its messages.

use callboard_engine::{Code, Error, Raise, Result};
use ractor::{Actor, ActorProcessingErr, SupervisionEvent};
use tokio::sync::mpsc;

use crate::protocol::{RootMessage, RootRef};

/// Dropping it stops the actor and all that it supervises.
pub(crate) struct StandIn {
    pub root: RootRef,
    pub messages: mpsc::UnboundedReceiver<RootMessage>,
}

impl StandIn {
    pub async fn spawn() -> Result<Self> {
        let (sender, messages) = mpsc::unbounded_channel();
        let spawned = Actor::spawn(None, Relay, sender).await;
        Ok(Self { root: spawned.map_err(|error| Error::wrap(Code::ExecutorFailed, error))?.0, messages })
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.root.kill();
    }
}

struct Relay;

impl Actor for Relay {
    type Msg = RootMessage;
    type State = mpsc::UnboundedSender<RootMessage>;
    type Arguments = Self::State;

    async fn pre_start(&self, _: RootRef, sender: Self::State) -> Result<Self::State, ActorProcessingErr> {
        Ok(sender)
    }

    async fn handle(
        &self,
        _: RootRef,
        message: RootMessage,
        to: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let _ = to.send(message);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: RootRef,
        _: SupervisionEvent,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}
