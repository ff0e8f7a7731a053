//! Reading a structured answer that a workflow can do without.

use callboard_sdk::{Code, Ctx, HasCode, Result, TaskResult};
use serde::de::DeserializeOwned;

/// The failures of a stage whose model was reached, but never came to an answer in its schema.
const MALFORMED: &[Code] = &[
    Code::StructuredOutputInvalid,
    Code::TooManyTurns,
    Code::ContextOverflow,
    Code::ModelLooping,
    Code::ReplyEmpty,
    Code::ReplyTooLong,
];

/// The answer, or `None` if it is malformed, with a warning that says `so` what follows from that.
/// Any other failure is passed on.
pub fn usable<T: DeserializeOwned>(ctx: &Ctx, answer: Result<TaskResult>, so: &str) -> Result<Option<T>> {
    let parsed = match answer {
        Ok(answer) => answer.parse(),
        Err(error) if error.is_any(MALFORMED) => Err(error),
        Err(error) => return Err(error),
    };
    Ok(parsed.map_err(|error| ctx.warn(Code::MalformedAnswer, format!("{so} ({error})"))).ok())
}
