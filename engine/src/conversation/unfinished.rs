//! Replies that are not whole, and what is done about each.
//!
//! | The reply | Next | At most |
//! |-|-|-|
//! | has no text and no call | The model is asked again | `RETRIES` in a row |
//! | is cut off in a tool call | That call is not run, and the model is told why | `RETRIES` in a row |
//! | is cut off in its text | The model goes on, and the pieces are joined | `CONTINUATIONS`, unless a budget cut it |
//! | is cut off at the stage's own `max_tokens` | The stage fails | |
//!
//! A model that is simply told to go on may drop a space, repeat a line or start again. So it is asked to
//! begin with the last words of its text, the anchor, which shows exactly where the new piece fits.

use super::{Entry, MessageSource, Step, TurnRules};
use crate::error::NextStep;
use crate::message::{Part, Reply};
use crate::{Code, Error, Raise};

const RETRIES: u32 = 3;
const CONTINUATIONS: u32 = 10;
/// The lengths in bytes at which an anchor is tried, until it occurs only once in the text.
const ANCHOR_LENGTHS: [usize; 3] = [40, 100, 250];

/// What the model is told in place of the result of a call that was cut off.
pub(super) const CALL_CUT_OFF: &str = "This call was not run: your reply reached the limit on output \
    tokens before the call was complete. Make it again, shorter or split into several calls.";

/// What has come since the last whole reply.
#[derive(Debug, Default)]
pub(super) struct Unfinished {
    /// The pieces so far, joined.
    text: String,
    /// The output tokens of those pieces.
    tokens: u64,
    /// Whether the model has turned to its tools since the last piece.
    has_digressed: bool,
    /// Whether the latest text has a join that could not be checked.
    is_doubtful: bool,
    /// What was wrong with the last reply, until the model has been told.
    flaw: Option<Flaw>,
    is_next_cut_by_budget: bool,
    continuations: u32,
    retries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flaw {
    Empty,
    /// Cut off before any text or call.
    OnlyReasoning,
    CutCall,
    CutText,
    CutByBudget,
}

/// Whether a reply has neither text nor a call. Providers refuse a history that holds such a one.
pub(super) fn is_blank(reply: &Reply) -> bool {
    reply.text.trim().is_empty() && reply.tool_calls.is_empty()
}

impl Unfinished {
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    pub fn is_doubtful(&self) -> bool {
        self.is_doubtful
    }

    /// Whether the last call of the last reply is incomplete.
    pub fn has_cut_call(&self) -> bool {
        self.flaw == Some(Flaw::CutCall)
    }

    pub fn expect_budget_cut(&mut self) {
        self.is_next_cut_by_budget = true;
    }

    /// The conversation has been summarised, so the model no longer sees all of its pieces.
    pub fn summarised(&mut self) {
        self.is_doubtful |= !self.text.is_empty();
    }

    /// Takes note of a user message.
    pub fn told(&mut self, source: MessageSource) {
        match source {
            MessageSource::Prompt(..) | MessageSource::FollowUp | MessageSource::Chat => {
                *self = Self::default()
            }
            MessageSource::Steer | MessageSource::Nudge => (self.continuations, self.retries) = (0, 0),
            MessageSource::Continuation => self.flaw = None,
            MessageSource::Correction => *self = Self { retries: self.retries, ..Self::default() },
        }
    }

    /// Takes a reply, and gives the whole text if it ends the turn.
    pub fn replied(&mut self, reply: &Reply) -> Option<String> {
        let (is_cut, by_budget) = (reply.hit_output_limit, std::mem::take(&mut self.is_next_cut_by_budget));
        if is_blank(reply) {
            self.flaw = Some(if is_cut { Flaw::OnlyReasoning } else { Flaw::Empty });
            self.retries += 1;
            return None;
        }
        if !reply.tool_calls.is_empty() {
            // Text that leads up to a call is not the answer, unless it goes on from a piece. The pieces
            // stay either way, so that an answer which leaves them out is in doubt.
            let goes_on = after_overlap(&self.text, &reply.text).is_some();
            if goes_on {
                self.join(reply);
            } else if !reply.text.trim().is_empty() {
                (self.tokens, self.continuations) = (0, 0);
            }
            self.has_digressed = !goes_on;
            (self.flaw, self.retries) =
                if is_cut { (Some(Flaw::CutCall), self.retries + 1) } else { (None, 0) };
            return None;
        }
        let before = self.text.len();
        self.join(reply);
        if !is_cut {
            let whole = std::mem::replace(self, Self { is_doubtful: self.is_doubtful, ..Self::default() });
            return Some(whole.text);
        }
        self.flaw = Some(if by_budget { Flaw::CutByBudget } else { Flaw::CutText });
        self.continuations += u32::from(!by_budget);
        // A first piece may be one of several fresh starts, so only a later one shows progress.
        if before > 0 && self.text.len() > before {
            self.retries = 0;
        } else if !by_budget {
            self.retries += 1;
        }
        None
    }

    fn join(&mut self, reply: &Reply) {
        let (piece, has_digressed) = (&reply.text, std::mem::take(&mut self.has_digressed));
        self.tokens = self.tokens.saturating_add(reply.usage.output_tokens);
        if let Some(rest) = after_overlap(&self.text, piece) {
            if rest.starts_with(char::is_whitespace) {
                self.text.truncate(self.text.trim_end().len());
            }
            return self.text.push_str(rest);
        }
        self.is_doubtful = !self.text.is_empty();
        if has_digressed || starts_again(&self.text, piece) {
            (self.text, self.tokens) = (String::new(), reply.usage.output_tokens);
        }
        self.text.push_str(piece);
    }

    /// What has to happen before the model is asked again, if anything.
    pub fn next_step(&self, rules: TurnRules) -> Option<Step> {
        let flaw = self.flaw?;
        if let Some(error) = self.failure(flaw, rules) {
            return Some(Step::Fail(error));
        }
        let (text, source) = match flaw {
            Flaw::CutCall => return None,
            // Most empty replies are a passing fault, which the same request does not meet again.
            Flaw::Empty if self.retries == 1 => return None,
            Flaw::Empty => (
                "Your reply was empty. Carry on, and end with your answer.".into(),
                MessageSource::Continuation,
            ),
            Flaw::OnlyReasoning => (
                "Your reply reached the limit on output tokens before it said anything. Think more briefly, \
                 and carry on."
                    .into(),
                MessageSource::Continuation,
            ),
            Flaw::CutText if rules.needs_structured || rules.max_tokens.is_some() => (
                "Your reply reached the limit on output tokens, and cannot be used. Give it again from its \
                 start, more briefly."
                    .into(),
                MessageSource::Correction,
            ),
            Flaw::CutText | Flaw::CutByBudget => (self.request_to_go_on(), MessageSource::Continuation),
        };
        Some(Step::Add(Entry::User { content: Part::only_text(text), source }))
    }

    fn request_to_go_on(&self) -> String {
        let go_on = "Your reply was cut off at the limit on output tokens. Go on from where it stopped, with no \
            preamble, and do not start again.";
        match anchor(&self.text) {
            Some(anchor) => {
                format!("{go_on} Begin by repeating exactly these last characters of it:\n\n{anchor}")
            }
            None => go_on.to_owned(),
        }
    }

    fn failure(&self, flaw: Flaw, rules: TurnRules) -> Option<Error> {
        let too_long = |message: String| Error::new(Code::ReplyTooLong, message);
        let tries = self.retries;
        match (flaw, rules.max_tokens) {
            (Flaw::CutByBudget, _) => None,
            (Flaw::Empty, _) => (tries > RETRIES).then(|| {
                Error::new(Code::ReplyEmpty, format!("the model gave no answer in {tries} replies"))
                    .with_next_step(NextStep::AskAgain)
            }),
            (_, Some(cap)) if tries + self.continuations > 0 => Some(
                too_long(format!("the reply did not end within the stage's limit of {cap} output tokens"))
                    .with_next_step(NextStep::RaiseMaxTokens),
            ),
            _ if tries > RETRIES => Some(
                too_long(format!(
                    "{tries} replies in a row stopped at the limit on output tokens, and got no further"
                ))
                .with_next_step(NextStep::AskForLess),
            ),
            _ if self.continuations > CONTINUATIONS => Some(
                too_long(format!("the reply had not ended after it was continued {CONTINUATIONS} times"))
                    .with_help("resume the run to continue it as often again, or ask for less at once"),
            ),
            _ => None,
        }
    }
}

/// The end of `text`, if one can be found that occurs nowhere else in it.
fn anchor(text: &str) -> Option<&str> {
    let text = text.trim();
    let mut ends = ANCHOR_LENGTHS.into_iter().map(|length| {
        let start = text.floor_char_boundary(text.len().saturating_sub(length));
        // A model copies whole words more faithfully.
        let word = text[..start].rfind([' ', '\n']).filter(|space| start - space < length).unwrap_or(start);
        text[if start < length { 0 } else { word }..].trim_start()
    });
    ends.find(|end| !end.is_empty() && text.find(end) == Some(text.len() - end.len()))
}

/// What is new in `piece`, if it begins by repeating the end of `text`, at least as far back as the anchor.
fn after_overlap<'a>(text: &str, piece: &'a str) -> Option<&'a str> {
    let anchor = anchor(text)?;
    let (repeated, rest) = piece.split_at(piece.find(anchor)? + anchor.len());
    text.trim_end().ends_with(repeated.trim_start()).then_some(rest)
}

/// Whether `piece` opens as `text` does, with words that `text` does not repeat.
fn starts_again(text: &str, piece: &str) -> bool {
    let text = text.trim();
    let opening = &text[..text.floor_char_boundary(ANCHOR_LENGTHS[0])];
    piece.trim_start().starts_with(opening) && text.rfind(opening) == Some(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str) -> Reply {
        Reply { hit_output_limit: true, ..Reply::new(text) }
    }

    /// The text that two pieces make, and whether it is in doubt.
    fn joined(first: &str, second: &str) -> (String, bool) {
        let mut unfinished = Unfinished::default();
        assert_eq!(unfinished.replied(&cut(first)), None);
        (unfinished.replied(&Reply::new(second)).unwrap(), unfinished.is_doubtful())
    }

    #[test]
    fn a_text_that_is_cut_anywhere_is_joined_exactly() {
        let whole: String =
            (0..12).map(|row| format!("| {row} | Müller 株式会社 |\n\n    and so on ")).collect();
        let whole = whole.trim_end();
        for (at, _) in whole.char_indices().skip(1) {
            let (first, rest) = whole.split_at(at);
            let from_anchor = &whole[first.rfind(anchor(first).unwrap()).unwrap()..];
            assert_eq!(joined(first, from_anchor), (whole.to_owned(), false), "from the anchor, at {at}");
            assert_eq!(joined(first, whole), (whole.to_owned(), false), "from the start, at {at}");
            if at > ANCHOR_LENGTHS[0] && !rest.trim().is_empty() {
                assert_eq!(joined(first, rest), (whole.to_owned(), true), "with no overlap, at {at}");
            }
        }
    }

    #[test]
    fn a_fresh_start_in_other_words_replaces_the_first_piece_and_is_in_doubt() {
        let opening = "The three largest suppliers of the company are";
        let second = format!("{opening} Acme, Bolt and Cobb.");
        assert_eq!(joined(&format!("{opening}, by revenue, Ac"), &second), (second, true));
    }

    #[test]
    fn nothing_is_dropped_from_a_text_that_repeats_itself() {
        assert_eq!(joined(&"0, ".repeat(500), &"0, ".repeat(600)), ("0, ".repeat(1100), true));
    }

    #[test]
    fn cuts_by_a_budget_use_up_no_continuations() {
        let rules = TurnRules { needs_structured: false, max_replies: 1, max_tokens: None };
        let mut unfinished = Unfinished::default();
        for piece in 0..100 {
            unfinished.expect_budget_cut();
            unfinished.replied(&cut(&format!("piece {piece};")));
            assert!(matches!(unfinished.next_step(rules), Some(Step::Add(_))));
        }
        for piece in 0..=CONTINUATIONS {
            assert!(matches!(unfinished.next_step(rules), Some(Step::Add(_))));
            unfinished.replied(&cut(&format!("more {piece};")));
        }
        assert!(matches!(unfinished.next_step(rules), Some(Step::Fail(_))));
    }
}
