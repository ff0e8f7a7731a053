//! Anthropic's Messages.

use callboard_engine::message::{Message, Part, Reply, ToolCall};
use callboard_sdk::{Thinking, ToolSpec};
use serde_json::{Value, json};

use super::incoming::{Decoder, ReplySize, cut_off, parse, refusal, text_at};
use super::outgoing::{Outgoing, arguments, push_turn, thinking_budget};
use super::{BilledReply, failure};
use crate::{ModelCall, ModelError};

/// The protocol requires a cap. This one is for models that we know nothing about.
const UNLISTED_MAX_TOKENS: u32 = 16_384;
const USUAL_MAX_TOKENS: u32 = 32_000;

pub(super) fn tools(tools: &[ToolSpec]) -> Value {
    let tool = |tool: &ToolSpec| {
        let schema = without_root_union(&tool.parameters);
        json!({"name": tool.name, "description": tool.description, "input_schema": schema})
    };
    tools.iter().map(tool).collect()
}

pub(super) fn request(out: Outgoing<'_>) -> Value {
    let ModelCall { model, thinking, request, .. } = out.call;
    let cached = json!({"type": "ephemeral"});
    let mut turns = Vec::new();
    for message in request.messages {
        match message {
            Message::User(parts) => push_turn(&mut turns, "user", blocks(parts)),
            Message::Assistant(reply) => {
                push_turn(&mut turns, "assistant", assistant(reply, out.signed(reply)))
            }
            Message::Tool(result) => {
                let (id, content) = (call_id(&result.call_id), blocks(&result.content));
                let block = json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error});
                push_turn(&mut turns, "user", vec![block]);
            }
        }
    }
    // Writing to the cache costs extra, which pays only if the conversation may go on.
    if (!request.tools.is_empty() || turns.len() > 1)
        && let Some(("user", blocks)) = turns.last_mut()
        && let Some(last) = blocks.last_mut()
    {
        last["cache_control"] = cached.clone();
    }

    let max_tokens = out.max_tokens().unwrap_or(usual_max_tokens(thinking, out.max_output));
    let mut body = json!({"model": model, "stream": true, "max_tokens": max_tokens});
    body["messages"] =
        turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    if !request.system.trim().is_empty() {
        body["system"] = json!([{"type": "text", "text": request.system, "cache_control": cached}]);
    }
    if let Some(level) = thinking {
        add_thinking(&mut body, model, level, max_tokens);
    }
    body
}

pub(super) fn usual_max_tokens(thinking: Option<Thinking>, max_output: Option<u32>) -> u32 {
    max_output.map_or(UNLISTED_MAX_TOKENS, |most| match thinking {
        Some(level) if level >= Thinking::High => most,
        _ => most.min(USUAL_MAX_TOKENS),
    })
}

/// The cap below which [`add_thinking`] would lower the tokens that the model may think for.
pub(super) fn least_max_tokens(model: &str, thinking: Option<Thinking>) -> u32 {
    thinking.filter(|_| !takes_effort(model)).map_or(0, |level| thinking_budget(level).div_ceil(3) * 4)
}

/// Claude refuses a union at the root of a tool's schema, so its branches' properties are offered together.
fn without_root_union(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for union in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(branches)) = schema.as_object_mut().and_then(|root| root.remove(union)) else {
            continue;
        };
        for (name, property) in
            branches.iter().filter_map(|branch| branch["properties"].as_object()).flatten()
        {
            if schema["properties"].get(name).is_none() {
                schema["properties"][name] = property.clone();
            }
        }
    }
    schema
}

fn version(model: &str) -> (u8, u8) {
    let mut numbers =
        model.split(['-', '.']).filter(|part| part.len() <= 2).filter_map(|part| part.parse::<u8>().ok());
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// Claude takes an effort from version 4.6 on, and a number of tokens before that.
fn takes_effort(model: &str) -> bool {
    model.contains("claude") && version(model) >= (4, 6)
}

fn add_thinking(body: &mut Value, model: &str, level: Thinking, max_tokens: u32) {
    let version = version(model);
    let budget = thinking_budget(level).min(max_tokens / 4 * 3);
    // The newest models refuse to have thinking turned off, so they get the least effort.
    let always_thinks = version >= (5, 5) || model.contains("fable") || model.contains("mythos");
    if level == Thinking::Off && !(always_thinks && model.contains("claude")) {
        body["thinking"] = json!({"type": "disabled"});
    } else if takes_effort(model) {
        let effort = match level {
            Thinking::Off | Thinking::Minimal => Thinking::Low,
            Thinking::XHigh if version == (4, 6) => Thinking::High,
            level => level,
        };
        body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        body["output_config"] = json!({"effort": effort.as_str()});
    } else if budget >= thinking_budget(Thinking::Minimal) {
        body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
    }
}

/// Blank text blocks are refused.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn blocks(parts: &[Part]) -> Vec<Value> {
    let block = |part: &Part| match part {
        Part::Image { mime_type, data } => Some(
            json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}}),
        ),
        other => text_block(other.as_text()),
    };
    let blocks: Vec<Value> = parts.iter().filter_map(block).collect();
    if blocks.is_empty() { text_block("(empty)").into_iter().collect() } else { blocks }
}

fn assistant(reply: &Reply, signed: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(blocks)) = signed {
        return blocks;
    }
    text_block(&reply.text).into_iter().chain(reply.tool_calls.iter().map(tool_use)).collect()
}

fn tool_use(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": call_id(&call.id), "name": call.name, "input": arguments(call)})
}

/// Another provider's ids may hold characters that this one refuses.
fn call_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

enum Block {
    Text(String),
    Thinking {
        text: String,
        signature: String,
    },
    Call(ToolCall),
    /// Such as redacted thinking.
    Opaque(Value),
}

#[derive(Default)]
pub(super) struct Stream {
    answer: BilledReply,
    blocks: Vec<(Option<u64>, Block)>,
    uncached_input: u64,
    is_whole: bool,
    kept: ReplySize,
}

impl Stream {
    fn start(&mut self, index: Option<u64>, start: &Value, call: &ModelCall<'_>) {
        let text = |field: &str| text_at(start, field).to_owned();
        call.stream(text_at(start, "text"));
        let block = match text_at(start, "type") {
            "text" => Block::Text(text("text")),
            "thinking" => Block::Thinking { text: text("thinking"), signature: text("signature") },
            "tool_use" => {
                let input = start["input"].as_object().filter(|input| !input.is_empty());
                let arguments = input.map(|_| start["input"].to_string()).unwrap_or_default();
                Block::Call(ToolCall::new(text("id"), text("name"), arguments))
            }
            _ => Block::Opaque(start.clone()),
        };
        self.blocks.push((index, block));
    }

    fn delta(&mut self, index: Option<u64>, delta: &Value, call: &ModelCall<'_>) -> Result<(), ModelError> {
        match self.blocks.iter_mut().rfind(|(at, _)| *at == index).map(|(_, block)| block) {
            Some(Block::Text(text)) => {
                call.stream(text_at(delta, "text"));
                self.kept.append(text, text_at(delta, "text"))
            }
            Some(Block::Thinking { text, signature }) => {
                self.kept.append(text, text_at(delta, "thinking"))?;
                self.kept.append(signature, text_at(delta, "signature"))
            }
            Some(Block::Call(call)) => self.kept.append(&mut call.arguments, text_at(delta, "partial_json")),
            Some(Block::Opaque(_)) => Ok(()),
            None => Err(ModelError::unavailable("the stream continued a block that it had not started")),
        }
    }

    /// Later events repeat some of the counts and leave out others.
    fn usage(&mut self, counts: &Value) {
        let usage = &mut self.answer.reply.usage;
        for (field, count) in [
            ("input_tokens", &mut self.uncached_input),
            ("cache_read_input_tokens", &mut usage.cached_input_tokens),
            ("cache_creation_input_tokens", &mut self.answer.cache_written),
            ("output_tokens", &mut usage.output_tokens),
        ] {
            *count = counts[field].as_u64().unwrap_or(*count);
        }
        self.kept.unbilled = 0;
        usage.input_tokens = self
            .uncached_input
            .saturating_add(usage.cached_input_tokens)
            .saturating_add(self.answer.cache_written);
    }
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, call: &ModelCall<'_>) -> Result<bool, ModelError> {
        let event: Value = parse(data)?;
        match text_at(&event, "type") {
            "message_start" => self.usage(&event["message"]["usage"]),
            "content_block_start" => {
                self.kept.add(data.len())?;
                self.start(event["index"].as_u64(), &event["content_block"], call);
            }
            "content_block_delta" => self.delta(event["index"].as_u64(), &event["delta"], call)?,
            "message_delta" => {
                self.usage(&event["usage"]);
                let reason = text_at(&event["delta"], "stop_reason");
                if reason == "refusal" {
                    return Err(refusal("the model declined"));
                }
                self.is_whole |= !reason.is_empty();
                self.answer.reply.hit_output_limit |=
                    matches!(reason, "max_tokens" | "model_context_window_exceeded" | "pause_turn");
            }
            "message_stop" => return Ok(true),
            _ if !event["error"].is_null() => return Err(failure::classify(None, data)),
            _ => {}
        }
        Ok(false)
    }

    fn so_far(&self) -> (&BilledReply, ReplySize) {
        (&self.answer, self.kept)
    }

    fn finish(mut self: Box<Self>) -> Result<BilledReply, ModelError> {
        let reply = &mut self.answer.reply;
        let (mut content, mut is_signed) = (Vec::new(), false);
        for (_, block) in self.blocks {
            match block {
                Block::Text(text) => {
                    content.extend(text_block(&text));
                    reply.text += &text;
                }
                Block::Thinking { text, signature } => {
                    reply.thinking += &text;
                    // Thinking that the output limit cut off has no signature, and would be refused.
                    if !signature.is_empty() {
                        is_signed = true;
                        content.push(json!({"type": "thinking", "thinking": text, "signature": signature}));
                    }
                }
                Block::Call(call) => {
                    content.push(tool_use(&call));
                    reply.tool_calls.push(call);
                }
                Block::Opaque(block) => {
                    is_signed = true;
                    content.push(block);
                }
            }
        }
        // A turn may not end in thinking.
        let said_something = !reply.text.trim().is_empty() || !reply.tool_calls.is_empty();
        reply.signed = (is_signed && said_something).then(|| Value::Array(content).to_string());
        self.is_whole.then_some(self.answer).ok_or_else(cut_off)
    }
}

#[test]
fn a_union_at_the_root_of_a_schema_is_flattened() {
    let branches =
        json!([{"properties": {"id": {"type": "integer"}}}, {"properties": {"url": {"type": "string"}}}]);
    let flat =
        json!({"type": "object", "properties": {"id": {"type": "integer"}, "url": {"type": "string"}}});
    assert_eq!(without_root_union(&json!({"type": "object", "anyOf": branches})), flat);
}
