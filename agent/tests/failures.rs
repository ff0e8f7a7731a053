use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use callboard_agent::ModelErrorKind::{self, *};
use callboard_agent::{ModelActivity, Recovery};
use callboard_engine::{Error, ErrorKind};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn failures_are_classified() {
    let message = |text: &str| json!({"message": text});
    let cases: Vec<(u16, Value, ModelErrorKind, Option<u64>)> = vec![
        (401, message("Incorrect API key provided"), Auth, None),
        (
            400,
            json!({"message": "API key not valid", "details": [{"reason": "API_KEY_INVALID"}]}),
            Auth,
            None,
        ),
        (404, message("no such model"), UnknownModel, None),
        (402, message("Insufficient credits"), Quota, None),
        (
            429,
            json!({"message": "You exceeded your current quota", "code": "insufficient_quota"}),
            Quota,
            None,
        ),
        (
            429,
            json!({"details": [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]}),
            Quota,
            None,
        ),
        (400, message("Your credit balance is too low"), Quota, None),
        (
            429,
            json!({"message": "You exceeded your current quota", "details": [{"retryDelay": "9999s"}]}),
            RateLimited,
            None,
        ),
        (529, json!({"type": "overloaded_error"}), Unavailable, None),
        (500, message("Context size has been exceeded."), Unavailable, None),
        (422, message("Unknown field"), Rejected, None),
        (400, json!({"code": "content_filter"}), Refused, None),
        (403, message("This model requires moderation. Your input was flagged"), Refused, None),
        (404, message("No endpoints found that support image input"), Rejected, None),
        (500, message("image input is not supported"), Rejected, None),
        (413, message("Too big"), Overflow, None),
        (400, message("prompt is too long: 210000 tokens > 200000 maximum"), Overflow, Some(200_000)),
        (400, message("This model's maximum context length is 8192 tokens."), Overflow, Some(8192)),
        (
            400,
            message("The input token count (9) exceeds the maximum number of tokens allowed (4096)."),
            Overflow,
            Some(4096),
        ),
        (
            400,
            json!({"type": "exceed_context_size_error", "n_prompt_tokens": 3010, "n_ctx": 2048}),
            Overflow,
            Some(2048),
        ),
        (200, json!({"type": "overloaded_error"}), Unavailable, None),
        (200, json!({"code": 402}), Quota, None),
    ];
    for (code, error, kind, window) in cases {
        let body = json!({"error": error});
        let mock = Mock::start(move |_| {
            if code == 200 { events(std::slice::from_ref(&body)) } else { status(code, body.clone()) }
        })
        .await;
        let agent = mock.agent("chat", "retries = 0");
        assert_eq!(
            (ask(&agent).await.unwrap_err().kind, agent.window(&model("mock/m"))),
            (kind, window),
            "{error}"
        );
        let probes = usize::from(matches!(kind, Unavailable | UnknownModel));
        assert_eq!(mock.seen().len(), 1 + probes, "{error}");
    }
}

#[tokio::test]
async fn a_bad_key_blocks_the_run_and_is_not_repeated_in_the_error() {
    let mock = Mock::start(|_| status(401, json!({"error": {"message": format!("{KEY} is wrong")}}))).await;
    let error = ask(&mock.agent("chat", "")).await.unwrap_err();
    assert!(error.blocks_run() && error.tries_next_model());
    let error = Error::from(error);
    assert_eq!((error.kind, error.code.as_str()), (ErrorKind::Environment, "MODEL_AUTH"));
    assert_eq!(error.message, "mock/m: HTTP 401 [secret] is wrong");
    assert_eq!(mock.seen().len(), 1);
}

#[tokio::test]
async fn a_filtered_reply_goes_to_no_other_model() {
    let mock = Mock::start(|_| events(&[delta(json!({"content": "Well"})), finish("content_filter")])).await;
    let error = ask(&mock.agent("chat", "")).await.unwrap_err();
    assert!(!error.blocks_run() && !error.tries_next_model());
}

#[tokio::test]
async fn faults_cut_streams_and_stalls_are_retried() {
    let mock = Mock::start(|seen| match seen.number {
        0 => status(503, json!({})),
        1 => events(&[delta(json!({"content": "Half"}))]),
        2 => {
            let start = futures::stream::iter([std::io::Result::Ok(": thinking\n\n")]);
            Body::from_stream(start.chain(futures::stream::pending())).into_response()
        }
        _ => says("Whole"),
    })
    .await;
    let seen = Mutex::new(Vec::new());
    let agent = mock.agent("chat", "stall_timeout = '1s'");
    let reply =
        agent.ask(&model("mock/m"), request(&[user("Hello")]), &|activity| seen.lock().push(activity)).await;
    assert_eq!(reply.unwrap().text, "Whole");
    let seen = seen.into_inner();
    assert!(seen.starts_with(&[ModelActivity::Asking, ModelActivity::Waiting]), "{seen:?}");
    assert!(seen.ends_with(&[ModelActivity::Asking, ModelActivity::Text("Whole".into())]), "{seen:?}");
}

#[tokio::test]
async fn retry_after_holds_every_caller_in_each_of_its_forms() {
    // The server's clock is far from ours.
    let date = |seconds| httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    let forms =
        [("retry-after", "2".to_owned()), ("retry-after", date(1002)), ("retry-after-ms", "2000".to_owned())];
    let check = async |(name, value): (&'static str, String)| {
        let mock = Mock::start(move |seen| match seen.number {
            0 => ([(name, value.clone()), ("date", date(1000))], status(429, json!({}))).into_response(),
            _ => says("Now"),
        })
        .await;
        let agent = mock.agent("chat", "");
        let refused = tokio::sync::Notify::new();
        let watch = |activity| {
            if activity == ModelActivity::Waiting {
                refused.notify_one();
            }
        };
        let first = async { agent.ask(&model("mock/m"), request(&[user("Hello")]), &watch).await };
        let second = async {
            refused.notified().await;
            ask(&agent).await
        };
        futures::try_join!(first, second).unwrap();
        let seen = mock.seen();
        assert_eq!(seen.len(), 3);
        assert!(seen[1].at - seen[0].at >= Duration::from_secs(2), "{name}");
    };
    futures::future::join_all(forms.map(check)).await;
}

#[tokio::test]
async fn a_server_that_is_down_is_named() {
    // Bound, so that nothing else can take the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let error = ask(&agent(&format!("[providers.mock]\nbase_url = '{url}'"), &[])).await.unwrap_err();
    assert!(error.kind == Unreachable && error.blocks_run() && error.message.contains(&url), "{error}");
}

/// A stream that has one of `events` every 50 ms, and then never ends.
fn drip(events: impl Iterator<Item = String> + Send + 'static) -> Response {
    let later = async |event| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        std::io::Result::Ok(event)
    };
    Body::from_stream(futures::stream::iter(events).then(later).chain(futures::stream::pending()))
        .into_response()
}

#[tokio::test]
async fn keep_alives_do_not_hold_a_stream_open_for_ever_but_a_growing_reply_does() {
    let data = |event: Value| format!("data: {event}\n\n");
    let idle = [
        ("chat", ": processing\n\n".to_owned()),
        ("chat", data(delta(json!({"content": ""})))),
        ("anthropic", data(json!({"type": "ping"}))),
        ("responses", data(json!({"type": "keepalive"}))),
    ];
    let stalls = idle.map(async |(api, event)| {
        let mock = Mock::start(move |_| drip(std::iter::repeat(event.clone()))).await;
        let error = ask(&mock.agent(api, "stall_timeout = '1s'\nretries = 0")).await.unwrap_err();
        assert_eq!(
            (error.kind, error.message.as_str()),
            (Unavailable, "mock/m: only keep-alives came for 4s")
        );
    });
    let thinking = [
        ("chat", delta(json!({"reasoning": "hm"})), finish("stop"), "data: [DONE]\n\n"),
        (
            "responses",
            json!({"type": "response.reasoning_summary_text.delta", "delta": "hm"}),
            json!({"type": "response.completed"}),
            "",
        ),
    ];
    let replies = thinking.map(async |(api, thought, last, end)| {
        let events = std::iter::repeat_n(data(thought), 100).chain([data(last) + end]);
        let mock = Mock::start(move |_| drip(events.clone())).await;
        ask(&mock.agent(api, "stall_timeout = '1s'\nretries = 0")).await.unwrap();
    });
    tokio::join!(futures::future::join_all(stalls), futures::future::join_all(replies));
}

#[tokio::test]
async fn what_a_failed_reply_took_is_reported_with_its_price() {
    let start =
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}});
    let block = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text"}});
    let text = json!({"type": "content_block_delta", "index": 0, "delta": {"text": "x".repeat(57)}});
    let declined =
        json!({"type": "message_delta", "delta": {"stop_reason": "refusal"}, "usage": {"output_tokens": 20}});
    let counts = json!({"input_tokens": 100, "output_tokens": 20});
    let failed =
        json!({"type": "response.failed", "response": {"error": {"code": "server_error"}, "usage": counts}});
    let filtered = json!({"usage": {"prompt_tokens": 100, "completion_tokens": 20}});
    let garbled = json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}],
                         "usageMetadata": {"promptTokenCount": 100, "thoughtsTokenCount": 20}});
    // A fault is followed by a probe, which meets the same.
    let cases = [
        ("anthropic", vec![start.clone(), block.clone(), text.clone()], Unavailable, 2),
        ("anthropic", vec![start, block, text, declined], Refused, 1),
        ("responses", vec![failed], Unavailable, 2),
        ("chat", vec![finish("content_filter"), filtered], Refused, 1),
        ("gemini", vec![garbled], Malformed, 1),
        ("chat", vec![delta(json!({"role": "assistant"}))], Unavailable, 0),
    ];
    for (api, stream, kind, bills) in cases {
        let mock = Mock::start(move |_| events(&stream)).await;
        let agent = mock.agent(api, "retries = 0\n[models.'mock/m']\ninput_price = 1\noutput_price = 10");
        let wasted = Mutex::new(Vec::new());
        let watch = |activity| {
            if let ModelActivity::Wasted(usage) = activity {
                wasted.lock().push((usage.input_tokens, usage.output_tokens, usage.nano_usd));
            }
        };
        let error = agent.ask(&model("mock/m"), request(&[user("Hello")]), &watch).await.unwrap_err();
        assert_eq!((error.kind, wasted.into_inner()), (kind, vec![(100, 20, Some(300_000)); bills]), "{api}");
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_before_its_usage_is_counted_by_estimate() {
    let mock = Mock::start(|_| events(&[delta(json!({"content": "x".repeat(300)}))])).await;
    let (agent, wasted) = (mock.agent("chat", "retries = 0"), Mutex::new(Vec::new()));
    let watch = |activity| {
        if let ModelActivity::Wasted(usage) = activity {
            wasted.lock().push((usage.input_tokens > 0, usage.output_tokens));
        }
    };
    agent.ask(&model("mock/m"), request(&[user("Hello")]), &watch).await.unwrap_err();
    assert_eq!(wasted.into_inner()[0], (true, 100));
}
