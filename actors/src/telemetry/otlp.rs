//! Sending spans to a collector, as OTLP's JSON over HTTP. A run never waits for this.
//!
//! The OpenTelemetry crates would add an SDK and protobuf to every build, to replace one POST of plain JSON.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use callboard_engine::{Code, Error, Raise, Result, describe};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::TraceSpan;
use super::spans::attribute;

/// Spans beyond these are dropped, so that a collector which is down costs no more memory.
const MOST_WAITING: usize = 32_768;
const SENT_AT_ONCE: usize = 1024;
const SEND_EVERY: Duration = Duration::from_secs(1);

pub struct Exporter {
    http: reqwest::Client,
    url: Url,
    resource: Vec<Value>,
    waiting: Mutex<Vec<TraceSpan>>,
    /// Held while sending, so that the last flush waits for one that is under way.
    sending: tokio::sync::Mutex<()>,
    is_failing: AtomicBool,
}

impl Exporter {
    /// The exporter that the standard variables ask for, if any.
    pub fn from_env(env: &HashMap<String, String>) -> Result<Option<Self>> {
        let get = |name: &str| env.get(name).map(|value| value.trim());
        let setting = |name: &str| {
            get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(get(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let base = get("OTEL_EXPORTER_OTLP_ENDPOINT").map(|base| base.trim_end_matches('/'));
        let url = get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").map(str::to_owned);
        let Some(url) = url.or(base.map(|base| format!("{base}/v1/traces"))) else { return Ok(None) };
        if get("OTEL_SDK_DISABLED").is_some_and(|off| off.eq_ignore_ascii_case("true"))
            || get("OTEL_TRACES_EXPORTER").is_some_and(|names| !names.contains("otlp"))
        {
            return Ok(None);
        }
        // These variables are often set for a whole machine, so a bad one must not stop a run.
        let url = Url::parse(&url).ok().filter(|url| url.scheme().starts_with("http"));
        let Some(url) = url.filter(|_| setting("PROTOCOL") != Some("grpc")) else {
            tracing::warn!(
                "traces are off: they need an OTLP endpoint over HTTP, such as http://localhost:4318"
            );
            return Ok(None);
        };
        let header = |(name, value): (String, String)| {
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
        };
        let headers: HeaderMap = pairs(setting("HEADERS")).filter_map(header).collect();
        let millis = setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000);
        let http = reqwest::Client::builder().default_headers(headers).timeout(Duration::from_millis(millis));
        let http = http.build().map_err(|error| Error::wrap(Code::ExecutorFailed, error))?;
        let mut resource = HashMap::from([("service.name".to_owned(), "callboard".to_owned())]);
        resource.extend(pairs(get("OTEL_RESOURCE_ATTRIBUTES")));
        resource.extend(get("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name.to_owned())));
        let resource = resource.into_iter().map(|(key, value)| attribute(&key, value.into())).collect();
        let (waiting, sending, is_failing) = Default::default();
        Ok(Some(Self { http, url, resource, waiting, sending, is_failing }))
    }

    pub fn add(&self, spans: impl IntoIterator<Item = TraceSpan>) {
        let mut waiting = self.waiting.lock();
        let room = MOST_WAITING - waiting.len();
        waiting.extend(spans.into_iter().take(room));
    }

    pub async fn serve(&self) {
        loop {
            tokio::time::sleep(SEND_EVERY).await;
            self.flush().await;
        }
    }

    /// Sends what is waiting. What the collector does not take is lost.
    pub async fn flush(&self) {
        let _sending = self.sending.lock().await;
        let mut waiting = std::mem::take(&mut *self.waiting.lock()).into_iter();
        while waiting.len() > 0 {
            let spans: Vec<_> = waiting.by_ref().take(SENT_AT_ONCE).map(TraceSpan::encode).collect();
            let scope = json!({"name": "callboard", "version": env!("CARGO_PKG_VERSION")});
            let body = json!({"resourceSpans": [{
                "resource": {"attributes": self.resource},
                "scopeSpans": [{"scope": scope, "spans": spans}],
            }]});
            let sent = self.http.post(self.url.clone()).json(&body).send().await;
            let failure = sent.and_then(reqwest::Response::error_for_status).err();
            let was_failing = self.is_failing.swap(failure.is_some(), Relaxed);
            if let Some(error) = failure {
                if !was_failing {
                    tracing::warn!("traces are being lost: {}", describe(&error.without_url()));
                }
                return;
            }
        }
    }
}

/// Reads `key=value,key=value`, whose values are percent-encoded.
fn pairs(list: Option<&str>) -> impl Iterator<Item = (String, String)> {
    let pairs = list.into_iter().flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| {
        (key.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into())
    })
}
