//! Child runs, named by their own ids.

use serde_json::json;

use super::{Control, column, heard, streaming};
use crate::support::{World, until};

#[test]
fn a_child_run_is_inspected_paused_and_steered_apart_from_its_twin() {
    let (world, gate) = streaming();
    let owner = world.start(&["run", "two-crowds", "--id", "r"]);
    world.model.until_requests(4);
    assert_eq!(column(&world.stages("r"), "runId"), ["r.n1", "r.n1", "r.n2", "r.n2"]);
    assert_eq!(column(&world.stages("r.n2"), "name"), ["member-1", "member-2"]);
    assert_eq!(world.json(2, &["stage", "r", "member-1"])["error"]["code"], "STAGE_AMBIGUOUS");
    assert_eq!(world.json(0, &["stage", "r.n2", "member-1"])["runId"], "r.n2");
    let elsewhere = world.stages("r.n1").remove(0);
    assert_eq!(
        world.json(2, &["send", "r.n2", elsewhere["id"].as_str().unwrap(), "hi"])["error"]["code"],
        "STAGE_NOT_FOUND"
    );

    let paused = world.json(0, &["pause", "r.n2"]);
    assert_eq!(["runId", "name", "status"].map(|key| &paused[key]), ["r.n2", "crowd", "paused"]);
    assert_eq!((&paused["inputs"], &paused["counts"]["paused"]), (&json!({"n": 2}), &json!(2)));
    assert_eq!(["r", "r.n1"].map(|run| world.status(run)["status"].clone()), ["running", "running"]);
    let sent = world.json(0, &["send", "r.n2", "member-1", "only you", "--delivery", "steer"]);
    let ids = ["runId", "stageId"].map(|key| sent[key].as_str().unwrap());
    assert_eq!(world.json(0, &["stage", ids[0], ids[1]])["held"], 1);

    gate.open();
    let done = world.json(0, &["wait", "r.n1"]);
    assert_eq!(
        (&done["outputs"]["result"], &done["usage"]["outputTokens"]),
        (&json!("reply 0 reply 0"), &json!(10))
    );
    let events = world.cli(&["events", "r.n1", "--follow", "--json"]).exits(0).json_lines();
    assert_eq!((events.len(), &events[5]["kind"]), (6, &json!("workflow_completed")));
    assert_eq!((&world.status("r")["status"], world.model.requests().len()), (&json!("paused"), 4));
    assert_eq!(world.status("r.n2")["elapsedMs"], paused["elapsedMs"], "its twin's time is not its own");
    world.json(0, &["resume", "r.n2"]);
    owner.finish().exits(0);
    assert_eq!(heard(&world.model.asked("Task 1")[2]), ["Task 1", "nudge", "only you"]);
    assert_eq!(world.json(0, &["transcript", "r.n2", "member-1"])[2]["text"], "only you");
}

#[test]
fn a_paused_child_run_makes_no_call_even_after_a_crash_while_its_parent_goes_on() {
    let world = World::with_fixture();
    world.json(0, &["run", "guardian", "--id", "r", "--detach"]);
    ["own", "linger"].into_iter().for_each(|effect| world.until_effect(effect));
    assert_eq!(world.json(4, &["resume", "r.n1"])["error"]["code"], "NOT_PAUSED");
    world.json(0, &["pause", "r", "workflow:lingers"]);
    world.json(0, &["pause", "r", "aside"]);
    world.crash_owner();
    world.open_gate("linger");
    world.open_gate("own");
    world.json(0, &["resume", "r", "aside", "--detach"]);
    until("the parent has done all of its own", || {
        world.stages("r").iter().any(|node| node["name"] == "aside" && node["status"] == "completed")
    });
    assert_eq!(world.status("r")["status"], "paused");
    assert_eq!(world.effects().iter().filter(|effect| *effect != "own").collect::<Vec<_>>(), ["linger"]);
    world.json(0, &["resume", "r", "r.n1"]);
    world.json(0, &["wait", "r"]);
    assert_eq!(world.effects().last().unwrap(), "after");
}

#[test]
fn a_result_waits_for_its_paused_child_run() {
    let world = World::with_fixture();
    world.open_gate("own");
    let owner = world.start(&["run", "guardian", "--id", "r"]);
    world.until_effect("linger");
    world.json(0, &["pause", "r.n1"]);
    world.open_gate("linger");
    world.until_run("r", "nothing else is left", |run| {
        run["status"] == "paused" && run["counts"]["completed"] == 4
    });
    assert_eq!(column(&world.stages("r.n1"), "name"), ["first", "linger"]);
    world.open_gate("fail");
    world.cli(&["resume", "r"]);
    owner.finish().exits(1);
    assert_eq!(world.json(1, &["wait", "r.n1"])["error"]["code"], "WORKFLOW_FAILED");
    assert_eq!(column(&world.stages("r.n1"), "name"), ["first", "linger", "after"]);
}

#[test]
fn what_takes_a_whole_run_refuses_a_child() {
    let (world, _gate) = streaming();
    let _owner = world.start(&["run", "two-crowds", "--id", "r"]);
    world.model.until_requests(4);
    for command in
        [&["quit", "r.n1"][..], &["cancel", "r.n1"], &["delete", "r.n1", "-y"], &["fork", "r.n1", "--failed"]]
    {
        assert_eq!(world.json(2, command)["error"]["code"], "RUN_IS_CHILD", "{command:?}");
    }
    for run in ["r.n3", "r.n99", "r.n0", "s.n1"] {
        assert_eq!(world.json(2, &["pause", run])["error"]["code"], "RUN_NOT_FOUND", "{run}");
    }
    assert_eq!(world.status("r")["counts"]["paused"], 0);
}
