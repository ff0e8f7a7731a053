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
pub fn activity_of_call(activity: callboard_agent::Activity) -> Option<Activity> {
    match activity {
        callboard_agent::Activity::Text(text) => Some(Activity::Text { text }),
        callboard_agent::Activity::Waiting => Some(Activity::Waiting),
        callboard_agent::Activity::Asking => Some(Activity::Asking),
        callboard_agent::Activity::Wasted(_)
        | callboard_agent::Activity::Shortened
        | callboard_agent::Activity::Unverified
        | callboard_agent::Activity::Acted(_) => None,
    }
}
