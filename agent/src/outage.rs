//! During an outage only four calls keep retrying. The others wait until one of those succeeds or gives up.
//! After that, callers that have a fallback model skip this one, apart from a trial request now and then.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::Instant;

use crate::ModelError;

const MOST_RETRYING: usize = 4;
const FIRST_TRIAL_AFTER: Duration = Duration::from_secs(30);
const LONGEST_BETWEEN_TRIALS: Duration = Duration::from_secs(600);

pub(crate) struct Outage {
    retry_permits: Semaphore,
    /// Changes when a call is served, or else holds the error with which a retrying call gave up.
    last_outcome: watch::Sender<Option<ModelError>>,
    down: Mutex<Option<Down>>,
    /// When the latest of the requests that were served went out.
    last_served: Mutex<Option<Instant>>,
    /// Held by the one waiting call that probes the model for the others.
    pub prober: tokio::sync::Mutex<()>,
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
    fn schedule_trial(&mut self) {
        self.next_trial =
            Instant::now() + self.since.elapsed().clamp(FIRST_TRIAL_AFTER, LONGEST_BETWEEN_TRIALS);
    }
}

impl Outage {
    pub fn new() -> Self {
        Self {
            retry_permits: Semaphore::new(MOST_RETRYING),
            last_outcome: watch::Sender::new(None),
            down: Mutex::default(),
            last_served: Mutex::default(),
            prober: Default::default(),
            last_probe: Default::default(),
        }
    }

    /// For a caller with a fallback: fails if this model is down, and says whether the call is a trial of it.
    pub fn check(&self) -> Result<bool, ModelError> {
        match &mut *self.down.lock() {
            None => Ok(false),
            Some(down) if Instant::now() < down.next_trial => Err(down.why.clone()),
            Some(down) => {
                down.schedule_trial();
                Ok(true)
            }
        }
    }

    /// Waits until a call that met a fault may try again: with a permit to retry, or because another call succeeded.
    pub async fn wait(&self) -> Result<Option<SemaphorePermit<'_>>, ModelError> {
        let mut last_outcome = self.last_outcome.subscribe();
        tokio::select! {
            biased;
            _ = last_outcome.changed() => last_outcome.borrow().clone().map_or(Ok(None), Err),
            retry_permit = self.retry_permits.acquire() => Ok(retry_permit.ok()),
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
        if self.last_outcome.receiver_count() > 0 {
            self.last_outcome.send_replace(None);
        }
    }

    pub fn gave_up(&self, error: &ModelError) {
        let (mut down, now) = (self.down.lock(), Instant::now());
        let since = down.as_ref().map_or(now, |down| down.since);
        down.insert(Down { why: error.clone(), since, next_trial: now }).schedule_trial();
        self.last_outcome.send_replace(Some(error.clone()));
    }
}
