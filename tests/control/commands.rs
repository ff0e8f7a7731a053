//! What each command means: its targets, its refusals and its record.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Control, column, heard, streaming};
use crate::support::{World, until};

#[test]
fn nested_stages_and_globs_are_held_and_released_apart_from_the_rest() {
    let (world, gate) = streaming();
    let owner = world.start(&["run", "household", "--id", "r"]);
    world.model.until_requests(3);
    assert_eq!(world.json(0, &["pause", "r", "member-*"])["status"], "running");
    let sent = world.json(0, &["send", "r", "member-*", "for all", "--delivery", "steer"]);
    assert_eq!(column(sent.as_array().unwrap(), "delivery"), ["held", "held"]);
    assert!(sent[0]["runId"].as_str().unwrap().starts_with("r.n"), "it names the child run: {sent}");
    gate.open();
    assert_eq!(
        world.until_run("r", "only paused stages are left", |run| run["status"] == "paused")["counts"]["paused"],
        2
    );
    world.json(0, &["resume", "r", sent[0]["stageId"].as_str().unwrap()]);
    world.until_completed("r", 2);
    assert_eq!(world.model.asked("Task 2").len(), 1);
    assert_eq!(world.send("member-2", "you too", "auto"), "resume");
    owner.finish().exits(0);
    assert_eq!(heard(&world.model.asked("Task 1")[1]), ["Task 1", "nudge", "for all"]);
    assert_eq!(heard(&world.model.asked("Task 2")[1]), ["Task 2", "for all", "you too"]);
}

#[test]
fn a_pause_inside_a_tool_keeps_its_result_and_starts_nothing_more() {
    let world = World::with_fixture();
    let owner = world.start(&["run", "lingers", "--id", "r"]);
    world.until_effect("linger");
    assert_eq!(world.json(0, &["pause"])["runId"], "r");
    world.open_gate("linger");
    world.until_completed("r", 2);
    assert_eq!(world.json(0, &["quit"])["status"], "paused");
    owner.finish().exits(3);
    assert_eq!(world.json(0, &["quit", "r"])["resumable"], true);
    assert_eq!(world.effects(), ["linger"]);
    world.json(0, &["resume", "r"]);
    assert_eq!(world.effects(), ["linger", "after"]);
    assert_eq!(world.json(2, &["pause"])["error"]["code"], "RUN_NOT_FOUND");
}

#[test]
fn all_reaches_every_unfinished_run() {
    let (world, _gate) = streaming();
    let owners = ["a", "b"].map(|id| world.start(&["run", "ask", "text=Work", "--id", id]));
    world.model.until_requests(2);
    let paused = world.json(0, &["interrupt", "--all"]);
    assert_eq!(column(paused.as_array().unwrap(), "status"), ["paused", "paused"]);
    assert!(paused[0]["owner"].is_string());
    let quit = world.json(0, &["quit", "--all"]);
    assert!(
        quit[0]["owner"].is_null() && quit[1]["owner"].is_null() && quit[1]["resumable"] == true,
        "{quit}"
    );
    owners.into_iter().for_each(|owner| drop(owner.finish().exits(3)));
}

#[test]
fn an_ended_run_refuses_every_command_and_is_not_touched() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let state = || {
        world.sql("SELECT concat(epoch, ' ', head, ' ', (SELECT count(*) FROM callboard.messages)) FROM callboard.runs")
    };
    let before = state();
    for command in [
        &["send", "r", "ask", "hi"][..],
        &["send", "r", "nonesuch", "hi"],
        &["pause", "r"],
        &["quit", "r"],
        &["cancel", "r"],
    ] {
        assert_eq!(world.json(4, command)["error"]["code"], "WORKFLOW_TERMINAL", "{command:?}");
    }
    assert_eq!((state(), world.model.requests().len()), (before, 1));
}

#[test]
fn a_send_that_the_run_s_end_overtakes_is_refused_and_leaves_no_trace() {
    let (world, _gate) = streaming();
    let world = world.with_env("CALLBOARD_LEASE", "60s");
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.model.until_requests(1);
    owner.freeze();
    let inbox = || world.sql("SELECT count(*)::text FROM callboard.messages");
    let cancel = world.start(&["cancel", "r"]);
    until("the cancel is posted", || inbox() == ["1"]);
    let send = world.start(&["--json", "send", "r", "ask", "late"]);
    until("the message is posted too", || inbox() == ["2"]);
    owner.signal(Signal::SIGCONT);
    cancel.finish().exits(0);
    assert_eq!(send.finish().exits(4).json()["error"]["code"], "WORKFLOW_TERMINAL");
    owner.finish().exits(1);
    assert_eq!(world.json(0, &["stage", "r", "ask"])["undelivered"], json!([]));
    assert_eq!(
        (inbox(), world.events("send").len(), world.events("refused").len()),
        (vec!["0".into()], 0, 0)
    );
}

#[test]
fn releasing_one_stage_puts_a_run_back_on_its_queue() {
    let (world, gate) = streaming();
    world.json(0, &["run", "members", "n=3", "--id", "r", "--queue", "q"]);
    let _worker = world.start(&["worker", "--queue", "q"]);
    world.model.until_requests(3);
    world.json(0, &["quit", "r"]);
    gate.open();
    let until_only_paused = |completed: u64| {
        world.until_run("r", "only paused stages are left", |run| {
            run["counts"]["completed"] == completed && run["status"] == "paused" && run["owner"].is_null()
        })
    };
    world.cli(&["resume", "r", "member-1"]);
    until_only_paused(1);
    assert_eq!(world.send("member-2", "go on", "auto"), "resume");
    until_only_paused(2);
    world.cli(&["resume", "r"]);
    world.json(0, &["wait", "r"]);
    assert_eq!(column(&world.events("resume"), "by"), ["tester", "tester"]);
}

#[test]
fn a_send_that_fits_nothing_says_so() {
    let (world, _gate) = streaming();
    let _owner = world.start(&["run", "members", "n=2", "--id", "r"]);
    world.model.until_requests(2);
    assert_eq!(world.json(2, &["send", "r", "nonesuch", "hi"])["error"]["code"], "STAGE_NOT_FOUND");
    assert_eq!(world.json(2, &["send", "r", "n", "hi"])["error"]["code"], "STAGE_AMBIGUOUS");
    for (text, delivery) in [("hi", "answer"), ("hi", "resume"), (" ", "auto")] {
        assert_eq!(world.json(4, &["send", "r", "n1", text, "--delivery", delivery])["status"], "noop");
    }
    assert_eq!(world.json(4, &["resume", "r"])["error"]["code"], "RUN_OWNED");
    assert_eq!(world.stages("r")[0]["held"], 0);
}

#[test]
fn followers_see_a_run_to_its_end() {
    let (world, gate) = streaming();
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.model.until_requests(1);
    let (events, watch) =
        (world.start(&["events", "r", "--follow", "--json"]), world.start(&["status", "r", "--watch"]));
    let wait = world.start(&["wait", "r"]);
    until("both have printed", || {
        events.stdout().contains("stage_started") && watch.stdout().contains("running")
    });
    world.json(0, &["pause", "r"]);
    until("the pause shows", || watch.stdout().contains("paused"));
    gate.open();
    assert_eq!(world.send("ask", "go", "auto"), "resume");
    owner.finish().exits(0);
    assert_eq!(wait.finish().exits(0).stdout, "reply 1\n");
    assert!(watch.finish().exits(0).stdout.contains("completed"));
    let events = events.finish().exits(0).json_lines();
    let kinds = [
        "launched",
        "claimed",
        "stage_started",
        "pause",
        "send",
        "stage_started",
        "stage_completed",
        "completed",
    ];
    assert_eq!(column(&events, "kind"), kinds);
    assert_eq!(events.iter().filter(|event| event["notice"] == true).count(), 1);
}

#[test]
fn only_a_run_without_an_owner_is_deleted_and_only_on_a_yes() {
    let (world, _gate) = streaming();
    let owner = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    world.model.until_requests(1);
    assert_eq!(world.json(4, &["delete", "r", "-y"])["error"]["code"], "RUN_OWNED");
    owner.crash();
    assert_eq!(world.json(2, &["delete", "r"])["error"]["code"], "CONFIRMATION_NEEDED");
    assert_eq!(world.json(2, &["cancel"])["error"]["code"], "CONFIRMATION_NEEDED");
    assert_eq!(world.json(0, &["delete", "r", "-y"]), json!({"runId": "r", "deleted": true}));
    world.json(2, &["status", "r"]);
    assert_eq!(world.sql("SELECT count(*)::text FROM callboard.journal"), ["0"]);
}

#[test]
fn a_resume_refuses_a_message_that_no_stage_would_get() {
    let world = World::with_fixture();
    let owner = world.start(&["run", "steps", "--id", "r"]);
    world.until_effect("second");
    world.json(0, &["pause", "r"]);
    let with_message = ["resume", "r", "--message", "In French"];
    assert_eq!(world.json(4, &with_message)["error"]["code"], "STAGE_NOT_OPEN");
    world.json(0, &["quit", "r"]);
    owner.finish().exits(3);
    assert_eq!(world.json(4, &with_message)["error"]["code"], "STAGE_NOT_OPEN");
    world.open_gate("second");
    world.json(0, &["resume", "r"]);
    assert_eq!(world.json(4, &with_message)["error"]["code"], "WORKFLOW_TERMINAL");
}

#[test]
fn a_glob_that_steers_stages_answers_no_question() {
    let (world, _gate) = streaming();
    world.json(0, &["run", "ask-aside", "--id", "r", "--detach"]);
    world.model.until_requests(1);
    let sent = world.json(0, &["send", "r", "*", "Skip the vendored code"]);
    assert_eq!(column(sent.as_array().unwrap(), "delivery"), ["steer"]);
    assert_eq!(world.status("r")["awaitingInput"][0]["message"], "Release name?");
    world.json(0, &["cancel", "r"]);
}
