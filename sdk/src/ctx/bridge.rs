//! What a body that runs in another process needs, to behave as one that runs here.

use callboard_engine::Error;
use callboard_engine::readings::Readings;

use super::Ctx;
use super::protocol::BodyRequest;

/// Ties a [`Ctx`] to a body in another process. This is for callboard's own language hosts.
///
/// The host's side is a future that makes the remote body's calls and forwards their results, one at
/// a time and in the order that they complete here, each with the [position](Self::position) at which it
/// completed.
#[derive(Clone, Debug)]
pub struct Bridge(Ctx);

impl Bridge {
    /// Marks `ctx` as the context of a body in another process.
    pub fn new(ctx: &Ctx) -> Self {
        ctx.calls().is_remote = true;
        Self(ctx.clone())
    }

    /// The run's id, for a body that has not asked for it.
    pub fn run_id(&self) -> &str {
        &self.0.place().id
    }

    /// Says that the body has read its run's id.
    pub fn note_id_read(&self) {
        self.0.scope().former.note_id_read();
    }

    /// Says that the body has read this file outside its tools.
    pub fn note_file_read(&self, path: &std::path::Path) {
        if path.is_file() && !path.starts_with(self.0.scope().dir()) {
            let request = BodyRequest::file_read(None, path);
            self.0.calls().request(request);
        }
    }

    /// Says that something other than a result has led the body to its next calls, at `position`. It had
    /// `began_at` results when it began that wait.
    pub fn note_wake(&self, position: u32, began_at: u32) {
        self.0.calls().wakes.note(position, began_at.min(position));
    }

    /// How many of the run's results have been released.
    pub fn position(&self) -> u32 {
        self.0.calls().replay.results.position()
    }

    /// Makes calls, and first polls them, for a body that has only got as far as `position`.
    pub fn at<T>(&self, position: u32, make_calls: impl FnOnce() -> T) -> T {
        let position = position.min(self.position());
        self.0.calls().remote_position = Some(position);
        let made = make_calls();
        self.0.calls().remote_position = None;
        made
    }

    /// Says whether the remote body may still make calls in answer to what it has been sent. While it
    /// may, no result overtakes a saved one that it has yet to ask for.
    pub fn set_busy(&self, busy: bool) {
        let mut calls = self.0.calls();
        calls.is_remote_busy = busy;
        calls.wake_actor();
    }

    /// Whether the body has made calls in an earlier start.
    pub fn is_replay(&self) -> bool {
        self.0.calls().replay.saved.has_unclaimed()
    }

    /// Whether the body has read the clock or a random value in an earlier start.
    pub fn has_readings(&self) -> bool {
        self.0.calls().replay.results.has_readings()
    }

    /// What it then read at `position`, and whether that is saved under this position or has to be observed again.
    pub fn readings(&self, position: u32) -> (Readings, bool) {
        self.at(position, || self.0.calls().readings())
    }

    /// Has the body's next call save what it has read at `position`.
    pub fn observe(&self, position: u32, readings: &Readings) {
        self.at(position, || self.0.calls().unsaved_here().append(readings));
    }

    /// Whether a body that has returned has nothing left to wait for.
    pub fn is_drained(&self) -> bool {
        self.0.calls().is_drained()
    }

    /// Stops every body of the whole run as a crash would. Its owner keeps it, and replays it.
    pub fn crash(&self, cause: Error) {
        self.0.calls().crash(cause);
    }
}
