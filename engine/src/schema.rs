//! Checking inputs, outputs and structured answers against JSON Schema.

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde::Serialize;
use serde_json::Value;

use crate::{Code, Error, Json, Raise, Result, text};

const MOST_PROBLEMS: usize = 20;

/// A compiled JSON Schema.
#[derive(Clone, Debug)]
pub struct Schema(Arc<(Value, Validator)>);

/// One key of a workflow's inputs or outputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Field {
    /// The key.
    pub name: String,
    /// `text`, `number`, `integer`, `boolean`, `select`, `object`, `array` or `unknown`.
    pub kind: &'static str,
    /// Whether it has to be given.
    pub required: bool,
    /// What it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its value when it is not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// The values that a `select` takes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// Its own schema.
    pub schema: Value,
}

impl Schema {
    /// Compiles `schema`, which may not refer to other files.
    pub fn new(schema: Value) -> Result<Self> {
        let validator =
            jsonschema::options().should_validate_formats(true).build(&schema).map_err(|error| {
                Error::new(Code::InvalidSchema, format!("a schema is not valid: {error}"))
                    .with_help("write it as JSON Schema that refers to no other file")
            })?;
        Ok(Self(Arc::new((schema, validator))))
    }

    /// The schema as it was given.
    pub fn as_value(&self) -> &Value {
        &self.0.0
    }

    /// The keys of an object schema.
    pub fn fields(&self) -> Vec<Field> {
        let field = |(name, schema): (&String, &Value)| Field {
            name: name.clone(),
            kind: kind_of(schema),
            required: self.required().any(|key| key == name) && schema.get("default").is_none(),
            description: schema["description"].as_str().map(str::to_owned),
            default: schema.get("default").filter(|value| !value.is_null()).cloned(),
            choices: choices_of(schema).unwrap_or_default(),
            schema: schema.clone(),
        };
        properties(self.as_value()).map(field).collect()
    }

    /// What is wrong with `value`, if anything.
    pub fn problems(&self, value: &Value) -> Vec<String> {
        let describe = |error: ValidationError| match error.instance_path().as_str() {
            "" => brief(&error),
            path => format!("at {path}: {}", brief(&error)),
        };
        self.0.1.iter_errors(value).take(MOST_PROBLEMS).map(describe).collect()
    }

    /// `inputs` with defaults filled in, or all that is wrong with them.
    pub fn resolve_inputs(&self, workflow: &str, inputs: &Json) -> Result<Json> {
        let refuse = |problems: Vec<String>| {
            Error::new(Code::InvalidInputs, format!("invalid inputs for {workflow}: {}", problems.join("; ")))
        };
        let inputs = self.with_defaults(inputs)?;
        let value = inputs.to_value().map_err(|error| refuse(vec![error.to_string()]))?;
        let Some(given) = value.as_object() else {
            return Err(refuse(vec![format!("expected an object, got {}", type_of(&value))]));
        };
        let missing = self.required().filter(|key| !given.contains_key(*key));
        let mut problems: Vec<_> =
            missing.map(|key| format!("required input {key:?} not provided")).collect();
        problems.extend(self.undeclared(&value).map(|key| {
            match text::nearest(key, properties(self.as_value()).map(|(name, _)| name.as_str())) {
                Some(near) => format!("unknown input {key:?} (did you mean {near:?}?)"),
                None => format!("unknown input {key:?}"),
            }
        }));
        problems.extend(self.mismatches("input", &value));
        if problems.is_empty() { Ok(inputs) } else { Err(refuse(problems)) }
    }

    /// `inputs` with the defaults of the keys that it lacks, at any depth.
    pub fn with_defaults(&self, inputs: &Json) -> Result<Json> {
        fill_defaults(self.as_value(), inputs)
    }

    /// Checks a workflow's outputs. If they are `partial`, any key may be absent.
    pub fn check_outputs(&self, outputs: &Json, partial: bool) -> Result<()> {
        let value = outputs.to_value()?;
        let mut problems = Vec::new();
        if let Some(given) = value.as_object() {
            problems.extend(self.undeclared(&value).map(|key| format!("returned undeclared output {key:?}")));
            let missing = self.required().filter(|key| !partial && !given.contains_key(*key));
            let missing = missing.filter(|key| self.as_value()["properties"][key].get("default").is_none());
            problems.extend(missing.map(|key| format!("missing output {key:?}")));
            problems.extend(self.mismatches("output", &value));
        } else {
            problems.push(format!("outputs must be an object, got {}", type_of(&value)));
        }
        if problems.is_empty() {
            return Ok(());
        }
        Err(Error::new(Code::InvalidOutputs, problems.join("; "))
            .with_help("make the workflow return what it declares, then resume the run"))
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        self.as_value()["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Keys are closed unless the schema says otherwise, as a map's does.
    fn undeclared<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = &'a str> {
        let schema = self.as_value();
        let open = schema.get("additionalProperties").is_some_and(|more| more != false)
            || schema["type"] != "object";
        let keys = value.as_object().into_iter().flat_map(|given| given.keys().map(String::as_str));
        keys.filter(move |key| !open && schema["properties"].get(key).is_none()).take(MOST_PROBLEMS)
    }

    /// The problems that `required` and `undeclared` do not report.
    fn mismatches(&self, noun: &str, value: &Value) -> Vec<String> {
        use ValidationErrorKind::{
            AdditionalProperties, AnyOf, Constant, Enum, OneOfNotValid, Required, Type,
        };
        let describe = |error: ValidationError| {
            let Some(path) = error.instance_path().as_str().strip_prefix('/') else {
                return (!matches!(error.kind(), Required { .. } | AdditionalProperties { .. }))
                    .then(|| brief(&error));
            };
            let (key, within) = path.split_once('/').unwrap_or((path, ""));
            let key = key.replace("~1", "/").replace("~0", "~");
            let (schema, given) = (&self.as_value()["properties"][&key], &value[&key]);
            let kind = kind_of(schema);
            Some(match (error.kind(), choices_of(schema)) {
                _ if !within.is_empty() => {
                    format!(
                        "{noun} {key:?} expected {kind}, got {} (at {within}: {})",
                        type_of(given),
                        brief(&error)
                    )
                }
                (AnyOf { .. } | OneOfNotValid { .. } | Enum { .. } | Constant { .. }, Some(choices)) => {
                    let given = text::summarize_unmasked(&given.to_string(), 80);
                    format!(
                        "{noun} {key:?} expected select, got {given} (choose one of {})",
                        choices.join(", ")
                    )
                }
                _ if is_blank(&error) => format!("{noun} {key:?} must not be blank"),
                (Type { .. }, _) => format!("{noun} {key:?} expected {kind}, got {}", type_of(given)),
                _ => format!("{noun} {key:?} expected {kind}, got {} ({})", type_of(given), brief(&error)),
            })
        };
        let mut problems: Vec<_> =
            self.0.1.iter_errors(value).filter_map(describe).take(MOST_PROBLEMS).collect();
        problems.dedup();
        problems
    }
}

/// The error's message, without the whole of a large value.
fn brief(error: &ValidationError) -> String {
    if is_blank(error) {
        return "it must not be blank".into();
    }
    error.masked_with(text::summarize_unmasked(&error.instance().to_string(), 80)).to_string()
}

/// JSON Schema has no word for "not blank", so schemas say it with this pattern.
fn is_blank(error: &ValidationError) -> bool {
    matches!(error.kind(), ValidationErrorKind::Pattern { pattern } if pattern == r"\S")
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn fill_defaults(schema: &Value, value: &Json) -> Result<Json> {
    if schema["items"].get("properties").is_some()
        && let Ok(items) = value.decode::<Vec<Json>>()
    {
        let items: Result<Vec<_>> = items.iter().map(|item| fill_defaults(&schema["items"], item)).collect();
        return Json::of(&items?);
    }
    let Some(mut members) = schema.get("properties").and_then(|_| value.members()) else {
        return Ok(value.clone());
    };
    for (key, schema) in properties(schema) {
        match (members.iter_mut().find(|(name, _)| name == key), schema.get("default")) {
            (Some((_, given)), _) => *given = fill_defaults(schema, given)?,
            (None, Some(default)) => members.push((key.clone(), fill_defaults(schema, &Json::of(default)?)?)),
            (None, None) => {}
        }
    }
    Json::object(members)
}

/// The kind of value that `schema` describes, as [`Field::kind`] names it.
pub fn kind_of(schema: &Value) -> &'static str {
    if choices_of(schema).is_some() {
        return "select";
    }
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    match types.iter().filter_map(Value::as_str).filter(|name| *name != "null").collect::<Vec<_>>()[..] {
        ["string"] => "text",
        ["number"] => "number",
        ["integer"] => "integer",
        ["boolean"] => "boolean",
        ["object"] => "object",
        ["array"] => "array",
        _ => "unknown",
    }
}

fn choices_of(schema: &Value) -> Option<Vec<String>> {
    if let Some(only) = schema["const"].as_str() {
        return Some(vec![only.to_owned()]);
    }
    if let Some(values) = schema["enum"].as_array() {
        return values
            .iter()
            .filter(|value| !value.is_null())
            .map(|value| Some(value.as_str()?.into()))
            .collect();
    }
    let variants = schema["anyOf"].as_array().or(schema["oneOf"].as_array())?;
    let choices: Option<Vec<_>> =
        variants.iter().filter(|one| one["type"] != "null").map(choices_of).collect();
    Some(choices?.concat())
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(inputs: &str) -> Result<Json> {
        let properties = json!({
            "topic": {"type": "string"},
            "count": {"type": "integer", "minimum": 1, "default": 4},
            "mode": {"anyOf": [{"const": "fast"}, {"const": "deep"}]},
            "style": {"type": "object", "properties": {"tone": {"default": "dry"}}},
        });
        let schema = Schema::new(json!({"type": "object", "properties": properties, "required": ["topic"]}))?;
        schema.resolve_inputs("demo", &Json::parse(inputs)?)
    }

    #[test]
    fn defaults_are_filled_at_any_depth_and_the_rest_is_untouched() {
        let resolved = resolve(r#"{"style":{"z":1e2},"topic":"\ud83d"}"#).unwrap();
        assert_eq!(resolved.as_str(), r#"{"style":{"z":1e2,"tone":"dry"},"topic":"\ud83d","count":4}"#);
    }

    #[test]
    fn blank_text_is_called_blank() {
        let text = json!({"type": "string", "pattern": r"\S"});
        let properties = json!({"topic": text, "tags": {"type": "array", "items": text}});
        let schema = Schema::new(json!({"type": "object", "properties": properties})).unwrap();
        let inputs = Json::parse(r#"{"topic":" ","tags":["a",""]}"#).unwrap();
        let message = schema.resolve_inputs("demo", &inputs).unwrap_err().to_string();
        assert!(message.contains(r#"input "topic" must not be blank"#), "{message}");
        assert!(message.contains("at 1: it must not be blank"), "{message}");
    }

    #[test]
    fn every_problem_is_reported_at_once() {
        let message = resolve(r#"{"topics":"x","count":0,"mode":"slow","style":3}"#).unwrap_err().to_string();
        for problem in [
            r#"required input "topic" not provided"#,
            r#"unknown input "topics" (did you mean "topic"?)"#,
            "less than the minimum of 1",
            "choose one of fast, deep",
            r#"input "style" expected object, got number"#,
        ] {
            assert!(message.contains(problem), "{message}");
        }
    }
}
