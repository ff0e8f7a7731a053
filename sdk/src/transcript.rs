//! A conversation as people read it, and as its JSON Lines export holds it.

use callboard_engine::Result;
use callboard_engine::conversation::{Entry, EntryPage};
use callboard_engine::message::{Message, Part, Reply, ToolCall, ToolResult};
use serde::{Deserialize, Serialize};

/// One message of a stage's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TranscriptEntry {
    /// Who spoke.
    pub role: Role,
    /// What they said.
    pub text: String,
    /// When, in milliseconds since 1970.
    pub timestamp: u64,
    /// Where it came from: `prompt`, `steer`, `followUp`, `nudge`, `correction`, `continuation`, `chat`
    /// or `inherited`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The model that replied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The tools that the model called.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<TranscriptCall>,
    /// The tool that answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    /// The call that it answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// Whether the tool failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

/// Who speaks in a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// The workflow or a person.
    User,
    /// The model.
    Assistant,
    /// A tool that the model called.
    Tool,
}

/// A model's call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TranscriptCall {
    /// Ties the result to the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments, as the model wrote them.
    pub arguments: String,
}

impl TranscriptEntry {
    /// How `entry` reads, unless it is only bookkeeping.
    pub(crate) fn of(entry: &Entry, timestamp: u64) -> Option<Self> {
        let (shown, source) = match entry {
            Entry::User { content, source } => (Self::said(Role::User, content), Some(source.into())),
            Entry::Assistant(reply) => (Self::of_reply(reply), None),
            Entry::ToolResult(result) => (Self::of_result(result), None),
            Entry::Inherited(Message::User(content)) => (Self::said(Role::User, content), Some("inherited")),
            Entry::Inherited(Message::Assistant(reply)) => (Self::of_reply(reply), Some("inherited")),
            Entry::Inherited(Message::Tool(result)) => (Self::of_result(result), Some("inherited")),
            Entry::ToolStarted { .. }
            | Entry::Replaced { .. }
            | Entry::StartedOver(_)
            | Entry::Rewound(_)
            | Entry::CutByBudget
            | Entry::SessionOpened { .. } => return None,
        };
        Some(Self { timestamp, source: source.map(str::to_owned), ..shown })
    }

    fn said(role: Role, content: &[Part]) -> Self {
        let (text, tool_calls) = (Part::text_of(content), Vec::new());
        Self {
            role,
            text,
            timestamp: 0,
            source: None,
            model: None,
            tool_calls,
            tool_name: None,
            tool_call_id: None,
            is_error: false,
        }
    }

    fn of_reply(reply: &Reply) -> Self {
        let call = |ToolCall { id, name, arguments, .. }| TranscriptCall { id, name, arguments };
        let tool_calls = reply.tool_calls.iter().cloned().map(call).collect();
        Self {
            text: reply.text.clone(),
            model: Some(reply.model.clone()),
            tool_calls,
            ..Self::said(Role::Assistant, &[])
        }
    }

    fn of_result(result: &ToolResult) -> Self {
        let (tool_name, tool_call_id) = (Some(result.name.clone()), Some(result.call_id.clone()));
        Self { tool_name, tool_call_id, is_error: result.is_error, ..Self::said(Role::Tool, &result.content) }
    }

    fn into_message(self) -> Message {
        let call = |TranscriptCall { id, name, arguments }| ToolCall::new(id, name, arguments);
        match self.role {
            Role::User => Message::User(Part::only_text(self.text)),
            Role::Assistant => {
                Message::Assistant(Reply::new(self.text).calling(self.tool_calls.into_iter().map(call)))
            }
            Role::Tool => {
                let (call_id, name) =
                    (self.tool_call_id.unwrap_or_default(), self.tool_name.unwrap_or_default());
                let mut result = ToolResult::new(call_id, name, Part::only_text(self.text));
                result.is_error = self.is_error;
                Message::Tool(result)
            }
        }
    }
}

/// Each entry of `pages`, with its time.
pub fn entries(pages: &[EntryPage]) -> impl Iterator<Item = (&Entry, u64)> {
    pages.iter().flat_map(|page| page.entries.iter().map(|entry| (entry, page.at)))
}

/// Adds the line of `entry` to an export.
pub fn export(entry: &Entry, at: u64, lines: &mut String) {
    if let Some(line) = TranscriptEntry::of(entry, at).and_then(|entry| serde_json::to_string(&entry).ok()) {
        lines.extend([&line, "\n"]);
    }
}

/// The messages of an export.
pub fn import(lines: &str) -> Result<Vec<Message>> {
    let entries = serde_json::Deserializer::from_str(lines).into_iter::<TranscriptEntry>();
    entries.map(|entry| Ok(entry?.into_message())).collect()
}

/// The entries of a conversation that a person would read.
pub fn shown<'a>(entries: impl Iterator<Item = (&'a Entry, u64)>) -> Vec<TranscriptEntry> {
    entries.filter_map(|(entry, at)| TranscriptEntry::of(entry, at)).collect()
}
