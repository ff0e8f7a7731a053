//! Damaged and endless streams, random edits and odd patterns.

use std::sync::Arc;

use axum::body::Body;
use axum::response::IntoResponse;
use callboard_agent::{ModelError, Request};
use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::message::Reply;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::mutation::{bytes, pick, rounds, text};
use crate::support::*;

/// For each protocol, the events of a reply that says `é` and calls `read`.
fn streams() -> [(&'static str, Vec<Value>); 4] {
    let call = json!({"index": 0, "id": "c", "function": {"name": "read", "arguments": "{}"}});
    let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 2, "output_tokens": 1});
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "é"}]});
    let function = json!({"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"});
    let parts = json!([{"text": "é"}, {"functionCall": {"name": "read", "args": {}}}]);
    let chat = vec![
        delta(
            json!({"content": "é", "reasoning_details": [{"index": 0, "text": "t"}], "tool_calls": [call]}),
        ),
        finish("tool_calls"),
        json!({"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 1, "total_tokens": 4, "cost": 1}}),
    ];
    let anthropic = vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "é"}}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "c", "name": "read"}}),
        json!({"type": "content_block_delta", "index": 1, "delta": {"type": "input_json_delta", "partial_json": "{}"}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let responses = vec![
        json!({"type": "response.output_text.delta", "output_index": 0, "delta": "é"}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": message}),
        json!({"type": "response.output_item.done", "output_index": 1, "item": function}),
        json!({"type": "response.completed", "response": {"output": [message, function], "usage": usage}}),
    ];
    let counts = json!({"promptTokenCount": 3, "candidatesTokenCount": 1, "thoughtsTokenCount": 1});
    let gemini = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": counts});
    [("chat", chat), ("anthropic", anthropic), ("responses", responses), ("gemini", vec![gemini])]
}

#[test]
fn a_stream_means_the_same_however_it_is_cut_and_a_damaged_one_never_panics() {
    let (runtime, pieces) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<Vec<u8>>>>::default());
    let served = pieces.clone();
    let mock = runtime.block_on(Mock::start(move |_| {
        let pieces = served.lock().clone().into_iter().map(std::io::Result::Ok);
        let headers = [("content-type", "text/event-stream"), ("connection", "close")];
        (headers, Body::from_stream(futures::stream::iter(pieces))).into_response()
    }));
    let reply_to = |api: &str, stream: &[u8], random: &mut Rng| -> Result<Reply, ModelError> {
        *pieces.lock() = stream.chunks(random.usize(1..200)).map(<[u8]>::to_vec).collect();
        runtime.block_on(async { ask(&mock.agent(api, "retries = 0")).await })
    };
    let streams = streams();
    rounds(100, |random| {
        let ((api, events), end) = (pick(random, &streams), pick(random, &["\n", "\r\n"]));
        let stream: String = events.iter().map(|event| format!(": é{end}data: {event}{end}{end}")).collect();
        let reply = reply_to(api, stream.as_bytes(), random).unwrap();
        assert_eq!((&*reply.text, &*reply.tool_calls[0].name), ("é", "read"), "{api}");
        for _ in 0..3 {
            if let Err(error) = reply_to(api, &bytes(random, stream.as_bytes()), random) {
                assert!(error.message.starts_with("mock/m: "), "{error:?}");
            }
        }
    });
}

#[test]
fn an_edit_changes_only_what_it_names_and_keeps_the_files_line_ends() {
    let (runtime, folder, agent) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap(), agent("", &[]));
    let file = folder.path().join("file");
    rounds(400, |random| {
        let mut any = |most| {
            (0..random.usize(..=most)).map(|_| pick(random, &["a", "a", "é", "\n"])).collect::<String>()
        };
        let (before, old, new) = (any(8) + "\n", any(3), any(3));
        let (end, all) = (pick(random, &["\n", "\r\n"]), random.bool());
        std::fs::write(&file, before.replace('\n', end)).unwrap();
        let arguments = json!({"path": "file", "old_text": old, "new_text": new, "replace_all": all});
        let output = runtime.block_on(call(&agent, folder.path(), "edit", arguments.clone()));
        let places = before.char_indices().filter(|(at, _)| before[*at..].starts_with(&old)).count();
        let is_clear = !old.is_empty() && (places == 1 || (all && places > 1));
        let after = if is_clear { before.replace(&old, &new) } else { before.clone() };
        let found = (output.is_error, std::fs::read_to_string(&file).unwrap());
        assert_eq!(found, (!is_clear, after.replace('\n', end)), "{before:?} {arguments}");
    });
}

#[tokio::test]
async fn an_edit_cannot_blow_a_file_up() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), "a".repeat(100_000)).unwrap();
    let arguments =
        json!({"path": "file", "old_text": "a", "new_text": "b".repeat(100_000), "replace_all": true});
    fails(call(&agent("", &[]), folder.path(), "edit", arguments).await, "limit of 32 MiB");
}

#[test]
fn a_dry_run_answers_whatever_the_pattern() {
    let (runtime, agent) = (Runtime::new().unwrap(), agent("", &[]));
    let samples = ["^[A-Z]{2}-[0-9]{1,4}$", "^(é|b+)*c?[^a-z]{3}$", r"^v[0-9]+(\.[0-9]+){2}$"];
    let answer = |pattern: &str| {
        let schema = json!({"properties": {"v": {"type": "string", "pattern": pattern, "minLength": 4}}, "required": ["v"], "type": "object"});
        let (messages, tools) = ([user("Hello")], [tool(STRUCTURED_OUTPUT, schema)]);
        let mut request: Request = request(&messages);
        request.tools = &tools;
        let reply = runtime.block_on(agent.ask(&model("dry-run"), request, &|_| ())).unwrap();
        serde_json::from_str::<Value>(&reply.tool_calls[0].arguments).unwrap()["v"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    samples
        .iter()
        .for_each(|pattern| assert!(regex::Regex::new(pattern).unwrap().is_match(&answer(pattern))));
    rounds(200, |random| {
        let pattern = text(random, &samples);
        assert!(answer(&pattern).chars().count() >= 4, "{pattern:?}");
    });
}

#[tokio::test]
async fn an_endless_reply_of_any_shape_ends_at_the_limit() {
    let filler = "x".repeat(1 << 16);
    let event = format!("data: {}\n\n", delta(json!({"content": filler})));
    for (kind, piece) in
        [("text/event-stream", event), ("text/event-stream", filler.clone()), ("application/json", filler)]
    {
        let mock = Mock::start(move |_| {
            let pieces = std::iter::repeat(piece.clone()).map(std::io::Result::Ok);
            ([("content-type", kind)], Body::from_stream(futures::stream::iter(pieces))).into_response()
        })
        .await;
        let error = ask(&mock.agent("chat", "")).await.unwrap_err();
        assert!(error.message.contains("limit of 32 MiB") && mock.seen().len() == 1, "{kind}: {error}");
    }
}
