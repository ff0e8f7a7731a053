//! A conversation as plain text, for a model that is to summarise it or an agent that is to take it over.

use callboard_engine::message::{Message, Part};

use crate::window::{cut_middle, fair_cap};

/// A conversation as plain text of about `budget` bytes, with its longest messages cut.
pub(crate) fn transcript(messages: &[Message], budget: usize) -> String {
    let entries: Vec<String> = messages.iter().map(entry).collect();
    let cap = fair_cap(entries.iter().map(|entry| entry.len() + 2).collect(), budget).max(200);
    let entries: Vec<String> = entries.iter().map(|entry| cut_middle(entry, cap - 2)).collect();
    cut_middle(&entries.join("\n\n"), budget)
}

pub(crate) fn entry(message: &Message) -> String {
    match message {
        Message::User(parts) => format!("User: {}", Part::text_of(parts)),
        Message::Assistant(reply) => {
            let calls = reply
                .tool_calls
                .iter()
                .map(|call| format!("\n(called {} with {})", call.name, call.arguments));
            format!("Agent: {}{}", reply.text, calls.collect::<String>())
        }
        Message::Tool(result) => {
            let outcome = if result.is_error { "Error" } else { "Result" };
            format!("{outcome} of {}: {}", result.name, Part::text_of(&result.content))
        }
    }
}
