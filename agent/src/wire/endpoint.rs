//! A provider's server: sending it a request, and reading its stream without waiting for good.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard_engine::limits::VALUE_BYTES;
use callboard_engine::{Result, describe};
use callboard_sdk::Thinking;
use callboard_sdk::runtime::BYTES_PER_TOKEN;
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout};

use super::failure::{self, CapFault};
use super::incoming::Decoder;
use super::outgoing::Outgoing;
use super::{BilledReply, PartialUsage, anthropic, chat, gemini, responses, retry_after, sse, toolsets};
use crate::presets::Api;
use crate::{ModelCall, ModelError, ModelErrorKind, http};

const LARGEST_ERROR: usize = 64 << 10;
/// How many times the stall time-out keep-alives may hold a stream open, as a model can think unseen.
const KEPT_ALIVE: u32 = 4;

#[derive(Serialize)]
struct Body {
    #[serde(flatten)]
    rest: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Arc<RawValue>>,
}

/// A stream that is being read.
struct Reading<'a> {
    decoder: Box<dyn Decoder>,
    call: ModelCall<'a>,
    partial: &'a mut PartialUsage,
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
        *self.partial = PartialUsage { usage, cache_written: answer.cache_written };
        is_last
    }
}

pub(crate) struct Endpoint {
    api: Api,
    pub(super) base: Url,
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

    /// OpenRouter is told to refuse a long request, which it would otherwise shorten.
    pub fn is_openrouter(&self) -> bool {
        self.api == Api::OpenRouter
    }

    pub(super) fn client(&self) -> Result<&Client, ModelError> {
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

    /// The lowest cap on a reply that leaves its thinking as it is, and the cap that is sent by default.
    pub fn output_bounds(
        &self,
        model: &str,
        thinking: Option<Thinking>,
        max_output: Option<u32>,
    ) -> (u32, Option<u32>) {
        match self.api {
            Api::Anthropic => (
                anthropic::least_max_tokens(model, thinking),
                Some(anthropic::usual_max_tokens(thinking, max_output)),
            ),
            _ => (0, None),
        }
    }

    /// Makes one attempt. `stall` is the longest that the server may stay silent. `partial` is kept up to date.
    pub async fn exchange(
        &self,
        call: ModelCall<'_>,
        id: &str,
        max_output: Option<u32>,
        stall: Duration,
        partial: &mut PartialUsage,
    ) -> Result<BilledReply, ModelError> {
        let mut out = Outgoing { call, id, max_output, sends_signatures: true, cap_field: "max_tokens" };
        loop {
            match self.send(out, stall, partial).await {
                // A signature may cover the account, the tools and all earlier messages. After a fork, a cut
                // or a resume with other settings, the conversation can go on only without its thinking.
                Err(error) if error.is_stale_signature && out.sends_signatures => {
                    out.sends_signatures = false
                }
                Err(error) if self.api != Api::Anthropic && out.max_tokens().is_some() => {
                    match failure::of_cap(&error) {
                        Some(CapFault::Renamed(field)) if out.cap_field != field => out.cap_field = field,
                        // The server's own limit is lower, so the reply stays within the cap without it.
                        Some(CapFault::TooHigh) => out.call.request.max_tokens = None,
                        _ => return Err(error),
                    }
                }
                answer => return answer,
            }
        }
    }

    async fn send(
        &self,
        out: Outgoing<'_>,
        stall: Duration,
        partial: &mut PartialUsage,
    ) -> Result<BilledReply, ModelError> {
        let silent = |_| stalled("nothing", stall);
        let (request, decoder) = self.prepare(out)?;
        let mut response =
            timeout(stall, request.send()).await.map_err(silent)?.map_err(|error| self.broken(error))?;
        if !response.status().is_success() {
            return Err(timeout(stall, read_failure(response)).await.map_err(silent)?);
        }
        let mut reading = Reading { decoder, call: out.call, partial, grew_at: Instant::now() };
        match http::media_type(&response).as_str() {
            "text/html" => {
                return Err(ModelError::new(ModelErrorKind::UnknownModel, "the server sent a web page"));
            }
            // Some servers ignore `stream`, and some send errors with status 200.
            "application/json" => {
                let body =
                    timeout(stall, http::read_capped(response, VALUE_BYTES + 1)).await.map_err(silent)?;
                let body = body.map_err(|error| self.broken(error))?;
                if body.len() > VALUE_BYTES {
                    return Err(ModelError::too_large());
                }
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
