//! What every test starts from. Only the model is scripted.

mod files;
mod model;
mod postgres;
mod process;
mod session;
mod world;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use files::{commit, files_under, git};
pub use model::{Gate, Model, Reply, Request};
pub use postgres::query;
pub use process::{Finished, Process, is_running};
use serde_json::Value;
pub use world::World;

/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Runs the model servers, and whatever a test has to await.
pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Waits until `found` gives something.
#[track_caller]
pub fn until_some<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(2));
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

/// Waits until `holds` does.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

/// A string as its text, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
