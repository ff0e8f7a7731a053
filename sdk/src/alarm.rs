//! Waking the actor that polls a body.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Wake;

/// Gets a run's actor to look at its body.
pub struct Alarm {
    pub wake_actor: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// The actor is looking, or has a message that will make it.
    pub rung: AtomicBool,
    pub body_is_awake: AtomicBool,
}

impl Alarm {
    pub fn ring(&self) {
        if !self.rung.swap(true, SeqCst)
            && let Some(wake_actor) = self.wake_actor.get()
        {
            wake_actor();
        }
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.body_is_awake.store(true, SeqCst);
        self.ring();
    }
}
