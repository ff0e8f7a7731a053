//! Stages to which a stage's model hands work.

use serde_json::json;

use super::{tokens, warnings};
use crate::support::{Gate, Reply, Request, World, until};

fn delegate(tasks: &[&str]) -> Reply {
    tasks.iter().fold(Reply::default(), |reply, task| reply.and_call("subagent", json!({"task": task})))
}

fn sum_up(request: &Request) -> Reply {
    Reply::text(request.texts("tool").join(" + "))
}

/// A stage that delegates a quick task and one that waits for the gate.
fn world_with_slow_subagent() -> (World, Gate) {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match (request.prompt().as_str(), request.turn()) {
        ("Quick", _) => Reply::text("quick"),
        ("Slow", _) => Reply::text(format!("slow after {:?}", request.texts("user").len())).held_by(&held),
        (_, 0) => delegate(&["Quick", "Slow"]),
        _ => sum_up(request),
    });
    (world, gate)
}

fn until_slow(world: &World) {
    world.until_completed("r", 1);
    until("the slow one has asked", || !world.model.asked("Slow").is_empty());
}

#[test]
fn a_subagent_is_a_stage_whose_answer_is_paid_for_once() {
    let (world, gate) = world_with_slow_subagent();
    let process = world.start(&["run", "job", "text=Lead", "--id", "r"]);
    until_slow(&world);
    assert_eq!(
        world.each("r", "status"),
        ["job pending", "job/subagent-1 completed", "job/subagent-2 running"]
    );
    assert_eq!(world.stages("r")[2]["parents"], json!(["n1"]));
    process.crash();
    gate.open();
    let run = world.json(0, &["resume", "r"]);
    assert_eq!((&run["outputs"]["result"], &run["warnings"]), (&json!("quick + slow after 1"), &json!([])));
    assert_eq!((tokens(&run), world.model.asked("Quick").len(), world.stages("r").len()), (60, 1, 3));
}

#[test]
fn a_subagent_is_steered_by_its_name_and_paused_with_its_parent() {
    let (world, gate) = world_with_slow_subagent();
    let process = world.start(&["run", "job", "text=Lead", "--id", "r"]);
    until_slow(&world);
    assert_eq!(world.json(0, &["send", "r", "job/subagent-2", "Hurry"])["delivery"], "steer");
    world.json(0, &["pause", "r", "job"]);
    assert_eq!(
        world.each("r", "status"),
        ["job paused", "job/subagent-1 completed", "job/subagent-2 paused"]
    );
    gate.open();
    world.json(0, &["resume", "r", "job"]);
    process.finish().exits(0);
    assert!(world.model.asked("Slow").pop().unwrap().texts("user").contains(&"Hurry".to_owned()));
    assert!(world.model.asked("Lead").iter().all(|request| !request.0.to_string().contains("Hurry")));
}

#[test]
fn subagents_nest_two_deep_on_one_slot_with_only_the_allowed_tools() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => delegate(&[&format!("{}>", request.prompt())]),
        _ => sum_up(request),
    });
    let run = world.json(0, &["run", "crowd", "n=3", "--concurrency", "1", "--tools", "read,subagent"]);
    assert_eq!((&run["counts"]["completed"], warnings(&run, "TOOL_UNAVAILABLE").len()), (&json!(9), 0));
    for request in world.model.requests() {
        let allowed = if request.prompt().ends_with(">>") { &["read"][..] } else { &["read", "subagent"] };
        assert_eq!(request.tools(), allowed);
    }
}

#[test]
fn a_subagent_s_failure_is_only_news_to_its_parent() {
    let world = World::with_fixture();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("Doomed", _) => Reply::refusal(400, "no"),
        (_, 0) => delegate(&["Doomed", " "]),
        _ => sum_up(request),
    });
    let run = world.json(0, &["run", "job", "text=Lead"]);
    let result = run["outputs"]["result"].as_str().unwrap();
    assert!(
        result.contains("The subagent gave no answer") && result.ends_with("Give `task` as text."),
        "{result}"
    );
}

#[test]
fn a_subagent_stops_with_its_parent_and_carries_on_with_it() {
    let (world, failure, never) = (World::with_fixture(), Gate::default(), Gate::default());
    let held = failure.clone();
    world.model.script(move |request| match (request.prompt().as_str(), request.turn()) {
        ("Item 0", _) => delegate(&["Slow"]),
        ("Slow", _) => Reply::text("never").held_by(&never),
        (_, 0) => Reply::call("read", json!({"path": "."})).held_by(&held),
        _ => Reply::refusal(400, "no"),
    });
    let process = world.start(&["run", "crowd", "n=2", "--id", "r"]);
    world.model.until_requests(3);
    failure.open();
    process.finish().exits(1);
    assert_eq!(world.each("r", "status"), ["item-0 skipped", "item-1 failed", "item-0/subagent-1 cancelled"]);
    world.model.script(|_| Reply::text("done"));
    assert_eq!(world.json(0, &["resume", "r"])["counts"]["completed"], 3);
}

#[test]
fn subagents_spend_their_run_s_budget() {
    let (world, gate) = world_with_slow_subagent();
    gate.open();
    let run = world.json(3, &["run", "job", "text=Lead", "--max-tokens", "30", "--id", "r"]);
    assert_eq!((tokens(&run), &run["counts"]["completed"]), (30, &json!(1)));
    assert_eq!(tokens(&world.json(0, &["resume", "r", "--max-tokens", "60"])), 60);
}
