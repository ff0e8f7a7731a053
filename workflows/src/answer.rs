//! Reading a structured answer that a workflow can do without.

use callboard_actors::{Ctx, Result, TaskResult};
use serde::de::DeserializeOwned;

/// The failures of a stage whose model was reached, but never came to an answer in its schema.
const MALFORMED: [&str; 6] = [
    "STRUCTURED_OUTPUT_INVALID",
    "TOO_MANY_TURNS",
    "CONTEXT_OVERFLOW",
    "MODEL_LOOPING",
    "REPLY_EMPTY",
    "REPLY_TOO_LONG",
];

/// The answer, or `None` if it is malformed, with a warning that says `so` what follows from that.
/// Any other failure is passed on.
pub fn usable<T: DeserializeOwned>(ctx: &Ctx, answer: Result<TaskResult>, so: &str) -> Result<Option<T>> {
    let parsed = match answer {
        Ok(answer) => answer.parse(),
        Err(error) if MALFORMED.contains(&error.code.as_str()) => Err(error),
        Err(error) => return Err(error),
    };
    Ok(parsed.map_err(|error| ctx.warn("MALFORMED_ANSWER", format!("{so} ({error})"))).ok())
}
