//! How errors, runs, nodes and workflows read. The commands, the viewers and the MCP server share it.

mod actions;
mod batches;
mod builtins;
mod nodes;
mod runs;
pub(crate) mod states;
mod values;
pub(crate) mod warnings;
mod workflows;

pub(crate) use batches::{projection, warn_of_older_code};
use callboard_client::Failure;
use callboard_engine::Error;
pub(crate) use nodes::{node_details, node_table};
pub(crate) use runs::{done, figures, headline, in_flight, outcome, run_details, run_table, summary, title};
use serde_json::{Value, json};
pub(crate) use values::value;
pub(crate) use workflows::{Reloaded, definition, explain, field_kind};

use crate::output::{self, BAD, BUSY, DIM, Text};
use crate::process::{Status, background};

/// Reports a command that could not be carried out.
pub(crate) fn error(error: &Error, json: bool) -> Status {
    if json && output::written().is_ok() {
        output::json(&json!({"error": error_json(error)}));
    } else {
        output::note(problem(&error.code, &error.message, Some(next_step(error))));
    }
    Status::of_error(error)
}

/// An error as `--json`, the MCP server and the page get it.
pub(crate) fn error_json(error: &Error) -> Value {
    let error = &callboard_sdk::console::mask().masked(error.clone());
    json!({"code": error.code, "message": error.message, "help": next_step(error)})
}

fn next_step(error: &Error) -> &str {
    error.help.as_deref().unwrap_or("run it again with CALLBOARD_LOG=debug to see more")
}

fn failure(failure: &Failure) -> Text {
    problem(&failure.code, &failure.message, failure.help.as_deref())
}

fn problem(code: &str, message: &str, help: Option<&str>) -> Text {
    let indented = |text: &str| text.trim_end().replace('\n', "\n        ");
    let mut text = Text::default();
    text.line(Text::styled(BAD.bold(), format!("error[{code}]")).and(format!(": {}", indented(message))));
    if let Some(help) = help {
        text.line(Text::styled(BUSY, "  help").and(format!(": {}", indented(help))));
    }
    text
}

/// This program's name as it was typed, quoted for a shell. Hints use it in place of `callboard`, since a user's
/// own binary may be the only one that has their workflows.
pub(crate) fn program() -> String {
    let program = std::env::args_os().next().and_then(|word| word.into_string().ok());
    let program = program
        .filter(|word| !word.is_empty() && !background::is_background())
        .unwrap_or_else(|| "callboard".into());
    let is_plain = program.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { program } else { format!("'{}'", program.replace('\'', r"'\''")) }
}

/// A labelled line for each fact that is not empty.
pub(crate) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> Text {
    let mut text = Text::default();
    for (label, fact) in facts.into_iter().filter(|(_, fact)| !fact.is_empty()) {
        text.line(Text::styled(DIM, format!("{label:9}")).and(fact.replace('\n', "\n         ")));
    }
    text
}
