//! An actor that does one piece of work and stops. Killing it, or its supervisor, drops the work.

use std::marker::PhantomData;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, ActorRuntime};

struct Job<Work>(PhantomData<fn() -> Work>);

impl<Work, Fut> Actor for Job<Work>
where
    Work: FnOnce(ActorCell) -> Fut + Send + 'static,
    Fut: Future<Output = ()> + Send,
{
    type Msg = ();
    type State = Option<Work>;
    type Arguments = Work;

    async fn pre_start(&self, _: ActorRef<()>, work: Work) -> Result<Self::State, ActorProcessingErr> {
        Ok(Some(work))
    }

    async fn post_start(&self, me: ActorRef<()>, work: &mut Self::State) -> Result<(), ActorProcessingErr> {
        if let Some(work) = work.take() {
            work(me.get_cell()).await;
        }
        me.stop(None);
        Ok(())
    }
}

/// Starts `work`, which is given its own actor to supervise others with.
pub(crate) fn spawn<Fut>(
    supervisor: &ActorCell,
    work: impl FnOnce(ActorCell) -> Fut + Send + 'static,
) -> ActorCell
where
    Fut: Future<Output = ()> + Send + 'static,
{
    spawn_under(supervisor, Job(PhantomData), work).get_cell()
}

/// Starts an actor without waiting for it. If its supervisor is gone by then, it does nothing.
pub(crate) fn spawn_under<A: Actor>(
    supervisor: &ActorCell,
    actor: A,
    arguments: A::Arguments,
) -> ActorRef<A::Msg> {
    let spawned = ActorRuntime::spawn_linked_instant(None, actor, arguments, supervisor.clone());
    spawned.expect("only an actor's name can be refused").0
}
