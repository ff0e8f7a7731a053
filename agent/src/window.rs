//! Estimates a request's tokens, and cuts tool results until it fits.

use callboard_engine::message::{Message, Part, Reply};
use callboard_sdk::runtime::BYTES_PER_TOKEN;

use crate::Request;

const IMAGE_BYTES: usize = 1500 * BYTES_PER_TOKEN;
const FRAMING_BYTES: usize = 5 * BYTES_PER_TOKEN;
/// A result is never cut below this, so that the model can still tell what it was.
const SHORTEST_RESULT: usize = 300;

/// A guess at a request's input tokens that errs on the high side.
pub fn estimate_tokens(request: &Request<'_>) -> u64 {
    request_bytes(request).div_ceil(BYTES_PER_TOKEN) as u64
}

/// The same without pictures, whose tokens differ tenfold between models.
pub(crate) fn estimate_text_tokens(request: &Request<'_>) -> u64 {
    let parts = request.messages.iter().flat_map(|message| match message {
        Message::User(parts) => parts.as_slice(),
        Message::Tool(result) => &result.content,
        Message::Assistant(_) => &[],
    });
    let images = parts.filter(|part| !matches!(part, Part::Text(_))).count();
    (request_bytes(request) - images * IMAGE_BYTES).div_ceil(BYTES_PER_TOKEN) as u64
}

pub(crate) fn estimate_reply(reply: &Reply) -> u64 {
    reply_bytes(reply).div_ceil(BYTES_PER_TOKEN) as u64
}

fn request_bytes(request: &Request<'_>) -> usize {
    let tools = request.tools.iter();
    let tools = tools.map(|tool| tool.name.len() + tool.description.len() + json_bytes(&tool.parameters));
    request.system.len() + tools.sum::<usize>() + request.messages.iter().map(message_bytes).sum::<usize>()
}

fn json_bytes(value: &serde_json::Value) -> usize {
    use serde_json::Value::*;
    match value {
        String(text) => text.len() + 2,
        Array(items) => items.iter().map(|item| json_bytes(item) + 1).sum(),
        Object(fields) => fields.iter().map(|(name, field)| name.len() + 4 + json_bytes(field)).sum(),
        Null | Bool(_) | Number(_) => 4,
    }
}

pub(crate) fn message_bytes(message: &Message) -> usize {
    FRAMING_BYTES
        + match message {
            Message::User(parts) => parts_bytes(parts),
            Message::Assistant(reply) => reply_bytes(reply),
            Message::Tool(result) => parts_bytes(&result.content),
        }
}

fn reply_bytes(reply: &Reply) -> usize {
    let calls = reply.tool_calls.iter().map(|call| FRAMING_BYTES + call.name.len() + call.arguments.len());
    let thinking = if reply.signed.is_some() { reply.thinking.len() } else { 0 };
    reply.text.len() + thinking + calls.sum::<usize>()
}

fn parts_bytes(parts: &[Part]) -> usize {
    parts.iter().map(part_bytes).sum()
}

pub(crate) fn part_bytes(part: &Part) -> usize {
    match part {
        Part::Text(text) => text.len(),
        _ => IMAGE_BYTES,
    }
}

/// The conversation with its longest tool results cut so that it has about `room` tokens, or `None` if it
/// fits already or nothing can be cut.
pub(crate) fn cut_tool_results(request: &Request<'_>, room: u64) -> Option<Vec<Message>> {
    let excess = request_bytes(request).checked_sub((room as usize).saturating_mul(BYTES_PER_TOKEN))?;
    let size = |message: &Message| match message {
        Message::Tool(result) => parts_bytes(&result.content),
        _ => 0,
    };
    let sizes: Vec<usize> = request.messages.iter().map(size).collect();
    let budget = sizes.iter().sum::<usize>().saturating_sub(excess);
    let cap = fair_cap(sizes.clone(), budget).max(SHORTEST_RESULT);
    let cut = |(message, size): (&Message, &usize)| match message {
        Message::Tool(result) if *size > cap => {
            let mut result = result.clone();
            result.content = Part::only_text(cut_middle(&Part::text_of(&result.content), cap));
            Message::Tool(result)
        }
        _ => message.clone(),
    };
    sizes.iter().any(|size| *size > cap).then(|| request.messages.iter().zip(&sizes).map(cut).collect())
}

/// The largest cap at which the capped sizes add up to no more than `budget`.
pub(crate) fn fair_cap(mut sizes: Vec<usize>, mut budget: usize) -> usize {
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - index);
        if *size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}

/// Keeps the start and the end of a text, in about `cap` bytes.
pub(crate) fn cut_middle(text: &str, cap: usize) -> String {
    const NOTE_BYTES: usize = 60;
    if text.len() <= cap.max(NOTE_BYTES) {
        return text.to_owned();
    }
    let kept = cap.saturating_sub(NOTE_BYTES);
    let head = text.floor_char_boundary(kept - kept / 4);
    let tail = text.ceil_char_boundary(text.len() - kept / 4);
    format!("{}\n[{} bytes were cut here to fit]\n{}", &text[..head], tail - head, &text[tail..])
}
