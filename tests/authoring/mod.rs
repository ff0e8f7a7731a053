//! What an author can write in Rust, and how it behaves.

mod children;
mod conversations;
mod edits;
mod examples;
mod outputs;
mod rehearsal;
mod worktrees;

use callboard_engine::mailbox::NUDGE;
use serde_json::Value;

use crate::support::{Gate, Reply, World, commit, git};

/// What a workflow of the fixture returned.
#[track_caller]
fn found(world: &World, args: &[&str]) -> Value {
    world.json(0, args)["outputs"]["found"].take()
}

/// Answers as the model does by default, except where the last message begins with `start`.
fn except(world: &World, start: &'static str, reply: Reply) {
    world.model.script(move |request| match request.last() {
        last if last.starts_with(start) => reply.clone(),
        last => Reply::text(format!("re: {last}")),
    });
}

fn never() -> Reply {
    Reply::text("never").held_by(&Gate::default())
}

fn answer_all(world: &World) {
    world.model.script(|request| {
        let asked = request.texts("user").into_iter().rfind(|text| text != NUDGE);
        Reply::text(format!("re: {}", asked.unwrap()))
    });
}

/// The last message of each request, sorted.
fn asked(world: &World) -> Vec<String> {
    let mut asked: Vec<_> = world.model.requests().iter().map(|request| request.last()).collect();
    asked.sort();
    asked
}

/// A line for each node: its id, name, status and parents.
fn graph(world: &World) -> Vec<String> {
    let line = |node: &Value| {
        let parents = node["parents"].as_array().unwrap();
        let words = [&node["id"], &node["name"], &node["status"]].into_iter().chain(parents);
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    world.stages("r").iter().map(line).collect()
}

#[track_caller]
fn assert_error(run: &Value, code: &str, part: &str) {
    let error = &run["error"];
    assert!(error["code"] == code && error["message"].as_str().unwrap().contains(part), "{run:#}");
}
