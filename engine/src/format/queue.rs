//! Messages that wait for a stage. [`crate::mailbox`] says when each is delivered.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::message::Part;

/// A message for a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedMessage {
    pub queue: Queue,
    pub content: Vec<Part>,
    /// Whether the workflow's own code sent it, as it will again when it is replayed.
    pub from_author: bool,
}

/// How urgent a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum Queue {
    /// Enters after the tool calls under way.
    Steer,
    /// Enters after the turn.
    FollowUp,
    /// Came with a resume, and restarts the turn in place of the nudge.
    Resume,
}

/// A point in a turn at which a stage saves its conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
    /// It has just added its prompt.
    Opening,
    /// Tool calls are still unanswered.
    AmongTools,
    /// It is about to ask the model.
    BeforeRequest,
    /// It has an answer.
    Answered { structured: bool },
}
