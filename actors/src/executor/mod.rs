//! A process as an owner of runs.

mod heartbeat;
mod writer;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::time::Duration;

use callboard_engine::{Code, Error, Raise, Result};
use callboard_store::{
    Admission, Append, DedicatedConnection, Lease, Notification, Registration, RunKey, Store, retry,
};
use parking_lot::Mutex;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{Notify, mpsc, oneshot};

use self::heartbeat::{Contact, LONGEST_BEAT};
use self::writer::{JournalWrite, Writer};
use crate::budget::SharedBudgets;
use crate::job;
use crate::protocol::{RootMessage, RootRef};
use crate::services::Services;

/// How often the inbox is read when no notification comes.
const INBOX_POLL: Duration = Duration::from_secs(1);
/// The same behind a pooler, where none ever does.
const POOLED_INBOX_POLL: Duration = Duration::from_millis(250);

pub struct Executor {
    pub services: Arc<Services>,
    pub store: Store,
    pub registration: Arc<Registration>,
    pub contact: Contact,
    pub is_worker: AtomicBool,
    /// Rung when some queue has a new run.
    pub queued: Notify,
    pub(crate) supervisor: ActorCell,
    pub shared_budgets: SharedBudgets,
    writer: mpsc::UnboundedSender<JournalWrite>,
    roots: Mutex<HashMap<RunKey, RootRef>>,
    heartbeat: Mutex<Option<std::sync::mpsc::Sender<()>>>,
}

/// Stands over the writer, the inbox and every root, and takes them with it when it stops.
struct Supervisor;

impl Actor for Supervisor {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, cause) = event {
            tracing::error!("an actor of the executor failed: {cause}");
        }
        Ok(())
    }
}

impl Executor {
    /// Takes a lease, and starts the heartbeat, the writer (on `connection`) and the inbox.
    pub async fn start(
        services: Arc<Services>,
        store: Store,
        mut connection: DedicatedConnection,
    ) -> Result<Arc<Self>> {
        let settings = &services.settings;
        let registration = Arc::new(Registration::new(&settings.home.join("executors"), settings.lease)?);
        if connection.beat(&registration, LONGEST_BEAT).await.is_err() {
            // The connection may have been idle since before Postgres restarted.
            connection.beat(&registration, LONGEST_BEAT).await?;
        }
        let spawned = Actor::spawn(None, Supervisor, ()).await;
        let supervisor = spawned.map_err(|error| Error::wrap(Code::ExecutorFailed, error))?.0.get_cell();
        let (writer, writes) = mpsc::unbounded_channel();
        let writing = Writer {
            connection,
            store: store.clone(),
            services: services.clone(),
            queue: writer.downgrade(),
        };
        job::spawn(&supervisor, |_| writing.run(writes));
        if services.exporter.is_some() {
            let services = services.clone();
            job::spawn(&supervisor, |_| async move {
                if let Some(exporter) = &services.exporter {
                    exporter.serve().await;
                }
            });
        }
        let (roots, heartbeat) = (Mutex::default(), Mutex::default());
        let executor = Arc::new(Self {
            shared_budgets: SharedBudgets::new(store.clone(), registration.id.clone(), supervisor.clone()),
            services,
            store,
            registration,
            contact: Contact::begun(),
            is_worker: false.into(),
            queued: Notify::new(),
            supervisor,
            writer,
            roots,
            heartbeat,
        });
        let weak = Arc::downgrade(&executor);
        let alive = heartbeat::start(
            executor.store.dedicated_connection(),
            executor.registration.clone(),
            weak.clone(),
        )?;
        *executor.heartbeat.lock() = Some(alive);
        let (store, id) = (executor.store.clone(), executor.registration.id.clone());
        job::spawn(&executor.supervisor, |_| read_inbox(store, id, weak));
        Ok(executor)
    }

    /// Runs `task` until the executor closes.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        job::spawn(&self.supervisor, |_| task);
    }

    /// Creates a run. It gives no lease if the id is taken.
    pub async fn admit(&self, admission: Admission) -> Result<Option<Lease>> {
        let (reply, lease) = oneshot::channel();
        let _ = self.writer.send(JournalWrite::Admit(admission, reply));
        lease.await.map_err(|_| Error::new(Code::ExecutorClosed, "the client has been closed"))?
    }

    /// Undoes a claim that may have been saved although its reply was lost. Otherwise the run would
    /// have a live owner and no actors for as long as this process lives.
    pub fn abandon(self: &Arc<Self>, lease: Lease) {
        self.undo_in_background(move |executor| async move {
            // With a root, the claim had failed, and a second one has won the same epoch.
            let has_root = executor.roots.lock().contains_key(&lease.key);
            if has_root { Ok(()) } else { executor.store.give_back(lease, &executor.registration.id).await }
        });
    }

    /// Undoes a write whose reply was lost, as soon as Postgres is back, unless the executor is gone by then.
    pub fn undo_in_background<F: Future<Output = Result<()>> + Send + 'static>(
        self: &Arc<Self>,
        undo: impl Fn(Arc<Self>) -> F + Send + Sync + 'static,
    ) {
        let executor = Arc::downgrade(self);
        job::spawn(&self.supervisor, move |_| async move {
            // Postgres may still be carrying the write out.
            tokio::time::sleep(Duration::from_millis(250)).await;
            let undone = retry(|| async {
                let Some(executor) = executor.upgrade() else { return Ok(()) };
                undo(executor).await
            });
            if let Err(error) = undone.await {
                tracing::warn!(code = %error.code, "this process cannot let go of a claim: {error}");
            }
        });
    }

    pub(crate) fn append(&self, append: Append, root: RootRef) {
        let _ = self.writer.send(JournalWrite::Append(append, root));
    }

    pub fn roots(&self) -> Vec<RootRef> {
        self.roots.lock().values().cloned().collect()
    }

    pub(crate) fn register(&self, key: RunKey, root: RootRef) {
        self.roots.lock().insert(key, root);
    }

    pub(crate) fn unregister(&self, key: RunKey, root: &RootRef) {
        let mut roots = self.roots.lock();
        // The run may already have been claimed again by this process.
        if roots.get(&key).is_some_and(|registered| registered.get_id() == root.get_id()) {
            roots.remove(&key);
        }
    }

    /// Stops every actor and gives up the lease. Runs that are still going are left as crashed.
    pub async fn close(&self) {
        self.heartbeat.lock().take();
        let _ = self.supervisor.kill_and_wait(None).await;
        if let Err(error) = self.store.retire(&self.registration).await {
            tracing::debug!("the lease is left to run out: {error}");
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.supervisor.kill();
    }
}

async fn read_inbox(store: Store, id: String, executor: Weak<Executor>) {
    // A run that is over within this time is spared two connections.
    tokio::time::sleep(Duration::from_millis(25)).await;
    let mut inbox = store.inbox_listener(&id);
    let poll = if store.is_pooled() { POOLED_INBOX_POLL } else { INBOX_POLL };
    loop {
        let messages = match inbox.wait(poll).await {
            Notification::Queued => {
                executor.upgrade().iter().for_each(|executor| executor.queued.notify_one());
                continue;
            }
            Notification::Watched(run, stage) => vec![(run, RootMessage::Watched(stage))],
            Notification::Commands => {
                let commands = store.collect(&id).await.unwrap_or_default().into_iter();
                commands.map(|(run, envelope)| (run, RootMessage::Command(envelope, None))).collect()
            }
        };
        let Some(executor) = executor.upgrade() else { return };
        let roots = executor.roots.lock();
        for (run, message) in messages {
            if let Some(root) = roots.get(&run) {
                let _ = root.cast(message);
            }
        }
    }
}
