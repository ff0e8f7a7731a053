//! OpenAI's Responses, without state on the server: reasoning comes back to us encrypted.

use callboard_engine::message::{Message, Part, Reply, ToolCall};
use callboard_sdk::{Thinking, ToolSpec};
use serde_json::{Value, json};

use super::incoming::{Decoder, ReplySize, count_at, cut_off, parse, refusal, text_at};
use super::outgoing::{Outgoing, data_url, effort, has_image};
use super::{BilledReply, failure};
use crate::model::thinking_levels;
use crate::{ModelCall, ModelError};

pub(super) fn tools(tools: &[ToolSpec]) -> Value {
    // Strict mode, the default here, would refuse most schemas or make their optional fields required.
    let tools = tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description,
               "parameters": tool.parameters, "strict": false})
    });
    tools.collect()
}

pub(super) fn request(out: Outgoing<'_>) -> Value {
    let ModelCall { model, thinking, request, .. } = out.call;
    let mut input = Vec::new();
    for message in request.messages {
        match message {
            Message::User(parts) => input.push(json!({"role": "user", "content": content(parts)})),
            Message::Assistant(reply) => input.extend(assistant(reply, out.signed(reply))),
            Message::Tool(result) => {
                let output = content(&result.content);
                input.push(
                    json!({"type": "function_call_output", "call_id": result.call_id, "output": output}),
                );
            }
        }
    }
    let mut body = json!({"model": model, "stream": true, "store": false});
    body["input"] = input.into();
    if !request.system.is_empty() {
        body["instructions"] = request.system.into();
    }
    if let Some(max_tokens) = out.max_tokens() {
        body["max_output_tokens"] = max_tokens.max(16).into();
    }
    if thinking_levels(model) != [Thinking::Off] {
        let thinking = thinking.map(|level| nearest_offered(model, level));
        if thinking != Some(Thinking::Off) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(level) = thinking {
            body["reasoning"] = json!({"effort": effort(level)});
        }
    }
    body
}

/// OpenAI refuses a level that the model lacks.
fn nearest_offered(model: &str, level: Thinking) -> Thinking {
    use Thinking::{High, Low, Max, Minimal, Off, XHigh};
    let (least, most) = match model.trim_start_matches("gpt-").split('-').next() {
        Some("o1" | "o3" | "o4") => (Low, High),
        Some("5") => (Minimal, High),
        Some("5.1") if !model.contains("codex-max") => (Off, High),
        Some("5.1" | "5.2" | "5.3" | "5.4" | "5.5") => (Off, XHigh),
        _ if model.contains("astra") => (Low, Max),
        _ => (Off, Max),
    };
    // Only the first GPT-5 models take `minimal`.
    if level == Minimal && least != Minimal { Low } else { level.clamp(least, most) }
}

fn content(parts: &[Part]) -> Value {
    let part = |part: &Part| match part {
        Part::Image { mime_type, data } => {
            json!({"type": "input_image", "image_url": data_url(mime_type, data), "detail": "auto"})
        }
        other => json!({"type": "input_text", "text": other.as_text()}),
    };
    if has_image(parts) { parts.iter().map(part).collect() } else { Part::text_of(parts).into() }
}

fn assistant(reply: &Reply, signed: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(items)) = signed {
        return items;
    }
    let text = (!reply.text.is_empty()).then(|| json!({"role": "assistant", "content": reply.text}));
    let calls = reply.tool_calls.iter().map(|call| {
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
    });
    text.into_iter().chain(calls).collect()
}

#[derive(Default)]
pub(super) struct Stream {
    answer: BilledReply,
    items: Vec<Value>,
    is_whole: bool,
    kept: ReplySize,
}

fn list_at<'a>(value: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> {
    value[field].as_array().into_iter().flatten()
}

impl Stream {
    fn usage(&mut self, counts: &Value) {
        let (usage, details) = (&mut self.answer.reply.usage, &counts["input_tokens_details"]);
        usage.input_tokens = count_at(counts, "input_tokens");
        usage.output_tokens = count_at(counts, "output_tokens");
        usage.cached_input_tokens = count_at(details, "cached_tokens");
        self.answer.cache_written = count_at(details, "cache_write_tokens");
        self.kept.unbilled = 0;
    }

    fn end(&mut self, response: &Value, is_incomplete: bool) -> Result<(), ModelError> {
        self.usage(&response["usage"]);
        if self.items.is_empty() {
            self.items.extend(list_at(response, "output").cloned());
        }
        let mut contents = self.items.iter().flat_map(|item| list_at(item, "content"));
        if let Some(declined) = contents.find(|part| part["type"] == "refusal") {
            return Err(refusal(text_at(declined, "refusal")));
        }
        let reply = &mut self.answer.reply;
        match text_at(&response["incomplete_details"], "reason") {
            "content_filter" => return Err(refusal("a content filter stopped it")),
            reason => {
                reply.hit_output_limit =
                    is_incomplete || response["status"] == "incomplete" || !reason.is_empty()
            }
        }
        self.is_whole = true;
        Ok(())
    }
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, call: &ModelCall<'_>) -> Result<bool, ModelError> {
        let event: Value = parse(data)?;
        self.kept.unbilled += text_at(&event, "delta").len();
        match text_at(&event, "type") {
            "response.output_text.delta" => call.stream(text_at(&event, "delta")),
            "response.output_item.done" => {
                self.kept.add(data.len())?;
                self.items.push(event["item"].clone());
            }
            "response.completed" => self.end(&event["response"], false)?,
            "response.incomplete" => self.end(&event["response"], true)?,
            "response.failed" => {
                self.usage(&event["response"]["usage"]);
                return Err(failure::classify(None, &event["response"]["error"].to_string()));
            }
            kind if kind == "error" || !event["error"].is_null() => {
                return Err(failure::classify(None, data));
            }
            _ => {}
        }
        Ok(self.is_whole)
    }

    fn so_far(&self) -> (&BilledReply, ReplySize) {
        (&self.answer, self.kept)
    }

    fn finish(mut self: Box<Self>) -> Result<BilledReply, ModelError> {
        let reply = &mut self.answer.reply;
        for item in &self.items {
            let texts = |field| list_at(item, field).map(|part| text_at(part, "text"));
            match text_at(item, "type") {
                "message" => reply.text.extend(texts("content")),
                "reasoning" => reply.thinking.extend(texts("summary").chain(texts("content"))),
                "function_call" => {
                    let [id, name, arguments] =
                        ["call_id", "name", "arguments"].map(|field| text_at(item, field).to_owned());
                    reply.tool_calls.push(ToolCall::new(id, name, arguments));
                }
                _ => {}
            }
        }
        // Reasoning is refused unless the item that it led to follows it.
        while self.items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        if self.items.iter().any(|item| item["encrypted_content"].is_string() || item["phase"].is_string()) {
            reply.signed = Some(Value::Array(self.items).to_string());
        }
        self.is_whole.then_some(self.answer).ok_or_else(cut_off)
    }
}
