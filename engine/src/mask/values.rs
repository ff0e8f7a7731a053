//! Where each saved type holds text that came from outside callboard.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::{Mask, Maskable};
use crate::command::{Command, CommandRecord};
use crate::conversation::Entry;
use crate::ending::Ending;
use crate::event::{CallSpec, ChildSpec, Event, ModelAttempt, NewNode, Outcome, StageAnswer, Warning};
use crate::mailbox::QueuedMessage;
use crate::message::{Message, Part, Reply, ToolCall, ToolResult};
use crate::question::{Question, QuestionForm};
use crate::text::without_lone_surrogates;
use crate::{Error, Json};

/// Implements [`Maskable`] for structs, by these fields.
macro_rules! by_fields {
    ($($type:ty { $($field:ident),+ })*) => {
        $(impl Maskable for $type {
            fn mask_with(&mut self, mask: &Mask) -> bool {
                $(self.$field.mask_with(mask))|+
            }
        })*
    };
}

by_fields! {
    StageAnswer { text, structured, model_attempts, artifacts, warnings }
    ChildSpec { inputs }
    Ending { outputs, error, exit_reason }
    Error { code, message, help, name, stdout, stderr, errors }
    QueuedMessage { content }
    ModelAttempt { error }
    NewNode { name, call }
    Question { message, form }
    ToolCall { name, arguments }
    ToolResult { name, content }
    Warning { code, message }
}

/// Implements [`Maskable`] for enums, by the part of each variant that holds text. Those after `not` hold none.
macro_rules! by_variants {
    ($($type:ty { $($variant:pat => $part:ident,)+ } $(not $rest:pat)?,)*) => {
        $(impl Maskable for $type {
            fn mask_with(&mut self, mask: &Mask) -> bool {
                match self {
                    $($variant => $part.mask_with(mask),)+
                    $($rest => false,)?
                }
            }
        })*
    };
}

by_variants! {
    Event {
        Self::Added(node) => node,
        Self::AttemptFailed { error, .. } => error,
        Self::Settled { outcome, .. } => outcome,
        Self::Warned(warning) | Self::Flagged { warning, .. } => warning,
        Self::Queued { message, .. } => message,
        Self::Commanded(record) => record,
        Self::Ended(ending) => ending,
        Self::Asked { question, .. } => question,
        Self::Answered { answer, .. } => answer,
        Self::Arguments { text, .. } => text,
    } not _,
    CallSpec {
        Self::Prompt(question) => question,
        Self::Workflow(child) => child,
    } not Self::Stage { .. } | Self::Turn { .. } | Self::Tool { .. },
    QuestionForm {
        Self::Select(choices) => choices,
        Self::Editor(initial) => initial,
    } not Self::Input | Self::Confirm | Self::Custom,
    Outcome {
        Self::Value(value) => value,
        Self::Answer(answer) => answer,
        Self::Ending(ending) => ending,
        Self::Failed(error) => error,
        Self::Skipped(reason) => reason,
    } not Self::Cancelled,
    Command {
        Self::Resume { message, .. } => message,
        Self::Send { text, .. } | Self::Answer { text, .. } => text,
    } not Self::Pause { .. } | Self::Quit | Self::Cancel | Self::Configure(_),
    Entry {
        Self::User { content, .. } => content,
        Self::Assistant(reply) => reply,
        Self::ToolResult(result) => result,
        Self::Inherited(message) => message,
        Self::Replaced { messages, .. } | Self::StartedOver(messages) => messages,
    } not _,
    Message {
        Self::User(content) => content,
        Self::Assistant(reply) => reply,
        Self::Tool(result) => result,
    },
    Part {
        Self::Text(text) => text,
    } not Self::Image { .. },
}

impl Maskable for CommandRecord {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        self.verdict.as_mut().is_err_and(|error| error.mask_with(mask))
    }
}

impl Maskable for Reply {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        // A provider refuses signed thinking that has been altered, so it is dropped.
        let was_signed = self.signed.take_if(|signed| signed.mask_with(mask)).is_some();
        was_signed
            | self.text.mask_with(mask)
            | self.thinking.mask_with(mask)
            | self.tool_calls.mask_with(mask)
    }
}

/// Only its strings and keys change, so it stays valid.
impl Maskable for Json {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        let text = self.as_str();
        // An escape may hide a secret from a search of the text.
        if !text.contains('\\') && mask.found_in(text.as_bytes()).is_none() {
            return false;
        }
        let (mut masked, mut from) = (String::new(), 0);
        for (start, literal) in string_literals(text) {
            let mut string: String = serde_json::from_str(literal)
                .or_else(|_| serde_json::from_str(&without_lone_surrogates(literal)))
                .unwrap_or_default();
            if string.mask_with(mask) {
                masked.push_str(&text[from..start]);
                masked.push_str(&Value::String(string).to_string());
                from = start + literal.len();
            }
        }
        if from > 0 {
            *self = Self::from_checked(masked + &text[from..]);
        }
        from > 0
    }
}

/// The strings and keys of valid JSON, quotes included, with their offsets.
fn string_literals(json: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + json[at..].find('"')?;
        at = start + 1;
        while bytes[at] != b'"' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        at += 1;
        Some((start, &json[start..at]))
    })
}

impl Maskable for Value {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        match self {
            Self::String(text) => text.mask_with(mask),
            Self::Array(items) => items.mask_with(mask),
            Self::Object(members) => members.values_mut().fold(false, |any, it| it.mask_with(mask) | any),
            _ => false,
        }
    }
}

impl Maskable for String {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        let Cow::Owned(masked) = mask.text(self) else { return false };
        *self = masked;
        true
    }
}

impl Maskable for Arc<str> {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        let Cow::Owned(masked) = mask.text(self) else { return false };
        *self = masked.into();
        true
    }
}

impl<T: Maskable + Clone> Maskable for Arc<T> {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        Self::make_mut(self).mask_with(mask)
    }
}

impl<T: Maskable> Maskable for Box<T> {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        (**self).mask_with(mask)
    }
}

impl<T: Maskable> Maskable for Option<T> {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        self.as_mut().is_some_and(|value| value.mask_with(mask))
    }
}

impl<T: Maskable> Maskable for Vec<T> {
    fn mask_with(&mut self, mask: &Mask) -> bool {
        self.iter_mut().fold(false, |any, item| item.mask_with(mask) | any)
    }
}
