//! What became of a message to a stage.

use callboard_engine::RunStatus;
use callboard_engine::command::Handling;
use serde::Serialize;
use serde_with::skip_serializing_none;

/// What became of a message at one stage.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sent {
    /// The run, root or child, that the stage belongs to.
    pub run_id: String,
    /// The stage.
    pub stage_id: String,
    /// Its name.
    pub stage_name: String,
    /// Where the root run stands now.
    pub workflow_status: RunStatus,
    /// Whether a process or a queue has the run.
    pub attended: bool,
    /// `ok`, or `noop` if nothing was done.
    pub status: &'static str,
    /// What really happened: `answer`, `prompt`, `steer`, `followUp`, `resume`, `held` or `none`.
    pub delivery: &'static str,
    /// Why nothing was done, or what is left to do.
    pub message: Option<String>,
    /// What a completed stage replied.
    pub reply: Option<String>,
}

/// What really happened to a message, as [`Sent::delivery`] names it.
pub(crate) fn delivery_of(handling: &Handling) -> &'static str {
    match handling {
        Handling::Answered => "answer",
        Handling::Steered => "steer",
        Handling::FollowedUp => "followUp",
        Handling::Resumed => "resume",
        Handling::Held | Handling::Paused => "held",
        Handling::Chat => "prompt",
        Handling::Noop(_) => "none",
    }
}
