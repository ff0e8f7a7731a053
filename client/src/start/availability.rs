//! Which models and agent tools could be used here. Nothing is run to find out.

use callboard_agent::ToolChoice;
use callboard_engine::event::RunOptions;
use callboard_engine::{Code, Error, Result};
use callboard_sdk::ModelInfo;
use callboard_sdk::runtime::{Candidate, ModelChoice};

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
    let choice = ToolChoice { tools: Some(vec![tool.into()]), ..ToolChoice::default() };
    let (_, missing) = client.agent().toolbox(&choice, Vec::new()).await;
    if missing.is_empty() { Ok(()) } else { Err(Error::new(Code::ToolUnavailable, missing.join("; "))) }
}
