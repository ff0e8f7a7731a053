//! Whether a model or an agent tool could be used here, without running anything.

use callboard_agent::{ModelChoice, ToolChoice};
use callboard_engine::{Error, Result};

use super::{Client, ClientBuilder};
use crate::Workflow;

impl Client {
    /// Fails if a stage could not use this model. The provider is not asked.
    #[doc(hidden)]
    pub fn check_model(&self, model: &str) -> Result<()> {
        self.0.services.agent.candidates(&ModelChoice::default(), Some(model)).map(drop)
    }

    /// Fails if a stage that names this agent tool would go without it.
    #[doc(hidden)]
    pub async fn check_tool(&self, tool: &str) -> Result<()> {
        let choice = ToolChoice { tools: Some(vec![tool.into()]), ..ToolChoice::default() };
        let (_, missing) = self.0.services.agent.toolbox(&choice, Vec::new()).await;
        if missing.is_empty() { Ok(()) } else { Err(Error::usage("TOOL_UNAVAILABLE", missing.join("; "))) }
    }
}

impl ClientBuilder {
    /// The workflows added so far that are part of this program, which is what files may import.
    #[doc(hidden)]
    pub fn compiled_in(&self) -> Vec<Workflow> {
        self.catalog.compiled_in()
    }
}
