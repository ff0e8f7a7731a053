//! A model that answers at once and for free, for trying out a workflow's shape.

mod pattern;

use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::message::{Message, Reply, ToolCall};
use futures::future::BoxFuture;
use serde_json::{Map, Value, json};

use crate::{Model, ModelCall, ModelError};

pub(crate) const DRY_RUN: &str = "dry-run";
/// Ends schemas that refer to themselves.
const DEEPEST: usize = 24;
/// Bounds the work for a schema that asks for a huge value.
const MOST_VALUES: usize = 100_000;

pub(crate) struct DryRun;

impl Model for DryRun {
    fn reply<'a>(&'a self, call: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        let request = call.request;
        let mut reply = Reply::default();
        let was_just_called = matches!(request.messages.last(), Some(Message::Tool(_)));
        match request.tools.iter().find(|tool| tool.name == STRUCTURED_OUTPUT).filter(|_| !was_just_called) {
            Some(tool) => {
                let value = Sampler { root: &tool.parameters, made: 0 }.sample(&tool.parameters, 0, 0);
                let (name, arguments) = (tool.name.clone(), value.to_string());
                reply.tool_calls.push(ToolCall::new("", name, arguments));
            }
            None => reply.text = format!("[dry run] No model was asked for the stage \"{}\".", request.stage),
        }
        call.stream(&reply.text);
        Box::pin(std::future::ready(Ok(reply)))
    }
}

/// Makes up a value for a JSON Schema. It does not attempt `not`, conditions or a `pattern` that refers back.
struct Sampler<'a> {
    root: &'a Value,
    made: usize,
}

impl Sampler<'_> {
    /// `nth` varies the value among the items of a list.
    fn sample(&mut self, schema: &Value, nth: usize, depth: usize) -> Value {
        self.made += 1;
        if depth > DEEPEST || self.made > MOST_VALUES {
            return Value::Null;
        }
        let is_deep = depth > DEEPEST / 3;
        let schema = Value::Object(self.flatten(schema, is_deep, 0));
        if let Some(constant) = schema.get("const") {
            return constant.clone();
        }
        if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.is_empty()) {
            return choices[nth % choices.len()].clone();
        }
        if let Some(example) = schema.get("pattern").and(schema["examples"].get(0).or(schema.get("default")))
        {
            return example.clone();
        }
        let kind = match &schema["type"] {
            Value::Array(kinds) => choose(kinds, is_deep, |kind| kind == "null").and_then(Value::as_str),
            kind => kind.as_str(),
        };
        match kind {
            Some("null") => Value::Null,
            Some("boolean") => json!(nth.is_multiple_of(2)),
            Some(kind @ ("integer" | "number")) => number(&schema, kind == "integer", nth),
            Some("array") => self.array(&schema, is_deep, depth),
            Some("object") => self.object(&schema, nth, depth),
            None if schema.get("properties").is_some() => self.object(&schema, nth, depth),
            None if schema.get("items").is_some() => self.array(&schema, is_deep, depth),
            _ => string(&schema, nth),
        }
    }

    /// Folds `$ref`, `allOf` and one branch of a union into a single schema.
    fn flatten(&mut self, schema: &Value, is_deep: bool, hops: usize) -> Map<String, Value> {
        self.made += 1;
        let mut flat = schema.as_object().cloned().unwrap_or_default();
        if hops > DEEPEST || self.made > MOST_VALUES {
            return flat;
        }
        let root = self.root;
        let target = schema["$ref"].as_str().and_then(|to| match to.strip_prefix('#') {
            Some(pointer) => root.pointer(pointer),
            None => identified(root, to),
        });
        let union = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        let branch = union.and_then(|branches| choose(branches, is_deep, |branch| branch["type"] == "null"));
        for part in target.into_iter().chain(branch).chain(schema["allOf"].as_array().into_iter().flatten()) {
            for (keyword, value) in self.flatten(part, is_deep, hops + 1) {
                match (flat.entry(keyword.as_str()).or_insert_with(|| value.clone()), value) {
                    (Value::Object(ours), Value::Object(more)) if keyword == "properties" => {
                        ours.extend(more)
                    }
                    (Value::Array(ours), Value::Array(more)) if keyword == "required" => ours.extend(more),
                    _ => {}
                }
            }
        }
        flat
    }

    fn object(&mut self, schema: &Value, nth: usize, depth: usize) -> Value {
        let properties = &schema["properties"];
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        // Optional fields help a workflow along, but deep down they would never end.
        let optional = properties.as_object().filter(|_| depth < 3).into_iter().flat_map(Map::keys);
        let mut object = Map::new();
        for name in optional.map(String::as_str).chain(required) {
            if !object.contains_key(name) && properties[name] != false {
                let field = properties.get(name).unwrap_or(&schema["additionalProperties"]);
                object.insert(name.to_owned(), self.sample(field, nth, depth + 1));
            }
        }
        let (keys, entry) = match schema["patternProperties"].as_object().and_then(|all| all.iter().next()) {
            Some((pattern, entry)) => (json!({"pattern": pattern}), entry),
            None => (schema["propertyNames"].clone(), &schema["additionalProperties"]),
        };
        for nth in object.len()..bounded(0, schema, "minProperties", "maxProperties") {
            if let Value::String(key) = self.sample(&keys, nth, depth + 1) {
                object.insert(key, self.sample(entry, nth, depth + 1));
            }
        }
        Value::Object(object)
    }

    fn array(&mut self, schema: &Value, is_deep: bool, depth: usize) -> Value {
        let tuple = schema["prefixItems"].as_array().or(schema["items"].as_array());
        let usual = tuple.map_or(if is_deep { 0 } else { 2 }, Vec::len);
        let item = |nth: usize| tuple.and_then(|items| items.get(nth)).unwrap_or(&schema["items"]);
        let length = bounded(usual, schema, "minItems", "maxItems");
        let mut items: Vec<Value> = (0..length).map(|nth| self.sample(item(nth), nth, depth + 1)).collect();
        if schema["uniqueItems"] == true {
            items.dedup();
        }
        Value::Array(items)
    }
}

/// The part of `schema` with this `$id`, which is how TypeBox refers to a recursive type.
fn identified<'a>(schema: &'a Value, id: &str) -> Option<&'a Value> {
    match schema {
        Value::Object(_) if schema["$id"] == id => Some(schema),
        Value::Object(members) => members.values().find_map(|member| identified(member, id)),
        Value::Array(items) => items.iter().find_map(|item| identified(item, id)),
        _ => None,
    }
}

/// Prefers a real value, except deep down, where `null` ends a recursion.
fn choose(options: &[Value], is_deep: bool, is_null: impl Fn(&Value) -> bool) -> Option<&Value> {
    options.iter().find(|option| is_null(option) == is_deep).or(options.first())
}

fn bounded(usual: usize, schema: &Value, least: &str, most: &str) -> usize {
    let bound = |keyword: &str| schema[keyword].as_u64().map(|bound| bound.min(MOST_VALUES as u64) as usize);
    usual.min(bound(most).unwrap_or(usual)).max(bound(least).unwrap_or(0))
}

fn string(schema: &Value, nth: usize) -> Value {
    let text = match schema["format"].as_str() {
        Some("date-time") => "2000-01-01T00:00:00Z".into(),
        Some("date") => "2000-01-01".into(),
        Some("time") => "00:00:00Z".into(),
        Some("email" | "idn-email") => format!("dry-run-{nth}@example.com"),
        Some("uri" | "iri" | "url") => format!("https://example.com/dry-run/{nth}"),
        Some("duration") => format!("P{nth}D"),
        Some("ipv4") => format!("192.0.2.{}", nth % 256),
        Some("ipv6") => format!("2001:db8::{:x}", nth % 65536),
        Some("json-pointer") => format!("/dry-run/{nth}"),
        Some("relative-json-pointer") => nth.to_string(),
        Some("uuid") => format!("00000000-0000-4000-8000-{nth:012}"),
        _ => format!("dry-run-{}", nth + 1),
    };
    let length = bounded(text.len(), schema, "minLength", "maxLength");
    let end = &text[text.len().saturating_sub(length)..];
    let text = end.to_owned() + &"-".repeat(length - end.len());
    let least = bounded(0, schema, "minLength", "maxLength");
    let matching = schema["pattern"].as_str().and_then(|pattern| pattern::meet(pattern, &text, least, nth));
    json!(matching.unwrap_or(text))
}

fn number(schema: &Value, is_integer: bool, nth: usize) -> Value {
    let bound = |keyword: &str| schema[keyword].as_f64();
    let fits = |value: &f64| {
        bound("minimum").is_none_or(|least| *value >= least)
            && bound("maximum").is_none_or(|most| *value <= most)
            && bound("exclusiveMinimum").is_none_or(|least| *value > least)
            && bound("exclusiveMaximum").is_none_or(|most| *value < most)
    };
    let step = bound("multipleOf").unwrap_or(1.0);
    let (least, most) =
        (bound("minimum").or(bound("exclusiveMinimum")), bound("maximum").or(bound("exclusiveMaximum")));
    let near =
        |bound: f64| [nth as f64, 0.0, 1.0, -1.0].map(|offset| ((bound / step).floor() + offset) * step);
    let middle = least.zip(most).map(|(least, most)| least.midpoint(most)).filter(|_| !is_integer);
    let mut tries = [(nth + 1) as f64 * step]
        .into_iter()
        .chain(least.into_iter().chain(most).flat_map(near))
        .chain(middle);
    let value = tries.find(fits).unwrap_or(step);
    if value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}
