//! Serving a queue.

mod intake;
mod metrics;
mod quarantine;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use callboard_actors::Executor;
use callboard_engine::machine::Input;
use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::Workflow;
use callboard_store::{BatchKey, ClaimRequest, RunKey, Unreservable};
use parking_lot::Mutex;
use quarantine::Quarantine;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::client::Client;
use crate::refusal::would_run_nothing;
use crate::start::admission::check_queue;

/// How often the queue is read when no notification comes. None comes for the runs of a dead worker.
const POLL: Duration = Duration::from_millis(400);
const REREAD_WORKFLOWS: Duration = Duration::from_secs(10);
/// How long Postgres gets to save that the runs are given back.
const LAST_COMMIT: Duration = Duration::from_secs(3);

/// How to serve a queue, for [`Client::worker`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Serve {
    queue: String,
    jobs: usize,
    drain: Duration,
}

impl Serve {
    /// Serves `queue`, with 16 runs at once and 25 seconds to drain.
    pub fn queue(queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), jobs: 16, drain: Duration::from_secs(25) }
    }

    /// Sets the most runs that it has at once.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs, ..self }
    }

    /// Sets how long calls in flight may take to finish once it is told to stop.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain, ..self }
    }
}

/// This process as a worker of one queue. It is cheap to clone.
#[derive(Clone)]
pub struct Worker(Arc<Shared>);

struct Shared {
    client: Client,
    executor: Arc<Executor>,
    terms: Serve,
    workflows: Mutex<Arc<HashMap<String, Workflow>>>,
    phase: watch::Sender<Phase>,
    quarantine: Quarantine,
    is_working: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Serving,
    Draining,
    /// Calls in flight have had their time.
    CuttingOff,
}

impl Phase {
    fn input(self) -> Option<Input> {
        match self {
            Self::Serving => None,
            Self::Draining => Some(Input::HandOver),
            Self::CuttingOff => Some(Input::Release),
        }
    }
}

impl Client {
    /// Connects, and becomes the worker of a queue. A client can be only one.
    pub async fn worker(&self, terms: Serve) -> Result<Worker> {
        check_queue(&terms.queue)?;
        if terms.jobs == 0 {
            return Err(would_run_nothing("a worker with 0 jobs"));
        }
        let executor = self.executor().await?.clone();
        if executor.is_worker.swap(true, SeqCst) {
            return Err(Error::new(Code::InvalidOption, "this client is a worker already")
                .with_help("build a client for each worker"));
        }
        let worker = Worker(Arc::new(Shared {
            client: self.clone(),
            executor,
            terms,
            workflows: Mutex::default(),
            phase: watch::Sender::new(Phase::Serving),
            quarantine: Quarantine::default(),
            is_working: false.into(),
        }));
        worker.read_workflows().await;
        Ok(worker)
    }
}

impl Worker {
    /// Takes and runs the queue's runs until [`Self::stop`] is called and it has given them all back.
    /// It outlasts any outage of Postgres.
    pub async fn work(&self) {
        let mut phase = self.0.phase.subscribe();
        if self.0.is_working.swap(true, SeqCst) {
            return drop(phase.wait_for(|phase| *phase == Phase::CuttingOff).await);
        }
        let (Serve { queue, jobs, drain }, mut runs) = (&self.0.terms, JoinSet::new());
        tracing::info!(queue, jobs, workflows = self.0.workflows.lock().len(), "serving");
        tokio::select! {
            () = self.take_runs(&mut runs) => {}
            () = self.keep_workflows_fresh() => {}
            _ = phase.wait_for(|phase| *phase > Phase::Serving) => {}
        }
        tracing::info!(queue, runs = runs.len(), "draining");
        let Executor { store, registration, .. } = &*self.0.executor;
        let hand_over = async {
            let _ = timeout(LAST_COMMIT, store.advertise(registration, queue, &[])).await;
            while runs.join_next().await.is_some() {}
        };
        let mut hand_over = pin!(hand_over);
        let in_time = tokio::select! {
            () = &mut hand_over => true,
            () = sleep(*drain) => false,
            _ = phase.wait_for(|phase| *phase == Phase::CuttingOff) => false,
        };
        self.0.phase.send_replace(Phase::CuttingOff);
        if !in_time && timeout(LAST_COMMIT, hand_over).await.is_err() {
            tracing::warn!("Postgres has not answered; other workers will take these runs over");
        }
    }

    /// Makes it drain. A second call cuts off the calls in flight.
    pub fn stop(&self) {
        let next = |phase| if phase == Phase::Serving { Phase::Draining } else { Phase::CuttingOff };
        self.0.phase.send_modify(|phase| *phase = next(*phase));
    }

    /// Whether it is in touch with Postgres, and is not draining.
    pub fn is_ready(&self) -> bool {
        let Executor { contact, registration, .. } = &*self.0.executor;
        *self.0.phase.borrow() == Phase::Serving && contact.unbroken(registration.lease).is_some()
    }

    async fn take_runs(&self, runs: &mut JoinSet<Option<Duration>>) {
        let (Shared { executor, terms, .. }, lease) = (&*self.0, self.0.executor.registration.lease);
        let (mut held, mut postponed) = (HashMap::new(), HashMap::<RunKey, Instant>::new());
        // A batch keeps the code that it began with here, for as long as this worker has any row of it.
        let mut of_batches = HashMap::<BatchKey, Workflow>::new();
        let mut trouble = None;
        loop {
            postponed.retain(|_, until| *until > Instant::now());
            // Without a lease of its own, what it took would be anyone's.
            if let Some(contact) = executor.contact.unbroken(lease).filter(|_| held.len() < terms.jobs) {
                let workflows = self.0.workflows.lock().clone();
                let demand = ClaimRequest {
                    queue: &terms.queue,
                    workflows: &workflows.keys().cloned().collect::<Vec<_>>(),
                    room: terms.jobs - held.len(),
                    except: held.values().map(|(key, _)| key).chain(postponed.keys()).copied().collect(),
                    trusts_expired_leases: contact >= lease,
                };
                let reserved = executor.store.reserve(&executor.registration, demand).await;
                match reserved.as_ref().err() {
                    Some(error) if error.is_database_down() => tracing::debug!("{error}"),
                    Some(error) if trouble.as_ref() != Some(error) => {
                        tracing::error!(code = error.code, "{error}")
                    }
                    _ => {}
                }
                trouble = reserved.as_ref().err().cloned();
                let (rows, refused) = reserved.unwrap_or_default();
                for Unreservable { key, id, error } in refused {
                    tracing::error!(run = id, code = error.code, "{error}");
                    postponed.insert(key, Instant::now() + intake::LONG_WAIT);
                }
                for row in rows {
                    let (keys, latest) = ((row.key, row.batch), &workflows[&row.workflow]);
                    let workflow = match row.batch {
                        Some(batch) => of_batches.entry(batch).or_insert_with(|| latest.clone()).clone(),
                        None => latest.clone(),
                    };
                    held.insert(runs.spawn(self.clone().claim_and_run(row, workflow)).id(), keys);
                }
                of_batches.retain(|batch, _| held.values().any(|(_, its)| *its == Some(*batch)));
            }
            let mut ended = tokio::select! {
                Some(ended) = runs.join_next_with_id() => Some(ended),
                () = executor.queued.notified() => None,
                () = sleep(POLL) => None,
            };
            while let Some(result) = ended.take().or_else(|| runs.try_join_next_with_id()) {
                let (task, wait) = result.unwrap_or_else(|panic| (panic.id(), Some(intake::LONG_WAIT)));
                postponed.extend(
                    held.remove(&task).map(|(key, _)| key).zip(wait.map(|wait| Instant::now() + wait)),
                );
            }
        }
    }

    async fn keep_workflows_fresh(&self) {
        loop {
            sleep(REREAD_WORKFLOWS).await;
            self.read_workflows().await;
        }
    }

    async fn read_workflows(&self) {
        let Shared { client, executor, terms, .. } = &*self.0;
        let listing = client.workflows().await;
        let names: Vec<_> = listing.workflows.iter().map(|workflow| workflow.name().to_owned()).collect();
        let workflows = Arc::new(names.iter().cloned().zip(listing.workflows).collect());
        if std::mem::replace(&mut *self.0.workflows.lock(), workflows).len() != names.len() {
            for problem in listing.diagnostics {
                let file = problem.file.unwrap_or_default();
                tracing::warn!(code = problem.code, file = %file.display(), "{}", problem.message);
            }
        }
        if let Err(error) = executor.store.advertise(&executor.registration, &terms.queue, &names).await {
            tracing::debug!("{error}");
        }
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Worker").field(&self.0.terms).finish()
    }
}
