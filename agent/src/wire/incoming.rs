//! What all protocols need to read a reply.

use callboard_engine::limits::VALUE_BYTES;
use callboard_engine::text::without_lone_surrogates;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::BilledReply;
use crate::{ModelCall, ModelError, ModelErrorKind};

/// Builds a reply from a stream's events.
pub(super) trait Decoder: Send {
    /// Takes the data of one event, and says whether it was the last.
    fn event(&mut self, data: &str, call: &ModelCall<'_>) -> Result<bool, ModelError>;

    /// The reply's usage as it stands, and how much of the reply has come.
    fn so_far(&self) -> (&BilledReply, ReplySize);

    /// The reply, unless the stream ended before it did.
    fn finish(self: Box<Self>) -> Result<BilledReply, ModelError>;
}

/// Counts the bytes that a decoder keeps, so that an endless stream ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ReplySize {
    bytes: usize,
    /// The bytes that the model has written since the provider last reported usage.
    pub unbilled: usize,
}

impl ReplySize {
    pub fn add(&mut self, bytes: usize) -> Result<(), ModelError> {
        self.bytes += bytes;
        if self.bytes > VALUE_BYTES { Err(ModelError::too_large()) } else { Ok(()) }
    }

    pub fn append(&mut self, to: &mut String, piece: &str) -> Result<(), ModelError> {
        to.push_str(piece);
        self.unbilled += piece.len();
        self.add(piece.len())
    }
}

pub(super) fn parse<T: DeserializeOwned>(data: &str) -> Result<T, ModelError> {
    serde_json::from_str(data).or_else(|_| serde_json::from_str(&without_lone_surrogates(data))).map_err(
        |error| ModelError::unavailable(format!("an event of the stream could not be read: {error}")),
    )
}

pub(super) fn text_at<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

pub(super) fn count_at(value: &Value, field: &str) -> u64 {
    value[field].as_u64().unwrap_or_default()
}

pub(super) fn malformed(reason: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Malformed, format!("the reply ended with {reason}"))
}

pub(super) fn cut_off() -> ModelError {
    ModelError::unavailable("the stream ended before the reply did")
}

pub(super) fn refusal(why: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Refused, format!("the reply was refused: {why}"))
}
