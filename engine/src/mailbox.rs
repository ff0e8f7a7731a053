//! The messages that wait for a stage, and when each enters its conversation.
//!
//! | The stage is | It takes |
//! |-|-|
//! | between tool results | nothing |
//! | about to ask the model | the nudge, if a pause was released without a message; then all steering |
//! | at its answer | all steering; else all follow-ups; else the nudge, if one is owed |
//!
//! A paused stage reaches none of these points, so its mailbox only fills.

use crate::conversation::{Entry, MessageSource};
pub use crate::format::queue::{Boundary, Queue, QueuedMessage};
use crate::message::Part;

/// Gets a stage back to its task after a pause or a message.
pub const NUDGE: &str = "Carry on with your task, including any changes the user has made to it. \
    If it is already done, stop and give your final answer in full.";

/// What waits for one stage.
#[derive(Clone, Debug, Default)]
pub struct Mailbox {
    messages: Vec<QueuedMessage>,
    /// How many of the first messages were waiting when the last nudge went in, and so need no other.
    nudged_for: usize,
    interrupted: bool,
    owes_nudge: bool,
    from_author: u32,
}

impl Mailbox {
    /// The messages not yet delivered, oldest first.
    pub fn messages(&self) -> &[QueuedMessage] {
        &self.messages
    }

    /// How many messages the workflow's code has ever sent here.
    pub fn count_from_author(&self) -> u32 {
        self.from_author
    }

    pub(crate) fn push(&mut self, message: QueuedMessage) {
        self.from_author += u32::from(message.from_author);
        self.messages.push(message);
    }

    /// Removes the messages that people have sent.
    pub(crate) fn take_from_people(&mut self) -> Vec<QueuedMessage> {
        self.nudged_for = 0;
        self.messages.extract_if(.., |message| !message.from_author).collect()
    }

    pub(crate) fn interrupt(&mut self) {
        self.interrupted = true;
    }

    /// Whether [`Self::take`] would change anything.
    pub(crate) fn is_due(&self, boundary: Boundary) -> bool {
        match boundary {
            Boundary::AmongTools => false,
            Boundary::Opening | Boundary::BeforeRequest => {
                self.interrupted || self.messages.iter().any(|message| message.queue != Queue::FollowUp)
            }
            Boundary::Answered { structured } => {
                !self.messages.is_empty() || (!structured && (self.owes_nudge || self.interrupted))
            }
        }
    }

    /// Removes what enters the conversation at `boundary`.
    pub(crate) fn take(&mut self, boundary: Boundary) -> Vec<Entry> {
        if !self.is_due(boundary) {
            return Vec::new();
        }
        // A turn that had not begun, or had its structured answer, was not cut short.
        let cut_short = std::mem::take(&mut self.interrupted)
            && !matches!(boundary, Boundary::Opening | Boundary::Answered { structured: true });
        let needs_restart = cut_short && self.messages.iter().all(|message| message.queue != Queue::Resume);
        let mut entries = Vec::from_iter(needs_restart.then(|| self.nudge()));
        entries.extend(self.drain(MessageSource::Steer));
        if entries.is_empty() && matches!(boundary, Boundary::Answered { .. }) {
            entries = self.drain(MessageSource::FollowUp);
            if entries.is_empty() {
                entries.push(self.nudge());
            }
        }
        // A nudge leads back to the task after a message. One that goes in with the prompt is part of the task.
        self.owes_nudge &= boundary != Boundary::Opening;
        entries
    }

    fn nudge(&mut self) -> Entry {
        (self.owes_nudge, self.nudged_for) = (false, self.messages.len());
        Entry::User { content: Part::only_text(NUDGE), source: MessageSource::Nudge }
    }

    /// Takes the follow-ups, or else the steering, among which a resume's message keeps its place.
    fn drain(&mut self, source: MessageSource) -> Vec<Entry> {
        let is_taken = |message: &QueuedMessage| {
            (message.queue == Queue::FollowUp) == (source == MessageSource::FollowUp)
        };
        let nudged_for = self.messages[..self.nudged_for].iter().filter(|message| is_taken(message)).count();
        let messages = self.messages.extract_if(.., |message| is_taken(message));
        let entries: Vec<_> =
            messages.map(|message| Entry::User { content: message.content, source }).collect();
        self.nudged_for -= nudged_for;
        self.owes_nudge |= entries.len() > nudged_for;
        entries
    }
}
