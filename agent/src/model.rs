//! What is asked of a model, and the trait that a provider of your own implements.

use callboard_engine::message::{Message, Reply, Usage};
use callboard_sdk::{Thinking, ToolSpec};
use futures::future::BoxFuture;

use crate::ModelError;

/// A conversation that awaits its next reply.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The name of the stage that asks.
    pub stage: &'a str,
    /// The system prompt, which may be empty.
    pub system: &'a str,
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The tools that the model may call.
    pub tools: &'a [ToolSpec],
    /// A cap on the reply's tokens.
    pub max_tokens: Option<u32>,
    /// The most input tokens that the budgets leave for checking whether the server reads it whole.
    pub(crate) spare_tokens: u64,
}

/// Makes requests. Providers only read them, so as a trait this stays out of the public API.
pub trait BuildRequest<'a> {
    /// A request with no tools and no cap.
    fn new(stage: &'a str, system: &'a str, messages: &'a [Message]) -> Self;

    /// The same, with `tools` for the model to call.
    fn offering(self, tools: &'a [ToolSpec]) -> Self;

    /// The same, with a cap on the reply's tokens.
    fn capped_at(self, max_tokens: Option<u32>) -> Self;

    /// The same, with a limit on the input tokens of any check of it.
    fn with_spare_tokens(self, spare_tokens: u64) -> Self;
}

impl<'a> BuildRequest<'a> for Request<'a> {
    fn new(stage: &'a str, system: &'a str, messages: &'a [Message]) -> Self {
        Self { stage, system, messages, tools: &[], max_tokens: None, spare_tokens: u64::MAX }
    }

    fn offering(self, tools: &'a [ToolSpec]) -> Self {
        Self { tools, ..self }
    }

    fn capped_at(self, max_tokens: Option<u32>) -> Self {
        Self { max_tokens, ..self }
    }

    fn with_spare_tokens(self, spare_tokens: u64) -> Self {
        Self { spare_tokens, ..self }
    }
}

/// What a call to a model is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModelActivity {
    /// A piece of the reply arrived.
    Text(String),
    /// The call is held by a rate limit or a back-off.
    Waiting,
    /// A request is going out. Any text streamed before this is void.
    Asking,
    /// A request took this much and gave no reply: it failed, or the call is being dropped.
    Wasted(Usage),
    /// The reply is to a request in which earlier messages were cut to fit.
    Shortened,
    /// The reply is to a long request, and nothing shows whether the server read all of it.
    Unverified,
    /// Another agent has done these things with its own tools.
    Acted(Vec<callboard_workspace::ToolEffect>),
}

pub(crate) type ActivityCallback<'a> = &'a (dyn Fn(ModelActivity) + Send + Sync);

/// One request to one model.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ModelCall<'a> {
    /// The model's id, without its provider.
    pub model: &'a str,
    /// How hard it should think.
    pub thinking: Option<Thinking>,
    /// The conversation.
    pub request: Request<'a>,
    pub(crate) watch: ActivityCallback<'a>,
}

impl ModelCall<'_> {
    /// Shows a piece of the reply to whoever watches the stage.
    pub fn stream(&self, text: &str) {
        if !text.is_empty() {
            (self.watch)(ModelActivity::Text(text.to_owned()));
        }
    }
}

/// A provider of models. Rate limits, retries and prices are applied around it.
pub trait Model: Send + Sync {
    /// Makes one attempt at one whole reply. Dropping the future cancels it.
    fn reply<'a>(&'a self, call: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>>;
}

/// The levels that can be asked of `model`. One that its provider lacks becomes the nearest that it has.
pub(crate) fn thinking_levels(model: &str) -> &'static [Thinking] {
    // The GPT-4 family refuses any word of reasoning.
    if model.starts_with("gpt-4") { &[Thinking::Off] } else { &Thinking::ALL }
}

/// The provider and the model of an id. `dry-run` is both.
pub(crate) fn split(id: &str) -> (&str, &str) {
    id.split_once('/').unwrap_or((id, id))
}
