//! How many tokens a request can take, for a budget to reserve.

use callboard_engine::message::{Message, Part, Reply};

use crate::Request;

/// What the largest image takes on most models.
const IMAGE_TOKENS: u64 = 5000;
const FRAMING_TOKENS: u64 = 8;
/// Longer runs of letters are rarely words.
const LONGEST_WORD: usize = 12;

/// The tokens that one request to one model can take.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TokenBounds {
    /// An estimate of its input that is high for dense text too.
    pub input: u64,
    /// The lowest cap on the reply that leaves its thinking level as it is.
    pub least_output: u32,
    /// The most that its reply can take with no further cap.
    pub most_output: u32,
}

pub(crate) fn input_tokens(request: &Request<'_>) -> u64 {
    let tools = request.tools.iter().map(|tool| {
        FRAMING_TOKENS
            + text_tokens(&tool.name)
            + text_tokens(&tool.description)
            + text_tokens(&tool.parameters.to_string())
    });
    text_tokens(request.system) + tools.sum::<u64>() + message_tokens(request.messages)
}

pub(crate) fn message_tokens(messages: &[Message]) -> u64 {
    let messages = messages.iter().map(|message| {
        FRAMING_TOKENS
            + match message {
                Message::User(content) => parts(content),
                Message::Assistant(said) => reply(said),
                Message::Tool(result) => parts(&result.content),
            }
    });
    messages.sum()
}

fn parts(parts: &[Part]) -> u64 {
    parts
        .iter()
        .map(|part| if let Part::Text(words) = part { text_tokens(words) } else { IMAGE_TOKENS })
        .sum()
}

fn reply(reply: &Reply) -> u64 {
    let calls = reply
        .tool_calls
        .iter()
        .map(|call| FRAMING_TOKENS + text_tokens(&call.name) + text_tokens(&call.arguments));
    let shown = text_tokens(&reply.text) + calls.sum::<u64>();
    // Signed reasoning goes back to the provider whole, although we may have seen only its summary.
    if reply.signed.is_some() { shown.max(reply.usage.output_tokens) } else { shown }
}

/// A token for each byte, which no tokenizer exceeds, except where all of them do far better: inside a
/// lower-case word, at the space before one, and in indentation.
pub(crate) fn text_tokens(text: &str) -> u64 {
    let (mut quarters, mut letters, mut previous) = (0_u64, 0, 0);
    for byte in text.bytes() {
        letters = if byte.is_ascii_alphabetic() { letters + 1 } else { 0 };
        quarters += match (previous, byte) {
            (b' ', b'a'..=b'z' | b'A'..=b'Z') => 0,
            (b' ', b' ') => 1,
            (_, b'a'..=b'z') if (2..=LONGEST_WORD).contains(&letters) => 1,
            _ => 4,
        };
        previous = byte;
    }
    quarters.div_ceil(4)
}

#[test]
fn dense_text_counts_a_token_a_byte_and_prose_far_less() {
    for dense in ["株式会社", "7F3A-90C1", "1,024.50;", "ACGTTGCA", "🦀"] {
        assert_eq!(text_tokens(dense), dense.len() as u64, "{dense}");
    }
    let prose = "Find the three largest suppliers of this company, and say where each of them is based.";
    assert!((prose.len() / 3..prose.len() / 2).contains(&(text_tokens(prose) as usize)));
}
