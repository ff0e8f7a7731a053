//! Which models and agent tools could be used here. Nothing is run to find out.

use std::sync::Arc;

use callboard_agent::ToolChoice;
use callboard_engine::event::RunOptions;
use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::runtime::{Candidate, ModelChoice};
use callboard_sdk::{AgentTool, ModelInfo};

use crate::client::Client;

impl Client {
    /// The models that are known by name, of the providers that are set up.
    pub fn models(&self) -> Vec<ModelInfo> {
        self.agent().models()
    }

    /// The models that a stage with this `choice` would try, in a run with these `options`.
    pub(crate) fn candidates(&self, choice: &ModelChoice, options: &RunOptions) -> Result<Vec<Candidate>> {
        self.agent().candidates(choice, options.model.as_deref().or(self.settings().model.as_deref()))
    }

    /// Fails if a stage that names these `tools`, and has the `custom` ones, would go without any.
    pub(crate) async fn check_tools(
        &self,
        tools: Vec<String>,
        custom: Vec<Arc<dyn AgentTool>>,
    ) -> Result<()> {
        let choice = ToolChoice { tools: Some(tools), ..ToolChoice::default() };
        let (_, missing) = self.agent().toolbox(&choice, custom).await;
        if missing.is_empty() { Ok(()) } else { Err(Error::new(Code::ToolUnavailable, missing.join("; "))) }
    }
}

/// The id of the model for runs that name none, or why there is none.
pub fn default_model(client: &Client) -> Result<String> {
    let mut candidates = client.candidates(&ModelChoice::default(), &RunOptions::default())?;
    Ok(candidates.pop().map(|candidate| candidate.id).unwrap_or_default())
}

/// Fails if a stage could not use this model. The provider is not asked.
pub fn check_model(client: &Client, model: &str) -> Result<()> {
    client.agent().candidates(&ModelChoice::default(), Some(model)).map(drop)
}

/// Fails if a stage that names this agent tool would go without it.
pub async fn check_tool(client: &Client, tool: &str) -> Result<()> {
    client.check_tools(vec![tool.into()], Vec::new()).await
}
