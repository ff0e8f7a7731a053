//! What a model and its tools say to each other. These types are journalled: see `codec`.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// One message of a conversation. There will be no other kinds, so a provider can match them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// From the workflow or a person.
    User(Vec<Part>),
    /// From the model.
    Assistant(Reply),
    /// From a tool that the model called.
    Tool(ToolResult),
}

/// A piece of a user's message or a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// A picture.
    Image {
        /// Such as `image/png`.
        mime_type: String,
        /// Its bytes, in base64.
        data: String,
    },
}

/// One whole reply of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// What it said.
    pub text: String,
    /// What it thought first, if the provider shows that.
    pub thinking: String,
    /// The tools that it wants run.
    pub tool_calls: Vec<ToolCall>,
    /// The reply in its provider's own JSON, when it holds signed thinking that the provider wants back
    /// unchanged and in order.
    pub signed: Option<String>,
    /// Whether the model was stopped by its limit on output tokens.
    pub hit_output_limit: bool,
    /// The model that replied, as `provider/id`.
    pub model: String,
    /// What the reply cost.
    pub usage: Usage,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Ties the result to the call.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

/// What a tool answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The [`ToolCall::id`] that this answers.
    pub call_id: String,
    /// The tool.
    pub name: String,
    /// What the model is told.
    pub content: Vec<Part>,
    /// Whether the call failed.
    pub is_error: bool,
    /// Whether this result is the stage's answer, so that the model is not asked again.
    pub ends_turn: bool,
}

/// Tokens and money spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens sent, cached ones included.
    pub input_tokens: u64,
    /// The part of the input that was read from the provider's cache.
    pub cached_input_tokens: u64,
    /// All tokens received, thinking included.
    pub output_tokens: u64,
    /// The cost in billionths of a US dollar, if the model has a price.
    pub nano_usd: Option<u64>,
}

impl Reply {
    /// A reply that says `text` and calls no tool. Set any other field afterwards.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds calls of tools.
    #[must_use]
    pub fn calling(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.tool_calls.extend(calls);
        self
    }
}

impl ToolCall {
    /// A call of the tool `name`, whose `arguments` are the text of a JSON object.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

impl ToolResult {
    /// What a call that succeeded answered.
    pub fn new(call_id: impl Into<String>, name: impl Into<String>, content: Vec<Part>) -> Self {
        Self { call_id: call_id.into(), name: name.into(), content, ..Self::default() }
    }
}

impl Usage {
    /// This many tokens, with none cached and no cost.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Sets the part of the input that was read from the provider's cache.
    #[must_use]
    pub fn cached(self, cached_input_tokens: u64) -> Self {
        Self { cached_input_tokens, ..self }
    }

    /// Sets the cost, in billionths of a US dollar.
    #[must_use]
    pub fn costing(self, nano_usd: Option<u64>) -> Self {
        Self { nano_usd, ..self }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(other.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.nano_usd = self.nano_usd.into_iter().chain(other.nano_usd).reduce(u64::saturating_add);
    }
}

impl Part {
    /// A message of just this text.
    pub fn only_text(text: impl Into<String>) -> Vec<Self> {
        vec![Self::Text(text.into())]
    }

    /// Its text, or else a mark that stands for it. A provider sends this for a kind that it cannot take.
    pub fn as_text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Image { .. } => "[image]",
        }
    }

    /// The text of a message, with a mark where each picture stands.
    pub fn text_of(parts: &[Self]) -> String {
        parts.iter().map(Self::as_text).collect::<Vec<_>>().join("\n")
    }
}

/// Its text, or a picture's base64.
pub fn payload(part: &Part) -> &str {
    let (Part::Text(data) | Part::Image { data, .. }) = part;
    data
}
