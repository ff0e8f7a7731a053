//! What a root knows of an external agent, such as an ACP one, that runs in the place of one of its stages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use callboard_agent::{QueueHold, Session};
use tokio::sync::{Mutex, Notify};

/// An open conversation with another agent, which its stage and its root share.
pub struct ExternalAgent {
    pub model: String,
    pub(crate) session: Mutex<Session>,
    pub(crate) steered: Notify,
    pub(crate) queue: Option<Arc<dyn QueueHold>>,
    pub(crate) is_held: AtomicBool,
}

impl ExternalAgent {
    /// A message for its stage has been saved.
    pub fn alert(&self) {
        self.steered.notify_one();
    }

    /// Its stage is being paused. It says whether the session should be kept for the resume.
    pub fn hold(&self) -> bool {
        let Some(queue) = &self.queue else { return false };
        if !self.is_held.swap(true, SeqCst) {
            queue.hold();
        }
        true
    }
}
