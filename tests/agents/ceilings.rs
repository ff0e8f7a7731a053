//! A budget holds at any width, and an ample one costs no time. The model's replies are metered.

use serde_json::{Value, json};

use super::provider::{Provider, delta, refusal, stream, whole};
use super::replies::essay;
use super::{tokens, warnings};
use crate::support::{Gate, Reply, Request, World};

fn priced_world() -> World {
    let world = World::with_fixture();
    world.write("callboard.toml", "[models.\"openai/scripted\"]\ninput_price = 3\noutput_price = 15\n");
    world
}

fn cost(run: &Value) -> f64 {
    run["usage"]["costUsd"].as_f64().unwrap()
}

/// One short tool call, and then a text of this many tokens.
fn look_then_write(request: &Request, tokens: usize) -> Reply {
    match request.turn() {
        0 => Reply::call("read", json!({"path": "."})).metered(),
        _ => Reply::text(request.rest_of(&essay(tokens * 4))).metered(),
    }
}

/// From 10 to 10,000 tokens, by the stage's number. The first stages write the least.
fn write_unevenly(request: &Request) -> Reply {
    let item: usize = request.prompt().trim_start_matches("Item ").parse().unwrap_or(0);
    look_then_write(request, [10, 10, 10, 10, 10, 100, 1000, 10_000][item % 8])
}

#[test]
fn a_thousand_stages_whose_first_replies_are_short_stay_within_the_budget() {
    let world = priced_world();
    world.model.script(|request| look_then_write(request, 4000));
    let run = world.json(3, &["run", "crowd", "n=1000", "--max-cost", "5"]);
    assert!((5.0..=5.25).contains(&cost(&run)), "${}", cost(&run));
    assert!(run["counts"]["completed"].as_u64().unwrap() >= 30, "{}", run["counts"]);
    assert_eq!(run["counts"]["failed"], 0);
}

#[test]
fn a_thousand_stages_in_flight_whose_replies_differ_a_thousandfold_stay_within_the_budget() {
    let world = priced_world();
    let gate = world.model.hold(write_unevenly);
    let process = world.start(&["--json", "run", "crowd", "n=1000", "--max-cost", "20"]);
    world.model.until_requests(1000);
    gate.open();
    let run = process.finish().exits(3).json();
    assert!((20.0..=21.0).contains(&cost(&run)) && run["counts"]["failed"] == 0, "${}", cost(&run));
}

#[test]
fn three_times_a_job_s_cost_adds_no_round_of_requests() {
    let world = priced_world();
    world.model.script(|request| look_then_write(request, 4000));
    let each = cost(&world.json(0, &["run", "crowd", "n=1"]));
    let gates = [Gate::default(), Gate::default()];
    let held = gates.clone();
    world.model.script(move |request| look_then_write(request, 4000).held_by(&held[request.turn().min(1)]));
    let process = world.start(&["run", "crowd", "n=300", "--max-cost", &format!("{:.2}", each * 900.0)]);
    for (round, gate) in (1..).zip(gates) {
        world.model.until_requests(2 + round * 300);
        gate.open();
    }
    process.finish().exits(0);
    assert_eq!(world.model.requests().len(), 2 + 600, "no reply was cut off");
}

#[test]
fn three_times_a_batch_s_tokens_hold_no_row_back() {
    let world = World::with_fixture();
    world.model.script(|_| Reply::text(essay(2000)).metered());
    let each = tokens(&world.json(0, &["run", "job", "text=Go"]));
    world.write("in.csv", format!("text\n{}", "Go\n".repeat(40)));
    let gate = world.model.hold(|_| Reply::text(essay(2000)).metered());
    let limit = (each * 120).to_string();
    let process = world.start(&["run", "job", "--each", "in.csv", "--jobs", "40", "--max-tokens", &limit]);
    world.model.until_requests(41);
    gate.open();
    process.finish().exits(0);
    assert_eq!(world.model.requests().len(), 41, "no reply was cut off");
}

#[test]
fn a_child_s_budget_and_one_that_two_processes_share_hold_too() {
    let world = World::with_fixture();
    world
        .model
        .script(|request| look_then_write(request, if request.prompt() == "First" { 10 } else { 20_000 }));
    let run = world.json(3, &["run", "patron", "tokens=150000", "ms=0", "--id", "r"]);
    let in_child = tokens(&run) - tokens(&world.stages("r")[0]);
    assert!((150_000..=165_000).contains(&in_child), "{in_child}");

    world.model.script(write_unevenly);
    let start = |prefix: &str| world.start(&["run", "sharing", prefix, "runs=10", "tokens=600000", "ms=0"]);
    for process in ["prefix=a", "prefix=b"].map(start) {
        process.finish().exits(0);
    }
    let shared =
        world.sql("SELECT sum(input_tokens + output_tokens)::text FROM callboard.runs WHERE id <> 'r'");
    assert!((600_000..=630_000).contains(&shared[0].parse::<u64>().unwrap()), "{shared:?}");
}

#[test]
fn a_reply_that_a_budget_cuts_off_is_finished_by_a_resume_and_an_ample_one_cuts_nothing() {
    let world = World::with_fixture();
    world.model.script(|request| Reply::text(request.rest_of(&essay(100_000))).metered());
    let stopped = world.json(3, &["run", "job", "text=Go", "--max-tokens", "12k", "--id", "r"]);
    assert_eq!(stopped["error"]["code"], "BUDGET_EXCEEDED");
    let run = world.json(0, &["resume", "r", "--max-tokens", "1M"]);
    assert!(run["outputs"]["result"] == essay(100_000) && warnings(&run, "REPLY_CUT").is_empty());
    assert!(run["usage"]["outputTokens"].as_u64().unwrap() < 25_100, "no piece is written twice");
    assert_eq!(world.model.requests().pop().unwrap().cap(), None);
}

#[test]
fn the_pieces_that_a_budget_makes_stay_within_the_stage_s_own_cap() {
    let world = World::with_fixture();
    world.model.script(|request| Reply::text(request.rest_of(&essay(100_000))).metered());
    world.json(3, &["run", "job", "text=Go", "max_tokens=20000", "--max-tokens", "9k", "--id", "r"]);
    let run = world.json(1, &["resume", "r", "--max-tokens", "off"]);
    assert_eq!(
        (&run["error"]["code"], &run["usage"]["outputTokens"]),
        (&json!("REPLY_TOO_LONG"), &json!(20_000))
    );
}

#[test]
fn a_call_that_a_budget_cuts_off_is_asked_for_again_with_more_room() {
    let world = World::with_fixture();
    world.model.script(|request| match (request.prompt().as_str(), request.turn()) {
        ("Item 0", 0) => {
            Reply::call("write", json!({"path": "long.txt", "content": essay(60_000)})).metered()
        }
        _ => Reply::text("done").metered(),
    });
    world.json(0, &["run", "crowd", "n=20", "--max-tokens", "200k"]);
    assert_eq!(world.read("long.txt"), essay(60_000));
    let tries = world.model.asked("Item 0").into_iter().filter(|request| request.turn() == 0);
    assert_eq!(tries.count(), 2);
}

#[test]
fn input_that_takes_a_token_a_byte_is_reserved_in_full() {
    let world = World::with_fixture();
    world.write("dense.txt", "7f3A9c0Z+株式/".repeat(50).repeat(20).replace("/7f3A9c0Z+株式/", "\n"));
    world.model.script(|request| match request.turn() {
        0 => Reply::call("read", json!({"path": "dense.txt"})).metered_densely(1),
        _ => Reply::text("done").metered_densely(1),
    });
    let run = world.json(3, &["run", "crowd", "n=100", "--max-tokens", "1500k"]);
    assert!((1_500_000..=1_575_000).contains(&tokens(&run)), "{}", tokens(&run));
}

#[test]
fn tries_that_fail_late_and_writes_to_the_cache_stay_within_the_budget() {
    let provider = Provider::start(|body, before| {
        let written = body.to_string().len() / 4;
        let usage = json!({"cache_creation_input_tokens": written, "output_tokens": body["max_tokens"]});
        let events = [
            json!({"type": "message_start", "message": {"usage": usage}}),
            json!({"type": "content_block_start", "content_block": {"type": "text", "text": "done"}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
        ];
        stream(events.into_iter().take(if before < 100 { 2 } else { 3 }))
    });
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "anthropic/claude-sonnet-4-5");
    let world = world.with_env("ANTHROPIC_BASE_URL", &provider.url);
    let run = world.json(3, &["run", "crowd", "n=100", "--max-cost", "10"]);
    assert!((10.0..=10.5).contains(&cost(&run)), "${}: {}", cost(&run), run["error"]);
}

#[test]
fn a_budget_never_lowers_a_thinking_level() {
    let provider = Provider::start(|_, _| {
        let text = json!({"type": "content_block_start", "content_block": {"type": "text", "text": "done"}});
        stream([text, json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})])
    });
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "anthropic/claude-sonnet-4-5:medium");
    world.with_env("ANTHROPIC_BASE_URL", &provider.url).json(0, &["run", "crowd", "n=20", "--max-cost", "1"]);
    for (_, body) in provider.requests() {
        assert_eq!(body["thinking"]["budget_tokens"], 8192);
        assert!(body["max_tokens"].as_u64().unwrap() < 32_000);
    }
}

#[test]
fn a_server_that_refuses_a_budget_s_cap_is_asked_in_a_way_that_it_takes() {
    let provider = Provider::start(|body, _| match (body["model"].as_str(), body.get("max_tokens")) {
        (Some("small"), Some(_)) => refusal(400, "Invalid max_tokens value, the valid range is [1, 8192]"),
        (_, Some(_)) => refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        _ => whole(if body["max_completion_tokens"].is_u64() { "capped" } else { "uncapped" }),
    });
    let world = World::with_fixture().with_env("OPENAI_BASE_URL", &provider.url);
    for (model, result) in [("model=openai/small", "uncapped"), ("model=openai/new", "capped")] {
        let run = world.json(0, &["run", "job", "text=Go", model, "--max-tokens", "50k"]);
        assert_eq!(run["outputs"]["result"], result);
    }
}

#[test]
fn probes_of_a_server_s_window_are_counted_and_stay_within_the_budget() {
    let provider = Provider::serve(true, |body, _| {
        let usage = json!({"prompt_tokens": body["messages"].to_string().len() / 4, "completion_tokens": 5});
        stream([delta(json!({"content": "done"})), json!({"usage": usage}), json!("[DONE]")])
    });
    let world = World::with_fixture().with_env("OPENAI_BASE_URL", &provider.url);
    let rows: String = (1..=40).map(|row| format!("{}\n", "word ".repeat(row * 200))).collect();
    world.write("in.csv", format!("text\n{rows}"));
    world.cli(&["run", "job", "--each", "in.csv", "--jobs", "40", "--max-tokens", "150k"]).exits(3);
    let requests = provider.requests();
    let probes = requests.iter().filter(|(_, body)| body["messages"].to_string().contains("Filler ")).count();
    let paid: usize = requests.iter().map(|(_, body)| body["messages"].to_string().len() / 4 + 5).sum();
    let counted = world.sql("SELECT sum(input_tokens + output_tokens)::text FROM callboard.runs");
    assert_eq!(counted, [paid.to_string()]);
    // The largest request has 10,000 tokens.
    assert!((1..=20).contains(&probes) && paid <= 160_100, "{probes} probes, {paid} tokens");

    // A budget that covers a request of 5,000 tokens, and no probe of it, goes to the request.
    let text = format!("text={}", "Name the three largest suppliers. ".repeat(600));
    for (limit, warnings) in [("8k", &["CONTEXT_UNVERIFIED"][..]), ("80k", &[])] {
        let run = world.json(0, &["run", "job", &text, "--max-tokens", limit]);
        let codes =
            run["resultWarnings"].as_array().unwrap().iter().flat_map(|warning| warning["code"].as_str());
        assert_eq!(codes.collect::<Vec<_>>(), warnings, "{run}");
    }
}
