//! A provider whose every byte a test chooses.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::RUNTIME;

pub struct Provider {
    pub url: String,
    requests: Arc<Mutex<Vec<(Instant, Value)>>>,
    server: tokio::task::JoinHandle<()>,
}

impl Provider {
    /// `script` gets each request's body, and how many came before it. A probe of the window is refused unseen.
    pub fn start(script: impl Fn(&Value, usize) -> Response + Send + Sync + 'static) -> Self {
        Self::serve(false, script)
    }

    pub fn serve(
        takes_probes: bool,
        script: impl Fn(&Value, usize) -> Response + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<(Instant, Value)>>>::default();
        let (script, log) = (Arc::new(script), requests.clone());
        let answer = move |Json(body): Json<Value>| async move {
            if !takes_probes && body["messages"][0].to_string().contains("Filler ") {
                return refusal(400, "context_length_exceeded");
            }
            let mut log = log.lock();
            log.push((Instant::now(), body.clone()));
            script(&body, log.len() - 1)
        };
        let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { url, requests, server: RUNTIME.spawn(async { axum::serve(listener, app).await.unwrap() }) }
    }

    /// When each request came, and its body.
    pub fn requests(&self) -> Vec<(Instant, Value)> {
        self.requests.lock().clone()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// A stream of these events, which then closes cleanly. A string is sent bare.
pub fn stream(events: impl IntoIterator<Item = Value>) -> Response {
    let line =
        |event: Value| format!("data: {}\n\n", event.as_str().map_or(event.to_string(), str::to_owned));
    ([("content-type", "text/event-stream")], events.into_iter().map(line).collect::<String>())
        .into_response()
}

/// An event of Chat Completions.
pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

/// A whole reply of Chat Completions. It has the end marker, and no `finish_reason`.
pub fn whole(text: &str) -> Response {
    stream([delta(json!({"content": text})), json!("[DONE]")])
}

pub fn refusal(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"message": message}}))).into_response()
}
