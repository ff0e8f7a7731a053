//! One streamed exchange with a provider. Each protocol has a file that writes its requests and reads its events.

mod anthropic;
mod chat;
mod failure;
mod gemini;
mod responses;
mod sse;
mod toolsets;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_engine::message::{Part, Reply, ToolCall, Usage};
use callboard_engine::{Result, describe};
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

pub(crate) use self::failure::retry_after;
use crate::config::Api;
use crate::{BYTES_PER_TOKEN, ModelCall, ModelError, ModelErrorKind, Thinking, http};

const LARGEST_REPLY: usize = 32 << 20;
const LARGEST_ERROR: usize = 64 << 10;
/// How many times the stall time-out keep-alives may hold a stream open, as a model can think unseen.
const KEPT_ALIVE: u32 = 4;

/// A whole reply, with what its price depends on.
#[derive(Default)]
pub(crate) struct Answer {
    pub reply: Reply,
    /// The part of the input tokens that was written to the provider's cache.
    pub cache_written: u64,
}

/// What the provider has reported of a reply's usage, with an estimate for the text that has come since.
#[derive(Default)]
pub(crate) struct Bill {
    pub usage: Usage,
    pub cache_written: u64,
}

/// What a protocol needs to write a request.
#[derive(Clone, Copy)]
struct Outgoing<'a> {
    call: ModelCall<'a>,
    /// The model's full id.
    id: &'a str,
    max_output: Option<u32>,
    sends_signatures: bool,
}

#[derive(Serialize)]
struct Body {
    #[serde(flatten)]
    rest: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Arc<RawValue>>,
}

/// Builds a reply from a stream's events.
trait Decoder: Send {
    /// Takes the data of one event, and says whether it was the last.
    fn event(&mut self, data: &str, call: &ModelCall<'_>) -> Result<bool, ModelError>;

    /// The reply's usage as it stands, and how much of the reply has come.
    fn so_far(&self) -> (&Answer, Kept);

    /// The reply, unless the stream ended before it did.
    fn finish(self: Box<Self>) -> Result<Answer, ModelError>;
}

/// A stream that is being read.
struct Reading<'a> {
    decoder: Box<dyn Decoder>,
    call: ModelCall<'a>,
    bill: &'a mut Bill,
    /// When the reply last grew.
    grew_at: Instant,
}

impl Reading<'_> {
    fn event(&mut self, data: &str) -> Result<bool, ModelError> {
        let (_, before) = self.decoder.so_far();
        let is_last = self.decoder.event(data, &self.call);
        let (answer, kept) = self.decoder.so_far();
        if kept != before {
            self.grew_at = Instant::now();
        }
        let mut usage = answer.reply.usage;
        usage.output_tokens = usage.output_tokens.saturating_add((kept.unbilled / BYTES_PER_TOKEN) as u64);
        *self.bill = Bill { usage, cache_written: answer.cache_written };
        is_last
    }
}

pub(crate) struct Endpoint {
    api: Api,
    base: Url,
    headers: HeaderMap,
    client: OnceLock<Result<Client, String>>,
    toolsets: toolsets::Toolsets,
}

impl Endpoint {
    pub fn new(
        name: &str,
        api: Api,
        base: Url,
        key: Option<String>,
        extra: Vec<(String, String)>,
    ) -> Result<Self> {
        let key = key.map(|key| match api {
            Api::Anthropic => ("x-api-key", key),
            Api::Gemini => ("x-goog-api-key", key),
            Api::Chat | Api::Responses | Api::OpenRouter => ("authorization", format!("Bearer {key}")),
        });
        let version = (api == Api::Anthropic).then(|| ("anthropic-version", "2023-06-01".to_owned()));
        let ours = key.into_iter().chain(version).map(|(name, value)| (name.to_owned(), value));
        let mut headers = http::headers(&format!("the key of {name}"), ours.collect())?;
        headers.extend(http::headers(&format!("providers.{name}"), extra)?);
        Ok(Self { api, base, headers, client: OnceLock::new(), toolsets: Default::default() })
    }

    fn client(&self) -> Result<&Client, ModelError> {
        let client = self.client.get_or_init(|| {
            // HTTP/2 would put every stream on one connection, and servers allow it about a hundred.
            let builder = http::builder_for(&self.base).http1_only().no_gzip();
            builder.default_headers(self.headers.clone()).build().map_err(|error| describe(&error))
        });
        client.as_ref().map_err(|why| ModelError::new(ModelErrorKind::Unreachable, why))
    }

    fn prepare(&self, out: Outgoing<'_>) -> Result<(reqwest::RequestBuilder, Box<dyn Decoder>), ModelError> {
        let base = self.base.path().trim_end_matches('/');
        let mut url = self.base.clone();
        let (path, body, decoder): (_, _, Box<dyn Decoder>) = match self.api {
            Api::Chat | Api::OpenRouter => {
                let body = chat::request(out, self.api == Api::OpenRouter);
                (format!("{base}/chat/completions"), body, Box::<chat::Stream>::default())
            }
            Api::Responses => {
                (format!("{base}/responses"), responses::request(out), Box::<responses::Stream>::default())
            }
            Api::Anthropic => {
                let path = format!("{}/v1/messages", base.trim_end_matches("/v1"));
                (path, anthropic::request(out), Box::<anthropic::Stream>::default())
            }
            Api::Gemini => {
                url.query_pairs_mut().append_pair("alt", "sse");
                let path = format!("{base}/models/{}:streamGenerateContent", out.call.model);
                (path, gemini::request(out), Box::<gemini::Stream>::default())
            }
        };
        url.set_path(&path);
        let write_tools = match self.api {
            Api::Chat | Api::OpenRouter => chat::tools,
            Api::Responses => responses::tools,
            Api::Anthropic => anthropic::tools,
            Api::Gemini => gemini::tools,
        };
        let body = Body { rest: body, tools: self.toolsets.json(out.call.request.tools, write_tools) };
        Ok((self.client()?.post(url).json(&body), decoder))
    }

    /// Makes one attempt. `stall` is the longest that the server may stay silent. `bill` is kept up to date.
    pub async fn exchange(
        &self,
        call: ModelCall<'_>,
        id: &str,
        max_output: Option<u32>,
        stall: Duration,
        bill: &mut Bill,
    ) -> Result<Answer, ModelError> {
        let mut out = Outgoing { call, id, max_output, sends_signatures: true };
        loop {
            match self.send(out, stall, bill).await {
                // A signature may cover the account, the tools and all earlier messages. After a fork, a cut
                // or a resume with other settings, the conversation can go on only without its thinking.
                Err(error) if error.is_stale_signature && out.sends_signatures => {
                    out.sends_signatures = false
                }
                answer => return answer,
            }
        }
    }

    async fn send(&self, out: Outgoing<'_>, stall: Duration, bill: &mut Bill) -> Result<Answer, ModelError> {
        let silent = |_| stalled("nothing", stall);
        let (request, decoder) = self.prepare(out)?;
        let mut response =
            timeout(stall, request.send()).await.map_err(silent)?.map_err(|error| self.broken(error))?;
        if !response.status().is_success() {
            return Err(timeout(stall, read_failure(response)).await.map_err(silent)?);
        }
        let mut reading = Reading { decoder, call: out.call, bill, grew_at: Instant::now() };
        match http::media_type(&response).as_str() {
            "text/html" => {
                return Err(ModelError::new(ModelErrorKind::UnknownModel, "the server sent a web page"));
            }
            // Some servers ignore `stream`, and some send errors with status 200.
            "application/json" => {
                let body =
                    timeout(stall, http::read_capped(response, LARGEST_REPLY)).await.map_err(silent)?;
                let body = body.map_err(|error| self.broken(error))?;
                if body.trim_ascii_start().starts_with(b"{") {
                    reading.event(&String::from_utf8_lossy(&body))?;
                } else {
                    sse::Events::default().feed(&body, |data| reading.event(data))?;
                }
                return reading.decoder.finish();
            }
            _ => {}
        }
        // They would keep the buffer that they came in for as long as the stream lasts.
        *response.headers_mut() = HeaderMap::new();
        let mut events = sse::Events::default();
        loop {
            let chunk = timeout(stall, response.chunk()).await.map_err(silent)?;
            let Some(chunk) = chunk.map_err(|error| self.broken(error))? else {
                events.end(|data| reading.event(data))?;
                break;
            };
            if events.feed(&chunk, |data| reading.event(data))? {
                // Reading the body to its end lets the connection be used again.
                let _ = timeout(Duration::from_millis(50), response.chunk()).await;
                break;
            }
            if reading.grew_at.elapsed() > stall * KEPT_ALIVE {
                return Err(stalled("only keep-alives", stall * KEPT_ALIVE));
            }
        }
        reading.decoder.finish()
    }

    fn broken(&self, error: reqwest::Error) -> ModelError {
        let kind = if error.is_connect() { ModelErrorKind::Unreachable } else { ModelErrorKind::Unavailable };
        let server = self.base.origin().ascii_serialization();
        ModelError::new(kind, format!("{server}: {}", describe(&error.without_url())))
    }
}

async fn read_failure(response: Response) -> ModelError {
    let (status, retry_after) = (response.status().as_u16(), retry_after(response.headers()));
    let body = http::read_capped(response, LARGEST_ERROR).await.unwrap_or_default();
    let mut error = failure::classify(Some(status), &String::from_utf8_lossy(&body));
    error.retry_after = retry_after.or(error.retry_after);
    error
}

fn stalled(what: &str, time: Duration) -> ModelError {
    ModelError::unavailable(format!("{what} came for {}", humantime::format_duration(time)))
}

fn malformed(reason: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Malformed, format!("the reply ended with {reason}"))
}

fn cut_off() -> ModelError {
    ModelError::unavailable("the stream ended before the reply did")
}

fn refusal(why: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Refused, format!("the reply was refused: {why}"))
}

fn too_large() -> ModelError {
    ModelError::new(ModelErrorKind::Rejected, "the reply is larger than the limit of 32 MiB")
}

/// Counts the bytes that a decoder keeps, so that an endless stream ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Kept {
    bytes: usize,
    /// The bytes that the model has written since the provider last reported usage.
    unbilled: usize,
}

impl Kept {
    fn add(&mut self, bytes: usize) -> Result<(), ModelError> {
        self.bytes += bytes;
        if self.bytes > LARGEST_REPLY { Err(too_large()) } else { Ok(()) }
    }

    fn append(&mut self, to: &mut String, piece: &str) -> Result<(), ModelError> {
        to.push_str(piece);
        self.unbilled += piece.len();
        self.add(piece.len())
    }
}

fn parse<T: DeserializeOwned>(data: &str) -> Result<T, ModelError> {
    serde_json::from_str(data).or_else(|_| serde_json::from_str(&without_lone_surrogates(data))).map_err(
        |error| ModelError::unavailable(format!("an event of the stream could not be read: {error}")),
    )
}

/// Replaces each escaped half of a surrogate pair that lacks its other half, as Rust's text cannot hold one.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut clean, mut rest) = (String::new(), json);
    while let Some(at) = rest.find('\\') {
        clean += &rest[..at];
        rest = &rest[at..];
        let length = match (unit(rest), rest.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => 6,
            _ => rest.ceil_char_boundary(2),
        };
        clean += if length == 6 { "\\ufffd" } else { &rest[..length] };
        rest = &rest[length..];
    }
    clean + rest
}

impl Outgoing<'_> {
    /// An earlier reply in the provider's own form. Only the model that signed it accepts it.
    fn signed(&self, reply: &Reply) -> Option<Value> {
        serde_json::from_str(
            reply.signed.as_deref().filter(|_| self.sends_signatures && reply.model == self.id)?,
        )
        .ok()
    }

    /// The caller's cap on the reply, within what the model can give.
    fn max_tokens(&self) -> Option<u32> {
        self.call.request.max_tokens.map(|wanted| wanted.min(self.max_output.unwrap_or(wanted)))
    }
}

/// A call's arguments for sending back. Providers refuse a history in which they are not an object.
fn arguments(call: &ToolCall) -> Value {
    parse(&call.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

fn data_url(mime_type: &str, data: &str) -> String {
    format!("data:{mime_type};base64,{data}")
}

fn has_image(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Image { .. }))
}

/// A level in OpenAI's words.
fn effort(level: Thinking) -> &'static str {
    if level == Thinking::Off { "none" } else { level.as_str() }
}

/// A level for the models that take a number of tokens.
fn thinking_budget(level: Thinking) -> u32 {
    match level {
        Thinking::Off => 0,
        Thinking::Minimal => 1024,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::XHigh | Thinking::Max => 24_576,
    }
}

/// Adds blocks to a list of turns whose roles must alternate.
fn push_turn(turns: &mut Vec<(&'static str, Vec<Value>)>, role: &'static str, blocks: Vec<Value>) {
    match turns.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, earlier)) if *last == role => earlier.extend(blocks),
        _ => turns.push((role, blocks)),
    }
}

fn text_at<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

fn count_at(value: &Value, field: &str) -> u64 {
    value[field].as_u64().unwrap_or_default()
}
