//! The journal writer: whatever all the runs of a process have ready goes into one statement.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_engine::{Code, Error, HasCode, Result};
use callboard_store::{Admission, Append, Appended, DatabaseRetry, DedicatedConnection, Lease, Store};
use tokio::sync::{mpsc, oneshot};

use crate::job;
use crate::protocol::{RootMessage, RootRef};
use crate::services::Services;

const BATCH_BYTES: usize = 16 << 20;
/// With fewer frames, a statement's own cost is most of what Postgres spends on it.
const FEW_FRAMES: usize = 20;
/// How long all runs wait for a lock on the row of one, before it is left to wait alone.
const LOCK_WAIT: Duration = Duration::from_millis(100);

#[expect(clippy::large_enum_variant, reason = "nearly every write is the large one")]
pub(crate) enum JournalWrite {
    /// Gets a lease, or nothing if the id is taken.
    Admit(Admission, oneshot::Sender<Result<Option<Lease>>>),
    Append(Append, RootRef),
}

#[derive(Default)]
struct GroupCommit {
    admissions: Vec<(Admission, oneshot::Sender<Result<Option<Lease>>>)>,
    appends: Vec<(Append, RootRef)>,
    bytes: usize,
}

impl GroupCommit {
    fn push(&mut self, write: JournalWrite) {
        match write {
            JournalWrite::Admit(admission, reply) => {
                self.bytes += admission.frame.len();
                self.admissions.push((admission, reply));
            }
            JournalWrite::Append(append, root) => {
                self.bytes += append.bytes();
                self.appends.push((append, root));
            }
        }
    }

    fn fill(&mut self, writes: &mut mpsc::UnboundedReceiver<JournalWrite>) {
        while self.bytes < BATCH_BYTES
            && let Ok(write) = writes.try_recv()
        {
            self.push(write);
        }
    }
}

pub(crate) struct Writer {
    pub connection: DedicatedConnection,
    /// For what has to wait, or fail, alone.
    pub store: Store,
    pub services: Arc<Services>,
    /// Where frames go back in once their run's row is free.
    pub queue: mpsc::WeakUnboundedSender<JournalWrite>,
}

impl Writer {
    pub async fn run(mut self, mut writes: mpsc::UnboundedReceiver<JournalWrite>) {
        self.connection.limit_lock_wait(LOCK_WAIT).await;
        let (mut batch, mut retry, mut trouble) =
            (GroupCommit::default(), DatabaseRetry::default(), None::<Error>);
        let mut is_crowded = false;
        loop {
            if batch.appends.is_empty() {
                let Some(first) = writes.recv().await else { return self.connection.close().await };
                batch = GroupCommit::default();
                batch.push(first);
            }
            batch.fill(&mut writes);
            // The first root to write wakes this task ahead of the others that are ready.
            while is_crowded && batch.appends.len() < FEW_FRAMES && batch.bytes < BATCH_BYTES {
                // Tokio's own yield would tie it to this thread, which a tool may be about to block.
                futures_lite::future::yield_now().await;
                is_crowded = !writes.is_empty();
                batch.fill(&mut writes);
            }
            is_crowded = batch.appends.len() + batch.admissions.len() > 1;
            self.admit(std::mem::take(&mut batch.admissions)).await;
            // Frames are kept until Postgres takes them. Their runs start nothing meanwhile.
            match self.append(&mut batch.appends).await {
                Ok(()) => {
                    if let Some(error) = trouble.take() {
                        let news = if error.is(Code::DatabaseLocked) {
                            "the lock is free"
                        } else {
                            "Postgres is back"
                        };
                        tracing::warn!("{news}; carrying on");
                        retry = DatabaseRetry::default();
                    }
                }
                Err(error) => {
                    if trouble.as_ref() != Some(&error) {
                        tracing::warn!("{error}; keeping the work in flight and trying again");
                        trouble = Some(error.clone());
                    }
                    if let Err(error) = retry.after(error).await {
                        let refusal = || RootMessage::Appended(Appended::Refused(error.clone()));
                        batch.appends.drain(..).for_each(|(_, root)| drop(root.cast(refusal())));
                    }
                }
            }
        }
    }

    async fn admit(&mut self, admissions: Vec<(Admission, oneshot::Sender<Result<Option<Lease>>>)>) {
        if admissions.is_empty() {
            return;
        }
        let (runs, replies): (Vec<_>, Vec<_>) = admissions.into_iter().unzip();
        let is_outage = |error: &Error| error.is_database_down() && !error.is(Code::DatabaseLocked);
        let was_connected = self.connection.is_connected();
        let mut leases = self.connection.admit(&runs).await;
        // The connection may have died while it was idle. A launch does not wait longer than that.
        if leases.as_ref().is_err_and(is_outage) && was_connected {
            leases = self.connection.admit(&runs).await;
        }
        for (place, (run, reply)) in runs.into_iter().zip(replies).enumerate() {
            match &leases {
                Ok(leases) => drop(reply.send(Ok(leases[place]))),
                Err(error) if is_outage(error) => drop(reply.send(Err(error.clone()))),
                // One run may be to blame, so each is saved alone.
                Err(_) => {
                    let store = self.store.clone();
                    tokio::spawn(async move { reply.send(store.admit(&run).await) });
                }
            }
        }
    }

    /// Empties `waiting`, unless Postgres can take nothing.
    async fn append(&mut self, waiting: &mut Vec<(Append, RootRef)>) -> Result<()> {
        if waiting.is_empty() {
            return Ok(());
        }
        waiting.sort_by_key(|(append, _)| append.lease.key);
        let (sent, appends) = (Instant::now(), waiting.iter().map(|(append, _)| append).collect::<Vec<_>>());
        let verdicts = self.connection.append_or_isolate(&appends).await?;
        self.services.meter.commit_seconds.observe(sent.elapsed().as_secs_f64());
        for ((append, root), verdict) in waiting.drain(..).zip(verdicts) {
            match verdict {
                Some(verdict) => drop(root.cast(RootMessage::Appended(verdict))),
                None => self.set_aside(append, root),
            }
        }
        Ok(())
    }

    /// Keeps a locked run's frames out of the shared statement until its row is free.
    fn set_aside(&self, append: Append, root: RootRef) {
        let (store, queue) = (self.store.clone(), self.queue.clone());
        job::spawn(&root.get_cell(), |_| async move {
            store.until_unlocked(append.lease.key).await;
            if let Some(queue) = queue.upgrade() {
                let _ = queue.send(JournalWrite::Append(append, root));
            }
        });
    }
}
