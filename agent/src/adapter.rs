//! Other agent runtimes as stages. Such an agent keeps its own conversation and runs its own tools.

use std::path::Path;
use std::sync::Arc;

use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::message::{Message, Part, Reply, ToolCall, Usage};
use callboard_sdk::ToolSpec;
use callboard_sdk::runtime::BYTES_PER_TOKEN;
use callboard_workspace::{Policy, ToolEffect};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::model::ActivityCallback;
use crate::secrets::Secrets;
use crate::transcript::transcript;
use crate::window::{estimate_reply, estimate_tokens};
use crate::{ModelActivity, ModelError, Request};

/// How much of an earlier conversation is retold to an agent that does not remember it.
const LONGEST_RETELLING: usize = 200_000;
const CARRY_ON: &str = "You were interrupted, and may have done part of the work. Check, then carry on.";

/// An agent runtime, which serves the models `name/…`.
pub trait Adapter: Send + Sync {
    /// Starts or reopens one conversation. Dropping the session ends its processes.
    fn open<'a>(&'a self, opening: Opening<'a>)
    -> BoxFuture<'a, Result<Box<dyn AdapterSession>, ModelError>>;
}

/// What an [`Adapter`] is asked to open.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Opening<'a> {
    /// The model's id, without the adapter's name.
    pub agent: &'a str,
    /// The folder to work in.
    pub cwd: &'a Path,
    /// The [`AdapterSession::token`] of the conversation to reopen, if that can be done.
    pub token: Option<&'a str>,
}

/// One conversation with another agent.
pub trait AdapterSession: Send + Sync {
    /// What reopens this conversation in another process. If it is not the token that the session was opened
    /// with, the agent is taken to remember nothing, and its first turn retells the conversation.
    fn token(&self) -> Option<String>;

    /// Runs one whole turn, tools included. Dropping the future interrupts it, and the session goes on.
    fn prompt<'a>(&'a mut self, turn: Turn<'a>) -> BoxFuture<'a, Result<Reply, ModelError>>;

    /// For an agent that queues messages of its own. With this, the session stays open through a pause.
    /// Without it, a pause closes the session and a resume reopens it.
    fn queue_hold(&self) -> Option<Arc<dyn QueueHold>> {
        None
    }
}

/// Keeps an agent from acting on its own queue while its stage is paused. Neither method may block.
pub trait QueueHold: Send + Sync {
    /// Called before the turn is interrupted.
    fn hold(&self);

    /// Called after the resume, before the next turn.
    fn release(&self);
}

/// One prompt to another agent.
#[non_exhaustive]
pub struct Turn<'a> {
    /// What the agent is told.
    pub prompt: Vec<Part>,
    /// The stage's tools, which say what kinds of action the agent may take.
    pub tools: &'a [ToolSpec],
    pub(crate) policy: Option<Arc<Policy>>,
    meter: &'a Meter<'a>,
}

/// What a turn has taken so far. It is reported if the turn ends without a reply.
struct Meter<'a> {
    watch: ActivityCallback<'a>,
    input_tokens: u64,
    used: Mutex<Used>,
}

#[derive(Default, PartialEq, Eq)]
struct Used {
    streamed_bytes: usize,
    nano_usd: Option<u64>,
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        let (used, input_tokens) = (std::mem::take(self.used.get_mut()), self.input_tokens);
        if used != Used::default() {
            let usage = Usage::new(input_tokens, (used.streamed_bytes / BYTES_PER_TOKEN) as u64);
            (self.watch)(ModelActivity::Wasted(usage.costing(used.nano_usd)));
        }
    }
}

impl Turn<'_> {
    /// Shows a piece of the reply to whoever watches the stage.
    pub fn stream(&self, text: &str) {
        self.meter.used.lock().streamed_bytes += text.len();
        (self.meter.watch)(ModelActivity::Text(text.to_owned()));
    }

    pub(crate) fn report(&self, effects: Vec<ToolEffect>) {
        (self.meter.watch)(ModelActivity::Acted(effects));
    }

    /// Adds to the turn's cost, in billionths of a US dollar. That counts even if the turn is interrupted.
    pub fn charge(&self, nano_usd: u64) {
        let total = &mut self.meter.used.lock().nano_usd;
        *total = Some(total.unwrap_or(0).saturating_add(nano_usd));
    }
}

/// A stage's conversation with another agent. It is asked like a model, and told only what is new to it.
pub struct Session {
    id: String,
    inner: Box<dyn AdapterSession>,
    secrets: Arc<Secrets>,
    memory: KnownHistory,
    policy: Option<Arc<Policy>>,
}

#[derive(Clone, Copy)]
enum KnownHistory {
    Nothing,
    /// It was reopened, so it knows all up to its last reply, and perhaps more.
    UpToLastReply,
    Messages(usize),
}

impl Session {
    pub(crate) async fn open(
        adapter: &dyn Adapter,
        id: &str,
        opening: Opening<'_>,
        secrets: Arc<Secrets>,
    ) -> Result<Self, ModelError> {
        let inner = adapter.open(opening).await?;
        let remembers = opening.token.is_some() && inner.token().as_deref() == opening.token;
        let memory = if remembers { KnownHistory::UpToLastReply } else { KnownHistory::Nothing };
        Ok(Self { id: id.to_owned(), inner, secrets, memory, policy: None })
    }

    /// Answers the agent's requests for permission by `policy`, as well as by the tools of each request.
    pub fn confine(&mut self, policy: Option<Arc<Policy>>) {
        self.policy = policy;
    }

    /// Save this before the first turn, and open the session with it after a crash.
    pub fn token(&self) -> Option<String> {
        self.inner.token()
    }

    /// The agent's own way of holding its queue, if it has one.
    pub fn queue_hold(&self) -> Option<Arc<dyn QueueHold>> {
        self.inner.queue_hold()
    }

    /// Says that a reopened session had finished its last turn, so that it is not told to check its work.
    pub fn was_not_interrupted(&mut self) {
        if let KnownHistory::UpToLastReply = self.memory {
            self.memory = KnownHistory::Messages(0);
        }
    }

    /// Runs one turn. Its reply calls no tool but `structured_output`. Dropping the future interrupts the agent.
    pub async fn ask(
        &mut self,
        request: Request<'_>,
        watch: &(dyn Fn(ModelActivity) + Send + Sync),
    ) -> Result<Reply, ModelError> {
        let schema = request.tools.iter().find(|tool| tool.name == STRUCTURED_OUTPUT);
        let mut prompt = self.news(&request, watch);
        prompt.extend(schema.map(|tool| {
            Part::Text(format!(
                "In place of calling {STRUCTURED_OUTPUT}, end your reply with one JSON value that meets this schema:\n{}",
                tool.parameters
            ))
        }));
        let told = [Message::User(prompt.clone())];
        let input_tokens = estimate_tokens(&Request { system: "", messages: &told, tools: &[], ..request });
        let meter = Meter { watch, input_tokens, used: Mutex::default() };
        self.memory = KnownHistory::Messages(request.messages.len());
        watch(ModelActivity::Asking);
        let turn = Turn { prompt, tools: request.tools, policy: self.policy.clone(), meter: &meter };
        let reply = self.inner.prompt(turn).await;
        let mut reply = reply.map_err(|error| error.naming(&self.id, &self.secrets))?;

        reply.model.clone_from(&self.id);
        reply.usage.nano_usd = reply.usage.nano_usd.or(std::mem::take(&mut *meter.used.lock()).nano_usd);
        reply.text = self.secrets.mask(reply.text);
        reply.thinking = self.secrets.mask(reply.thinking);
        if reply.usage.input_tokens == 0 {
            reply.usage.input_tokens = input_tokens;
            reply.usage.output_tokens = estimate_reply(&reply);
        }
        let answer = schema
            .filter(|_| !reply.hit_output_limit)
            .and_then(|_| closing_json(&reply.text))
            .map(|json| ToolCall::new(format!("call_{}", request.messages.len()), STRUCTURED_OUTPUT, json));
        reply.tool_calls = answer.into_iter().collect();
        Ok(reply)
    }

    /// What the agent has not been told.
    fn news(&self, request: &Request<'_>, watch: ActivityCallback<'_>) -> Vec<Part> {
        let messages = request.messages;
        let answered = messages
            .iter()
            .rposition(|message| matches!(message, Message::Assistant(_)))
            .map_or(0, |at| at + 1);
        let (mut parts, mut from) = (Vec::new(), answered);
        match self.memory {
            KnownHistory::Nothing => {
                parts.extend((!request.system.is_empty()).then(|| request.system.to_owned()));
                let earlier = transcript(&messages[..answered], LONGEST_RETELLING);
                if earlier.len() < transcript(&messages[..answered], usize::MAX).len() {
                    watch(ModelActivity::Shortened);
                }
                parts.extend((answered > 0).then(|| format!("Our conversation so far:\n\n{earlier}")));
            }
            KnownHistory::UpToLastReply => parts.push(CARRY_ON.into()),
            KnownHistory::Messages(known) if known >= messages.len() => return Part::only_text(CARRY_ON),
            KnownHistory::Messages(known) => from = from.max(known),
        }
        let new = messages[from..].iter().flat_map(|message| match message {
            Message::User(parts) => parts.as_slice(),
            Message::Tool(result) => &result.content,
            Message::Assistant(_) => &[],
        });
        parts.into_iter().map(Part::Text).chain(new.cloned()).collect()
    }
}

/// The JSON object that a text ends with, perhaps in a code fence.
fn closing_json(text: &str) -> Option<&str> {
    let text = &text[..=text.rfind('}')?];
    let mut candidates = text.match_indices('{').take(1000).map(|(at, _)| &text[at..]);
    candidates.find(|json| serde_json::from_str::<&RawValue>(json).is_ok())
}
