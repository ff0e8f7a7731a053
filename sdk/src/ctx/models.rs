//! The models that a run can use.

use serde::Serialize;

use super::Ctx;
use crate::model::{ModelChoice, ModelInfo};

/// The models that a run can use, as [`Ctx::models`] gives them.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Models {
    /// The known models of the providers that are set up.
    pub available: Vec<ModelInfo>,
    /// The model of stages that name none, as `provider/id`.
    pub current_model: Option<String>,
    /// That model's provider.
    pub preferred_provider: Option<String>,
}

impl Ctx {
    /// The models that this process can use. They are not saved, so a resume may see others.
    pub fn models(&self) -> Models {
        let candidates = self.scope().candidates(&ModelChoice::default(), self.scope().default_model());
        let current_model = candidates.ok().and_then(|mut all| all.pop()).map(|candidate| candidate.id);
        let preferred_provider =
            current_model.as_ref().and_then(|id| id.split('/').next()).map(str::to_owned);
        Models { available: self.scope().models(), current_model, preferred_provider }
    }
}
