//! What a stage is doing right now. None of it is saved.

use callboard_engine::conversation::Entry;
use callboard_engine::text::summarize;
use serde::{Deserialize, Serialize};

const NAME_CHARACTERS: usize = 100;

/// Something that a stage does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Activity {
    /// A turn begins. Only the stage's handle is told.
    #[serde(rename = "agent_start")]
    Started,
    /// A rate limit or a back-off holds its request.
    Waiting,
    /// A request goes out. Any text since the last reply is void.
    Asking,
    /// A piece of the reply arrives.
    Text {
        /// The piece.
        text: String,
    },
    /// The reply is whole.
    Replied,
    /// The reply calls a tool.
    #[non_exhaustive]
    ToolCalled {
        /// The tool.
        name: String,
    },
    /// A tool has answered.
    #[non_exhaustive]
    ToolEnded {
        /// The tool.
        name: String,
        /// Whether it failed.
        is_error: bool,
    },
    /// The turn is over. Only the stage's handle is told.
    #[serde(rename = "agent_end")]
    Ended,
}

/// What a watcher sees of a new entry.
pub fn activity_of_entry(entry: &Entry) -> Vec<Activity> {
    let name = |name: &str| summarize(name, NAME_CHARACTERS);
    match entry {
        Entry::Assistant(reply) => {
            let calls = reply.tool_calls.iter().map(|call| Activity::ToolCalled { name: name(&call.name) });
            [Activity::Replied].into_iter().chain(calls).collect()
        }
        Entry::ToolResult(result) => {
            vec![Activity::ToolEnded { name: name(&result.name), is_error: result.is_error }]
        }
        _ => Vec::new(),
    }
}
