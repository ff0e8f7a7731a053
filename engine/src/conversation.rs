//! A stage's saved conversation, and what it calls for next.
//!
//! The next step depends on the saved entries alone, so a stage that is reloaded after a crash or
//! a pause carries on exactly as one that never stopped.

mod tool_history;
mod unfinished;

use self::tool_history::ToolHistory;
use self::unfinished::{CALL_CUT_OFF, Unfinished, is_blank};
use crate::error::NextStep;
pub use crate::format::entry::{Entry, EntryPage, MessageSource, weight};
use crate::message::{Message, Part, ToolCall, ToolResult};
use crate::{Code, Error, NodeId, Raise};

/// The tool through which a stage with a schema gives its answer.
pub const STRUCTURED_OUTPUT: &str = "structured_output";

/// The tool through which a model hands work to a stage of its own.
pub const SUBAGENT: &str = "subagent";

const CORRECTIONS: u32 = 3;
const OUTCOME_UNKNOWN: &str = "This call was cut off, and its outcome is unknown: it may or may not have \
    taken effect. Check before you repeat it.";

/// What a turn has to meet.
#[derive(Clone, Copy, Debug)]
pub struct TurnRules {
    pub needs_structured: bool,
    pub max_replies: u32,
    /// The stage's own cap on a reply. One that reaches it is not continued.
    pub max_tokens: Option<u32>,
}

/// What a stage does next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Answer these calls of the last reply.
    RunTools(Vec<ToolCall>),
    /// Add this entry.
    Add(Entry),
    Ask,
    /// The turn is over. If the answer is `structured`, `text` is its JSON.
    Answer {
        text: String,
        structured: bool,
    },
    Fail(Error),
}

/// The state that a conversation's entries fold into.
#[derive(Debug, Default)]
pub struct Conversation {
    messages: Vec<Message>,
    prompt: Option<MessageSource>,
    unanswered: Vec<ToolCall>,
    started: Vec<String>,
    /// The text that ends the turn, if the last thing said does.
    closing: Option<String>,
    structured: Option<String>,
    /// Why each try at a structured answer fell short, since a person or the workflow last spoke.
    misses: Vec<String>,
    unfinished: Unfinished,
    /// The whole replies since a person or the workflow last spoke.
    replies: u32,
    replies_ever: u32,
    tools: ToolHistory,
    /// The other agent that has heard the whole conversation, and what reopens its session.
    session: Option<(String, Option<String>)>,
}

impl Conversation {
    /// What the model is sent.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Whether `prompt` is the last prompt that was added.
    pub fn has_prompt(&self, prompt: MessageSource) -> bool {
        self.prompt == Some(prompt)
    }

    /// How many replies have been saved, including those that the model no longer sees.
    pub fn replies_ever(&self) -> u32 {
        self.replies_ever
    }

    /// The other agent that holds this conversation, and what reopens its session.
    pub fn session(&self) -> Option<(&str, Option<&str>)> {
        self.session.as_ref().map(|(model, token)| (model.as_str(), token.as_deref()))
    }

    /// The output tokens of the pieces of a reply that is still to be finished.
    pub fn unfinished_tokens(&self) -> u64 {
        self.unfinished.tokens()
    }

    /// Whether the answer was joined from pieces that may not fit together.
    pub fn has_doubtful_join(&self) -> bool {
        self.unfinished.is_doubtful()
    }

    /// The tools that kept failing in this turn.
    pub fn failing_tools(&self) -> impl Iterator<Item = &str> {
        self.tools.failing_tools()
    }

    pub fn has_unanswered_calls(&self) -> bool {
        !self.unanswered.is_empty()
    }

    pub fn push(&mut self, entry: Entry) {
        match entry {
            Entry::User { content, source } => {
                if let MessageSource::Prompt(..) = source {
                    (self.prompt, self.structured) = (Some(source), None);
                }
                self.unfinished.told(source);
                if !matches!(source, MessageSource::Correction | MessageSource::Continuation) {
                    (self.misses, self.replies) = (Vec::new(), 0);
                }
                self.tools.told(source);
                self.closing = None;
                self.messages.push(Message::User(content));
            }
            Entry::Assistant(reply) => {
                self.replies += u32::from(!reply.hit_output_limit && !is_blank(&reply));
                self.replies_ever += 1;
                self.session.take_if(|(model, _)| *model != reply.model);
                self.closing = self.unfinished.replied(&reply);
                if self.closing.is_some() {
                    self.misses.push(format!("you did not call {STRUCTURED_OUTPUT}"));
                }
                if !reply.tool_calls.is_empty() {
                    self.tools.called();
                }
                (self.unanswered, self.started) = (reply.tool_calls.clone(), Vec::new());
                if !is_blank(&reply) {
                    self.messages.push(Message::Assistant(reply));
                }
            }
            Entry::CutByBudget => self.unfinished.expect_budget_cut(),
            Entry::ToolStarted { call_id } => self.started.push(call_id),
            Entry::ToolResult(result) => {
                self.take_result(&result);
                self.messages.push(Message::Tool(result));
            }
            Entry::Inherited(Message::Assistant(reply)) if is_blank(&reply) => {}
            Entry::Inherited(message) => self.messages.push(message),
            Entry::Rewound(_) => {}
            Entry::Replaced { messages, .. } => {
                self.unfinished.summarised();
                self.messages = messages;
            }
            Entry::SessionOpened { model, token } => self.session = Some((model, token)),
            Entry::StartedOver(mut messages) => {
                messages.retain(|message| !matches!(message, Message::Assistant(reply) if is_blank(reply)));
                *self =
                    Self { messages, prompt: self.prompt, replies_ever: self.replies_ever, ..Self::default() }
            }
        }
    }

    fn take_result(&mut self, result: &ToolResult) {
        // Some servers give every call of a reply the same id, so each result answers just one.
        if let Some(place) = self.unanswered.iter().position(|call| call.id == result.call_id) {
            self.tools.answered(&self.unanswered.remove(place), result);
        }
        self.started.retain(|id| *id != result.call_id);
        let text = || Part::text_of(&result.content);
        if result.ends_turn {
            self.closing = Some(text());
        }
        match (result.name == STRUCTURED_OUTPUT, result.is_error) {
            (true, false) => self.structured = Some(text()),
            (true, true) if self.unfinished.has_cut_call() && self.unanswered.is_empty() => {}
            (true, true) => self.misses.push(text()),
            (false, _) if result.ends_turn => {
                self.misses.push(format!("you did not call {STRUCTURED_OUTPUT}"))
            }
            (false, _) => {}
        }
    }

    pub fn next_step(&self, rules: TurnRules) -> Step {
        if let Some(call) = self.unanswered.iter().find(|call| self.started.contains(&call.id)) {
            return Step::Add(Entry::ToolResult(call_failed(call, OUTCOME_UNKNOWN)));
        }
        match (self.unanswered.as_slice(), self.unfinished.has_cut_call()) {
            ([], _) => {}
            ([cut], true) => return Step::Add(Entry::ToolResult(call_failed(cut, CALL_CUT_OFF))),
            ([whole @ .., _], true) | (whole, false) => return Step::RunTools(whole.to_vec()),
        }
        if let Some(step) = self.unfinished.next_step(rules).filter(|_| self.closing.is_none()) {
            return step;
        }
        let lacks_structured = rules.needs_structured && self.structured.is_none();
        match (&self.closing, self.misses.last()) {
            (_, Some(miss)) if lacks_structured && self.misses.len() as u32 > CORRECTIONS => Step::Fail(
                Error::new(
                    Code::StructuredOutputInvalid,
                    format!("no valid {STRUCTURED_OUTPUT} after {CORRECTIONS} corrective prompts: {miss}"),
                )
                .with_next_step(NextStep::SimplifySchema),
            ),
            (Some(_), Some(miss)) if lacks_structured => Step::Add(correction(miss)),
            (Some(text), _) => match self.structured.as_ref().filter(|_| rules.needs_structured) {
                Some(json) => Step::Answer { text: json.clone(), structured: true },
                None => Step::Answer { text: text.clone(), structured: false },
            },
            (None, _) if self.replies >= rules.max_replies => Step::Fail(
                Error::new(
                    Code::TooManyTurns,
                    format!("no answer within the limit of {} turns", self.replies),
                )
                .with_next_step(NextStep::AllowMoreTurns),
            ),
            (None, _) => self.tools.next_step().unwrap_or(Step::Ask),
        }
    }
}

fn correction(miss: &str) -> Entry {
    let text = format!(
        "Your answer was not accepted: {miss}. Call the {STRUCTURED_OUTPUT} tool now, with arguments that match its schema."
    );
    Entry::User { content: Part::only_text(text), source: MessageSource::Correction }
}

fn call_failed(call: &ToolCall, text: &str) -> ToolResult {
    ToolResult { is_error: true, ..ToolResult::new(&call.id, &call.name, Part::only_text(text)) }
}

/// A conversation as it stands, given all the pages that were ever saved of it.
pub fn without_rewound(saved: Vec<EntryPage>) -> Vec<EntryPage> {
    let mut pages: Vec<EntryPage> = Vec::with_capacity(saved.len());
    for mut page in saved {
        while let Some(at) = page.entries.iter().position(|entry| matches!(entry, Entry::Rewound(_))) {
            let later = page.entries.split_off(at + 1);
            let Some(Entry::Rewound(turn)) = page.entries.pop() else { break };
            pages.push(EntryPage { at: page.at, entries: std::mem::replace(&mut page.entries, later) });
            pages = before_turn(pages, |node| node >= turn);
            // Another agent's own session has heard the turns that are left out.
            let is_session = |entry: &Entry| matches!(entry, Entry::SessionOpened { .. });
            pages.iter_mut().for_each(|page| page.entries.retain(|entry| !is_session(entry)));
        }
        pages.push(page);
    }
    pages
}

/// All that comes before the first turn whose node `is_cut`.
pub fn before_turn(mut pages: Vec<EntryPage>, is_cut: impl Fn(NodeId) -> bool) -> Vec<EntryPage> {
    let begins = |entry: &Entry| matches!(entry, Entry::User { source: MessageSource::Prompt(turn, _), .. } if is_cut(*turn));
    let cut = pages
        .iter()
        .enumerate()
        .find_map(|(page, saved)| Some((page, saved.entries.iter().position(begins)?)));
    if let Some((page, entry)) = cut {
        pages.truncate(page + 1);
        pages[page].entries.truncate(entry);
    }
    pages
}
