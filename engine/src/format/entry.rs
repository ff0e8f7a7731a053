//! What the stream of a stage's conversation holds.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::message::{Message, Part, Reply, ToolResult, Usage};
use crate::message::payload;
use crate::{Digest, NodeId};

/// One saved item of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    User {
        content: Vec<Part>,
        source: MessageSource,
    },
    Assistant(Reply),
    /// A tool with side effects is about to run. If no result follows, a reloaded stage does not run it again.
    ToolStarted {
        call_id: String,
    },
    ToolResult(ToolResult),
    /// A message copied from the conversation that this one was forked from.
    Inherited(Message),
    /// From here on the model sees these messages in place of all before. `model` summarised those.
    Replaced {
        messages: Vec<Message>,
        model: String,
        usage: Usage,
    },
    /// The stage's work is lost, so its turn begins again from these messages.
    StartedOver(Vec<Message>),
    /// Another agent has taken up the conversation, and `token` reopens its session.
    SessionOpened {
        model: String,
        token: Option<String>,
    },
    /// The reply that follows was cut off by a budget, short of what its model could have written.
    CutByBudget,
    /// This turn has been superseded, so it and all after it are left out. See [`crate::conversation::without_rewound`].
    Rewound(NodeId),
}

/// Where a user message came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[strum(serialize_all = "camelCase")]
pub enum MessageSource {
    /// The prompt of this node, a stage or one of its further turns.
    Prompt(NodeId, Digest),
    Steer,
    FollowUp,
    Nudge,
    /// Says that the answer did not meet the schema, or that the model is repeating itself.
    Correction,
    /// Said to a stage after it had completed.
    Chat,
    /// Asks the model to go on after a reply that was empty or cut off.
    Continuation,
}

/// Entries that were saved together, as one frame of the stage's stream holds them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryPage {
    /// Milliseconds since 1970.
    pub at: u64,
    pub entries: Vec<Entry>,
}

/// Roughly the bytes in a message.
pub fn weight(content: &[Part]) -> usize {
    content.iter().map(|part| payload(part).len()).sum()
}

impl Entry {
    /// The model that was paid for it, and how much.
    pub fn spending(&self) -> Option<(&str, Usage)> {
        match self {
            Self::Assistant(Reply { model, usage, .. }) | Self::Replaced { model, usage, .. } => {
                Some((model, *usage))
            }
            _ => None,
        }
    }

    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        let of_reply = |reply: &Reply| {
            let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
            [&reply.text, &reply.thinking]
                .into_iter()
                .chain(&reply.signed)
                .chain(arguments)
                .map(String::len)
                .sum::<usize>()
        };
        let of_message = |message: &Message| match message {
            Message::User(content) | Message::Tool(ToolResult { content, .. }) => weight(content),
            Message::Assistant(reply) => of_reply(reply),
        };
        match self {
            Self::User { content, .. } | Self::ToolResult(ToolResult { content, .. }) => weight(content),
            Self::Assistant(reply) => of_reply(reply),
            Self::ToolStarted { call_id } => call_id.len(),
            Self::Rewound(_) | Self::CutByBudget => 0,
            Self::Inherited(message) => of_message(message),
            Self::SessionOpened { token, .. } => token.as_ref().map_or(0, String::len),
            Self::Replaced { messages, .. } | Self::StartedOver(messages) => {
                messages.iter().map(of_message).sum()
            }
        }
    }
}
