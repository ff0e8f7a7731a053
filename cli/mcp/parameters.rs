//! What the `workflow` tool takes. The doc comments here are what its caller's model reads.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::control::sending::DeliveryFlag;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Parameters {
    /// What to do; `run` if left out.
    /// list: the workflows. get, inputs: one workflow's inputs and outputs. models: the models that are set up.
    /// run: launch `workflow` with `inputs`. wait: until the run stops or has a question, for at most `timeoutSeconds`.
    /// status: all runs, or one. stages, stage, transcript: a run's nodes, one in full, its conversation.
    /// send: answer a question or tell a stage something. pause, interrupt: hold a run or a stage.
    /// quit: hold a run and end its process. resume: carry on. reload: read workflows and settings again.
    pub action: Option<Action>,
    /// A workflow's name, or its file.
    pub workflow: Option<String>,
    /// The workflow's inputs.
    pub inputs: Option<Map<String, Value>>,
    /// A run's id, or the start of one. Left out, it is the newest run that has not ended.
    pub run_id: Option<String>,
    /// A stage's id or name. For send, pause and resume it may be a glob over names.
    pub stage_id: Option<String>,
    /// For pause, interrupt and quit: every run that has not ended.
    pub all: Option<bool>,
    /// For status and stages: only those with this status, `awaiting_input`, or `all`.
    pub status_filter: Option<String>,
    /// `text` gives status and stages as short tables. The default is `json`.
    pub format: Option<Format>,
    /// The most runs, stages or transcript entries to give.
    pub limit: Option<usize>,
    /// For transcript: give this many of the last entries.
    pub tail: Option<usize>,
    /// For transcript: give the output of tools too.
    pub include_tool_output: Option<bool>,
    /// A message for a stage.
    pub text: Option<String>,
    /// The answer to a question.
    pub response: Option<Value>,
    /// A message for the stages that resume releases.
    pub message: Option<String>,
    /// For send. auto: answer an open question, resume a paused stage, or steer a running one.
    /// steer: after the tool calls under way. followUp, prompt: after the turn.
    pub delivery: Option<DeliveryFlag>,
    /// For send: answer this question and no other.
    pub prompt_id: Option<String>,
    /// For reload: why. It is echoed.
    pub reason: Option<String>,
    /// For wait: 30 if left out, and at most 600.
    pub timeout_seconds: Option<f64>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Run,
    Wait,
    List,
    Get,
    Inputs,
    Models,
    Status,
    Stages,
    Stage,
    Transcript,
    Send,
    Pause,
    Interrupt,
    Quit,
    Resume,
    Reload,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    Text,
    Json,
}

/// The schema of [`Parameters`], without the references, unions and nulls that some providers refuse.
pub(super) fn schema() -> Map<String, Value> {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let full = generator.into_root_schema_for::<Parameters>().to_value();
    let properties = full["properties"].as_object().into_iter().flatten();
    let properties: Map<_, _> = properties.map(|(name, property)| (name.clone(), plain(property))).collect();
    rmcp::object!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn plain(property: &Value) -> Value {
    let described =
        property["anyOf"][0]["oneOf"].as_array().into_iter().flatten().map(|choice| &choice["const"]);
    let listed = property["enum"].as_array().into_iter().flatten();
    let choices: Vec<_> = described.chain(listed).filter(|choice| choice.is_string()).collect();
    let kind = property["type"][0].as_str().unwrap_or("string");
    let mut plain = serde_json::json!({"type": kind, "description": property["description"]});
    if !choices.is_empty() {
        plain["enum"] = serde_json::json!(choices);
    }
    plain
}
