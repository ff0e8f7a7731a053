//! What a model may call.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::message::Part;
use futures::future::BoxFuture;

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// What it does and when to use it.
    pub description: Arc<str>,
    /// The JSON Schema of its arguments. Providers require an object at the root.
    pub parameters: Arc<serde_json::Value>,
}

/// One call of a tool.
#[derive(Clone, Debug)]
pub struct ToolInput {
    /// The id that the model gave the call.
    pub call_id: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// The folder at which relative paths start.
    pub cwd: PathBuf,
}

/// What a tool answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolOutput {
    /// What the model is told.
    pub content: Vec<Part>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Whether this is the stage's answer, so that the model is not asked again.
    pub ends_turn: bool,
}

impl ToolSpec {
    /// A tool whose arguments fit the JSON Schema `parameters`.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<Arc<str>>,
        parameters: serde_json::Value,
    ) -> Self {
        Self { name: name.into(), description: description.into(), parameters: parameters.into() }
    }
}

impl ToolOutput {
    /// A successful call.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: Part::only_text(text), ..Self::default() }
    }

    /// A failed call. The model reads the text and carries on.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// A tool that a model may call.
pub trait AgentTool: Send + Sync {
    /// How it is offered to the model.
    fn spec(&self) -> &ToolSpec;

    /// Whether a call can have effects. Such a call is not repeated after a crash.
    fn changes_things(&self) -> bool;

    /// Runs one call. Dropping the future cancels it and ends its processes.
    fn call(&self, input: ToolInput) -> BoxFuture<'_, ToolOutput>;
}
