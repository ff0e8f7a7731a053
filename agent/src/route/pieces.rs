//! Cuts a request's text into pieces for a server to count. Each piece keeps all of the request's tools, messages
//! and calls, so the server renders its text just as it does in the whole.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use callboard_engine::message::{Message, Part};
use serde_json::Value;

use crate::Request;
use crate::token_bounds::text_tokens;

/// Text is cut only between chunks of this many bytes.
const CHUNK: usize = 64;
/// How far a piece can run over its range.
pub(super) const SLACK: u64 = CHUNK as u64 + 4;
/// A cut inside a word can make more tokens of it.
pub(super) const TOKENS_PER_CUT: u64 = 3;

pub(super) struct Piece {
    pub system: String,
    pub messages: Vec<Message>,
    /// A high estimate of all the text in the request that it was cut from.
    pub text_tokens: u64,
}

/// The request with only the text that starts within `range`, in estimated tokens. A text with nothing left
/// becomes a full stop, as servers refuse empty ones.
pub(super) fn piece(request: &Request<'_>, range: Range<u64>) -> Piece {
    let mut offset = 0;
    let mut keep = |text: &mut String| {
        // Chat templates leave out earlier reasoning, which they could not recognise in pieces.
        let reasoning = text.find("</think>").filter(|_| text.trim_start().starts_with("<think>"));
        let (reasoning, mut rest) = text.split_at(reasoning.map_or(0, |at| at + "</think>".len()));
        let mut kept = reasoning.to_owned();
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.floor_char_boundary(CHUNK));
            if range.contains(&offset) {
                kept += chunk;
            }
            (offset, rest) = (offset + text_tokens(chunk), after);
        }
        *text = if kept.is_empty() && !text.is_empty() { ".".into() } else { kept };
    };
    let (mut system, mut messages) = (request.system.to_owned(), request.messages.to_vec());
    keep(&mut system);
    for message in &mut messages {
        let parts = match message {
            Message::User(parts) => parts,
            Message::Tool(result) => &mut result.content,
            Message::Assistant(reply) => {
                keep(&mut reply.text);
                for call in &mut reply.tool_calls {
                    if let Ok(mut arguments) = serde_json::from_str(&call.arguments) {
                        each_string(&mut arguments, &mut keep);
                        call.arguments = arguments.to_string();
                    }
                }
                continue;
            }
        };
        for part in parts {
            if let Part::Text(text) = part {
                keep(text);
            }
        }
    }
    Piece { system, messages, text_tokens: offset }
}

fn each_string(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_string(field, change)),
        _ => {}
    }
}

/// Tells apart requests that a server could count differently.
pub(super) fn hash(request: &Request<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (request.system, serde_json::to_vec(request.messages).ok()).hash(&mut hasher);
    request.tools.iter().for_each(|tool| (&tool.name, &tool.description, &tool.parameters).hash(&mut hasher));
    hasher.finish()
}
