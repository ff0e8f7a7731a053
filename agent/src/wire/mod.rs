//! One streamed exchange with a provider. Each protocol has a file that writes its requests and reads its events.

mod anthropic;
mod chat;
mod endpoint;
mod failure;
mod gemini;
mod incoming;
mod ollama;
mod outgoing;
mod responses;
mod sse;
mod toolsets;

use callboard_engine::message::{Reply, Usage};

pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::failure::retry_after;

/// A whole reply, with what its price depends on.
#[derive(Default)]
pub(crate) struct BilledReply {
    pub reply: Reply,
    /// The part of the input tokens that was written to the provider's cache.
    pub cache_written: u64,
    pub is_from_ollama: bool,
}

/// What the provider has reported of a reply's usage, with an estimate for the text that has come since.
#[derive(Default)]
pub(crate) struct PartialUsage {
    pub usage: Usage,
    pub cache_written: u64,
}
