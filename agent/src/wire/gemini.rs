//! Gemini's `streamGenerateContent`.

use callboard_engine::message::{Message, Part, Reply, ToolCall};
use callboard_sdk::{Thinking, ToolSpec};
use serde_json::{Value, json};

use super::incoming::{Decoder, ReplySize, count_at, cut_off, malformed, parse, refusal, text_at};
use super::outgoing::{Outgoing, arguments, push_turn, thinking_budget};
use super::{BilledReply, failure};
use crate::{ModelCall, ModelError, ModelErrorKind};

/// What Google documents for calls that Gemini did not make itself.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) fn tools(tools: &[ToolSpec]) -> Value {
    let tools = tools.iter().map(|tool| {
        json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
    });
    json!([{"functionDeclarations": tools.collect::<Value>()}])
}

pub(super) fn request(out: Outgoing<'_>) -> Value {
    let ModelCall { model, thinking, request, .. } = out.call;
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    // The turn after calls must hold their responses and nothing else, so pictures wait for one of their own.
    let mut pictures = Vec::new();
    let mut previous: Option<&Message> = None;
    for (index, message) in request.messages.iter().enumerate() {
        match message {
            Message::User(parts) if matches!(previous, Some(Message::Tool(_))) => {
                turns.push(("user", parts.iter().map(part).collect()))
            }
            Message::User(parts) => push_turn(&mut turns, "user", parts.iter().map(part).collect()),
            Message::Assistant(reply) => push_turn(&mut turns, "model", assistant(reply, out.signed(reply))),
            Message::Tool(result) => {
                let outcome = if result.is_error { "error" } else { "output" };
                let mut response =
                    json!({"name": result.name, "response": {outcome: Part::text_of(&result.content)}});
                let mut asked =
                    turns.iter().rfind(|(role, _)| *role == "model").into_iter().flat_map(|(_, parts)| parts);
                if asked.any(|part| part["functionCall"]["id"] == result.call_id) {
                    response["id"] = result.call_id.as_str().into();
                }
                push_turn(&mut turns, "user", vec![json!({"functionResponse": response})]);
                pictures.extend(
                    result.content.iter().filter(|part| matches!(part, Part::Image { .. })).map(part),
                );
            }
        }
        if !pictures.is_empty() && !matches!(request.messages.get(index + 1), Some(Message::Tool(_))) {
            turns.push(("user", std::mem::take(&mut pictures)));
        }
        previous = Some(message);
    }
    let mut body = json!({"generationConfig": {}});
    body["contents"] = turns.into_iter().map(|(role, parts)| json!({"role": role, "parts": parts})).collect();
    if !request.system.is_empty() {
        body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
    }
    if let Some(max_tokens) = out.max_tokens() {
        body["generationConfig"]["maxOutputTokens"] = max_tokens.into();
    }
    if let Some(level) = thinking {
        let mut config = json!({"includeThoughts": level != Thinking::Off});
        if model.starts_with("gemini-2") {
            config["thinkingBudget"] =
                thinking_budget(level).max(if model.contains("pro") { 128 } else { 0 }).into();
        } else {
            let least = if model.contains("lite") { Thinking::Minimal } else { Thinking::Low };
            config["thinkingLevel"] = level.clamp(least, Thinking::High).as_str().to_uppercase().into();
        }
        body["generationConfig"]["thinkingConfig"] = config;
    }
    body
}

fn part(part: &Part) -> Value {
    match part {
        Part::Text(text) if text.is_empty() => json!({"text": "(empty)"}),
        Part::Image { mime_type, data } => json!({"inlineData": {"mimeType": mime_type, "data": data}}),
        other => json!({"text": other.as_text()}),
    }
}

fn assistant(reply: &Reply, signed: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(parts)) = signed {
        return parts;
    }
    let text = (!reply.text.is_empty()).then(|| json!({"text": reply.text}));
    let calls = reply.tool_calls.iter().map(|call| {
        json!({"functionCall": {"name": call.name, "args": arguments(call)}, "thoughtSignature": NO_SIGNATURE})
    });
    text.into_iter().chain(calls).collect()
}

#[derive(Default)]
pub(super) struct Stream {
    answer: BilledReply,
    parts: Vec<Value>,
    is_whole: bool,
    kept: ReplySize,
}

impl Stream {
    fn part(&mut self, part: &Value, call: &ModelCall<'_>) {
        let (reply, text) = (&mut self.answer.reply, text_at(part, "text"));
        if let Some(function) = part.get("functionCall") {
            let [id, name] = ["id", "name"].map(|field| text_at(function, field).to_owned());
            let arguments = function.get("args").map(Value::to_string).unwrap_or_default();
            reply.tool_calls.push(ToolCall::new(id, name, arguments));
        } else if part["thought"] == true {
            reply.thinking += text;
        } else {
            call.stream(text);
            reply.text += text;
        }
        // A signed part must go back as it came. Plain text may be joined, and thoughts left out.
        let is_plain = |part: &Value| part.as_object().is_some_and(|fields| fields.keys().eq(["text"]));
        match self.parts.last_mut().filter(|last| is_plain(last)).map(|last| &mut last["text"]) {
            Some(Value::String(earlier)) if is_plain(part) => *earlier += text,
            _ if is_plain(part) && text.is_empty() => {}
            _ if part["thought"] == true && part.get("thoughtSignature").is_none() => {}
            _ => self.parts.push(part.clone()),
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, call: &ModelCall<'_>) -> Result<bool, ModelError> {
        let event: Value = parse(data)?;
        if !event["error"].is_null() {
            return Err(failure::classify(None, data));
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            return Err(refusal(reason));
        }
        if let Some(counts) = event.get("usageMetadata") {
            let usage = &mut self.answer.reply.usage;
            usage.input_tokens = count_at(counts, "promptTokenCount");
            usage.cached_input_tokens = count_at(counts, "cachedContentTokenCount");
            usage.output_tokens = count_at(counts, "candidatesTokenCount")
                .saturating_add(count_at(counts, "thoughtsTokenCount"));
        }
        let candidate = &event["candidates"][0];
        for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
            self.kept.add(part.to_string().len())?;
            self.part(part, call);
        }
        match text_at(candidate, "finishReason") {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            reason @ ("STOP" | "MAX_TOKENS" | "CONTINUATION") => {
                self.is_whole = true;
                self.answer.reply.hit_output_limit = reason != "STOP";
            }
            reason @ ("SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII"
            | "MODEL_ARMOR") => {
                return Err(refusal(reason));
            }
            // The model slipped, and may not a second time.
            reason
            @ ("MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE" | "UNEXPECTED_TOOL_CALL" | "OTHER") => {
                return Err(malformed(reason));
            }
            reason => {
                return Err(ModelError::new(
                    ModelErrorKind::Rejected,
                    format!("the reply ended with {reason}"),
                ));
            }
        }
        Ok(false)
    }

    fn so_far(&self) -> (&BilledReply, ReplySize) {
        (&self.answer, self.kept)
    }

    fn finish(mut self: Box<Self>) -> Result<BilledReply, ModelError> {
        if self.parts.iter().any(|part| part.get("thoughtSignature").is_some()) {
            self.answer.reply.signed = Some(Value::Array(self.parts).to_string());
        }
        self.is_whole.then_some(self.answer).ok_or_else(cut_off)
    }
}
