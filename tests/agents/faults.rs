//! What providers do wrong, and what they insist on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::provider::{Provider, delta, refusal, stream, whole};
use super::warnings;
use crate::support::{Reply, World, until};

fn world_with(provider: &Provider) -> World {
    World::with_fixture().with_env("OPENAI_BASE_URL", format!("{}/v1", provider.url))
}

#[test]
fn a_stream_that_ends_in_mid_text_or_mid_arguments_is_asked_again() {
    let call = json!({"index": 0, "id": "c", "function": {"name": "bash", "arguments": "{\"command\": \"echo ran >> effects.log\"}"}});
    let provider = Provider::start(move |_, earlier| match earlier {
        0 => stream([delta(json!({"content": "half an ans"}))]),
        1 => stream([delta(json!({"tool_calls": [call]}))]),
        _ => whole("a whole answer"),
    });
    let world = world_with(&provider);
    assert_eq!(world.json(0, &["run", "job", "text=Go", "--id", "r"])["outputs"]["result"], "a whole answer");
    assert_eq!((world.effects().len(), provider.requests().len()), (0, 3));
    assert!(!world.cli(&["transcript", "r", "job"]).exits(0).stdout.contains("half"));
}

#[test]
fn nothing_is_asked_before_the_time_that_a_429_names() {
    // The server's clock is far from ours.
    let (now, later) = ("Thu, 01 Jan 2015 00:00:00 GMT", "Thu, 01 Jan 2015 00:00:02 GMT");
    for header in [("retry-after", "2"), ("retry-after", later), ("retry-after-ms", "2000")] {
        let provider = Provider::start(move |_, earlier| match earlier {
            0 => ([header, ("date", now)], refusal(429, "slow down")).into_response(),
            _ => whole("done"),
        });
        world_with(&provider).json(0, &["run", "crowd", "n=3", "--concurrency", "1"]);
        let requests = provider.requests();
        assert!(requests.len() == 4 && requests[1].0 - requests[0].0 >= Duration::from_secs(2), "{header:?}");
    }
}

#[test]
fn stages_that_a_rate_limit_holds_show_in_progress_and_from_another_process() {
    let provider =
        Provider::start(|_, _| ([("retry-after", "300")], refusal(429, "slow down")).into_response());
    let world = world_with(&provider);
    let process = world.start(&["run", "crowd", "n=3", "--id", "r"]);
    world.until_run("r", "all three wait", |run| run["waiting"]["rateLimit"] == 3);
    assert!(world.cli(&["status", "r"]).stdout.contains("3 waiting on a rate limit"));
    until("its progress says so", || process.stderr().contains("3 waiting on a rate limit"));
    process.crash();
    assert_eq!(world.status("r")["waiting"]["rateLimit"], 0);
}

#[test]
fn an_outage_a_spent_quota_or_a_bad_key_blocks_a_thousand_stages_after_a_few_requests() {
    let quota = "insufficient_quota";
    for (status, message, code) in
        [(401, "bad key", "MODEL_AUTH"), (429, quota, "MODEL_QUOTA"), (503, "down", "MODEL_UNAVAILABLE")]
    {
        let world = World::with_fixture();
        world.write("callboard.toml", "[providers.openai]\nrpm = 600\nretries = 0\n");
        world.model.script(move |_| Reply::refusal(status, message));
        let run = world.json(3, &["run", "crowd", "n=1000", "--id", "r"]);
        assert_eq!((&run["error"]["code"], &run["counts"]["pending"]), (&json!(code), &json!(1000)));
        assert!(world.model.requests().len() < 200, "{code}: {}", world.model.requests().len());
    }
}

#[test]
fn in_an_outage_a_few_stages_retry_for_all_and_a_resume_finishes_them() {
    let world = World::with_fixture();
    world.write("callboard.toml", "[providers.openai]\nretries = 3\n");
    world.model.script(|_| Reply::refusal(503, "down"));
    let run = world.json(3, &["run", "crowd", "n=100", "--id", "r"]);
    assert_eq!((&run["error"]["code"], &run["counts"]["failed"]), (&json!("MODEL_UNAVAILABLE"), &json!(0)));
    assert!(world.model.requests().len() < 150, "{} requests", world.model.requests().len());
    world.model.script(|_| Reply::text("back"));
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "100");
}

#[test]
fn a_refusal_fails_only_its_stage() {
    let world = World::with_fixture();
    world.model.script(|request| match request.prompt().as_str() {
        "Item 1" => Reply::refusal(400, "The prompt was stopped by the content_filter"),
        _ => Reply::text("fine"),
    });
    assert_eq!(world.json(0, &["run", "tolerant", "n=3"])["outputs"]["result"], "ok MODEL_REFUSED ok");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn a_model_that_keeps_garbling_a_call_fails_only_that_stage() {
    let provider = Provider::start(|body, _| {
        let reason = if body.to_string().contains("Item 1") { "MALFORMED_FUNCTION_CALL" } else { "STOP" };
        stream([json!({"candidates": [{"content": {"parts": [{"text": "fine"}]}, "finishReason": reason}]})])
    });
    let world = World::with_fixture().with_env("CALLBOARD_MODEL", "lab/any");
    world.write("callboard.toml", format!("[providers.lab]\napi = 'gemini'\nbase_url = '{}'", provider.url));
    assert_eq!(world.json(0, &["run", "tolerant", "n=3"])["outputs"]["result"], "ok MODEL_MALFORMED ok");
    assert_eq!(provider.requests().len(), 2 + 3);
}

#[test]
fn only_the_first_stage_waits_for_a_dead_model_before_it_falls_back() {
    let world = World::with_fixture();
    world.write("callboard.toml", "[providers.openai]\nretries = 2\n");
    world.model.script(|request| match request.model() {
        "first" => Reply::refusal(503, "down"),
        _ => Reply::text("done"),
    });
    let run = world.json(0, &["run", "relay"]);
    assert_eq!((world.model.requests().len(), warnings(&run, "MODEL_FALLBACK").len()), (3 + 1 + 5, 1));
}

/// A streamed Message whose thinking is signed, and which then has this block.
fn message(block: Value, stop_reason: &str) -> Response {
    let more = |delta: Value| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    stream([
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 10, "cache_read_input_tokens": 90}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
        more(json!({"type": "thinking_delta", "thinking": "Let me see."})),
        more(json!({"type": "signature_delta", "signature": "c2lnbmVk"})),
        json!({"type": "content_block_start", "index": 1, "content_block": block}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ])
}

#[test]
fn signed_thinking_survives_a_crash_with_the_model_that_the_one_key_chose() {
    let has_crashed = Arc::new(AtomicBool::new(false));
    let crashed = has_crashed.clone();
    let provider = Provider::start(move |body, _| {
        let signed = json!({"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"});
        match body["messages"].get(1) {
            None => {
                let input = json!({"command": "echo ran >> effects.log; sleep 999"});
                message(
                    json!({"type": "tool_use", "id": "toolu_1", "name": "bash", "input": input}),
                    "tool_use",
                )
            }
            Some(reply) if reply["content"][0] != signed || !crashed.load(SeqCst) => {
                refusal(400, "messages.1.content.0.type: Expected `thinking`, but found `tool_use`")
            }
            Some(_) => message(json!({"type": "text", "text": "done"}), "end_turn"),
        }
    });
    let world = World::with_fixture().without_env("OPENAI_BASE_URL").without_env("CALLBOARD_MODEL");
    let world =
        world.with_env("ANTHROPIC_BASE_URL", &provider.url).with_env("ANTHROPIC_API_KEY", "sk-ant-made-up");
    let process = world.start(&["run", "job", "text=Go", "--id", "r"]);
    world.until_effect("ran");
    process.crash();
    has_crashed.store(true, SeqCst);
    let run = world.json(0, &["resume", "r"]);
    assert_eq!(
        (&run["outputs"]["result"], &run["usage"]["cachedInputTokens"]),
        (&json!("done"), &json!(180))
    );

    let requests = provider.requests();
    let (model, named) = (requests[0].1["model"].as_str().unwrap(), warnings(&run, "DEFAULT_MODEL"));
    assert!(
        requests.len() == 2 && named.len() == 1 && named[0].contains(&format!("anthropic/{model}")),
        "{run}"
    );
}

#[test]
fn a_prompt_that_always_gets_a_500_fails_only_its_row_now_and_on_a_resume() {
    for jobs in ["1", "8"] {
        let world = World::with_fixture();
        world.write("callboard.toml", "[providers.openai]\nretries = 1\n");
        world.write("in.csv", "text\nGood 1\nBad 1\nGood 2\nGood 3\nBad 2\n");
        world.model.script(|request| match request.prompt().starts_with("Bad") {
            true => Reply::refusal(500, "oops"),
            false => Reply::text("fine"),
        });
        let first = ["run", "job", "--each", "in.csv", "--id", "b", "--jobs", jobs];
        for command in [&first[..], &["resume", "b"]] {
            assert!(world.cli(command).exits(1).stderr.contains("2 of 5 rows failed"));
            let statuses = crate::batches::column(&world, "b", "/status");
            assert_eq!(statuses, ["completed", "failed", "completed", "completed", "failed"]);
        }
        assert_eq!(world.model.asked("Good").len(), 3);
        assert_eq!(world.json(1, &["run", "job", "text=Bad"])["error"]["code"], "MODEL_FAILED");
    }
}
