//! `ctx.tool`, and how a body's calls decide its run's end.

use serde_json::json;

use crate::support::{Gate, Reply, World, until};

#[test]
fn a_panicking_tool_fails_only_its_node() {
    let world = World::with_fixture();
    let run = world.json(0, &["run", "panics", "--id", "r"]);
    assert_eq!(run["outputs"]["result"], "sibling, the tool panicked: boom");
    assert_eq!(world.each("r", "status"), ["bomb failed", "sibling completed"]);
}

#[test]
fn a_tool_is_retried_until_it_succeeds() {
    let world = World::with_fixture();
    world.open_gate("end");
    assert_eq!(world.json(0, &["run", "flaky", "n=3"])["outputs"]["result"], "Ok(3) 3 false TOOL_TIMEOUT");
    assert_eq!(world.effects(), ["1", "2", "3", "end"]);
}

#[test]
fn a_returned_failure_is_saved_without_its_secrets_and_replayed() {
    let world = World::with_fixture();
    let process = world.start(&["run", "flaky", "n=2", "--id", "r"]);
    world.until_effect("end");
    process.crash();
    world.open_gate("end");
    let run = world.json(0, &["resume", "r"]);
    assert_eq!(run["outputs"]["result"], r#"Err("no, token=[redacted]") 2 true TOOL_TIMEOUT"#);
    assert_eq!(world.effects(), ["1", "2", "end", "end"]);
    assert_eq!(
        world.sql("SELECT count(*) FROM callboard.journal WHERE position('hunter2' IN frame) > 0"),
        ["0"]
    );
}

#[test]
fn no_attempts_at_all_is_refused_before_the_tool_runs() {
    let world = World::with_fixture();
    assert_eq!(world.json(1, &["run", "flaky", "n=0"])["error"]["code"], "INVALID_OPTION");
    assert!(world.effects().is_empty());
}

#[test]
fn a_caught_failure_still_fails_the_run_and_is_all_that_a_resume_repeats() {
    let world = World::with_fixture();
    let run = world.json(1, &["run", "caught", "--id", "r"]);
    assert_eq!((&run["error"]["message"], &run["error"]["stageName"]), (&json!("broken"), &json!("fragile")));
    assert_eq!(run["resumable"], true);
    world.open_gate("mended");
    world.json(0, &["resume", "r"]);
    assert_eq!(world.effects(), ["before", "after"]);
    assert_eq!(world.each("r", "attempts"), ["before 1", "fragile 2", "after 1"]);
    assert_eq!(world.each("r", "parents"), ["before []", r#"fragile ["n1"]"#, r#"after ["n2"]"#]);
}

#[test]
fn a_cut_off_tool_runs_again_with_the_same_key() {
    let world = World::with_fixture();
    let process = world.start(&["run", "keyed", "--id", "r"]);
    until("the tool has started", || world.effects().len() == 1);
    process.crash();
    world.open_gate("send");
    world.json(0, &["resume", "r"]);
    let effects = world.effects();
    let (attempts, keys): (Vec<_>, Vec<_>) = effects.iter().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!(attempts, ["1", "2", "1"]);
    assert_eq!(keys[0], keys[1]);
    assert_ne!(keys[1], keys[2], "an identical second call is another call");
}

#[test]
fn a_cut_off_once_tool_runs_again_only_when_told_to() {
    let world = World::with_fixture();
    let process = world.start(&["run", "charge", "--id", "r"]);
    world.until_effect("charge");
    process.crash();
    world.open_gate("charge");
    for _ in 0..2 {
        assert_eq!(world.json(1, &["resume", "r"])["error"]["code"], "OUTCOME_UNKNOWN");
    }
    assert_eq!(world.effects(), ["charge"]);
    world.json(0, &["resume", "r", "--retry-unknown"]);
    assert_eq!(world.effects(), ["charge", "charge"]);
}

#[test]
fn a_run_waits_for_calls_that_its_body_left_behind() {
    let world = World::with_fixture();
    let process = world.start(&["run", "unawaited", "--id", "r", "--json"]);
    world.until_completed("r", 1);
    assert_eq!(world.status("r")["status"], "running");
    world.open_gate("slow");
    assert_eq!(process.finish().exits(0).json()["outputs"]["result"], "fast");
    assert_eq!(world.each("r", "status"), ["slow completed", "fast completed"]);
}

#[test]
fn an_exit_skips_open_stages_and_cannot_be_undone() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::text("never whole").held_by(&Gate::default()));
    let process = world.start(&["run", "exits", "--id", "r", "--json"]);
    world.model.until_requests(1);
    world.open_gate("check");
    let run = process.finish().exits(0).json();
    assert_eq!((&run["status"], &run["outputs"]), (&json!("skipped"), &json!({"result": "early"})));
    assert_eq!(world.each("r", "summary"), ["endless workflow-exit: nothing to do", r#"check "check""#]);
}

#[test]
fn a_body_that_does_nothing_fails() {
    assert_eq!(World::with_fixture().json(1, &["run", "idle"])["error"]["code"], "NO_WORK");
}

#[test]
fn a_large_result_is_stored_and_one_over_the_limit_is_named() {
    let world = World::with_fixture();
    assert_eq!(world.json(0, &["run", "sized", "n=5000000"])["outputs"]["result"], "5000000");
    let error = &world.json(1, &["run", "sized", "n=40000000", "--id", "r"])["error"];
    assert!(error["message"].as_str().unwrap().contains("32 MiB"), "{error}");
    assert_eq!(world.each("r", "status"), ["large failed"]);
}
