//! What watchers see of a run's stages.

use callboard_sdk::Activity;
use serde::{Deserialize, Serialize};

/// Something that one of a run's stages does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StageActivity {
    /// The stage.
    pub stage_id: String,
    /// What it does.
    #[serde(flatten)]
    pub activity: Activity,
}

/// What watchers see of a call to a model.
pub fn activity_of_call(activity: callboard_agent::ModelActivity) -> Option<Activity> {
    match activity {
        callboard_agent::ModelActivity::Text(text) => Some(Activity::Text { text }),
        callboard_agent::ModelActivity::Waiting => Some(Activity::Waiting),
        callboard_agent::ModelActivity::Asking => Some(Activity::Asking),
        callboard_agent::ModelActivity::Wasted(_)
        | callboard_agent::ModelActivity::Shortened
        | callboard_agent::ModelActivity::Unverified
        | callboard_agent::ModelActivity::Acted(_) => None,
    }
}
