//! A server of streamed Chat Completions whose replies a test scripts.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{RUNTIME, until};

const BYTES_PER_TOKEN: usize = 4;

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

/// Until it is scripted, it answers `re: ` and the last message's first line.
pub struct Model {
    port: u16,
    shared: Arc<Shared>,
    server: tokio::task::JoinHandle<()>,
}

struct Shared {
    script: Mutex<Arc<Script>>,
    requests: Mutex<Vec<Request>>,
}

/// A request's JSON body.
#[derive(Clone, Debug)]
pub struct Request(pub Value);

/// Each counts as 10 tokens in and 5 out, unless it is [metered](Self::metered).
#[derive(Clone, Default)]
pub struct Reply {
    text: String,
    calls: Vec<(String, String)>,
    refusal: Option<(u16, String)>,
    gate: Option<Gate>,
    is_cut: bool,
    cached: u64,
    /// The bytes that make one token of its request, if it is metered.
    input_density: Option<usize>,
}

/// Holds replies back in mid-stream until it is opened.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Model {
    pub fn start() -> Self {
        let echo =
            |request: &Request| Reply::text(format!("re: {}", request.last().lines().next().unwrap_or("")));
        let shared = Arc::new(Shared { script: Mutex::new(Arc::new(echo)), requests: Mutex::default() });
        let routes = Router::new().route("/v1/chat/completions", post(answer));
        let app = routes.layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        Self { port, shared, server: RUNTIME.spawn(async { axum::serve(listener, app).await.unwrap() }) }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    /// Answers all later requests with `script`.
    pub fn script(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.shared.script.lock() = Arc::new(script);
    }

    /// The same, but each reply stops halfway until the gate that this gives is opened.
    pub fn hold(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Gate {
        let gate = Gate::default();
        let held = gate.clone();
        self.script(move |request| script(request).held_by(&held));
        gate
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    /// The requests whose prompt has `part` in it.
    pub fn asked(&self, part: &str) -> Vec<Request> {
        self.shared
            .requests
            .lock()
            .iter()
            .filter(|request| request.prompt().contains(part))
            .cloned()
            .collect()
    }

    #[track_caller]
    pub fn until_requests(&self, count: usize) {
        until(&format!("the model has had {count} requests"), || self.shared.requests.lock().len() >= count);
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Request {
    pub fn model(&self) -> &str {
        self.0["model"].as_str().unwrap()
    }

    pub fn messages(&self) -> &[Value] {
        self.0["messages"].as_array().unwrap()
    }

    /// The texts of the messages of this role.
    pub fn texts(&self, role: &str) -> Vec<String> {
        self.messages().iter().filter(|message| message["role"] == role).map(text_of).collect()
    }

    /// The first user message.
    pub fn prompt(&self) -> String {
        self.messages().iter().find(|message| message["role"] == "user").map(text_of).unwrap_or_default()
    }

    /// The last message, whoever it is from.
    pub fn last(&self) -> String {
        self.messages().last().map(text_of).unwrap_or_default()
    }

    /// How many replies the conversation already has.
    pub fn turn(&self) -> usize {
        self.texts("assistant").len()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        self.0["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    /// The cap on the reply's tokens.
    pub fn cap(&self) -> Option<usize> {
        self.0["max_tokens"].as_u64().map(|cap| cap as usize)
    }

    /// What a model that means to write `whole` writes now: all of it, or from the words that it is asked
    /// to repeat.
    pub fn rest_of<'a>(&self, whole: &'a str) -> &'a str {
        let last = self.texts("user").into_iter().rfind(|text| text.contains("last characters of it:"));
        let anchor = last.as_ref().and_then(|text| text.split_once("\n\n"));
        anchor.map_or(whole, |(_, anchor)| &whole[whole.find(anchor).unwrap()..])
    }

    /// Real servers refuse a conversation with a reply that has neither text nor a call.
    fn has_blank_reply(&self) -> bool {
        let mut replies = self.messages().iter().filter(|message| message["role"] == "assistant");
        replies.any(|reply| text_of(reply).trim().is_empty() && reply["tool_calls"].is_null())
    }

    /// Real servers refuse a conversation in which a tool call is not followed by its result.
    fn has_unanswered_call(&self) -> bool {
        let mut open: Vec<&Value> = Vec::new();
        for message in self.messages() {
            if message["role"] == "tool" {
                open.retain(|id| **id != message["tool_call_id"]);
            } else if open.is_empty() {
                open.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
            } else {
                return true;
            }
        }
        !open.is_empty()
    }
}

fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        text => text.as_str().unwrap_or_default().to_owned(),
    }
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Calls a tool. The arguments may be JSON or raw text.
    pub fn call(tool: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    pub fn and_call(mut self, tool: &str, arguments: impl ToString) -> Self {
        self.calls.push((tool.to_owned(), arguments.to_string()));
        self
    }

    /// The answer of a stage that has a schema.
    pub fn structured(value: Value) -> Self {
        Self::call("structured_output", value)
    }

    /// Ends as a reply does at the limit on output tokens.
    pub fn cut(self) -> Self {
        Self { is_cut: true, ..self }
    }

    /// Takes a token for every four bytes, of the request and of itself, and stops at the request's cap.
    pub fn metered(self) -> Self {
        self.metered_densely(BYTES_PER_TOKEN)
    }

    /// The same, with a token for every `bytes` of the request.
    pub fn metered_densely(self, bytes: usize) -> Self {
        Self { input_density: Some(bytes), ..self }
    }

    /// Cuts it to what `request` allows, and gives its input and output tokens.
    fn meter(&mut self, request: &Request) -> (usize, usize) {
        let Some(density) = self.input_density else { return (10, 5) };
        let (allowed, mut written) = (request.cap().map_or(usize::MAX, |cap| cap * BYTES_PER_TOKEN), 0);
        for text in [&mut self.text].into_iter().chain(self.calls.iter_mut().map(|(_, arguments)| arguments))
        {
            self.is_cut |= text.len() > allowed - written;
            text.truncate(text.floor_char_boundary(allowed - written));
            written += text.len();
        }
        let said = request.messages().iter().map(|message| text_of(message).len()).sum::<usize>();
        ((said + request.0["tools"].to_string().len()).div_ceil(density), written.div_ceil(BYTES_PER_TOKEN))
    }

    /// This many of its input tokens came from the cache.
    pub fn cached(self, cached: u64) -> Self {
        Self { cached, ..self }
    }

    /// An HTTP error.
    pub fn refusal(status: u16, message: &str) -> Self {
        Self { refusal: Some((status, message.to_owned())), ..Self::default() }
    }

    /// Streams the first half of the text, and the rest once `gate` is open.
    pub fn held_by(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

impl Gate {
    pub fn open(&self) {
        self.0.send_replace(true);
    }
}

async fn answer(State(shared): State<Arc<Shared>>, Json(body): Json<Value>) -> Response {
    let (request, script) = (Request(body), shared.script.lock().clone());
    // As a server that refuses what it cannot read, it is probed once, for free. Scripts never see that.
    if request.prompt().starts_with("Filler ") {
        return (StatusCode::BAD_REQUEST, "context_length_exceeded").into_response();
    }
    let unanswered = request.has_unanswered_call().then(|| Reply::refusal(400, "a tool call has no result"));
    let blank = || request.has_blank_reply().then(|| Reply::refusal(400, "a reply is empty"));
    let mut reply = unanswered.or_else(blank).unwrap_or_else(|| script(&request));
    let (input, output) = reply.meter(&request);
    let Reply { text, calls, refusal, gate, is_cut, cached, .. } = reply;
    let turn = request.turn();
    shared.requests.lock().push(request);
    if let Some((status, message)) = refusal {
        return (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"message": message}})))
            .into_response();
    }
    let chunk = |delta: Value, finish: Value| {
        format!("data: {}\n\n", json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))
    };
    let (start, rest) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let start = chunk(json!({"role": "assistant", "content": start}), Value::Null);
    let mut end = chunk(json!({"content": rest}), Value::Null);
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let function = json!({"name": name, "arguments": arguments});
        let call = json!({"index": index, "id": format!("call_{turn}_{index}"), "type": "function", "function": function});
        end += &chunk(json!({"tool_calls": [call]}), Value::Null);
    }
    let finish = if calls.is_empty() { "stop" } else { "tool_calls" };
    end += &chunk(json!({}), json!(if is_cut { "length" } else { finish }));
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}});
    let usage = json!({"choices": [], "usage": usage});
    end += &format!("data: {usage}\n\ndata: [DONE]\n\n");
    let end = async move {
        if let Some(gate) = gate {
            let _ = gate.0.subscribe().wait_for(|open| *open).await;
        }
        end
    };
    let chunks = stream::iter([start]).chain(stream::once(end)).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}
