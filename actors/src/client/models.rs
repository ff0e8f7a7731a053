//! The models that a client's runs can use.

use callboard_agent::{ModelChoice, ModelInfo};
use callboard_engine::Result;

use super::Client;

impl Client {
    /// The models that are known by name, of the providers that are set up.
    pub fn models(&self) -> Vec<ModelInfo> {
        self.0.services.agent.models()
    }

    /// The id of the model for runs that name none, or why there is none.
    #[doc(hidden)]
    pub fn default_model(&self) -> Result<String> {
        let named = self.settings().model.as_deref();
        let mut candidates = self.0.services.agent.candidates(&ModelChoice::default(), named)?;
        Ok(candidates.pop().map(|candidate| candidate.id).unwrap_or_default())
    }
}
