//! Chat Completions, as compatible servers and OpenRouter speak it.

use callboard_engine::message::{Message, Part, Reply, ToolCall};
use callboard_sdk::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

use super::incoming::{Decoder, ReplySize, count_at, cut_off, malformed, parse, refusal, text_at};
use super::outgoing::{Outgoing, arguments, data_url, effort, has_image};
use super::{BilledReply, failure};
use crate::{ModelCall, ModelError};

/// The field in which Gemini signs a call. A signed reply keeps a list of these, one for each call.
const EXTRAS: &str = "extra_content";
/// The finish reasons with which servers say that a reply ran out of room.
const AT_LIMIT: [&str; 4] = ["length", "max_tokens", "model_length", "model_context_window_exceeded"];

pub(super) fn tools(tools: &[ToolSpec]) -> Value {
    let tool = |tool: &ToolSpec| {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    };
    tools.iter().map(tool).collect()
}

pub(super) fn request(out: Outgoing<'_>, is_openrouter: bool) -> Value {
    let ModelCall { model, thinking, request, .. } = out.call;
    let mut body = json!({"model": model, "stream": true, "stream_options": {"include_usage": true}});
    body["messages"] = messages(out).into();
    if let Some(max_tokens) = out.max_tokens() {
        body[out.cap_field] = max_tokens.into();
    }
    match thinking {
        Some(level) if is_openrouter => body["reasoning"] = json!({"effort": effort(level)}),
        Some(level) => body["reasoning_effort"] = effort(level).into(),
        None => {}
    }
    if is_openrouter {
        // For a model with a small window, it would drop the middle of a long request by default.
        body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
    }
    if is_openrouter && model.starts_with("anthropic/") && !request.tools.is_empty() {
        body["cache_control"] = json!({"type": "ephemeral"});
    }
    body
}

fn messages(out: Outgoing<'_>) -> Vec<Value> {
    let request = out.call.request;
    let mut messages = Vec::new();
    if !request.system.is_empty() {
        messages.push(json!({"role": "system", "content": request.system}));
    }
    // A tool's message holds only text, so its pictures follow the results of the whole reply.
    let mut pictures = Vec::new();
    for (index, message) in request.messages.iter().enumerate() {
        messages.push(match message {
            Message::User(parts) => user(parts),
            Message::Assistant(reply) => assistant(reply, out.signed(reply)),
            Message::Tool(result) => {
                pictures.extend(result.content.iter().filter(|part| matches!(part, Part::Image { .. })).cloned());
                json!({"role": "tool", "tool_call_id": result.call_id, "content": Part::text_of(&result.content)})
            }
        });
        if !pictures.is_empty() && !matches!(request.messages.get(index + 1), Some(Message::Tool(_))) {
            pictures.insert(0, Part::Text("The images from those tool results:".into()));
            messages.push(user(&std::mem::take(&mut pictures)));
        }
    }
    messages
}

fn user(parts: &[Part]) -> Value {
    let part = |part: &Part| match part {
        Part::Image { mime_type, data } => {
            json!({"type": "image_url", "image_url": {"url": data_url(mime_type, data)}})
        }
        other => json!({"type": "text", "text": other.as_text()}),
    };
    let content =
        if has_image(parts) { parts.iter().map(part).collect() } else { Value::from(Part::text_of(parts)) };
    json!({"role": "user", "content": content})
}

fn assistant(reply: &Reply, signed: Option<Value>) -> Value {
    let mut message = signed.filter(Value::is_object).unwrap_or_else(|| json!({}));
    let extras = message.as_object_mut().and_then(|fields| fields.remove(EXTRAS)).unwrap_or_default();
    message["role"] = "assistant".into();
    message["content"] = reply.text.as_str().into();
    if !reply.tool_calls.is_empty() {
        let calls = reply.tool_calls.iter().enumerate().map(|(at, call)| {
            let function = json!({"name": call.name, "arguments": arguments(call).to_string()});
            let mut call = json!({"id": call.id, "type": "function", "function": function});
            if !extras[at].is_null() {
                call[EXTRAS] = extras[at].clone();
            }
            call
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    system_fingerprint: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// From a server that does not stream.
    message: Option<Delta>,
    /// Null until the last chunk, unless the server leaves it out altogether.
    #[serde(default, deserialize_with = "present")]
    finish_reason: Option<Option<String>>,
}

fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning: Option<Value>,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    #[serde(default)]
    function: Value,
    extra_content: Option<Value>,
}

#[derive(Default)]
pub(super) struct Stream {
    answer: BilledReply,
    /// The index that the server gave each of the reply's calls.
    call_indexes: Vec<Option<u64>>,
    call_extras: Vec<Option<Value>>,
    reasoning_details: Vec<Value>,
    /// Servers that use this field, such as DeepSeek's, want it back with the calls that it led to.
    sent_reasoning_content: bool,
    refusal: String,
    is_whole: bool,
    /// Whether the server stopped the model for saying the same over and over, as vLLM can.
    is_repetitive: bool,
    /// Set from a null finish reason until the closing usage. A gateway may send the end marker after its
    /// upstream broke off, so that alone proves little.
    owes_finish_reason: bool,
    kept: ReplySize,
}

impl Stream {
    fn delta(&mut self, delta: Delta, call: &ModelCall<'_>) -> Result<(), ModelError> {
        let reply = &mut self.answer.reply;
        let text = match delta.content {
            Some(Value::String(text)) => text,
            Some(Value::Array(parts)) => parts.iter().map(|part| text_at(part, "text")).collect(),
            _ => String::new(),
        };
        call.stream(&text);
        self.kept.append(&mut reply.text, &text)?;
        self.kept.append(&mut self.refusal, delta.refusal.as_deref().unwrap_or_default())?;
        self.sent_reasoning_content |= delta.reasoning_content.as_ref().is_some_and(|text| !text.is_empty());
        let thinking =
            delta.reasoning_content.as_deref().or(delta.reasoning.as_ref().and_then(Value::as_str));
        self.kept.append(&mut reply.thinking, thinking.unwrap_or_default())?;
        delta.reasoning_details.into_iter().flatten().try_for_each(|detail| self.reasoning_detail(detail))?;
        delta.tool_calls.into_iter().flatten().try_for_each(|piece| self.tool_call(piece))
    }

    /// Joins the pieces of one of OpenRouter's blocks, as its signature covers the whole text.
    fn reasoning_detail(&mut self, detail: Value) -> Result<(), ModelError> {
        let continues = |last: &&mut Value| {
            last.is_object()
                && (&last["type"], &last["index"]) == (&detail["type"], &detail["index"])
                && detail["type"] != "reasoning.encrypted"
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            self.kept.add(detail.to_string().len())?;
            self.reasoning_details.push(detail);
            return Ok(());
        };
        for (field, value) in detail.as_object().into_iter().flatten() {
            match (field.as_str(), &mut last[field], value) {
                ("text" | "summary" | "signature", Value::String(text), Value::String(more)) => {
                    self.kept.append(text, more)?
                }
                (_, unset @ Value::Null, _) => unset.clone_from(value),
                _ => {}
            }
        }
        Ok(())
    }

    fn tool_call(&mut self, piece: CallDelta) -> Result<(), ModelError> {
        let calls = &mut self.answer.reply.tool_calls;
        let (id, name) = (piece.id.unwrap_or_default(), text_at(&piece.function, "name"));
        // Some servers number every call 0, or not at all: there a named piece with a new id starts a call.
        let continued = self.call_indexes.iter().rposition(|index| *index == piece.index).filter(|at| {
            let is_same = if id.is_empty() { piece.index.is_some() } else { calls[*at].id == id };
            name.is_empty() || calls[*at].name.is_empty() || is_same
        });
        if continued.is_none() {
            self.kept.add(1024 + id.len() + name.len())?;
            self.call_indexes.push(piece.index);
            self.call_extras.push(None);
            calls.push(ToolCall::new(id, "", ""));
        }
        let at = continued.unwrap_or(calls.len() - 1);
        if !name.is_empty() {
            calls[at].name = name.to_owned();
        }
        if let Some(extra) = piece.extra_content {
            self.kept.add(extra.to_string().len())?;
            self.call_extras[at] = Some(extra);
        }
        match &piece.function["arguments"] {
            Value::Null => Ok(()),
            Value::String(text) => self.kept.append(&mut calls[at].arguments, text),
            parsed => self.kept.append(&mut calls[at].arguments, &parsed.to_string()),
        }
    }

    fn usage(&mut self, counts: &Value) {
        let (usage, details) = (&mut self.answer.reply.usage, &counts["prompt_tokens_details"]);
        usage.input_tokens = count_at(counts, "prompt_tokens");
        // xAI counts reasoning only in the total.
        let beyond_input = count_at(counts, "total_tokens").saturating_sub(usage.input_tokens);
        usage.output_tokens = count_at(counts, "completion_tokens").max(beyond_input);
        usage.cached_input_tokens = count_at(details, "cached_tokens");
        // OpenRouter says what it charged. With the user's own key that is only a fee, beside the provider's bill.
        let upstream = counts["cost_details"]["upstream_inference_cost"].as_f64();
        let usd = counts["cost"].as_f64().unwrap_or(0.0)
            + upstream.filter(|_| counts["is_byok"] == true).unwrap_or(0.0);
        usage.nano_usd = (usd > 0.0).then(|| (usd * 1e9).round() as u64);
        self.answer.cache_written = count_at(details, "cache_write_tokens");
        self.kept.unbilled = 0;
        self.owes_finish_reason = false;
    }
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, call: &ModelCall<'_>) -> Result<bool, ModelError> {
        let is_last = data == "[DONE]";
        self.is_whole |= is_last && !self.owes_finish_reason;
        if !is_last {
            let chunk: Chunk = parse(data)?;
            chunk.usage.iter().for_each(|counts| self.usage(counts));
            self.answer.is_from_ollama |= chunk.system_fingerprint.is_some_and(|mark| mark == "fp_ollama");
            if chunk.error.is_some() {
                return Err(failure::classify(None, data));
            }
            if let Some(choice) = chunk.choices.into_iter().flatten().next() {
                choice.delta.or(choice.message).into_iter().try_for_each(|delta| self.delta(delta, call))?;
                self.owes_finish_reason |= choice.finish_reason.is_some();
                match choice.finish_reason.flatten().map(|reason| reason.to_lowercase()).as_deref() {
                    None | Some("") => {}
                    Some(
                        "content_filter" | "content_filtered" | "sensitive" | "safety" | "recitation"
                        | "refusal",
                    ) => {
                        (self.is_whole, self.refusal) = (true, "a content filter stopped it".into());
                    }
                    Some(reason @ ("error" | "network_error" | "abort" | "insufficient_system_resource")) => {
                        return Err(ModelError::unavailable(format!("the reply ended with {reason:?}")));
                    }
                    Some("repetition") => self.is_repetitive = true,
                    Some(reason) => {
                        self.is_whole = true;
                        self.answer.reply.hit_output_limit |= AT_LIMIT.contains(&reason);
                    }
                }
            }
        }
        Ok(is_last)
    }

    fn so_far(&self) -> (&BilledReply, ReplySize) {
        (&self.answer, self.kept)
    }

    fn finish(mut self: Box<Self>) -> Result<BilledReply, ModelError> {
        // Not before now, as the usage of a refusal follows it.
        if self.is_whole && !self.refusal.is_empty() {
            return Err(refusal(&self.refusal));
        }
        if self.is_repetitive {
            return Err(malformed("repetition"));
        }
        let reply = &mut self.answer.reply;
        if !self.reasoning_details.is_empty() {
            reply.signed = Some(json!({"reasoning_details": self.reasoning_details}).to_string());
        } else if self.call_extras.iter().any(Option::is_some) {
            reply.signed = Some(json!({EXTRAS: self.call_extras}).to_string());
        } else if self.sent_reasoning_content && !reply.tool_calls.is_empty() {
            reply.signed = Some(json!({"reasoning_content": reply.thinking}).to_string());
        }
        self.is_whole.then_some(self.answer).ok_or_else(cut_off)
    }
}
