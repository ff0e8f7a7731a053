//! Which names a workflow may give its own tools.

use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::{Code, Error, Raise, Result, text};
use callboard_sdk::Options;

const LONGEST: usize = 64;

/// Refuses a name that some provider would, so that a stage works with any model and its fallbacks.
pub(super) fn check(options: &Options) -> Result<()> {
    for name in options.custom_tools.iter().flatten().map(|tool| &tool.spec().name) {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        let help = if !is_plain || name.len() > LONGEST {
            "use up to 64 ASCII letters, digits, `_` and `-`, with a letter or `_` first"
        } else if name == STRUCTURED_OUTPUT && options.schema.is_some() {
            "choose another: a stage with a schema answers through a tool of that name"
        } else {
            continue;
        };
        let message = format!("{:?} cannot name a tool", text::summarize(name, 80));
        return Err(Error::new(Code::InvalidOption, message).with_help(help));
    }
    Ok(())
}
