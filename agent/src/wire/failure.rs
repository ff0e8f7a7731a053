//! Turns what a provider says about a failure into a [`ModelError`]. Nothing else reads error text.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{ModelError, ModelErrorKind};

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "context length",
    "context size",
    "context window",
    "context limit",
    "exceeds the maximum number of tokens",
    "maximum prompt length",
    "input is too long",
];
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit balance",
    "api usage limits",
    // In the id of a Gemini quota.
    "perday",
];
const AUTH: &[&str] = &["api_key_invalid", "invalid_api_key", "authentication_error", "permission_error"];
const FILTERED: &[&str] = &[
    "content_filter",
    "content_policy",
    "content filtering policy",
    "invalid_prompt",
    "_policy\"",
    "policy_violation",
    "requires moderation",
    "input was flagged",
];
/// These come with a 404 or a 500, but concern only the one request.
const NO_IMAGES: &[&str] = &["image input is not supported", "support image input"];
const STALE_SIGNATURE: &[&str] = &[
    "bound to a different",
    "invalid `signature`",
    "invalid_encrypted_content",
    "corrupted thought signature",
];
const CAP_NAMES: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
    "in the completion",
    "in the output",
    "output tokens",
];
const TOO_HIGH: &[&str] = &["too large", "range", "less than", "<=", "at most", "exceed", "maximum"];
const NO_SUCH_MODEL: &[&str] = &["model_not_found", "not_found_error", "not a valid model"];

/// `status` is `None` for an error inside a stream.
pub(super) fn classify(status: Option<u16>, body: &str) -> ModelError {
    use ModelErrorKind::*;
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    let error = json.get("error").unwrap_or(json);
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(body).trim();
    let lower = body.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));

    let kind = match status.map(u64::from).or(error["code"].as_u64()) {
        Some(402) => Quota,
        _ if says(QUOTA) => Quota,
        // OpenAI's answer to one request that is larger than a whole minute's tokens.
        Some(429) if says(&["request too large"]) => Overflow,
        Some(429) => RateLimited,
        None if says(&["rate_limit"]) => RateLimited,
        Some(413) => Overflow,
        // The requests that llama.cpp is serving have together filled the cache that they share.
        Some(500) if says(&["context size has been exceeded"]) => Unavailable,
        _ if says(OVERFLOW) => Overflow,
        _ if says(FILTERED) => Refused,
        _ if says(NO_IMAGES) => Rejected,
        Some(401 | 403) => Auth,
        _ if says(AUTH) => Auth,
        Some(300..400 | 404 | 405) => UnknownModel,
        _ if says(NO_SUCH_MODEL) => UnknownModel,
        Some(408 | 409 | 425) => Unavailable,
        Some(400..500) => Rejected,
        None if says(&["invalid_"]) => Rejected,
        _ => Unavailable,
    };
    let shown = callboard_engine::text::summarize_unmasked(message, 1000);
    let mut failure = match status {
        Some(status) => ModelError::new(kind, format!("HTTP {status} {shown}").trim_end()),
        None => ModelError::new(kind, shown),
    };
    failure.may_be_own = matches!((kind, status), (Auth, Some(403)) | (UnknownModel, Some(404)));
    failure.is_stale_signature = says(STALE_SIGNATURE);
    // Gemini puts its delay in the body.
    let mut details = error["details"].as_array().into_iter().flatten();
    failure.retry_after =
        details.find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
    if kind == Overflow {
        failure.is_over_window = !matches!(status, Some(413 | 429));
        let message = message.to_lowercase();
        let after =
            |signs: &[&str]| signs.iter().find_map(|sign| leading_number(message.split_once(sign)?.1));
        let window =
            after(&["context length is ", "context size (", "tokens allowed (", "prompt length is ", " > "]);
        failure.window = error["n_ctx"].as_u64().or(window).filter(|window| *window >= 256);
        let counted = after(&["too long: ", "resulted in ", "token count (", "request has "]);
        failure.prompt_tokens = error["n_prompt_tokens"].as_u64().or(counted);
    }
    failure
}

/// Why a server refused a request's cap on its reply.
pub(super) enum CapFault {
    /// It wants the cap in this field.
    Renamed(&'static str),
    TooHigh,
}

pub(super) fn of_cap(error: &ModelError) -> Option<CapFault> {
    if !matches!(error.kind, ModelErrorKind::Rejected | ModelErrorKind::Overflow) {
        return None;
    }
    let message = error.message.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    if says(&["'max_completion_tokens' instead"]) {
        return Some(CapFault::Renamed("max_completion_tokens"));
    }
    (says(CAP_NAMES) && says(TOO_HIGH)).then_some(CapFault::TooHigh)
}

fn leading_number(text: &str) -> Option<u64> {
    let digits = text.chars().filter(|c| *c != ',').take_while(char::is_ascii_digit);
    digits.collect::<String>().parse().ok()
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(thousandfold) = header("retry-after-ms").and_then(seconds) {
        return Some(thousandfold / 1000);
    }
    let value = header("retry-after")?;
    seconds(value).or_else(|| {
        // A date is on the server's clock, which may not agree with ours.
        let now = header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        let until = httpdate::parse_http_date(value).ok()?;
        Some(until.duration_since(now.unwrap_or_else(SystemTime::now)).unwrap_or_default())
    })
}
