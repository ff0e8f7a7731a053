//! The requests of a run that have not gone out: how many there are, and calling them off.

use std::time::Duration;

use callboard_engine::Phase;
use callboard_engine::event::Waiting;
use callboard_engine::machine::{Attempt, Input};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::protocol::{RootMessage, RootRef};

/// A shorter wait is not worth showing, and the journal gains at most one count in this time.
const NOTICE_AFTER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct HeldRequests {
    /// The count, and whether the root is already due to read it.
    waiting: Mutex<(Waiting, bool)>,
    winding_down: watch::Sender<bool>,
}

/// What holds a request back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Obstacle {
    RateLimit,
    Budget,
}

/// One request's part in the count.
pub(crate) struct Delay<'a> {
    held_requests: &'a HeldRequests,
    root: &'a RootRef,
    attempt: Attempt,
    obstacle: Mutex<Option<Obstacle>>,
}

impl HeldRequests {
    pub fn delay<'a>(&'a self, root: &'a RootRef, attempt: Attempt) -> Delay<'a> {
        Delay { held_requests: self, root, attempt, obstacle: Mutex::default() }
    }

    pub fn read(&self) -> Waiting {
        let mut waiting = self.waiting.lock();
        waiting.1 = false;
        waiting.0
    }

    pub fn wind_down(&self) {
        self.winding_down.send_if_modified(|already| !std::mem::replace(already, true));
    }
}

impl Delay<'_> {
    pub fn set(&self, obstacle: Option<Obstacle>) {
        let before = std::mem::replace(&mut *self.obstacle.lock(), obstacle);
        if before == obstacle {
            return;
        }
        let phase = match obstacle {
            Some(Obstacle::RateLimit) => Phase::RateLimited,
            Some(Obstacle::Budget) => Phase::Waiting,
            None => Phase::Model,
        };
        let _ = self.root.cast(Input::Entered(self.attempt, phase).into());
        let (waiting, is_due) = &mut *self.held_requests.waiting.lock();
        for (count, counted) in
            [(&mut waiting.rate_limit, Obstacle::RateLimit), (&mut waiting.budget, Obstacle::Budget)]
        {
            *count = *count + u32::from(obstacle == Some(counted)) - u32::from(before == Some(counted));
        }
        if !std::mem::replace(is_due, true) {
            self.root.send_after(NOTICE_AFTER, || RootMessage::CountWaiting);
        }
    }

    /// Awaits `request`, unless the run winds down while something holds it back. One that has gone
    /// out is being paid for, so it may finish.
    pub async fn unless_called_off<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        let mut signal = self.held_requests.winding_down.subscribe();
        let (mut request, mut signal) =
            (std::pin::pin!(request), std::pin::pin!(signal.wait_for(|down| *down)));
        let mut is_down = false;
        std::future::poll_fn(|context| {
            is_down = is_down || signal.as_mut().poll(context).is_ready();
            let is_off = || is_down && self.obstacle.lock().is_some();
            if is_off() {
                return None.into();
            }
            match request.as_mut().poll(context) {
                std::task::Poll::Pending if is_off() => None.into(),
                polled => polled.map(Some),
            }
        })
        .await
    }
}

impl Drop for Delay<'_> {
    fn drop(&mut self) {
        self.set(None);
    }
}
