use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use callboard_agent::{Agent, BuildRequest, ModelError, Request, ToolChoice};
use callboard_engine::message::{Message, Part, Reply, ToolCall, ToolResult};
use callboard_sdk::runtime::Candidate;
use callboard_sdk::{ToolInput, ToolOutput, ToolSpec};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub const KEY: &str = "sk-test-0123456789";
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0";
pub const PNG_BASE64: &str = "iVBORw0KGgoA";

pub fn try_agent(config: &str, env: &[(&str, &str)]) -> callboard_engine::Result<Agent> {
    let path = std::env::var("PATH").unwrap();
    let env = env.iter().copied().chain([("PATH", path.as_str())]);
    Agent::new(
        toml::from_str(config).unwrap(),
        &env.map(|(name, value)| (name.into(), value.into())).collect(),
    )
}

pub fn agent(config: &str, env: &[(&str, &str)]) -> Agent {
    try_agent(config, env).unwrap()
}

#[derive(Clone)]
pub struct Seen {
    /// Counted from 0.
    pub number: usize,
    pub at: Instant,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Seen {
    pub fn is_probe(&self) -> bool {
        self.body.to_string().contains("Filler ")
    }
}

/// An HTTP server on loopback that lives as long as its test's runtime.
pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    /// It refuses a probe of its window as too long, which `answer` and `seen` never hear of.
    pub async fn start(answer: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self::serve(false, answer).await
    }

    pub async fn serve(
        takes_probes: bool,
        answer: impl Fn(&Seen) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let (log, answer) = (seen.clone(), Arc::new(answer));
        let app = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let mut log = log.lock();
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let request = Seen { number: log.len(), at: Instant::now(), uri: uri.to_string(), headers, body };
            if request.is_probe() && !takes_probes {
                return std::future::ready(status(400, json!({"error": "context_length_exceeded"})));
            }
            let response = answer(&request);
            log.push(request);
            std::future::ready(response)
        });
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, seen }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    /// An agent with this server as the provider `mock`.
    pub fn agent(&self, api: &str, more: &str) -> Agent {
        agent(
            &format!("[providers.mock]\napi = '{api}'\nbase_url = '{}'\napi_key = '{KEY}'\n{more}", self.url),
            &[],
        )
    }
}

/// A stream of events, a few bytes at a time, so that lines and characters are split.
pub fn events(events: &[Value]) -> Response {
    let data =
        |event: &Value| format!("data: {}\r\n\r\n", event.as_str().map_or(event.to_string(), str::to_owned));
    let text = format!(": comment\n\n{}", events.iter().map(data).collect::<String>());
    let pieces: Vec<_> = text.as_bytes().chunks(7).map(|piece| std::io::Result::Ok(piece.to_vec())).collect();
    ([("content-type", "text/event-stream")], Body::from_stream(futures::stream::iter(pieces)))
        .into_response()
}

pub fn status(code: u16, body: Value) -> Response {
    (StatusCode::from_u16(code).unwrap(), axum::Json(body)).into_response()
}

pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub fn says(text: &str) -> Response {
    events(&[delta(json!({"content": text})), finish("stop"), json!("[DONE]")])
}

pub fn model(id: &str) -> Candidate {
    Candidate { id: id.into(), thinking: None }
}

pub fn user(text: impl Into<String>) -> Message {
    Message::User(Part::only_text(text))
}

/// A reply that calls `read`, and its result.
pub fn step(id: &str, result: String) -> [Message; 2] {
    let reply = Reply::default().calling([ToolCall::new(id, "read", "{}")]);
    [Message::Assistant(reply), Message::Tool(ToolResult::new(id, "read", Part::only_text(result)))]
}

pub fn request(messages: &[Message]) -> Request<'_> {
    Request::new("test", "Be brief.", messages)
}

pub fn tool(name: &str, parameters: Value) -> ToolSpec {
    ToolSpec::new(name, format!("The {name} tool"), parameters)
}

pub async fn ask(agent: &Agent) -> Result<Reply, ModelError> {
    agent.ask(&model("mock/m"), request(&[user("Hello")]), &|_| ()).await
}

pub fn strings(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

pub async fn call(agent: &Agent, cwd: &Path, name: &str, arguments: Value) -> ToolOutput {
    let choice = ToolChoice { tools: Some(strings(&[name])), ..ToolChoice::default() };
    let (tools, warnings) = agent.toolbox(&choice, Vec::new()).await;
    assert_eq!(warnings, [""; 0]);
    tools[0].call(ToolInput::new("1", arguments.to_string(), cwd)).await
}

#[track_caller]
pub fn ok(output: ToolOutput) -> String {
    assert!(!output.is_error, "{output:?}");
    Part::text_of(&output.content)
}

#[track_caller]
pub fn fails(output: ToolOutput, with: &str) {
    assert!(output.is_error && Part::text_of(&output.content).contains(with), "{output:?}");
}

pub async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The config of a program that joins its standard streams to the listener, so that a test can play its part.
pub async fn relay() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&0 >&3 & exec cat <&3");
    (listener, format!("command = 'bash'\nargs = ['-c', '{script}']\n"))
}
