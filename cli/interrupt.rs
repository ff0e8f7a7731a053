//! Ctrl-C and SIGTERM.

use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Result;

/// The same signal again this soon is no new request: `timeout` signals a process and then its whole group.
const ECHO: Duration = Duration::from_millis(250);

/// Requests to stop. Once this has been made, they no longer end the process by themselves.
pub(crate) struct Interrupts {
    signals: [Signal; 2],
    last: Option<(SignalKind, Instant)>,
}

impl Interrupts {
    pub fn listen() -> Result<Self> {
        Ok(Self { signals: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?], last: None })
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.signals;
        loop {
            let kind = tokio::select! {
                _ = interrupt.recv() => SignalKind::interrupt(),
                _ = terminate.recv() => SignalKind::terminate(),
            };
            if self.last.is_none_or(|(last, at)| last != kind || at.elapsed() > ECHO) {
                self.last = Some((kind, Instant::now()));
                return;
            }
        }
    }
}
