//! Keeping track of the timers, files and other waits outside `ctx` that wake a body.
//!
//! A replay does not repeat their order, so they decide whether two identical calls can have changed places.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Wake, Waker};

/// The latest wake from outside.
#[derive(Default)]
pub(crate) struct Wakes {
    count: u32,
    /// How many results the body had then.
    position: Option<u32>,
    /// How many it had when it began the wait, or fewer if that is not known.
    began_at: u32,
    /// Whether several waits have ended at once, so that each call may follow another of them.
    pub are_several: bool,
}

impl Wakes {
    pub fn note(&mut self, position: u32, began_at: u32) {
        *self = Self { count: self.count + 1, position: Some(position), began_at, are_several: false };
    }

    /// The number of the wake that has led to a call at `position`, if one has, and where its wait began.
    pub(super) fn before_call(&mut self, position: u32) -> Option<(u32, u32)> {
        self.count += u32::from(self.are_several);
        (self.position == Some(position)).then_some((self.count, self.began_at))
    }
}

/// The waker of a body in this process. Calls swap it for the plain one inside, so a clone is a wait outside `ctx`.
/// A combinator with wakers of its own, such as `FuturesUnordered`, holds a clone too, and may hide such waits.
pub(crate) struct BodyWaker {
    plain: Waker,
    wakes: AtomicU32,
}

impl BodyWaker {
    pub fn new(plain: Waker) -> Arc<Self> {
        Arc::new(Self { plain, wakes: 0.into() })
    }

    /// Whether the body may be waiting for something outside `ctx`, or such a wait has just ended.
    pub fn has_waits(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || self.wakes.load(SeqCst) > 0
    }

    /// How many waits have ended since this was last asked.
    pub fn take_wakes(&self) -> u32 {
        self.wakes.swap(0, SeqCst)
    }
}

impl Wake for BodyWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        self.plain.wake_by_ref();
    }
}
