//! Talking with completed stages, and watching live ones.

use callboard::view::Activity;
use futures::StreamExt;
use serde_json::json;

use super::{column, heard, streaming};
use crate::support::{PATIENCE, RUNTIME, Reply, World};

#[test]
fn a_message_to_a_completed_stage_of_a_live_run_is_a_turn_beside_it() {
    let world = World::with_fixture();
    let owner = world.start(&["run", "lingers", "--id", "r"]);
    world.until_effect("linger");
    let sent = world.json(0, &["send", "r", "first", "Why?"]);
    assert_eq!((&sent["delivery"], &sent["reply"]), (&json!("prompt"), &json!("re: Why?")));
    assert_eq!(world.json(4, &["send", "r", "first", "Turn", "--delivery", "steer"])["status"], "noop");
    world.model.script(|_| Reply::refusal(401, "bad key"));
    assert!(world.json(0, &["send", "r", "first", "And?"])["message"].as_str().unwrap().contains("saved"));
    world.open_gate("linger");
    assert_eq!(owner.finish().exits(0).stdout, "re: First\n");
    let said = world.json(0, &["transcript", "r", "first"]);
    assert_eq!(column(said.as_array().unwrap(), "text"), ["First", "re: First", "Why?", "re: Why?", "And?"]);
}

#[test]
fn chats_after_the_end_share_one_conversation_and_never_change_the_run() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let state = || (world.status("r"), world.stages("r"), world.cli(&["events", "r"]).stdout);
    let before = state();
    world.write("notes.txt", "in the run's folder");
    world.model.script(|request| match request.last().as_str() {
        "Read" => Reply::call("read", json!({"path": "notes.txt"}))
            .and_call("bash", json!({"command": "echo ran >> effects.log"})),
        _ => Reply::text("noted"),
    });
    for chat in ["text=Read", "text=Hello"].map(|text| world.start(&["run", "chats", text])) {
        assert_eq!(chat.finish().exits(0).stdout, "noted\n");
    }
    world.json(0, &["run", "chats", "text=Read"]);
    let last = world.model.requests().pop().unwrap();
    let mut said = heard(&last);
    said.sort();
    assert_eq!(said, ["Hello", "Read", "Read", "Work"]);
    assert!(last.texts("tool")[0].contains("in the run's folder"));
    assert_eq!(world.effects(), ["ran", "ran"], "it has the stage's own tools");
    assert_eq!(state(), before);
}

#[test]
fn another_process_sees_a_stage_stream() {
    let (world, gate) = streaming();
    let _owner = world.start(&["run", "members", "n=2", "--id", "r"]);
    world.model.until_requests(2);
    let client = world.client();
    let refused = RUNTIME.block_on(client.chat("r", "member-2", "Hello", |_| {})).unwrap_err();
    assert_eq!(refused.code, "STAGE_NOT_COMPLETED");
    let mut activity = RUNTIME.block_on(client.activity("r", Some("member-2"))).unwrap();
    // The owner hears of the watcher before it hears this.
    world.json(0, &["pause", "r"]);
    world.json(0, &["resume", "r"]);
    let mut next = || {
        RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, activity.next()).await }).unwrap().unwrap()
    };
    let asking = std::iter::repeat_with(&mut next).find(|seen| seen.activity == Activity::Asking).unwrap();
    assert_eq!((&*asking.stage_id, next().activity), ("n2", Activity::Text { text: "rep".into() }));
    assert_eq!(column(&world.stages("r"), "status"), ["running", "running"]);
    gate.open();
    RUNTIME.block_on(async { drop(activity) });
}
