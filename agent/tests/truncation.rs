//! Servers that shorten a request without a word.

use axum::response::IntoResponse;
use callboard_agent::{Agent, BuildRequest, ModelActivity, ModelError, Recovery};
use callboard_engine::message::{Message, Reply};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

const WINDOW: usize = 2048;

/// Fits a request to its window as Ollama 0.24 does, with a token for each word, and replies with whether it lost any.
async fn server(is_ollama: bool) -> Mock {
    Mock::serve(true, move |seen| match seen.uri.as_str() {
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
    let is_cut = |seen: &Seen| !seen.is_probe() && seen.body.to_string().len() < 8000;
    assert!(mock.seen().iter().all(is_cut));
    assert_eq!(agent.window(&model("ollama/m")), Some(WINDOW as u64));
}

#[tokio::test]
async fn no_reply_to_a_shortened_request_passes() {
    for is_ollama in [true, false] {
        let mock = server(is_ollama).await;
        let agent = || mock.agent("chat", "");
        for words in [2100, 20_000] {
            let error = send(&agent(), "mock/m", &[user("word ".repeat(words))]).await.unwrap_err();
            assert!(error.is_overflow(), "{error}");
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

/// How many tokens a server reads of messages of these sizes, or the status with which it refuses them.
type Reads = fn(&[usize]) -> Result<usize, u16>;

fn total(sizes: &[usize]) -> usize {
    sizes.iter().sum()
}

/// Each has a window of 8,192 tokens or a little less.
const SHORTENERS: [(&str, Reads); 6] = [
    ("keeps one end", |sizes| Ok(total(sizes).min(7372))),
    ("drops blocks", |sizes| Ok(total(sizes) - total(sizes).saturating_sub(8192).next_multiple_of(4096))),
    ("keeps half", |sizes| Ok(if total(sizes) > 8192 { 4096 } else { total(sizes) })),
    ("drops messages", |sizes| {
        Ok((0..sizes.len()).map(|first| total(&sizes[first..])).find(|size| *size <= 8192).unwrap_or(5))
    }),
    ("drops messages, and refuses a long last one", |sizes| {
        (0..sizes.len()).map(|first| total(&sizes[first..])).find(|size| *size <= 8192).ok_or(400)
    }),
    (
        "is behind a limit on bytes",
        |sizes| if total(sizes) > 9500 { Err(413) } else { Ok(total(sizes).min(7372)) },
    ),
];

/// A token is a word, a digit, a character that is not ASCII, or 32 spaces.
fn tokens(message: &Value) -> usize {
    let text = message["content"].as_str().unwrap();
    let dense = text.chars().filter(|it| it.is_ascii_digit() || !it.is_ascii()).count();
    let words = text.split(' ').filter(|word| word.contains(|it: char| it.is_ascii_alphabetic())).count();
    4 + dense + words + text.matches(&" ".repeat(32)).count()
}

async fn reading(reads: Reads) -> Mock {
    Mock::serve(true, move |seen| {
        let sizes: Vec<usize> = seen.body["messages"].as_array().unwrap().iter().map(tokens).collect();
        match reads(&sizes) {
            Ok(read) => events(&[
                delta(json!({"content": if read == total(&sizes) { "whole" } else { "shortened" }})),
                json!({"usage": {"prompt_tokens": read, "completion_tokens": 1}}),
                json!("[DONE]"),
            ]),
            Err(code) => status(code, json!({"error": "the prompt is too long"})),
        }
    })
    .await
}

/// The reply's text, `unverified` or `overflow`.
async fn outcome(agent: &Agent, messages: &[Message]) -> String {
    let seen = Mutex::new(Vec::new());
    match agent.ask(&model("mock/m"), request(messages), &|activity| seen.lock().push(activity)).await {
        Ok(_) if seen.lock().contains(&ModelActivity::Unverified) => "unverified".into(),
        Ok(reply) => reply.text,
        Err(error) if error.is_overflow() => "overflow".into(),
        Err(error) => panic!("{error}"),
    }
}

/// Texts of about this many tokens, from a token a byte to one for 25.
fn texts(tokens: usize) -> [String; 4] {
    let sparse = format!("word{}", " ".repeat(70));
    ["word ".repeat(tokens), "7".repeat(tokens), "語".repeat(tokens), sparse.repeat(tokens / 3)]
}

#[tokio::test]
async fn however_a_server_shortens_what_fits_passes_and_what_does_not_fails() {
    let check = async |(name, reads): (&str, Reads)| {
        let mock = reading(reads).await;
        for (index, (fitting, long)) in texts(7000).into_iter().zip(texts(9083)).enumerate() {
            let mut cases = [(vec![user(fitting)], "whole"), (vec![user(long), user("And so?")], "overflow")];
            // The outcome does not depend on what the server has been asked before.
            cases.rotate_left(index % 2);
            let agent = mock.agent("chat", "");
            for (messages, expected) in cases {
                assert_eq!(outcome(&agent, &messages).await, expected, "{name}, text {index}");
            }
        }
    };
    futures::future::join_all(SHORTENERS.map(check)).await;
}

#[tokio::test]
async fn a_loss_of_one_token_is_caught_and_a_huge_request_takes_few_pieces() {
    for words in [7362, 300_000] {
        let mock = reading(SHORTENERS[0].1).await;
        assert_eq!(outcome(&mock.agent("chat", ""), &[user("word ".repeat(words))]).await, "overflow");
        assert!(mock.seen().len() <= 9, "{}", mock.seen().len());
    }
}

#[tokio::test]
async fn tool_results_are_cut_to_the_window_that_a_loss_has_shown() {
    for (name, reads) in SHORTENERS {
        let mock = reading(reads).await;
        let agent = mock.agent("chat", "");
        let messages = [&[user("The task")][..], &step("a", "word ".repeat(9083))].concat();
        assert_eq!(outcome(&agent, &messages).await, "whole", "{name}");
        let before = mock.seen().len();
        assert_eq!(outcome(&agent, &messages).await, "whole", "{name}");
        assert!(mock.seen()[before..].iter().all(|seen| seen.body.to_string().len() < 40_000), "{name}");
    }
}

#[tokio::test]
async fn an_honest_server_gets_few_probes_and_none_once_it_has_refused_one() {
    let servers: [(Reads, _); 2] = [
        (|sizes| Ok(total(sizes)), 4..=9),
        (|sizes| Some(total(sizes)).filter(|size| *size <= 32_768).ok_or(400), 4..=8),
    ];
    for (reads, expected) in servers {
        let mock = reading(reads).await;
        let agent = mock.agent("chat", "");
        for tokens in (1..=15).map(|step| step * 2000) {
            let messages = [user("word ".repeat(tokens))];
            let outcomes = futures::future::join_all((0..3).map(|_| outcome(&agent, &messages))).await;
            assert_eq!(outcomes, ["whole"; 3]);
        }
        let probes = mock.seen().iter().filter(|seen| seen.is_probe()).count();
        assert!(expected.contains(&probes) && mock.seen().len() == probes + 45, "{probes}");
        for text in texts(30_000) {
            assert_eq!(outcome(&agent, &[user(text)]).await, "whole");
        }
    }
}

#[tokio::test]
async fn a_conversation_near_the_window_is_counted_in_pieces_only_once() {
    let mock = reading(SHORTENERS[0].1).await;
    let (agent, mut messages) = (mock.agent("chat", ""), vec![user("word ".repeat(6000))]);
    assert_eq!(outcome(&agent, &messages).await, "whole");
    let before = mock.seen().len();
    for id in ["a", "b", "c"] {
        messages.extend(step(id, "a short result".into()));
        assert_eq!(outcome(&agent, &messages).await, "whole");
    }
    assert_eq!(mock.seen().len(), before + 3);
    messages.extend([Message::Assistant(Reply::new("Go on")), user("word ".repeat(1500))]);
    assert_eq!(outcome(&agent, &messages).await, "overflow");
}

#[tokio::test]
async fn no_request_passes_a_configured_window_and_one_that_nothing_can_check_is_marked() {
    let (honest, no_usage, fixed): (Reads, Reads, Reads) = (|sizes| Ok(total(sizes)), |_| Ok(0), |_| Ok(10));
    for (reads, config, words, expected) in [
        (honest, "window = 4000", 3900, None),
        (honest, "window = 4000", 4100, Some("overflow")),
        (SHORTENERS[1].1, "window = 100000", 9083, Some("overflow")),
        (no_usage, "", 100, None),
        (no_usage, "", 5000, Some("unverified")),
        (fixed, "", 5000, Some("unverified")),
        (no_usage, "window = 100000", 5000, None),
        (fixed, "window = 100000", 5000, None),
        (no_usage, "window = 4000", 5000, Some("overflow")),
    ] {
        let outcome =
            outcome(&reading(reads).await.agent("chat", config), &[user("word ".repeat(words))]).await;
        let doubt = ["overflow", "unverified"].into_iter().find(|doubt| *doubt == outcome);
        assert_eq!(doubt, expected, "{config:?}, {words} words");
    }
}

/// A window of 8,192 tokens. The server keeps the reply's cap free, up to `most_kept`, and reads what fits beside it.
async fn keeping_room(most_kept: usize) -> Mock {
    Mock::serve(true, move |seen| {
        let size: usize = seen.body["messages"].as_array().unwrap().iter().map(tokens).sum();
        let cap = seen.body["max_tokens"].as_u64().unwrap_or(200) as usize;
        let read = size.min(8192 - cap.min(most_kept));
        events(&[
            delta(json!({"content": if read == size { "whole" } else { "shortened" }})),
            json!({"usage": {"prompt_tokens": read, "completion_tokens": 1}}),
            json!("[DONE]"),
        ])
    })
    .await
}

async fn send_capped(agent: &Agent, words: usize, cap: u32) -> Result<String, ModelError> {
    let messages = [user("word ".repeat(words))];
    Ok(agent.ask(&model("mock/m"), request(&messages).capped_at(Some(cap)), &|_| ()).await?.text)
}

#[tokio::test]
async fn a_server_that_keeps_room_for_the_reply_gets_a_cap_that_leaves_room_for_the_request() {
    let check = async |(most_kept, words, cap)| {
        let mock = keeping_room(most_kept).await;
        let agent = mock.agent("chat", "");
        for words in [20, words, words] {
            assert_eq!(send_capped(&agent, words, cap).await.unwrap(), "whole", "{words} words, cap {cap}");
        }
        assert!(send_capped(&agent, 7900, cap).await.unwrap_err().is_overflow());
    };
    let cases = [(8191, 100, 100_000), (8191, 1500, 7000), (7372, 1500, 100_000), (8191, 5000, 4000)];
    futures::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn a_server_that_keeps_no_room_gets_each_cap_unchanged_and_few_probes() {
    let mock = keeping_room(0).await;
    let (agent, caps) = (mock.agent("chat", ""), (2..30).map(|step| step * 1000));
    for cap in caps.clone() {
        assert_eq!(send_capped(&agent, 1500, cap).await.unwrap(), "whole");
    }
    let (probes, requests): (Vec<_>, Vec<_>) = mock.seen().into_iter().partition(Seen::is_probe);
    assert!(requests.iter().map(|seen| seen.body["max_tokens"].clone()).eq(caps.map(Value::from)));
    assert!(probes.len() <= 6, "{}", probes.len());
}
