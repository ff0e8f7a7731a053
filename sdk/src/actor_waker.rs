//! Waking the actor that polls a body.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Wake;

/// Has a run's actor advance its body. However often it is notified, the actor gets one message at a time.
pub struct ActorWaker {
    pub wake_actor: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// The actor is advancing the body, or has a message that will make it do so.
    pub is_notified: AtomicBool,
    pub body_is_awake: AtomicBool,
}

impl ActorWaker {
    pub fn notify(&self) {
        if !self.is_notified.swap(true, SeqCst)
            && let Some(wake_actor) = self.wake_actor.get()
        {
            wake_actor();
        }
    }
}

impl Wake for ActorWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.body_is_awake.store(true, SeqCst);
        self.notify();
    }
}
