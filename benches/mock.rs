//! Stands in for a model: streams 2 KB of Chat Completions, in pieces spread evenly over a delay.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use crate::workloads::payload;

const PIECES: usize = 16;

pub struct Mock {
    pub url: String,
    /// How many requests it has taken.
    pub accepted: watch::Receiver<u64>,
    server: tokio::task::JoinHandle<()>,
}

struct Manners {
    delay: Duration,
    /// Requests over this many in one second of its clock get a 429.
    per_second: u64,
    began: Instant,
    window: Mutex<(u64, u64)>,
    accepted: watch::Sender<u64>,
}

#[derive(Deserialize)]
struct Request {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    content: String,
}

/// The whole reply to the prompt `index`.
pub fn reply(index: u64) -> String {
    let mut text = payload(index);
    text.extend(" lorem ipsum".chars().cycle().take(2048 - text.len()));
    text
}

impl Mock {
    pub fn start(delay: Duration, per_second: u64) -> Self {
        let (sender, accepted) = watch::channel(0);
        let manners =
            Manners { delay, per_second, began: Instant::now(), window: Mutex::default(), accepted: sender };
        let app = Router::new()
            .route("/v1/chat/completions", axum::routing::post(answer))
            .with_state(Arc::new(manners));
        raise_open_files();
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_nodelay(true).and_then(|()| socket.bind(([127, 0, 0, 1], 0).into())).unwrap();
        let listener = socket.listen(16_384).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        Self { url, accepted, server: tokio::spawn(async { axum::serve(listener, app).await.unwrap() }) }
    }

    /// Fails if a request was left out or repeated.
    pub fn assert_took(&self, requests: u64) {
        assert_eq!(*self.accepted.borrow(), requests, "requests to the model");
    }
}

pub fn raise_open_files() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(State(manners): State<Arc<Manners>>, body: axum::body::Bytes) -> Response {
    let request: Request = serde_json::from_slice(&body).unwrap();
    // A process probes the window once, which is no part of what is measured.
    if request.messages[0].content.starts_with("Filler ") {
        let choice = json!({"message": {"content": "OK"}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": body.len() / 4, "completion_tokens": 1});
        return Json(json!({"choices": [choice], "usage": usage})).into_response();
    }
    let is_over_limit = {
        let (mut window, second) = (manners.window.lock(), manners.began.elapsed().as_secs());
        *window = (second, if window.0 == second { window.1 + 1 } else { 1 });
        window.1 > manners.per_second
    };
    if is_over_limit {
        let error = Json(json!({"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}));
        return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")], error).into_response();
    }
    manners.accepted.send_modify(|accepted| *accepted += 1);
    let index = request.messages.last().and_then(|message| message.content.parse().ok()).unwrap_or(0);
    let (asked, gap) = (tokio::time::Instant::now(), manners.delay / PIECES as u32);
    let event = |delta: &str, finish: &str| {
        format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta},\"finish_reason\":{finish}}}]}}\n\n")
    };
    let text = reply(index);
    let pieces = text.as_bytes().chunks(text.len() / PIECES).map(String::from_utf8_lossy);
    let mut pieces: Vec<_> =
        pieces.map(|piece| event(&format!("{{\"content\":\"{piece}\"}}"), "null")).collect();
    pieces[PIECES - 1] += &event("{}", "\"stop\"");
    let usage = json!({"prompt_tokens": body.len() / 4, "completion_tokens": 500});
    pieces[PIECES - 1] += &format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [], "usage": usage}));
    let pieces = stream::iter(pieces.into_iter().zip(1..)).then(move |(piece, place)| async move {
        tokio::time::sleep_until(asked + gap * place).await;
        piece
    });
    let events = stream::iter([event("{\"role\":\"assistant\"}", "null")]).chain(pieces);
    ([("content-type", "text/event-stream")], Body::from_stream(events.map(Ok::<_, Infallible>)))
        .into_response()
}
