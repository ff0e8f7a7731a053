//! Pausing, steering and answering runs from other processes.

mod chat;
mod children;
mod commands;
mod detach;
mod handle;
mod hold;
mod mcp;
mod notices;
mod questions;
mod status_file;
mod stopping;

use callboard_engine::mailbox::NUDGE;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Gate, Reply, Request, World};

/// A world whose model stops in mid-reply until the gate is open.
fn streaming() -> (World, Gate) {
    let world = World::with_fixture();
    let gate = world.model.hold(|request| Reply::text(format!("reply {}", request.turn())));
    (world, gate)
}

/// What the user said in a request, with a short word for the nudge.
fn heard(request: &Request) -> Vec<String> {
    request.texts("user").into_iter().map(|text| if text == NUDGE { "nudge".into() } else { text }).collect()
}

/// The text at `key` of each item.
fn column<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<&'a str> {
    items.into_iter().map(|item| item[key].as_str().unwrap_or_default()).collect()
}

/// What only the tests of control ask of a world.
trait Control {
    /// Sends with this delivery, and gives what really happened.
    fn send(&self, stage: &str, text: &str, delivery: &str) -> String;
    fn events(&self, kind: &str) -> Vec<Value>;
    /// Kills the background process that owns the run.
    fn crash_owner(&self);
}

/// Each is about the run `r`.
impl Control for World {
    #[track_caller]
    fn send(&self, stage: &str, text: &str, delivery: &str) -> String {
        self.json(0, &["send", "r", stage, text, "--delivery", delivery])["delivery"].as_str().unwrap().into()
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        let all = self.cli(&["events", "r", "--json"]).exits(0).json_lines();
        all.into_iter().filter(|event| event["kind"] == kind).collect()
    }

    fn crash_owner(&self) {
        kill(owner(&self.status("r")), Signal::SIGKILL).unwrap();
        self.until_run("r", "its owner is gone", |run| run["owner"].is_null());
    }
}

fn owner(run: &Value) -> Pid {
    let (_, pid) = run["owner"].as_str().unwrap().split_once("(pid ").unwrap();
    Pid::from_raw(pid.trim_end_matches(')').parse().unwrap())
}
