//! Servers that shorten a request without a word.

use std::sync::atomic::Ordering;

use axum::response::IntoResponse;
use callboard_agent::{Activity, Agent, ModelError};
use callboard_engine::message::Message;
use serde_json::{Value, json};

use crate::support::*;

const WINDOW: usize = 2048;

/// Fits a request to its window as Ollama 0.24 does, with a token for each word, and replies with whether it lost any.
async fn server(is_ollama: bool) -> Mock {
    Mock::start(move |seen| match seen.uri.as_str() {
        // A model is listed only once a request has loaded it.
        "/api/ps" if seen.number == 0 => axum::Json(json!({"models": []})).into_response(),
        "/api/ps" => {
            axum::Json(json!({"models": [{"name": "m:latest", "context_length": WINDOW}]})).into_response()
        }
        "/api/generate" => axum::Json(json!({"done_reason": "load"})).into_response(),
        _ => {
            let words = |message: &Value| message["content"].to_string().split(' ').count();
            let sizes: Vec<usize> = seen.body["messages"].as_array().unwrap().iter().map(words).collect();
            let from = |first: usize| sizes[0] + sizes[first..].iter().sum::<usize>();
            let read = (1..sizes.len()).map(from).find(|size| *size <= WINDOW).unwrap_or(WINDOW);
            let usage = json!({"prompt_tokens": read, "completion_tokens": 20});
            events(&[
                delta(json!({"content": if read == from(1) { "whole" } else { "shortened" }})),
                json!({"system_fingerprint": is_ollama.then_some("fp_ollama"), "usage": usage}),
                json!("[DONE]"),
            ])
        }
    })
    .await
}

async fn send(agent: &Agent, id: &str, messages: &[Message]) -> Result<String, ModelError> {
    Ok(agent.ask(&model(id), request(messages), &|_| ()).await?.text)
}

#[tokio::test]
async fn ollama_is_asked_for_its_window_before_the_first_request() {
    let mock = server(true).await;
    let agent = agent("", &[("OLLAMA_HOST", &mock.url)]);
    let messages = [&[user("The task")][..], &step("a", "word ".repeat(5000))].concat();
    assert_eq!(send(&agent, "ollama/m", &messages).await.unwrap(), "whole");
    assert_eq!(mock.seen().iter().filter(|seen| seen.uri.contains("chat")).count(), 1);
    assert_eq!(agent.window(&model("ollama/m")), Some(WINDOW as u64));
}

#[tokio::test]
async fn no_reply_to_a_shortened_request_passes() {
    for is_ollama in [true, false] {
        let mock = server(is_ollama).await;
        let agent = || mock.agent("chat", "");
        for words in [2100, 20_000] {
            let error = send(&agent(), "mock/m", &[user("word ".repeat(words))]).await.unwrap_err();
            assert!(error.is_overflow() && error.message.contains("dropped part"), "{error}");
        }
        let messages = [&[user("task ".repeat(1000))][..], &step("a", "word ".repeat(1200))].concat();
        assert_eq!(send(&agent(), "mock/m", &messages).await.unwrap(), "whole");
    }
}

#[tokio::test]
async fn ollama_is_caught_when_the_estimate_fits_or_the_reply_outgrows_the_window() {
    let mock = server(true).await;
    let agent = mock.agent("chat", "window = 100000");
    let dense = [&[user("task ".repeat(400))][..], &step("a", "1 ".repeat(1700))].concat();
    assert_eq!(send(&agent, "mock/m", &dense).await.unwrap(), "whole");
    assert!(send(&agent, "mock/m", &[user("1 ".repeat(2040))]).await.unwrap_err().is_overflow());
}

/// Counts a token for each word, up to `limit`.
async fn counting_to(limit: usize) -> Mock {
    Mock::start(move |seen| {
        let read = seen.body["messages"].to_string().split(' ').count().min(limit);
        let usage = json!({"usage": {"prompt_tokens": read, "completion_tokens": 1}});
        events(&[delta(json!({"content": "answer"})), usage, json!("[DONE]")])
    })
    .await
}

#[tokio::test]
async fn a_small_loss_is_caught_at_a_round_limit_or_by_comparison() {
    for (limit, words) in [(3072, 3100), (3000, 3010), (2777, 3900)] {
        let mock = counting_to(limit).await;
        let agent = mock.agent("chat", "");
        assert_eq!(send(&agent, "mock/m", &[user("abc ".repeat(1800))]).await.unwrap(), "answer");
        assert!(send(&agent, "mock/m", &[user("abc ".repeat(words))]).await.unwrap_err().is_overflow());
    }
}

#[tokio::test]
async fn a_long_request_to_a_server_without_usage_is_unverified_until_its_window_is_set() {
    let mock = counting_to(0).await;
    for (config, words, expected) in [("", 100, false), ("", 5000, true), ("window = 100000", 5000, false)] {
        let seen = std::sync::atomic::AtomicBool::new(false);
        let watch = |activity| _ = seen.fetch_or(activity == Activity::Unverified, Ordering::Relaxed);
        let messages = [user("abc ".repeat(words))];
        mock.agent("chat", config).ask(&model("mock/m"), request(&messages), &watch).await.unwrap();
        assert_eq!(seen.into_inner(), expected);
    }
}

#[tokio::test]
async fn a_request_of_few_tokens_for_its_size_is_checked_once_and_passes() {
    let mock = server(false).await;
    let (agent, messages) = (mock.agent("chat", ""), [user("internationalisation ".repeat(1000))]);
    for requests in [2, 3] {
        assert_eq!(send(&agent, "mock/m", &messages).await.unwrap(), "whole");
        assert_eq!(mock.seen().len(), requests);
    }
}
