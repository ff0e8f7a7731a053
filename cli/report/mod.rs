//! How errors and runs read to people.

use clap::builder::styling::Style;
use serde_json::json;

use crate::context::Context;
use crate::exit::Status;
use crate::output::{self, BAD, BOLD, BUSY, DIM, GOOD, Text, WARN};
use crate::{Error, Failure, Json, NodeStatus, Run, RunStatus, units};

/// Reports a command that could not be carried out.
pub(crate) fn error(error: &Error, json: bool) -> Status {
    let help = error.help.as_deref().unwrap_or("run it again with CALLBOARD_LOG=debug to see more");
    if json && output::written().is_ok() {
        output::json(&json!({"error": {"code": error.code, "message": error.message, "help": help}}));
    } else {
        output::note(problem(&error.code, &error.message, Some(help)));
    }
    Status::of_error(error)
}

pub(crate) fn failure(failure: &Failure) -> Text {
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

/// Reports where a run has got to: its outputs on stdout, and the rest on stderr.
pub(crate) async fn outcome(cx: &Context, run: &Run) -> Status {
    if let Err(unread) = cx.show_run(run, |run| run.outputs.as_ref().map(outputs).unwrap_or_default()).await {
        return error(&unread, cx.json);
    }
    output::note(headline(run).and("\n").and(next_steps(run)));
    for warning in run.warnings.iter().filter(|warning| warning.code == "NO_WORKER") {
        output::note(format!("warning[{}]: {}", warning.code, warning.message));
    }
    Status::of_run(run)
}

/// A run's status and figures, on one line.
pub(crate) fn headline(run: &Run) -> Text {
    Text::styled(run_style(run.status).bold(), run.status)
        .and(format!(" {} {}  ", run.name, short_id(&run.run_id)))
        .with(DIM, figures(run))
}

/// Why a run has stopped, and the commands that follow from that.
pub(crate) fn next_steps(run: &Run) -> Text {
    let (mut text, id, program) = (Text::default(), &run.run_id, program());
    if let Some(reason) = &run.exit_reason {
        text.line(format!("reason: {reason}"));
    }
    if let Some(error) = &run.error {
        text = text.and(failure(error));
        if let Some((node, name)) = error.stage_id.as_ref().zip(error.stage_name.as_ref()) {
            text.line(format!("  in {}: {program} stage {id} {node}", output::one_line(name, 80)));
        }
    }
    if let Some(batch) = &run.batch {
        if let Some(spending) = batch.projected.as_ref().and_then(units::spending) {
            text.line(format!("going by these, all {} rows would take about {spending}", batch.file_rows));
        }
        if run.counts.total() < batch.file_rows && run.status == RunStatus::Completed {
            text.line(format!("to run the rest, repeat the command with `--id {id}` and without `--limit`"));
        }
        text.line(Text::from("see its rows with: ").with(BOLD, format!("{program} results {id}")));
    }
    if run.resumable {
        text.line(Text::from("resume it with: ").with(BOLD, format!("{program} resume {id}")));
    }
    text
}

/// This program as it was typed, fit to type again. Only it may know the workflows of its runs.
pub(crate) fn program() -> String {
    let program = std::env::args_os().next().and_then(|word| word.into_string().ok());
    let program = program
        .filter(|word| !word.is_empty() && !crate::detach::is_background())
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

/// Nodes by status, then tokens, cost and time.
pub(crate) fn figures(run: &Run) -> String {
    let of = |status| run.counts.of(status);
    let others = [
        (NodeStatus::Running, "running"),
        (NodeStatus::AwaitingInput, "awaiting input"),
        (NodeStatus::Paused, "paused"),
        (NodeStatus::Failed, "failed"),
        (NodeStatus::Skipped, "skipped"),
        (NodeStatus::Cancelled, "cancelled"),
    ];
    let mut parts = vec![format!(
        "{}/{} {}done",
        of(NodeStatus::Completed),
        run.counts.total(),
        if run.batch.is_some() { "rows " } else { "" }
    )];
    // A child run counts as running for as long as it is open, even if nothing in it moves.
    let is_still = run.status == RunStatus::Paused && run.batch.is_none() && run.active_stages.is_empty();
    let is_told = |status| of(status) > 0 && !(is_still && status == NodeStatus::Running);
    let others = others.into_iter().filter(|(status, _)| is_told(*status));
    parts.extend(others.map(|(status, word)| format!("{} {word}", of(status))));
    let held = [
        (run.waiting.rate_limit, "waiting on a rate limit or retry"),
        (run.waiting.budget, "waiting on the budget"),
    ];
    parts.extend(
        held.into_iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("{count} {why}")),
    );
    let tokens = Some(units::tokens(&run.usage)).filter(|tokens| !tokens.is_empty());
    parts.extend(tokens.map(|tokens| format!("{tokens} tokens")));
    parts.extend([units::cost(&run.usage), units::duration(run.elapsed_ms)]);
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

/// A lone text as it is; anything else key by key.
pub(crate) fn outputs(outputs: &Json) -> Text {
    match outputs.members().as_deref() {
        Some([(_, only)]) if only.as_str().starts_with('"') => value(only).into(),
        _ => members(outputs, ""),
    }
}

/// An object's members, a line or a block each.
pub(crate) fn members(object: &Json, indent: &str) -> Text {
    let Some(members) = object.members() else { return value(object).into() };
    let mut text = Text::default();
    for (key, member) in members {
        let (key, member) = (Text::from(indent).with(BOLD, format!("{key}:")), value(&member));
        let break_line = format!("\n{indent}  ");
        let gap = if member.trim_end().contains('\n') { &break_line } else { " " };
        text.line(key.and(gap).and(member.trim_end().replace('\n', &break_line)));
    }
    text
}

/// A string as its text, and any other value as JSON.
pub(crate) fn value(value: &Json) -> String {
    match value.as_str() {
        text if text.starts_with('"') => {
            value.to_value().ok().and_then(|copy| Some(copy.as_str()?.to_owned())).unwrap_or(text.into())
        }
        text if text.len() <= 80 => text.to_owned(),
        _ => value.pretty(),
    }
}

/// The start of a generated id, which is enough to name it. An id that a person chose stays whole.
pub(crate) fn short_id(id: &str) -> &str {
    let generated = id.len() == 36 && id.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    id.get(..8).filter(|_| generated).unwrap_or(id)
}

pub(crate) fn run_style(status: RunStatus) -> Style {
    match status {
        RunStatus::Completed => GOOD,
        RunStatus::Running => BUSY,
        RunStatus::Failed => BAD,
        RunStatus::Paused | RunStatus::Crashed | RunStatus::Blocked => WARN,
        _ => DIM,
    }
}

pub(crate) fn node_style(status: NodeStatus) -> Style {
    match status {
        NodeStatus::Completed => GOOD,
        NodeStatus::Running => BUSY,
        NodeStatus::Failed => BAD,
        NodeStatus::Paused | NodeStatus::AwaitingInput => WARN,
        _ => DIM,
    }
}
