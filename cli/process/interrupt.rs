//! Ctrl-C and SIGTERM.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use callboard_engine::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The same signal twice within this time counts once, as `timeout` signals a process and then its whole group.
const REPEAT_WINDOW: Duration = Duration::from_millis(250);

static ARE_CAUGHT: AtomicBool = AtomicBool::new(false);

/// Requests to stop. Once this has been made, they no longer end the process by themselves.
pub(crate) struct Interrupts {
    signals: [Signal; 2],
    last: Option<(SignalKind, Instant)>,
}

impl Interrupts {
    pub fn listen() -> Result<Self> {
        ARE_CAUGHT.store(true, Relaxed);
        Ok(Self { signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?], last: None })
    }

    /// Waits for an interrupt, but only if a listener has been set up before. It sets none up itself.
    pub async fn next_if_caught() {
        match ARE_CAUGHT.load(Relaxed).then(Self::listen) {
            Some(Ok(mut interrupts)) => interrupts.next().await,
            _ => std::future::pending().await,
        }
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.signals;
        loop {
            let kind = tokio::select! {
                _ = interrupt.recv() => SignalKind::interrupt(),
                _ = terminate.recv() => SignalKind::terminate(),
            };
            if self.last.is_none_or(|(last, at)| last != kind || at.elapsed() > REPEAT_WINDOW) {
                self.last = Some((kind, Instant::now()));
                return;
            }
        }
    }
}
