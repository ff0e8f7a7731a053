//! One call of the `workflow` tool, and its answer.

use callboard_client::Client;
use callboard_engine::{Code, Error, Raise, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::parameters::{Format, Parameters};
use crate::control::targets;
use crate::output::Text;
use crate::report;

pub(super) struct McpCall<'a> {
    pub client: &'a Client,
    pub given: &'a Parameters,
}

impl McpCall<'_> {
    pub fn workflow(&self) -> Result<&str> {
        self.given.workflow.as_deref().ok_or_else(|| missing("workflow", "list"))
    }

    pub fn stage(&self) -> Result<&str> {
        self.given.stage_id.as_deref().ok_or_else(|| missing("stageId", "stages"))
    }

    pub async fn run(&self) -> Result<String> {
        targets::run_or_newest(self.client, self.given.run_id.as_deref()).await
    }
}

/// The result of a call.
pub(super) struct McpAnswer {
    /// Always an object.
    pub value: Value,
    /// What the caller is shown in place of the JSON, if it asked for text.
    pub text: Option<String>,
    pub failed: bool,
}

impl McpAnswer {
    pub fn of(value: impl Serialize) -> Result<Self> {
        Ok(Self { value: serde_json::to_value(value)?, text: None, failed: false })
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.value[key] = json!(value);
        self
    }

    pub fn or_text(self, format: Option<Format>, text: impl FnOnce() -> Text) -> Self {
        Self { text: (format == Some(Format::Text)).then(|| text().render(false)), ..self }
    }

    /// A run that a command has taken effect on.
    pub fn controlled(self) -> Self {
        let text = |key: &str| self.value[key].as_str().unwrap_or_default();
        let message = format!("run {} is {}", text("runId"), text("status"));
        self.with("message", message)
    }

    pub fn failure(error: &Error) -> Self {
        let value = json!({"status": "failed", "code": error.code, "error": report::error_json(error)});
        Self { value, text: None, failed: true }
    }
}

fn missing(parameter: &str, finder: &str) -> Error {
    Error::new(Code::InvalidUsage, format!("this action needs `{parameter}`"))
        .with_help(format!("the action `{finder}` shows the choices"))
}
