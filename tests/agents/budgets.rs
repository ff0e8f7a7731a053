//! Limits on cost, tokens and time. Each scripted reply takes 15 tokens.

use axum::body::Body;
use axum::response::IntoResponse;
use futures::StreamExt;
use serde_json::{Value, json};

use super::provider::{Provider, stream};
use super::{tokens, until_gone, warnings};
use crate::support::{Gate, Reply, World, until};

/// A reply costs 10 and 5 thousandths of a dollar.
const PRICES: &str = "[models.\"openai/scripted\"]\ninput_price = 1000\noutput_price = 1000\n";

#[test]
fn a_thousand_stages_that_start_at_once_stop_at_the_budget_and_a_resume_pays_only_for_the_rest() {
    let world = World::with_fixture();
    let run = world.json(3, &["run", "crowd", "n=1000", "--max-tokens", "3k", "--id", "r"]);
    assert_eq!((&run["status"], &run["resumable"]), (&json!("blocked"), &json!(true)));
    assert_eq!(run["error"]["code"], "BUDGET_EXCEEDED");
    assert_eq!(run["error"]["help"], "raise it with `callboard resume r --max-tokens 6000`");
    assert_eq!((tokens(&run), world.model.requests().len()), (3000, 200));
    assert_eq!((&run["counts"]["completed"], &run["counts"]["failed"]), (&json!(200), &json!(0)));

    let again = world.json(3, &["resume", "r"]);
    assert_eq!((tokens(&again), world.model.requests().len()), (3000, 200), "the budget covers all resumes");
    assert_eq!(warnings(&again, "BUDGET_LOW"), ["80% of the budget of 3000 tokens is used"]);

    let done = world.json(0, &["resume", "r", "--max-tokens", "off"]);
    assert_eq!((&done["outputs"]["result"], world.model.requests().len()), (&json!("1000"), 1000));
    assert_eq!(warnings(&done, "BUDGET_LOW"), [""; 0], "that limit is gone");
}

#[test]
fn an_ample_budget_lets_requests_go_side_by_side_and_a_short_one_shows_who_waits() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("done"));
    let process = world.start(&["run", "crowd", "n=100", "--max-tokens", "190k", "--id", "r"]);
    let run = world.until_run("r", "all have asked or wait", |run| {
        run["waiting"]["budget"].as_u64().unwrap() + world.model.requests().len() as u64 == 100
    });
    assert_eq!(run["waiting"]["budget"], 95, "each is allowed 32,000 tokens and its prompt");
    gate.open();
    process.finish().exits(0);
}

#[test]
fn a_limit_on_cost_counts_money_and_needs_a_price() {
    let world = World::with_fixture();
    let refused = world.json(2, &["run", "crowd", "n=10", "--max-cost", "1"]);
    assert_eq!(refused["error"]["code"], "MODEL_UNPRICED");
    assert_eq!(world.json(0, &["status"]), json!([]));

    world.write("callboard.toml", PRICES);
    let run = world.json(3, &["run", "crowd", "n=10", "--max-cost", "$0.05", "--id", "r"]);
    assert_eq!((&run["usage"]["costUsd"], &run["counts"]["completed"]), (&json!(0.06), &json!(4)));
    assert_eq!(run["error"]["message"], "the budget of $0.05 is used up");

    let named =
        world.json(3, &["run", "job", "text=Go", "model=openai/free", "--max-cost", "1", "--id", "s"]);
    assert_eq!((&named["error"]["code"], world.model.asked("Go").len()), (&json!("MODEL_UNPRICED"), 0));
    world.json(0, &["resume", "s", "--max-cost", "off"]);
}

#[test]
fn a_prompt_that_is_larger_than_the_whole_budget_is_not_sent() {
    let world = World::with_fixture();
    world.write("callboard.toml", PRICES);
    let long = format!("text={}", "word ".repeat(200));
    for (text, limit) in
        [("text=Go", "--max-tokens=1"), (&long, "--max-tokens=100"), (&long, "--max-cost=0.1")]
    {
        let error = &world.json(3, &["run", "job", text, limit])["error"];
        assert_eq!(error["code"], "BUDGET_EXCEEDED");
        assert!(error["message"].as_str().unwrap().starts_with("a prompt is larger than"), "{error}");
    }
    assert_eq!(world.model.requests().len(), 0);
    world.json(0, &["run", "job", &long, "--max-tokens=200"]);
}

#[test]
fn a_workflow_s_own_budget_holds_until_a_flag_beats_it() {
    let world = World::with_fixture();
    assert_eq!(tokens(&world.json(3, &["run", "thrifty", "--id", "r"])), 30);
    assert_eq!(tokens(&world.json(3, &["resume", "r", "--max-tokens", "45"])), 45);
    // A run whose last reply passes the limit has nothing left to stop.
    assert_eq!(tokens(&world.json(0, &["run", "thrifty", "--id", "r", "--max-tokens", "46"])), 60);
    for limit in ["--max-cost=0", "--max-cost=NaN", "--max-cost=-1", "--max-tokens=1.5", "--max-time=5"] {
        assert_eq!(world.json(2, &["run", "thrifty", limit])["error"]["code"], "INVALID_USAGE", "{limit}");
    }
}

#[test]
fn a_tool_that_a_blocked_run_never_started_runs_when_it_resumes() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match (request.prompt().as_str(), request.turn()) {
        ("Item 0", 0) => Reply::call("bash", json!({"command": "echo ran >> effects.log"})).held_by(&held),
        ("Item 0", _) => Reply::text(request.last()),
        _ => Reply::refusal(401, "bad key"),
    });
    let process = world.start(&["run", "crowd", "n=2", "--id", "r"]);
    world.model.until_requests(2);
    world.until_run("r", "only the first is left", |run| run["counts"]["running"] == 1);
    gate.open();
    process.finish().exits(3);
    world.model.script(|_| Reply::text("done"));
    world.json(0, &["resume", "r"]);
    assert_eq!(world.effects(), ["ran"]);
}

#[test]
fn a_limit_on_time_cuts_off_what_does_not_end_and_covers_resumes() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("bash", json!({"command": "sleep 999 & echo $! > pid; wait"})),
        _ => Reply::text("done"),
    });
    // A confined command has process ids of its own.
    let run = world.json(3, &["run", "job", "text=Go", "--max-time", "3s", "--id", "r", "--sandbox", "off"]);
    assert_eq!(run["error"]["message"], "the budget of 3s is used up");
    assert_eq!(warnings(&run, "BUDGET_LOW"), ["80% of the budget of 3s is used"]);
    std::fs::read_to_string(world.project.join("pid")).iter().for_each(|pid| until_gone(pid));
    let asked = world.model.requests().len();
    world.json(3, &["resume", "r"]);
    assert_eq!(world.model.requests().len(), asked);
    world.model.script(|_| Reply::text("done"));
    world.json(0, &["resume", "r", "--max-time", "1h"]);
}

#[test]
fn a_paused_run_s_live_owner_takes_new_limits() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("done"));
    let process = world.start(&["--json", "run", "thrifty", "--id", "r"]);
    world.model.until_requests(1);
    world.json(0, &["pause", "r"]);
    gate.open();
    world.json(0, &["resume", "r", "--max-tokens", "45"]);
    assert_eq!(tokens(&process.finish().exits(3).json()), 45);
}

#[test]
fn runs_in_two_processes_share_one_budget() {
    let world = World::with_fixture();
    let start =
        |prefix: &str, tokens: &str| world.start(&["run", "sharing", prefix, "runs=5", tokens, "ms=0"]);
    for process in ["prefix=a", "prefix=b"].map(|prefix| start(prefix, "tokens=600")) {
        process.finish().exits(0);
    }
    assert_eq!(world.sql("SELECT sum(input_tokens + output_tokens)::text FROM callboard.runs"), ["600"]);
    let blocked = world.sql("SELECT id FROM callboard.runs WHERE status = 'blocked'");
    let help = &world.status(&blocked[0])["error"]["help"];
    assert_eq!(help, "raise it with `callboard resume pool --max-tokens 1200`");

    world.json(0, &["resume", &blocked[0], "--max-tokens", "1500"]);
    for id in &blocked[1..] {
        world.json(0, &["resume", id]);
    }
    assert_eq!(world.model.requests().len(), 100);
}

#[test]
fn what_a_dead_process_held_of_a_shared_budget_is_free_again() {
    let world = World::with_fixture();
    world.model.hold(|_| Reply::text("done"));
    let process = world.start(&["run", "sharing", "prefix=a", "runs=1", "tokens=600", "ms=0"]);
    let held = "SELECT id FROM callboard.budget_shares WHERE held_tokens > 600";
    world.model.until_requests(1);
    until("its request holds the whole budget", || !world.sql(held).is_empty());
    process.crash();
    world.model.script(|_| Reply::text("done"));
    assert_eq!(tokens(&world.json(0, &["resume", "a0"])), 150);
}

#[test]
fn shared_time_blocks_every_run() {
    let world = World::with_fixture();
    world.model.hold(|_| Reply::text("done"));
    let run = world.json(0, &["run", "sharing", "prefix=a", "runs=2", "tokens=0", "ms=1000"]);
    assert_eq!(run["outputs"]["result"], "blocked blocked");
    assert_eq!(world.status("a1")["error"]["message"], "the budget of 1s is used up");
}

#[test]
fn a_child_s_budget_covers_the_runs_below_it_and_all_resumes() {
    let world = World::with_fixture();
    let run = world.json(3, &["run", "patron", "tokens=60", "ms=0", "--id", "r"]);
    assert_eq!(run["error"]["message"], "the budget of 60 tokens for middle is used up");
    assert_eq!(warnings(&run, "BUDGET_LOW"), ["80% of the budget of 60 tokens for middle is used"]);
    assert_eq!(tokens(&run), 15 + 60, "its parent's stage is not the child's to pay for");
    assert_eq!(tokens(&world.json(3, &["resume", "r", "--max-time", "1h"])), 75);
    assert_eq!(tokens(&world.json(3, &["resume", "r", "--max-tokens", "105"])), 105);
    assert_eq!(tokens(&world.json(0, &["resume", "r", "--max-tokens", "off"])), 165);
}

#[test]
fn a_child_s_limit_on_time_blocks_the_run() {
    let (world, never) = (World::with_fixture(), Gate::default());
    world.model.script(move |request| match request.prompt().as_str() {
        "First" => Reply::text("done"),
        _ => Reply::text("done").held_by(&never),
    });
    let run = world.json(3, &["run", "patron", "tokens=0", "ms=1000", "--id", "r"]);
    assert_eq!(run["error"]["message"], "the budget of 1s for middle is used up");
    world.model.script(|_| Reply::text("done"));
    assert_eq!(tokens(&world.json(3, &["resume", "r"])), 15);
    assert_eq!(tokens(&world.json(0, &["resume", "r", "--max-time", "off"])), 165);
}

#[test]
fn a_row_that_its_workflow_s_budget_stops_is_not_told_to_raise_the_batch_s() {
    let world = World::with_fixture();
    world.write("rows.jsonl", "{}\n");
    world.cli(&["run", "thrifty", "--each", "rows.jsonl", "--id", "b", "--max-tokens", "1M"]).exits(1);
    let row = &world.sql("SELECT id FROM callboard.runs WHERE input_tokens > 0")[0];
    let help = format!("raise `budget` in thrifty, then `callboard resume {row}`");
    assert_eq!(world.status(row)["error"]["help"], help);
}

/// The start of a streamed Message, whose request took 100 tokens.
fn opening() -> Value {
    json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}})
}

fn claude_world(provider: &Provider) -> World {
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "anthropic/any");
    world.with_env("ANTHROPIC_BASE_URL", &provider.url)
}

#[test]
fn replies_that_are_cut_off_count_and_are_not_retried_past_the_limit() {
    let provider = Provider::start(|_, _| stream([opening()]));
    let world = claude_world(&provider);
    let run = world.json(3, &["run", "job", "text=Go", "--max-tokens", "250", "--id", "r"]);
    assert_eq!((&run["error"]["code"], tokens(&run)), (&json!("BUDGET_EXCEEDED"), 300));
    assert_eq!(tokens(&world.stages("r")[0]), 300);
    world.json(3, &["resume", "r"]);
    assert_eq!(provider.requests().len(), 3);
}

#[test]
fn a_reply_that_a_pause_cuts_off_counts() {
    let provider = Provider::start(|_, _| {
        let block = json!({"type": "content_block_start", "content_block": {"type": "text", "text": "So"}});
        let start = std::io::Result::Ok(format!("data: {}\n\ndata: {block}\n\n", opening()));
        Body::from_stream(futures::stream::iter([start]).chain(futures::stream::pending())).into_response()
    });
    let world = claude_world(&provider);
    let process = world.start(&["run", "job", "text=Go", "--id", "r"]);
    until("it has asked", || !provider.requests().is_empty());
    // A pause may come before the stream has been read, and then nothing is known of it.
    until("a paused reply has been counted", || {
        world.json(0, &["pause", "r"]);
        world.json(0, &["resume", "r"]);
        tokens(&world.status("r")) > 0
    });
    assert_eq!(tokens(&world.status("r")) % 100, 0);
    process.crash();
}
