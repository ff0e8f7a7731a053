//! What a person or a program can tell a run, and what it answers.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::launch::RunOptions;
use crate::{NodeId, Result};

/// An order for a run. A `stage` is an id, a name or a glob over names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Command {
    /// Hold these stages, or the whole run. The owner stays.
    Pause { stage: Option<String> },
    /// Release them, with a message for each.
    Resume { stage: Option<String>, message: Option<String> },
    /// Hold the run and let its owner go.
    Quit,
    /// End the run for good.
    Cancel,
    /// Answer or steer.
    Send { stage: String, text: String, delivery: Delivery },
    /// Answer the question with this id and no other, even if its stage has asked another since.
    #[strum(serialize = "send")]
    Answer { prompt: String, text: String },
    /// Carry on with these options.
    Configure(Box<RunOptions>),
}

/// How a message should reach a stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Delivery {
    /// Whatever fits: answer an open question, resume a paused stage, steer a running one.
    #[default]
    Auto,
    /// Only as the answer to an open question.
    Answer,
    /// As a turn of its own.
    Prompt,
    /// After the tool calls under way.
    Steer,
    /// After the turn.
    FollowUp,
    /// With the release of a paused stage.
    Resume,
    /// As `Auto`, but never as an answer.
    Message,
}

/// A command with its sender, as it travels through the inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    /// Random, so that a command which arrives twice is carried out once.
    pub id: u128,
    pub command: Command,
    /// The user who sent it.
    pub by: String,
    /// What they used, such as `cli` or `mcp`.
    pub via: String,
}

/// What a command did to each node that it named.
pub type Verdict = Result<Vec<Receipt>>;

/// What a command did to one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub node: NodeId,
    pub handling: Handling,
}

/// What became of a message or an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Handling {
    Answered,
    Steered,
    FollowedUp,
    Paused,
    Resumed,
    /// Saved for a stage that is paused or has not started.
    Held,
    /// The stage is complete, so the message is for a chat with it, which is no part of the run.
    Chat,
    /// Nothing was done, for this reason.
    Noop(String),
}

/// A command as the journal keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandRecord {
    pub id: u128,
    /// The command's name.
    pub action: String,
    pub by: String,
    pub via: String,
    pub verdict: Verdict,
}

/// What `selector` means inside the child run with the id `child`, or else that run itself.
pub fn selector_in(child: &str, selector: Option<&str>) -> String {
    selector.map_or_else(|| child.to_owned(), |selector| format!("{child}:{selector}"))
}

impl Command {
    /// The same order for the child run with the id `child`, unless only a root run can take it.
    pub fn within(self, child: &str) -> Option<Self> {
        let inside = |stage: Option<String>| selector_in(child, stage.as_deref());
        Some(match self {
            Self::Pause { stage } => Self::Pause { stage: Some(inside(stage)) },
            Self::Resume { stage, message } => Self::Resume { stage: Some(inside(stage)), message },
            Self::Send { stage, text, delivery } => Self::Send { stage: inside(Some(stage)), text, delivery },
            Self::Answer { .. } => self,
            Self::Quit | Self::Cancel | Self::Configure(_) => return None,
        })
    }

    /// Its name, as [`CommandRecord::action`] stores it.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}
