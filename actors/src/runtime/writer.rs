//! The journal writer: whatever all the runs of a process have ready goes into one statement.

use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_engine::Result;
use callboard_store::{Admission, Append, Lease, Line};
use tokio::sync::{mpsc, oneshot};

use super::{RootMessage, RootRef, Services};

const BATCH_BYTES: usize = 16 << 20;
/// With fewer frames, a statement's own cost is most of what Postgres spends on it.
const FEW_FRAMES: usize = 20;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) enum Write {
    /// Gets a lease, or nothing if the id is taken.
    Admit(Admission, oneshot::Sender<Result<Option<Lease>>>),
    Append(Append, RootRef),
}

#[derive(Default)]
struct Batch {
    admissions: Vec<(Admission, oneshot::Sender<Result<Option<Lease>>>)>,
    appends: Vec<(Append, RootRef)>,
    bytes: usize,
}

impl Batch {
    fn push(&mut self, write: Write) {
        match write {
            Write::Admit(admission, reply) => {
                self.bytes += admission.frame.len();
                self.admissions.push((admission, reply));
            }
            Write::Append(append, root) => {
                self.bytes += append.bytes();
                self.appends.push((append, root));
            }
        }
    }

    fn fill(&mut self, writes: &mut mpsc::UnboundedReceiver<Write>) {
        while self.bytes < BATCH_BYTES
            && let Ok(write) = writes.try_recv()
        {
            self.push(write);
        }
    }
}

pub(super) async fn run(mut line: Line, mut writes: mpsc::UnboundedReceiver<Write>, services: Arc<Services>) {
    let (mut batch, mut wait, mut trouble) = (Batch::default(), Duration::ZERO, None);
    let mut is_crowded = false;
    loop {
        if batch.appends.is_empty() {
            let Some(first) = writes.recv().await else { return line.close().await };
            batch = Batch::default();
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
        admit(&mut line, std::mem::take(&mut batch.admissions)).await;
        // Frames are kept until Postgres takes them. Their runs start nothing meanwhile.
        match append(&mut line, &mut batch.appends, &services).await {
            Ok(()) if wait.is_zero() => {}
            Ok(()) => {
                tracing::warn!("Postgres is back; carrying on");
                (wait, trouble) = (Duration::ZERO, None);
            }
            Err(error) => {
                if trouble.as_ref() != Some(&error) {
                    tracing::warn!("{error}; keeping the work in flight and trying again");
                    trouble = Some(error);
                }
                wait = (wait * 2).clamp(Duration::from_millis(10), LONGEST_WAIT);
                tokio::time::sleep(wait).await;
            }
        }
    }
}

async fn admit(line: &mut Line, admissions: Vec<(Admission, oneshot::Sender<Result<Option<Lease>>>)>) {
    if admissions.is_empty() {
        return;
    }
    let (runs, replies): (Vec<_>, Vec<_>) = admissions.into_iter().unzip();
    let was_connected = line.is_connected();
    let mut leases = line.admit(&runs).await;
    // The connection may have died while it was idle. A launch does not wait longer than that.
    if leases.is_err() && was_connected {
        leases = line.admit(&runs).await;
    }
    for (place, reply) in replies.into_iter().enumerate() {
        let _ = reply.send(leases.as_ref().map(|leases| leases[place]).map_err(Clone::clone));
    }
}

/// Empties `waiting`, unless Postgres does not answer.
async fn append(line: &mut Line, waiting: &mut Vec<(Append, RootRef)>, services: &Services) -> Result<()> {
    if waiting.is_empty() {
        return Ok(());
    }
    waiting.sort_by_key(|(append, _)| append.lease.key);
    let sent = Instant::now();
    let verdicts =
        line.append_or_isolate(&waiting.iter().map(|(append, _)| append).collect::<Vec<_>>()).await?;
    services.meter.committed(sent.elapsed());
    for ((_, root), verdict) in waiting.drain(..).zip(verdicts) {
        let _ = root.cast(RootMessage::Appended(verdict));
    }
    Ok(())
}
