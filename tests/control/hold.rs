//! The queue hold: what is said to a stage reaches it once and in order, whatever comes between.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{Control, column, heard, streaming};
use crate::support::{Reply, World, until};

#[test]
fn held_messages_keep_their_order_and_duplicates_and_get_one_nudge() {
    let (world, gate) = streaming();
    let owner = world.start(&["run", "steered", "--id", "r"]);
    world.model.until_requests(1);
    assert_eq!(world.send("work", "a", "auto"), "steer");
    assert_eq!(world.send("work", "x", "followUp"), "followUp");
    assert_eq!(world.send("work", "a", "steer"), "steer");
    assert_eq!(world.json(0, &["pause", "r"])["status"], "paused");
    gate.open();
    world.open_gate("steer");
    until("the author's message is held too", || world.stages("r")[0]["held"] == 4);
    let stage = world.json(0, &["stage", "r", "work"]);
    assert_eq!(column(stage["heldMessages"].as_array().unwrap(), "text"), ["a", "x", "a", "b"]);
    assert_eq!(world.model.requests().len(), 1, "nothing is asked while it is held");

    [world.start(&["resume", "r"]), world.start(&["resume", "r"])]
        .into_iter()
        .for_each(|resume| drop(resume.finish()));
    assert_eq!(owner.finish().exits(0).stdout, "reply 1\n");
    let requests: Vec<_> = world.model.requests().iter().map(heard).collect();
    assert_eq!(
        requests[1..],
        [&["Work", "nudge", "a", "a", "b"][..], &["Work", "nudge", "a", "a", "b", "x"]]
    );
}

#[test]
fn a_pause_and_its_messages_survive_a_crash_and_take_more_without_an_owner() {
    let (world, gate) = streaming();
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.model.until_requests(1);
    world.send("ask", "before", "steer");
    world.json(0, &["pause", "r"]);
    assert_eq!(world.send("ask", "last", "followUp"), "held");
    owner.crash();
    assert_eq!(world.json(3, &["wait", "r"])["status"], "paused");
    world.write("message", "\u{feff}a\0b");
    let sent = world.json(0, &["send", "r", "ask", "--file", "message", "--delivery", "steer"]);
    assert_eq!((&sent["delivery"], &sent["workflowStatus"]), (&json!("held"), &json!("paused")));
    assert!(sent["message"].as_str().unwrap().contains("callboard resume r"));
    assert_eq!(world.model.requests().len(), 1);
    gate.open();
    world.json(0, &["resume", "r", "--message", "go on"]);
    let last = heard(&world.model.requests().pop().unwrap());
    assert_eq!(last, ["Work", "before", "a\0b", "go on", "last", "nudge"]);
}

#[test]
fn a_delivered_message_is_not_delivered_again_after_a_crash() {
    let (world, gate) = streaming();
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.model.until_requests(1);
    world.send("ask", "once", "steer");
    owner.crash();
    let owner = world.start(&["resume", "r"]);
    world.model.until_requests(2);
    owner.crash();
    gate.open();
    world.json(0, &["resume", "r"]);
    let requests: Vec<_> = world.model.requests().iter().map(heard).collect();
    assert_eq!(requests[1..], [&["Work", "once"][..], &["Work", "once"], &["Work", "once", "nudge"]]);
}

#[test]
fn a_steer_that_races_the_last_token_is_delivered_once_or_refused() {
    for round in 0..6 {
        let (world, gate) = streaming();
        let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
        world.model.until_requests(1);
        let send = world.start(&["--json", "send", "r", "ask", "late", "--delivery", "steer"]);
        // Each round lets the reply end at another point of the command.
        std::thread::sleep(std::time::Duration::from_millis(round * round * 4));
        gate.open();
        let sent = send.finish();
        owner.finish().exits(0);
        let times =
            heard(&world.model.requests().pop().unwrap()).iter().filter(|text| *text == "late").count();
        assert!(matches!((sent.code, times), (Some(0), 1) | (Some(4), 0)), "{times} times after {sent:?}");
    }
}

#[test]
fn steering_waits_for_the_tool_calls_under_way() {
    let world = World::with_fixture();
    let wait = "echo in >> effects.log; until [ -e gates/tool ]; do sleep 0.01; done";
    world.model.script(move |request| match request.turn() {
        0 => Reply::call("bash", json!({"command": wait})).and_call("read", json!({"path": "."})),
        _ => Reply::text("done"),
    });
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.until_effect("in");
    world.send("ask", "turn left", "auto");
    world.open_gate("tool");
    owner.finish().exits(0);
    assert_eq!(
        column(&world.model.requests()[1].messages()[1..], "role"),
        ["user", "assistant", "tool", "tool", "user"]
    );
}

#[test]
fn a_pause_between_two_tool_results_leaves_no_call_unanswered() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("read", json!({"path": "."}))
            .and_call("bash", json!({"command": "echo in >> effects.log; sleep 999"})),
        _ => Reply::text("done"),
    });
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.until_effect("in");
    world.json(0, &["pause", "r", "ask"]);
    assert_eq!(world.send("ask", "skip that", "auto"), "resume");
    owner.finish().exits(0);
    let request = &world.model.requests()[1];
    assert_eq!(
        (request.texts("tool").len(), request.last(), world.effects().len()),
        (2, "skip that".into(), 1)
    );
}

#[test]
fn what_a_stage_ended_without_is_listed_as_undelivered() {
    let (world, _gate) = streaming();
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.model.until_requests(1);
    world.send("ask", "too late", "followUp");
    assert_eq!(world.json(0, &["cancel", "r"])["status"], "cancelled");
    owner.finish().exits(1);
    let stage = world.json(0, &["stage", "r", "ask"]);
    assert_eq!(
        (&stage["held"], &stage["undelivered"]),
        (&json!(0), &json!([{"delivery": "followUp", "text": "too late"}]))
    );
}

#[test]
fn a_blocked_run_keeps_messages_for_its_resume() {
    let (world, is_down) = (World::with_fixture(), AtomicBool::new(true));
    world.model.script(move |_| {
        if is_down.swap(false, Ordering::Relaxed) {
            Reply::refusal(401, "bad key")
        } else {
            Reply::text("ok")
        }
    });
    assert_eq!(world.json(3, &["run", "ask", "text=Work", "--id", "r"])["status"], "blocked");
    assert_eq!(world.send("ask", "meanwhile", "auto"), "held");
    world.json(0, &["resume", "r"]);
    assert_eq!(heard(&world.model.requests()[1]), ["Work", "meanwhile"]);
}
