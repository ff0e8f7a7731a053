//! Lets a few calls retry for all that a fault has met, so that an outage is not probed a thousand times over.
//! Once they have given up, callers that have another model to turn to pass this one by for a while.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::Instant;

use crate::ModelError;

const SCOUTS: usize = 4;
const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(600);

pub(crate) struct Outage {
    scouts: Semaphore,
    /// Changes when a call is served, or else holds the error with which a scout gave up.
    news: watch::Sender<Option<ModelError>>,
    down: Mutex<Option<Down>>,
    /// When the latest of the requests that were served went out.
    last_served: Mutex<Option<Instant>>,
    /// Held by the one waiting call that probes the model for the others.
    pub lookout: tokio::sync::Mutex<()>,
    /// When the last probe began. It is held while one is under way.
    pub last_probe: tokio::sync::Mutex<Option<Instant>>,
}

/// A model that has served nobody since a call gave up on it.
struct Down {
    why: ModelError,
    since: Instant,
    next_trial: Instant,
}

impl Down {
    /// The longer it has been down, the longer it is left alone.
    fn rest(&mut self) {
        self.next_trial = Instant::now() + self.since.elapsed().clamp(FIRST_REST, LONGEST_REST);
    }
}

impl Outage {
    pub fn new() -> Self {
        Self {
            scouts: Semaphore::new(SCOUTS),
            news: watch::Sender::new(None),
            down: Mutex::default(),
            last_served: Mutex::default(),
            lookout: Default::default(),
            last_probe: Default::default(),
        }
    }

    /// For a caller with another model: the error if this one is down, and whether it is to give it a trial.
    pub fn check(&self) -> Result<bool, ModelError> {
        match &mut *self.down.lock() {
            None => Ok(false),
            Some(down) if Instant::now() < down.next_trial => Err(down.why.clone()),
            Some(down) => {
                down.rest();
                Ok(true)
            }
        }
    }

    /// Waits until a call that met a fault may try again: as a scout, or because another was served.
    pub async fn wait(&self) -> Result<Option<SemaphorePermit<'_>>, ModelError> {
        let mut news = self.news.subscribe();
        tokio::select! {
            biased;
            _ = news.changed() => news.borrow().clone().map_or(Ok(None), Err),
            scout = self.scouts.acquire() => Ok(scout.ok()),
        }
    }

    pub fn has_served_since(&self, since: Instant) -> bool {
        *self.last_served.lock() >= Some(since)
    }

    /// A request that went out at `sent` has been answered.
    pub fn served(&self, sent: Instant) {
        let mut last_served = self.last_served.lock();
        *last_served = last_served.max(Some(sent));
        *self.down.lock() = None;
        if self.news.receiver_count() > 0 {
            self.news.send_replace(None);
        }
    }

    pub fn gave_up(&self, error: &ModelError) {
        let (mut down, now) = (self.down.lock(), Instant::now());
        let since = down.as_ref().map_or(now, |down| down.since);
        down.insert(Down { why: error.clone(), since, next_trial: now }).rest();
        self.news.send_replace(Some(error.clone()));
    }
}
