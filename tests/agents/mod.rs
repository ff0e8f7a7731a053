//! Stages against the world: budgets, providers' faults, tools, subagents and other agents.

mod budgets;
mod ceilings;
mod context;
mod doubts;
mod faults;
mod guests;
mod live;
mod provider;
mod replies;
mod subagents;
mod tools;

use serde_json::Value;

use crate::support::{World, is_running, until};

/// Input and output tokens together.
fn tokens(run: &Value) -> u64 {
    ["inputTokens", "outputTokens"].iter().map(|kind| run["usage"][kind].as_u64().unwrap()).sum()
}

/// The messages of the run's warnings that have this code.
fn warnings(run: &Value, code: &str) -> Vec<String> {
    let all = run["warnings"].as_array().unwrap().iter().filter(|warning| warning["code"] == code);
    all.map(|warning| warning["message"].as_str().unwrap().to_owned()).collect()
}

/// Waits until the process has ended.
#[track_caller]
fn until_gone(pid: &str) {
    until(&format!("process {pid} has gone"), || !is_running(pid));
}

/// The lines of `callboard.toml` that have the fixture play this program.
fn program(world: &World, name: &str) -> String {
    format!("command = {:?}\nargs = ['play-{name}']\n", world.binary)
}
