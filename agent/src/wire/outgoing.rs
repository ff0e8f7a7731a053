//! What all protocols need to write a request.

use callboard_engine::message::{Part, Reply, ToolCall};
use callboard_sdk::Thinking;
use serde_json::{Value, json};

use super::incoming::parse;
use crate::ModelCall;

/// What a protocol needs to write a request.
#[derive(Clone, Copy)]
pub(super) struct Outgoing<'a> {
    pub call: ModelCall<'a>,
    /// The model's full id.
    pub id: &'a str,
    pub max_output: Option<u32>,
    pub sends_signatures: bool,
    /// What Chat Completions calls the cap on a reply, which differs between servers.
    pub cap_field: &'static str,
}

impl Outgoing<'_> {
    /// An earlier reply in the provider's own form. Only the model that signed it accepts it.
    pub fn signed(&self, reply: &Reply) -> Option<Value> {
        serde_json::from_str(
            reply.signed.as_deref().filter(|_| self.sends_signatures && reply.model == self.id)?,
        )
        .ok()
    }

    /// The caller's cap on the reply, within what the model can give.
    pub fn max_tokens(&self) -> Option<u32> {
        self.call.request.max_tokens.map(|wanted| wanted.min(self.max_output.unwrap_or(wanted)))
    }
}

/// A call's arguments for sending back. Providers refuse a history in which they are not an object.
pub(super) fn arguments(call: &ToolCall) -> Value {
    parse(&call.arguments).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

pub(super) fn data_url(mime_type: &str, data: &str) -> String {
    format!("data:{mime_type};base64,{data}")
}

pub(super) fn has_image(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Image { .. }))
}

/// A level in OpenAI's words.
pub(super) fn effort(level: Thinking) -> &'static str {
    if level == Thinking::Off { "none" } else { level.as_str() }
}

/// A level for the models that take a number of tokens.
pub(super) fn thinking_budget(level: Thinking) -> u32 {
    match level {
        Thinking::Off => 0,
        Thinking::Minimal => 1024,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        _ => 24_576,
    }
}

/// Adds blocks to a list of turns whose roles must alternate.
pub(super) fn push_turn(turns: &mut Vec<(&'static str, Vec<Value>)>, role: &'static str, blocks: Vec<Value>) {
    match turns.last_mut() {
        _ if blocks.is_empty() => {}
        Some((last, earlier)) if *last == role => earlier.extend(blocks),
        _ => turns.push((role, blocks)),
    }
}
