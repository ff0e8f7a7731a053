//! Rust's results in the shapes that JavaScript gets.

use std::path::Path;

use callboard_engine::{Error, Json};
use callboard_sdk::{TaskResult, ToolOutcome};
use serde::Serialize;
use serde_json::{Value, json};

/// `TaskResult` in `types/index.d.ts`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JsTaskResult<'a> {
    name: &'a str,
    stage_name: &'a str,
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured: Option<&'a Json>,
    session_id: &'a str,
    session_file: &'a Path,
    model: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attempted_models: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    model_attempts: Vec<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    artifacts: &'a [Json],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

impl<'a> JsTaskResult<'a> {
    pub fn of(result: &'a TaskResult) -> Self {
        let attempts = result.model_attempts.iter().map(|attempt| {
            let (model, level, error) = (&attempt.model, &attempt.thinking, &attempt.error);
            without_nulls(
                json!({"model": model, "success": error.is_none(), "reasoningLevel": level, "error": error}),
            )
        });
        Self {
            name: &result.name,
            stage_name: &result.name,
            text: &result.text,
            structured: result.structured.as_ref(),
            session_id: &result.session_id,
            session_file: &result.session_file,
            model: &result.model,
            attempted_models: result.model_attempts.iter().map(|attempt| attempt.model.as_str()).collect(),
            model_attempts: attempts.collect(),
            artifacts: &result.artifacts,
            warnings: &result.warnings,
        }
    }
}

/// `Settled` and `ToolOutcome` in `types/index.d.ts`.
#[derive(Serialize)]
pub(crate) struct Settled<T> {
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cached: Option<bool>,
}

impl<T> Settled<T> {
    pub fn of(result: Result<T, &Error>) -> Self {
        let error = result.as_ref().err().map(|error| {
            without_nulls(json!({
                "name": error.name.as_deref().unwrap_or("Error"),
                "message": error.message,
                "code": error.code,
                "exitCode": error.exit_code,
                "stdout": error.stdout,
                "stderr": error.stderr,
            }))
        });
        Self { ok: error.is_none(), value: result.ok(), error, attempts: None, cached: None }
    }
}

impl<'a> Settled<&'a Json> {
    pub fn of_tool(outcome: &'a ToolOutcome<Json>) -> Self {
        let settled = Self::of(outcome.result.as_ref());
        Self { attempts: Some(outcome.attempts), cached: Some(outcome.cached), ..settled }
    }
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}
