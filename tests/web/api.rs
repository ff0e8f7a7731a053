//! What the page is told.

use serde_json::{Value, json};

use super::Ui;
use crate::support::{Gate, Reply, World, until_some};

/// The phases of the run's first node that took any time, and the one that it is in.
fn phases(ui: &Ui) -> Vec<String> {
    let run = ui.get("/api/runs/r");
    let spans = run["nodes"][0][1]["spans"].as_array().cloned().unwrap_or_default();
    assert!(spans.windows(2).all(|pair| pair[0]["to"].as_u64() <= pair[1]["from"].as_u64()), "{spans:?}");
    spans.iter().map(|span| span["phase"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_timeline_tells_rate_limits_models_tools_and_pauses_apart() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    world.model.script(|_| Reply::refusal(429, "slow down"));
    let run = world.start(&["run", "briefing", "topic=tides", "--id", "r"]);
    world.model.until_requests(1);
    let ui = Ui::start(&world, &[]);
    let until_in = |phase: &str| until_some(phase, || phases(&ui).pop().filter(|last| last == phase));
    until_in("rate_limited");

    let held = gate.clone();
    world.model.script(move |request| match request.turn() {
        0 if request.prompt().contains("Plan") => {
            Reply::call("bash", json!({"command": "until [ -e gates/tool ]; do sleep 0.02; done"}))
        }
        _ => Reply::text("done").held_by(&held),
    });
    until_in("tool");
    world.open_gate("tool");
    until_in("model");
    assert_eq!(ui.act("r", json!({"action": "pause"})).0, 200);
    until_in("paused");
    gate.open();
    assert_eq!(ui.act("r", json!({"action": "resume"})).0, 200);
    run.finish().exits(0);

    // After a refusal requests are paced, so more rate limits may lie between these.
    let saved = phases(&ui);
    let mut later = saved.iter();
    for phase in ["rate_limited", "tool", "model", "paused", "model"] {
        assert!(later.any(|next| next == phase), "{phase} is missing or misplaced in {saved:?}");
    }
    let ended = ui.get("/api/runs/r")["nodes"][0][1].clone();
    assert_eq!(ended["spans"].as_array().unwrap().last().unwrap()["to"], ended["endedAt"]);
}

#[test]
fn only_what_has_changed_is_sent_again_and_mistakes_get_clear_errors() {
    let world = World::with_fixture();
    world
        .cli(&["run", "briefing", "topic=tides", "studies=30", "asks=true", "--id", "r", "--detach"])
        .exits(0);
    let asked = world.until_run("r", "it asks", |run| run["awaitingInput"][0].is_object());
    let ui = Ui::start(&world, &[]);
    let first = ui.get("/api/runs/r");
    let names = |changes: &Value| -> Vec<Value> {
        changes["nodes"].as_array().unwrap().iter().map(|node| node[1]["name"].clone()).collect()
    };
    assert_eq!(names(&first).len(), 32);
    let since = format!("/api/runs/r?since={}", first["version"]);
    assert!(names(&ui.get(&since)).is_empty() && ui.get(&since)["diagram"].is_null());

    let prompt = &asked["awaitingInput"][0]["promptId"];
    for (run, action, status, code) in [
        ("r", json!({"action": "answer", "promptId": prompt, "text": "maybe"}), 400, "INVALID_ANSWER"),
        ("r", json!({"action": "pause", "stage": "plan"}), 409, "STAGE_NOT_OPEN"),
        ("r", json!({"action": "fork", "redo": {"from": "--failed"}}), 404, "STAGE_NOT_FOUND"),
        ("r", json!({"action": "delete"}), 422, "INVALID_USAGE"),
        ("other", json!({"action": "cancel"}), 404, "RUN_NOT_FOUND"),
    ] {
        let (got, body) = ui.act(run, action);
        assert_eq!((got, &body["error"]["code"]), (status, &json!(code)));
    }
    assert_eq!(ui.act("r", json!({"action": "answer", "promptId": prompt, "text": "yes"})).0, 200);
    world.cli(&["wait", "r"]).exits(0);
    assert_eq!(names(&ui.get(&since)), ["confirm", "write"]);
    assert_eq!(ui.get("/api/questions"), json!([]));
}

#[test]
fn a_stage_in_a_further_turn_is_running() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    world.model.script(move |request| match request.turn() {
        0 => Reply::text("first"),
        _ => Reply::text("second").held_by(&gate),
    });
    let _run = world.start(&["run", "handle", "--id", "r"]);
    world.model.until_requests(2);
    let ui = Ui::start(&world, &[]);
    assert_eq!(ui.get("/api/runs/r")["nodes"][0][1]["status"], "running");
    assert_eq!(ui.get("/api/runs/r/stages/talk")["status"], "running");
    assert_eq!(phases(&ui).last().unwrap(), "model");
}

#[test]
fn the_inbox_has_the_question_of_a_run_that_is_back_in_its_queue() {
    let world = World::with_fixture();
    world.json(0, &["run", "approval", "--queue", "q", "--id", "r"]);
    let worker = world.start(&["worker", "--queue", "q"]);
    world.until_run("r", "it waits", |run| run["awaitingInput"][0].is_object() && run["owner"].is_null());
    worker.crash();
    world.json(0, &["pause", "r"]);
    assert_eq!(world.json(0, &["resume", "r", "--detach"])["status"], "pending");
    let ui = Ui::start(&world, &[]);
    let question = &ui.get("/api/questions")[0]["awaitingInput"][0];
    assert_eq!(question["message"], "Who?");
    assert_eq!(
        ui.act("r", json!({"action": "answer", "promptId": question["promptId"], "text": "Ada"})).0,
        200
    );
    assert_eq!(ui.get("/api/questions"), json!([]));
}
