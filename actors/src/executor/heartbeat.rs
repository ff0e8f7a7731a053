//! Keeps an executor's lease, on a thread and a connection of its own so that no load can delay it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callboard_engine::Result;
use callboard_engine::machine::Input;
use callboard_store::{DedicatedConnection, Registration};
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::debug;

use crate::executor::Executor;

/// How often a quiet run saves the time that it has been running.
const TICK: Duration = Duration::from_millis(callboard_engine::tree::CLOCK_INTERVAL_MS);

/// The most time that one beat gets.
pub(crate) const LONGEST_BEAT: Duration = Duration::from_secs(5);

/// The first and the last of the beats that have got through without a break.
#[derive(Default)]
pub struct Contact(Mutex<Option<(Instant, Instant)>>);

impl Contact {
    pub(crate) fn begun() -> Self {
        Self(Mutex::new(Some((Instant::now(), Instant::now()))))
    }

    /// For how long Postgres has been answering, unless it has stopped.
    pub fn unbroken(&self, lease: Duration) -> Option<Duration> {
        self.0.lock().filter(|(_, last)| last.elapsed() < lease).map(|(first, _)| first.elapsed())
    }

    fn note(&self, lapsed: Option<bool>) {
        let (mut beats, now) = (self.0.lock(), Instant::now());
        *beats = lapsed.map(|lapsed| (beats.filter(|_| !lapsed).map_or(now, |(first, _)| first), now));
    }
}

/// Beats until the sender that it returns is dropped.
pub(crate) fn start(
    mut connection: DedicatedConnection,
    registration: Arc<Registration>,
    executor: Weak<Executor>,
) -> Result<mpsc::Sender<()>> {
    let (alive, stopped) = mpsc::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
        let (lease, mut ticked, mut misses) = (registration.lease, Instant::now(), 0_u32);
        let pause = |misses| if misses == 0 { lease / 4 } else { (lease / 10).min(Duration::from_secs(1)) };
        while stopped.recv_timeout(pause(misses)) == Err(RecvTimeoutError::Timeout) {
            // A dead connection must leave time for a new one, and a slow server gets longer each time.
            let within = ((lease / 4).max(Duration::from_millis(250)) * (1 << misses)).min(LONGEST_BEAT);
            let beat =
                runtime.block_on(async { timeout(within, connection.beat(&registration, within)).await });
            let lapsed = beat.ok().and_then(|beat| beat.inspect_err(|error| debug!("{error}")).ok());
            misses = if lapsed.is_some() { 0 } else { (misses + 1).min(5) };
            let Some(executor) = executor.upgrade() else { break };
            executor.contact.note(lapsed);
            // After a lapse any run may have a new owner, and a write is how its old one learns so.
            // A beat whose reply was lost may have hidden one.
            if lapsed == Some(true) || (lapsed.is_none() && misses == 1) || ticked.elapsed() >= TICK {
                executor.roots().iter().for_each(|root| drop(root.cast(Input::Tick.into())));
                ticked = Instant::now();
            }
        }
        runtime.block_on(connection.close());
    })?;
    Ok(alive)
}
