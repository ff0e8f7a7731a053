//! What a workflow takes, and what is wrong with those that did not load.

use callboard_client::Client;
use callboard_engine::Result;
use callboard_engine::schema::Field;
use callboard_sdk::{Diagnostic, Workflow};
use serde::Serialize;
use serde_json::{Value, json};

/// What a fresh look at the definitions found.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reloaded {
    outcome: &'static str,
    pub workflow_count: usize,
    pub diagnostics: Vec<Diagnostic>,
}

impl Reloaded {
    pub async fn of(client: &Client) -> Self {
        let listing = client.workflows().await;
        Self { outcome: "applied", workflow_count: listing.workflows.len(), diagnostics: listing.diagnostics }
    }
}

/// A workflow with its inputs and outputs, as JSON.
pub(crate) fn definition(workflow: &Workflow) -> Result<Value> {
    let (name, description) = (workflow.name(), workflow.description());
    let (inputs, outputs) = (workflow.inputs()?, workflow.outputs()?);
    Ok(json!({"name": name, "description": description, "inputs": inputs, "outputs": outputs}))
}

/// The values that a field takes.
pub(crate) fn field_kind(field: &Field) -> String {
    match (field.schema.get("minimum"), field.schema.get("maximum")) {
        _ if !field.choices.is_empty() => field.choices.join(" | "),
        (Some(least), Some(most)) => format!("{} from {least} to {most}", field.kind),
        (Some(least), None) => format!("{} from {least}", field.kind),
        (None, Some(most)) => format!("{} up to {most}", field.kind),
        (None, None) => field.kind.into(),
    }
}

/// What is wrong, and where, unless the message says so itself.
pub(crate) fn explain(diagnostic: &Diagnostic) -> String {
    let file = diagnostic.file.as_ref().map(|file| file.display().to_string());
    match file.filter(|file| !diagnostic.message.contains(file)) {
        Some(file) => format!("{file}: {}", diagnostic.message),
        None => diagnostic.message.clone(),
    }
}
