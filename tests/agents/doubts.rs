//! What casts doubt on a completed result, and a model that goes round in circles.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::warnings;
use crate::support::{Gate, Reply, Request, World};

/// The `warnings` of the results of the workflow `doubted`.
fn doubts(run: &Value) -> Vec<String> {
    serde_json::from_str(run["outputs"]["result"].as_str().unwrap()).unwrap()
}

fn read(path: impl ToString) -> Reply {
    Reply::call("read", json!({"path": path.to_string()}))
}

fn is_told(request: &Request) -> bool {
    request.texts("user").iter().any(|text| text.ends_with("you will be stopped."))
}

#[test]
fn a_model_that_repeats_itself_is_told_and_then_stopped() {
    type Script = fn(usize) -> Reply;
    let scripts: [(Script, usize); 7] = [
        (|_| read("missing"), 10),
        (|_| Reply::call("bash", json!({"command": "echo $$; false"})), 10),
        (|turn| read(turn % 3), 12),
        (|_| read("there.txt"), 24),
        (|_| Reply::call("bash", json!({"command": "sleep 0; false"})), 10),
        (|turn| Reply::call("bash", json!({"command": format!("sleep 0.001; cat {turn}")})), 40),
        (read, 40),
    ];
    let world = World::with_fixture();
    world.write("there.txt", "the same");
    for (script, expected) in scripts {
        let before = world.model.requests().len();
        world.model.script(move |request| script(request.turn()));
        assert_eq!(world.json(1, &["run", "job", "text=Go"])["error"]["code"], "MODEL_LOOPING");
        let requests = world.model.requests();
        assert_eq!((requests.len() - before, is_told(requests.last().unwrap())), (expected, true));
    }
}

#[test]
fn a_chat_that_repeats_itself_is_stopped_too() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Go", "--id", "r"]);
    world.model.script(|_| read("missing"));
    let sent = world.cli(&["run", "chats", "text=Look again"]).exits(1);
    assert!(sent.stderr.contains("only repeated its tool calls"), "{}", sent.stderr);
    assert_eq!(world.model.requests().len(), 1 + 10);
}

#[test]
fn polling_and_fixing_a_failing_test_are_not_loops() {
    let scripts: [fn(usize) -> String; 2] = [
        |_| "sleep 0.1; false".into(),
        |turn| if turn % 2 == 0 { "false".into() } else { format!("echo fix {turn}") },
    ];
    let world = World::with_fixture();
    for script in scripts {
        world.model.script(move |request| match request.turn() {
            42 => Reply::text("done"),
            turn => Reply::call("bash", json!({"command": script(turn)})),
        });
        assert_eq!(world.json(0, &["run", "job", "text=Go"])["outputs"]["result"], "done");
    }
    assert!(!world.model.requests().iter().any(is_told));
}

#[test]
fn a_tool_that_kept_failing_or_was_missing_is_flagged_and_one_that_recovered_is_not() {
    let world = World::with_fixture();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        _ if request.last().starts_with("You are repeating") => Reply::text("from memory"),
        ("Recovers", 3) => read("."),
        ("Recovers", 4) => Reply::text("read it"),
        _ => read("missing"),
    });
    let run = world.json(0, &["run", "doubted", "text=Fails", r#"tools=["read","web_search"]"#]);
    let doubts_of_failing = doubts(&run);
    assert!(doubts_of_failing[0].contains("web_search"), "{doubts_of_failing:?}");
    assert_eq!(doubts_of_failing[1..], ["the tool \"read\" kept failing"]);
    assert_eq!(warnings(&run, "TOOL_FAILING"), doubts_of_failing[1..]);
    assert_eq!(doubts(&world.json(0, &["run", "doubted", "text=Recovers"])), [""; 0]);
}

#[test]
fn a_fallback_before_a_crash_is_still_flagged() {
    let (world, never) = (World::with_fixture(), Gate::default());
    world.model.script(move |request| match (request.model(), request.turn()) {
        ("first", _) => Reply::refusal(400, "no"),
        (_, 0) => read("."),
        _ => Reply::text("never").held_by(&never),
    });
    let process = world.start(&["run", "doubted", "text=Go", "model=openai/first", "--id", "r"]);
    world.model.until_requests(3);
    process.crash();
    world.model.script(|_| Reply::text("done"));
    let expected = ["openai/first gave MODEL_REJECTED, so openai/scripted is used"];
    assert_eq!(doubts(&world.json(0, &["resume", "r"])), expected);
}

#[test]
fn a_fallback_that_never_replied_is_not_flagged() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::refusal(401, "no"));
    world.json(3, &["run", "doubted", "text=Go", "model=openai/first", "--id", "r"]);
    world.model.script(|_| Reply::text("done"));
    assert_eq!(doubts(&world.json(0, &["resume", "r"])), [""; 0]);
}

#[test]
fn a_bad_prompt_does_not_block_the_run_on_a_fallback_that_is_down() {
    let world = World::with_fixture();
    world.write("callboard.toml", "[providers.openai]\nretries = 0\n");
    world.model.script(|request| match (request.model(), request.prompt().as_str()) {
        ("first", "Bad") => Reply::refusal(500, "oops"),
        ("first", _) => Reply::text("fine"),
        _ => Reply::refusal(401, "no"),
    });
    assert_eq!(
        world.json(1, &["run", "job", "text=Bad", "model=openai/first"])["error"]["code"],
        "MODEL_FAILED"
    );
}

#[test]
fn an_answer_is_flagged_only_if_the_workflow_gets_it_cut() {
    let world = World::with_fixture();
    let long = "line\n".repeat(6000);
    world.model.script(move |request| match (request.prompt().as_str(), request.turn()) {
        ("Delegate", 0) => Reply::call("subagent", json!({"task": "Write"})),
        ("Delegate", _) => Reply::text("short"),
        ("Structured", _) => Reply::structured(json!({"ok": long})),
        _ => Reply::text(&long),
    });
    let run = world.json(0, &["run", "doubted", "text=Write"]);
    assert!(doubts(&run).len() == 1 && doubts(&run) == warnings(&run, "OUTPUT_CUT"), "{run}");
    for inputs in [&["text=Delegate"][..], &["text=Structured", "structured=true"]] {
        assert_eq!(doubts(&world.json(0, &[&["run", "doubted"], inputs].concat())), [""; 0]);
    }
}

#[test]
fn a_subagent_that_failed_or_was_flagged_flags_its_parent() {
    let world = World::with_fixture();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("Lead", 0) => {
            Reply::call("subagent", json!({"task": "Fail"})).and_call("subagent", json!({"task": "Guess"}))
        }
        ("Fail", _) => Reply::refusal(400, "no"),
        ("Guess", 0 | 1) => read("missing"),
        _ => Reply::text("done"),
    });
    let expected = ["a subagent gave no answer (MODEL_REJECTED)", "the tool \"read\" kept failing"];
    assert_eq!(doubts(&world.json(0, &["run", "doubted", "text=Lead"])), expected);
}

#[test]
fn a_tool_result_that_was_cut_to_fit_is_flagged() {
    let world = World::with_fixture();
    world.write("callboard.toml", "[providers.openai]\nwindow = 8000\n");
    world.write("big.txt", "One line of a file that is too long for the window.\n".repeat(900));
    world.model.script(|request| if request.turn() == 0 { read("big.txt") } else { Reply::text("done") });
    let run = world.json(0, &["run", "doubted", "text=Read"]);
    assert!(doubts(&run).len() == 1 && doubts(&run) == warnings(&run, "CONTEXT_CUT"), "{run}");
    assert!(world.model.requests()[1].last().contains("were cut here"));
}

#[test]
fn a_hundred_long_prompts_to_one_stage_and_a_chat_after_them_fit_a_small_window() {
    let (world, notes) = (World::with_fixture(), AtomicUsize::new(0));
    world.write("callboard.toml", "[providers.openai]\nwindow = 16000\n");
    world.model.script(move |request| match request.0.to_string().len() / 4 {
        16_000.. => Reply::refusal(400, "This model's maximum context length is 16000 tokens."),
        _ => Reply::text(format!("reply {}", notes.fetch_add(1, SeqCst))),
    });
    let run = world.json(0, &["run", "many-prompts", "n=100", "--id", "r"]);
    assert_eq!(warnings(&run, "CONTEXT_CUT").len(), 1);
    let last = world.model.requests().pop().unwrap().texts("user").concat();
    assert!(last.starts_with("Question 0 ") && last.contains("Question 99 ") && last.contains("left out"));
    for _ in 0..3 {
        assert!(
            world
                .cli(&["run", "chats", &format!("text={}", "Why? ".repeat(5000))])
                .exits(0)
                .stdout
                .contains("reply")
        );
    }
}

#[test]
fn requests_carry_the_date_on_which_their_stage_started() {
    let world = World::with_fixture();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("Lead", 0) => Reply::call("subagent", json!({"task": "Help"})),
        _ => Reply::text("done"),
    });
    world.json(0, &["run", "ask", "text=Lead", "--id", "r"]);
    world.json(0, &["run", "chats", "text=When?"]);
    let (stages, requests) = (world.stages("r"), world.model.requests());
    for (request, stage) in requests.iter().zip([0, 1, 0, 0]) {
        let sql = format!(
            "SELECT to_char(to_timestamp({} / 1000) AT TIME ZONE 'UTC', 'FMDay YYYY-MM-DD')",
            stages[stage]["startedAt"]
        );
        assert!(request.texts("system")[0].contains(&world.sql(&sql)[0]), "{request:?}");
    }
    assert_eq!((requests.len(), requests[0].texts("system")), (4, requests[2].texts("system")));
}
