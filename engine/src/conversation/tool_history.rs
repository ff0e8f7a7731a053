//! What a turn's tool calls say about it: whether its model is going round in circles, and which tools keep failing.
//!
//! A call is a repeat if the turn has had it before with the same result, or has seen it fail before and it
//! fails again. Replies that make nothing but repeats are counted, so a cycle of any length is caught, and any
//! new call or result starts the count again. So does a call that waits, as that is how a model polls.
//!
//! Replies whose calls all fail are counted too, however those differ, until one succeeds or waits.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Entry, MessageSource, STRUCTURED_OUTPUT, SUBAGENT, Step};
use crate::error::NextStep;
use crate::message::{Part, ToolCall, ToolResult, payload};
use crate::{Code, Error, Raise};

const REPEATS_BEFORE_NOTICE: u32 = 3;
const FAILURES_AFTER_NOTICE: u32 = 6;
/// More, as a model with no way to wait can only poll like this.
const REPEATS_AFTER_NOTICE: u32 = 20;
const NOTICE: &str = "You are repeating tool calls and getting nothing new. Try something different, or give \
    your answer and say what you could not do. If you are waiting for something, sleep between checks. If the \
    repeats go on, you will be stopped.";
/// Many, as each may be a fair try at a hard problem.
const FAILED_REPLIES_BEFORE_NOTICE: u32 = 20;
const MOST_FAILED_REPLIES: u32 = 40;
const FAILING_NOTICE: &str = "Your tool calls keep failing. Try another approach, or give your answer and say \
    what you could not do. If you are waiting for something, sleep between checks. If the failures go on, you \
    will be stopped.";
/// In seconds. A shorter one gives nothing time to change.
const SHORTEST_SLEEP: f64 = 0.1;

#[derive(Debug, Default)]
pub(super) struct ToolHistory {
    /// A hash of each call with its result.
    seen: HashSet<u64>,
    /// How many replies in a row have made only repeats.
    repeats: u32,
    /// The value of `repeats` when the model was told.
    noticed_at: Option<u32>,
    /// Whether one of those repeats has succeeded.
    some_succeed: bool,
    failed: FailedReplies,
    tools: BTreeMap<String, Record>,
}

/// The latest replies, of which no call has succeeded or waited.
#[derive(Debug, Default)]
struct FailedReplies {
    count: u32,
    is_noticed: bool,
}

#[derive(Debug, Default)]
struct Record {
    failures_in_a_row: u32,
    has_succeeded: bool,
}

impl ToolHistory {
    pub fn told(&mut self, source: MessageSource) {
        match source {
            MessageSource::Prompt(..) => *self = Self::default(),
            MessageSource::Correction => {
                if self.repeats >= REPEATS_BEFORE_NOTICE {
                    self.noticed_at.get_or_insert(self.repeats);
                }
                self.failed.is_noticed = self.failed.count >= FAILED_REPLIES_BEFORE_NOTICE;
            }
            MessageSource::Steer | MessageSource::FollowUp | MessageSource::Nudge | MessageSource::Chat => {
                self.progress();
                self.failed = FailedReplies::default();
            }
            _ => {}
        }
    }

    /// A reply has called tools. It counts as a repeat and as failed until one of its results shows otherwise.
    pub fn called(&mut self) {
        self.repeats += 1;
        self.failed.count += 1;
    }

    pub fn answered(&mut self, call: &ToolCall, result: &ToolResult) {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments, result.is_error).hash(&mut hasher);
        // The text of an error often has a time or a request id in it.
        if !result.is_error {
            result.content.iter().for_each(|part| payload(part).hash(&mut hasher));
        }
        self.some_succeed |= !result.is_error;
        let has_waited = waits(call, result);
        if self.seen.insert(hasher.finish()) || has_waited {
            self.progress();
        }
        if !result.is_error || has_waited {
            self.failed = FailedReplies::default();
        }
        // These two have their own ways of failing a stage or flagging it.
        if ![STRUCTURED_OUTPUT, SUBAGENT].contains(&call.name.as_str()) {
            let record = self.tools.entry(call.name.clone()).or_default();
            record.failures_in_a_row = if result.is_error { record.failures_in_a_row + 1 } else { 0 };
            record.has_succeeded |= !result.is_error;
        }
    }

    fn progress(&mut self) {
        (self.repeats, self.noticed_at, self.some_succeed) = (0, None, false);
    }

    /// What to do in place of asking the model again, if it is going round in circles.
    pub fn next_step(&self) -> Option<Step> {
        self.step_for_repeats().or_else(|| match self.failed.count {
            ..FAILED_REPLIES_BEFORE_NOTICE => None,
            _ if !self.failed.is_noticed => Some(notice(FAILING_NOTICE)),
            FAILED_REPLIES_BEFORE_NOTICE..MOST_FAILED_REPLIES => None,
            count => Some(stop(format!("every tool call of the model failed for {count} replies"))),
        })
    }

    fn step_for_repeats(&self) -> Option<Step> {
        let Some(noticed_at) = self.noticed_at else {
            return (self.repeats >= REPEATS_BEFORE_NOTICE).then(|| notice(NOTICE));
        };
        let allowed = if self.some_succeed { REPEATS_AFTER_NOTICE } else { FAILURES_AFTER_NOTICE };
        (self.repeats >= noticed_at + allowed)
            .then(|| stop(format!("the model only repeated its tool calls for {} replies", self.repeats)))
    }

    /// The tools whose last three calls failed, or that were tried twice and never worked.
    pub fn failing_tools(&self) -> impl Iterator<Item = &str> {
        let is_failing =
            |record: &Record| record.failures_in_a_row >= if record.has_succeeded { 3 } else { 2 };
        self.tools.iter().filter(move |(_, record)| is_failing(record)).map(|(name, _)| name.as_str())
    }
}

fn notice(text: &str) -> Step {
    Step::Add(Entry::User { content: Part::only_text(text), source: MessageSource::Correction })
}

fn stop(message: String) -> Step {
    Step::Fail(Error::new(Code::ModelLooping, message).with_next_step(NextStep::SeeTranscript))
}

/// Whether a call lets time pass: its command has a `sleep`, or it is to a working tool that is named for that.
fn waits(call: &ToolCall, result: &ToolResult) -> bool {
    let seconds = |rest: &str| {
        rest.split(|next: char| !next.is_ascii_digit() && next != '.').next()?.parse::<f64>().ok()
    };
    call.arguments.split("sleep ").skip(1).filter_map(seconds).any(|seconds| seconds >= SHORTEST_SLEEP)
        || !result.is_error
            && ["sleep", "wait", "poll"].iter().any(|word| call.name.to_lowercase().contains(word))
}
