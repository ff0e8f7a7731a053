//! A fault that follows one request, told from one that all share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use callboard_agent::ModelErrorKind::{RequestFailed, Unavailable};
use callboard_agent::{Agent, Model, ModelCall, ModelError, Recovery};
use callboard_engine::message::{Message, Part, Reply};
use futures::future::{BoxFuture, join_all};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Always fails `bad`, takes five minutes to fail `slow`, and fails `unlucky` once.
#[derive(Default)]
struct Picky {
    has_failed_unlucky: AtomicBool,
}

impl Model for Picky {
    fn reply<'a>(&'a self, call: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let Message::User(parts) = &call.request.messages[0] else { unreachable!() };
            match Part::text_of(parts).as_str() {
                "bad" => {}
                "slow" => sleep(Duration::from_secs(300)).await,
                "unlucky" if !self.has_failed_unlucky.swap(true, SeqCst) => {}
                _ => return Ok(Reply::default()),
            }
            Err(ModelError::new(Unavailable, "HTTP 500"))
        })
    }
}

fn picky() -> Agent {
    agent("", &[]).with_provider("mock", Arc::new(Picky::default()))
}

async fn say(agent: &Agent, prompt: &str) -> Result<Reply, ModelError> {
    agent.ask_unless_down(&model("mock/m"), request(&[user(prompt)]), &|_| ()).await
}

#[tokio::test(start_paused = true)]
async fn bad_prompts_that_are_alone_in_flight_fail_by_themselves() {
    for count in [1, 3, 50] {
        let agent = picky();
        for result in join_all((0..count).map(|_| say(&agent, "bad"))).await {
            let error = result.unwrap_err();
            assert!(error.kind == RequestFailed && !error.blocks_run(), "{count}: {error}");
        }
        assert!(say(&agent, "good").await.is_ok(), "the model does not count as down");
    }
}

#[tokio::test(start_paused = true)]
async fn a_passing_fault_does_not_wait_for_the_retries_of_bad_prompts() {
    let agent = picky();
    let unlucky = async {
        sleep(Duration::from_secs(310)).await;
        let began = Instant::now();
        say(&agent, "unlucky").await.unwrap();
        began.elapsed()
    };
    let (slow, waited) = tokio::join!(join_all((0..8).map(|_| say(&agent, "slow"))), unlucky);
    assert!(waited <= Duration::from_secs(1), "{waited:?}");
    assert!(slow.into_iter().all(|result| result.unwrap_err().kind == RequestFailed));
}

#[tokio::test]
async fn each_kind_of_fault_blocks_only_if_a_probe_meets_it_too() {
    let faults: [fn() -> axum::response::Response; 4] = [
        || status(500, json!({})),
        || status(403, json!({})),
        || events(&[delta(json!({"content": "Half"}))]),
        || events(&[json!("{garbled")]),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        for is_shared in [false, true] {
            let fails = move |seen: &Seen| is_shared || seen.body.to_string().contains("Hello");
            let mock = Mock::start(move |seen| if fails(seen) { fault() } else { says("OK") }).await;
            let error = ask(&mock.agent("chat", "retries = 1")).await.unwrap_err();
            assert_eq!(error.blocks_run(), is_shared, "{number}: {error}");
        }
    }
}

#[tokio::test]
async fn an_outage_that_ends_just_before_the_probe_fails_nothing() {
    let mock = Mock::start(|seen| if seen.number < 2 { status(503, json!({})) } else { says("Back") }).await;
    assert_eq!(ask(&mock.agent("chat", "retries = 1")).await.unwrap().text, "Back");
}
