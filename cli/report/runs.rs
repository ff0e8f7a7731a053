//! A run in a line or in full, and a table of many.

use std::path::Path;

use callboard_client::Run;
use callboard_engine::{Code, HasCode, NodeStatus, RunStatus};

use super::{actions, builtins, facts, failure, program, states, values, warnings};
use crate::output::table::{cell, styled, table};
use crate::output::units::{self, short_id};
use crate::output::{self, ASKS, BOLD, DIM, Text, WARN};
use crate::process::{Context, Status};

/// Reports where a run has got to: its outputs on stdout, and the rest on stderr.
pub(crate) async fn outcome(cx: &Context, run: &Run) -> Status {
    let outputs =
        |run: &Run| builtins::closing_lines(run).or_else(|| run.outputs.as_ref().map(values::outputs));
    if let Err(unread) = cx.show_run(run, |run| outputs(run).unwrap_or_default()).await {
        return super::error(&unread, cx.json);
    }
    output::note(summary(run));
    for warning in run.warnings.iter().filter(|warning| warning.is(Code::NoWorker)) {
        output::warn(&warning.code, &warning.message);
    }
    Status::of_run(run)
}

/// Its headline, and what follows from that.
pub(crate) fn summary(run: &Run) -> Text {
    headline(run)
        .and("\n")
        .and(actions::lines(&run.actions))
        .and(warnings::closing_line(run))
        .and(next_steps(run))
}

/// A run's status and figures, on one line.
pub(crate) fn headline(run: &Run) -> Text {
    Text::styled(states::run_style(run.status).bold(), run.status)
        .and(format!(" {} {}  ", run.name, short_id(&run.run_id)))
        .with(DIM, figures(run))
}

/// Why a run has stopped, and the commands that follow from that.
fn next_steps(run: &Run) -> Text {
    let (mut text, id, program) = (Text::default(), &run.run_id, program());
    let is_the_error = |reason: &&String| run.error.as_ref().is_some_and(|error| error.message == **reason);
    if let Some(reason) = run.exit_reason.as_ref().filter(|reason| !is_the_error(reason)) {
        text.line(format!("reason: {reason}"));
    }
    if let Some(error) = &run.error {
        text = text.and(failure(error));
        if let Some((node, name)) = error.stage_id.as_ref().zip(error.stage_name.as_ref()) {
            text.line(format!("  in {}: {program} stage {id} {node}", output::one_line(name, 80)));
        }
    }
    if let Some(batch) = &run.batch {
        super::projection(run).into_iter().for_each(|line| text.line(line));
        if run.counts.total() < batch.file_rows && run.status == RunStatus::Completed {
            text.line(format!("to run the rest, repeat the command with `--id {id}` and without `--limit`"));
        }
        text.line(Text::from("see its rows with: ").with(BOLD, format!("{program} results {id}")));
    }
    if run.status == RunStatus::Pending {
        text.line(Text::from("follow it with: ").with(BOLD, format!("{program} wait {id}")));
    }
    // The help of `CALL_CHANGED` already gives the two `resume` commands that apply.
    if run.resumable && run.error.as_ref().is_none_or(|error| !error.is(Code::CallChanged)) {
        text.line(Text::from("resume it with: ").with(BOLD, format!("{program} resume {id}")));
    }
    text
}

/// Its project's path, from `~` if that is in the home folder.
fn project(run: &Run) -> String {
    let root = run.project();
    let in_home =
        std::env::home_dir().and_then(|home| Some(Path::new("~").join(root.strip_prefix(home).ok()?)));
    in_home.as_deref().unwrap_or(root).display().to_string()
}

/// Nodes by status, then tokens, cost and time.
pub(crate) fn figures(run: &Run) -> String {
    use NodeStatus::{AwaitingInput, Cancelled, Failed, Paused, Running, Skipped};
    let of = |status| run.counts.of(status);
    let mut parts = vec![format!("{} {}done", done(run), if run.batch.is_some() { "rows " } else { "" })];
    parts.extend(warnings::count(run));
    // A child run counts as running for as long as it is open, even if nothing in it moves.
    let is_held = run.batch.is_none() && (run.status == RunStatus::Paused || states::has_stopped(run));
    let is_still = is_held && run.active_stages.is_empty();
    let others = [Running, AwaitingInput, Paused, Failed, Skipped, Cancelled].into_iter();
    let others = others.filter(|&status| of(status) > 0 && !(is_still && status == Running));
    parts.extend(others.map(|status| format!("{} {}", of(status), states::node_word(status, run))));
    parts.extend(states::waits(run));
    parts.extend([units::tokens_named(&run.usage), units::cost(&run.usage), units::duration(run.elapsed_ms)]);
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

/// The first few nodes in flight, by name, in half a line.
pub(crate) fn in_flight(run: &Run) -> String {
    let mut names: Vec<_> = run.active_stages.iter().take(3).map(|name| output::one_line(name, 40)).collect();
    while names.join(", ").chars().count() > 44 {
        names.pop();
    }
    if names.len() == run.active_stages.len() {
        return names.join(", ");
    }
    let more = (run.counts.of(NodeStatus::Running) as usize).saturating_sub(names.len());
    format!("{} and {more} more", names.join(", "))
}

pub(crate) fn run_table(runs: &[Run]) -> Text {
    let row = |run: &Run| {
        [
            cell(short_id(&run.run_id)),
            cell(title(run)),
            if states::is_asking(run) {
                styled(ASKS, states::node_word(NodeStatus::AwaitingInput, run))
            } else {
                styled(states::run_style(run.status), run.status)
            },
            cell(done(run)),
            cell(units::tokens(&run.usage)),
            cell(units::cost(&run.usage)),
            cell(units::duration(run.elapsed_ms)),
            cell(units::ago(run.created_at)),
            styled(DIM, project(run)),
            cell(run.error.as_ref().map_or("", |error| &error.code)),
            styled(WARN, warnings::count(run).unwrap_or_default()),
        ]
    };
    let heading = [
        "RUN", "WORKFLOW", "STATUS", "DONE", "TOKENS", "COST", "TIME", "STARTED", "PROJECT", "ERROR",
        "WARNINGS",
    ];
    table(heading, runs.iter().map(row))
}

pub(crate) fn run_details(run: &Run) -> Text {
    let mut text = Text::default();
    text.line(headline(run));
    let in_flight = if run.status == RunStatus::Running { in_flight(run) } else { String::new() };
    let known = [
        ("id", run.run_id.clone()),
        ("project", project(run)),
        ("fork of", run.forked_from.clone().unwrap_or_default()),
        ("started", units::ago(run.created_at)),
        ("queue", run.queue.clone().unwrap_or_default()),
        ("owner", run.owner.clone().unwrap_or_default()),
        ("running", in_flight),
        ("files", if run.dir.exists() { run.dir.display().to_string() } else { String::new() }),
    ];
    text = text.and(facts(known)).and(actions::lines(&run.actions));
    let inputs = run.inputs.members().unwrap_or_default();
    if !inputs.is_empty() {
        text.line(Text::styled(DIM, "inputs"));
    }
    for (key, input) in inputs {
        let input = output::one_line(&values::value(&input), 200);
        text.line(Text::styled(BOLD, format!("  {key}:")).and(format!(" {input}")));
    }
    if let Some(outputs) = run.outputs.as_ref().filter(|outputs| outputs.as_str() != "{}") {
        text.line(Text::styled(DIM, "outputs"));
        text = text.and(builtins::outputs(run, "  ").unwrap_or_else(|| values::members(outputs, "  ")));
    }
    text = text.and(warnings::all(run));
    for question in &run.awaiting_input {
        text.line(Text::styled(ASKS, "question").and(format!(": {}", question.message)));
        if !question.choices.is_empty() {
            text.line(format!("  choices: {}", question.choices.join(", ")));
        }
        let stage = &question.stage_id;
        text.line(format!("  answer it with: {} send {} {stage} ANSWER", program(), run.run_id));
    }
    text.and(next_steps(run))
}

/// Its workflow, marked if it stands for a batch.
pub(crate) fn title(run: &Run) -> String {
    if run.batch.is_some() { format!("{} (batch)", run.name) } else { run.name.clone() }
}

/// Its completed nodes or rows, out of all.
pub(crate) fn done(run: &Run) -> String {
    format!("{}/{}", run.counts.of(NodeStatus::Completed), run.counts.total())
}
