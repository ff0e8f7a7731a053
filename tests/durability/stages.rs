//! Stages: the turn loop, chains, parallel steps and structured answers.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Gate, Reply, World};

#[test]
fn a_stage_carries_on_from_its_last_saved_message() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let notes = world.write("notes.txt", "the first version");
    let held = gate.clone();
    world.model.script(move |request| match request.turn() {
        0 => Reply::call("read", json!({"path": "notes.txt"})).and_call("ls", "{}").and_call("nonesuch", "{"),
        _ => Reply::text("all read").held_by(&held),
    });
    let process = world.start(&["run", "ask", "text=Read the notes", "--id", "r"]);
    world.model.until_requests(2);
    process.crash();
    std::fs::write(notes, "a second version").unwrap();
    gate.open();
    let run = world.json(0, &["resume", "r"]);
    assert_eq!((&run["outputs"]["result"], &run["usage"]["inputTokens"]), (&json!("all read"), &json!(20)));
    let requests = world.model.requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(requests[1].messages(), requests[2].messages(), "no tool ran again, and there is no nudge");
    assert!(requests[2].texts("tool")[0].contains("the first version"));
}

#[test]
fn a_cut_off_tool_that_changes_things_is_not_repeated() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "echo ran >> effects.log; sleep 999"}))
            .and_call("read", json!({"path": "."})),
        _ => Reply::text("done"),
    });
    let process = world.start(&["run", "ask", "text=Go", "--id", "r"]);
    world.until_effect("ran");
    process.crash();
    world.json(0, &["resume", "r"]);
    assert_eq!(world.effects(), ["ran"]);
    let results = world.model.requests()[1].texts("tool");
    assert!(results[0].contains("outcome is unknown") && results[1].contains("effects.log"), "{results:?}");
}

#[test]
fn a_chain_quit_in_mid_reply_hands_on_a_whole_one_and_restores_its_files() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match request.prompt().as_str() {
        "Write" => Reply::text("one\ntwo"),
        prompt if prompt.starts_with("Edit") => Reply::text("a whole edit").held_by(&held),
        prompt => Reply::text(format!("proofed {prompt}")),
    });
    let process = world.start(&["run", "pipeline", "--id", "r"]);
    world.model.until_requests(2);
    process.signal(Signal::SIGTERM);
    process.finish().exits(3);
    std::fs::remove_dir_all(world.project.join("out")).unwrap();
    gate.open();
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "proofed a whole edit");
    assert_eq!(world.read("out/draft.md"), "one\ntwo");
    let draft = world.project.join("out/draft.md");
    let reference =
        format!("Edit: Output saved to: {} (7 B, 2 lines). Read this file if needed.", draft.display());
    assert_eq!(world.model.requests()[1].prompt(), reference);
    assert_eq!(world.model.asked("Write").len(), 1);
}

#[test]
fn stages_wait_for_their_lane_and_for_the_cap() {
    for (cap, items_at_once) in [("100", 10), ("3", 3)] {
        let (world, items, extras) = (World::with_fixture(), Gate::default(), Gate::default());
        let gates = (items.clone(), extras.clone());
        world.model.script(move |request| {
            Reply::text("done").held_by(if request.prompt().starts_with("Item") {
                &gates.0
            } else {
                &gates.1
            })
        });
        let process = world.start(&["run", "wide", "n=10", "--id", "r", "--concurrency", cap, "--json"]);
        world.model.until_requests(items_at_once);
        assert_eq!(world.status("r")["counts"]["running"], items_at_once);
        items.open();
        world.model.until_requests(10 + items_at_once.min(4));
        assert_eq!(
            world.status("r")["counts"]["running"],
            items_at_once.min(4),
            "the run's own lane is 4 wide"
        );
        extras.open();
        assert_eq!(process.finish().exits(0).json()["outputs"]["result"], "16");
        assert!(
            world.stages("r")[10..].iter().all(|extra| extra["parentCount"] == 10),
            "queued steps share parents"
        );
    }
}

#[test]
fn the_first_failure_skips_its_siblings_and_a_resume_runs_them() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match request.prompt().as_str() {
        "good" => Reply::text("good done"),
        "bad" if request.turn() == 0 => Reply::call("read", json!({"path": "."})).held_by(&held),
        "bad" => Reply::refusal(400, "that will not do"),
        _ => Reply::text("never whole").held_by(&Gate::default()),
    });
    let process = world.start(&["run", "fail-fast", "--id", "r", "--json"]);
    world.model.until_requests(3);
    gate.open();
    assert_eq!(process.finish().exits(1).json()["error"]["stageName"], "bad");
    assert_eq!(world.each("r", "status"), ["good completed", "bad failed", "slow skipped", "queued skipped"]);
    assert!(world.model.asked("queued").is_empty());
    world.model.script(|request| Reply::text(format!("{} mended", request.prompt())));
    let run = world.json(0, &["resume", "r"]);
    assert_eq!(run["outputs"]["result"], "good done, bad mended, slow mended, queued mended");
}

#[test]
fn a_structured_answer_is_corrected_and_keeps_its_digits() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => Reply::text("I would rather write prose"),
        1 => Reply::structured(json!({"id": "seven"})),
        _ => Reply::call("structured_output", r#"{"id": 616581622363398142}"#),
    });
    assert_eq!(world.json(0, &["run", "rated"])["outputs"]["result"], "616581622363398142");
    assert_eq!(world.read("rating.json"), "{\n  \"id\": 616581622363398142\n}");
    assert!(world.model.requests()[2].last().contains(r#"at /id: "seven" is not of type "integer""#));
}

#[test]
fn a_stage_that_never_meets_its_schema_fails_after_three_corrections() {
    let world = World::with_fixture();
    assert_eq!(world.json(1, &["run", "rated", "--id", "r"])["error"]["code"], "STRUCTURED_OUTPUT_INVALID");
    assert_eq!(world.model.requests().len(), 4);
    world.model.script(|_| Reply::structured(json!({"id": 7})));
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "7");
}

#[test]
fn an_answer_that_cannot_be_written_is_not_asked_for_again() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::structured(json!({"id": 7})));
    world.write("rating.json/in-the-way", "");
    assert_eq!(world.json(1, &["run", "rated", "--id", "r"])["error"]["code"], "OUTPUT_FAILED");
    std::fs::remove_dir_all(world.project.join("rating.json")).unwrap();
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "7");
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn with_no_model_a_run_blocks_at_its_first_stage() {
    let world = World::with_fixture().without_env("CALLBOARD_MODEL").without_env("OPENAI_BASE_URL");
    let run = world.json(3, &["run", "ask", "text=Hello", "--id", "r"]);
    assert_eq!((&run["status"], &run["error"]["code"]), (&json!("blocked"), &json!("NO_MODEL")));
    let url = world.model.url();
    let world = world.with_env("OPENAI_BASE_URL", url);
    assert_eq!(world.json(0, &["resume", "r", "--model", "openai/other"])["outputs"]["result"], "re: Hello");
    assert_eq!(world.model.requests()[0].model(), "other");
}

#[test]
fn stored_bytes_grow_in_step_with_turns() {
    let stored = |turns: usize| {
        let world = World::with_fixture();
        (0..turns).for_each(|turn| drop(world.write(&format!("{turn:03}.txt"), "a note")));
        world.model.script(move |request| match request.turn() < turns {
            true => Reply::call("read", json!({"path": format!("{:03}.txt", request.turn())})),
            false => Reply::text("done"),
        });
        world.json(0, &["run", "ask", "text=Go"]);
        world.sql("SELECT sum(length(frame)) FROM callboard.journal")[0].parse::<u64>().unwrap()
    };
    let (few, many) = (stored(10), stored(100));
    assert!(many < few * 11, "{few} bytes for 10 turns, {many} for 100");
}
