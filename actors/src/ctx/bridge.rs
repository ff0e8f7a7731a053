//! What a body that runs in another process needs, to behave as one that runs here.

use callboard_engine::Error;

use super::Ctx;
use crate::runtime::Request;

/// Ties a [`Ctx`] to a body in another process. This is for callboard's own language hosts.
///
/// The host's side is a future that makes the remote body's calls and forwards their results, one at
/// a time and in the order that they complete here, each with the [position](Self::position) at which it
/// completed.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Bridge(Ctx);

impl Bridge {
    pub fn new(ctx: &Ctx) -> Self {
        Self(ctx.clone())
    }

    /// How many of the run's results have been released.
    pub fn position(&self) -> u32 {
        self.0.calls().replay.seen()
    }

    /// Makes calls, and first polls them, for a body that has only got as far as `position`.
    pub fn at<T>(&self, position: u32, make_calls: impl FnOnce() -> T) -> T {
        let position = position.min(self.position());
        self.0.calls().seen_elsewhere = Some(position);
        let made = make_calls();
        self.0.calls().seen_elsewhere = None;
        made
    }

    /// Says whether the remote body may still make calls in answer to what it has been sent. While it
    /// may, no result overtakes a saved one that it has yet to ask for.
    pub fn set_busy(&self, busy: bool) {
        let mut calls = self.0.calls();
        calls.busy_elsewhere = busy;
        calls.stir();
    }

    /// Whether a body that has returned has nothing left to wait for.
    pub fn is_drained(&self) -> bool {
        self.0.calls().is_drained()
    }

    /// Stops every body of the whole run as a crash would. Its owner keeps it, and replays it.
    pub fn crash(&self, cause: Error) {
        self.0.calls().request(Request::Crash(cause));
    }
}
