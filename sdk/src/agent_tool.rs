//! What a model may call.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::mask::{Mask, Maskable};
use callboard_engine::message::{Part, ToolResult};
use callboard_workspace::{Policy, ToolEffect};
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

impl Maskable for ToolSpec {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        // Stages share their tools' schemas, so one is copied only if it has to change.
        let has_secret = mask.is_in_value(&self.parameters);
        self.description.mask_with(mask) | (has_secret && self.parameters.mask_with(mask))
    }
}

/// One call of a tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolInput {
    /// The id that the model gave the call.
    pub call_id: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// The folder at which relative paths start.
    pub cwd: PathBuf,
    policy: Option<Arc<Policy>>,
}

/// What a tool answers.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// What the model is told.
    pub content: Vec<Part>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Whether this is the stage's answer, so that the model is not asked again.
    pub ends_turn: bool,
    effects: Vec<ToolEffect>,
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

impl ToolInput {
    /// A call with these `arguments`, which are the text of a JSON object.
    pub fn new(call_id: impl Into<String>, arguments: impl Into<String>, cwd: impl Into<PathBuf>) -> Self {
        Self { call_id: call_id.into(), arguments: arguments.into(), cwd: cwd.into(), policy: None }
    }
}

/// The sandbox of a call, which only the built-in tools obey. As a trait, it stays out of the API that authors see.
pub trait SandboxedInput {
    /// This call, within `policy`.
    #[must_use]
    fn confined(self, policy: Option<Arc<Policy>>) -> Self;

    /// What confines it, unless its mode is `off`.
    fn policy(&self) -> Option<Arc<Policy>>;
}

impl SandboxedInput for ToolInput {
    fn confined(self, policy: Option<Arc<Policy>>) -> Self {
        Self { policy, ..self }
    }

    fn policy(&self) -> Option<Arc<Policy>> {
        self.policy.clone()
    }
}

impl ToolOutput {
    /// A successful call that answers with text and pictures.
    pub fn new(content: Vec<Part>) -> Self {
        Self { content, ..Self::default() }
    }

    /// A successful call that answers with text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Part::only_text(text))
    }

    /// A failed call. The model reads the text and carries on.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }

    /// With `true`, makes this the stage's answer, so that the model is not asked again.
    #[must_use]
    pub fn ending_turn(self, ends_turn: bool) -> Self {
        Self { ends_turn, ..self }
    }
}

/// What a stage saves of a tool's answer. As a trait, it stays out of the API that authors see.
pub trait Recorded {
    /// This as the answer to a call of the tool `name`.
    fn into_result(self, call_id: String, name: String) -> ToolResult;

    /// What a built-in tool did, and was refused.
    fn effects_mut(&mut self) -> &mut Vec<ToolEffect>;
}

impl Recorded for ToolOutput {
    fn into_result(self, call_id: String, name: String) -> ToolResult {
        let mut result = ToolResult::new(call_id, name, self.content);
        (result.is_error, result.ends_turn) = (self.is_error, self.ends_turn);
        result
    }

    fn effects_mut(&mut self) -> &mut Vec<ToolEffect> {
        &mut self.effects
    }
}

/// A tool that a model may call.
pub trait AgentTool: Send + Sync {
    /// How it is offered to the model.
    fn spec(&self) -> &ToolSpec;

    /// Whether a call can have effects. Such a call is not repeated after a crash.
    fn changes_things(&self) -> bool;

    /// Whether calls that change things may run beside one another, when one reply makes several.
    fn may_overlap(&self) -> bool {
        false
    }

    /// Runs one call. Dropping the future cancels it and ends its processes.
    fn call(&self, input: ToolInput) -> BoxFuture<'_, ToolOutput>;
}

/// Which tools the option `no_tools` takes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoTools {
    /// Every tool.
    All,
    /// The built-in ones, leaving custom and MCP tools.
    Builtin,
}
