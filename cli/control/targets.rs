//! Which runs a command means when it names none, or all.

use callboard_client::{Client, Run, front};
use callboard_engine::{Code, Error, Raise, Result};
use futures::{StreamExt, stream};
use serde::Serialize;

use crate::output::{self, Text};
use crate::process::{Context, Status};
use crate::report;

/// How many runs are given a command at once.
const AT_ONCE: usize = 16;

/// What a command on many runs did to one of them.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum CommandOutcome {
    Done(Box<Run>),
    Refused {
        run_id: String,
        #[serde(serialize_with = "serialize_error")]
        error: Error,
    },
}

/// The run that was named, or else this project's newest that has not ended.
pub(crate) async fn run_or_newest(client: &Client, run: Option<&str>) -> Result<String> {
    match run {
        Some(run) => Ok(run.to_owned()),
        None => front::unfinished(client, 1).await?.pop().ok_or_else(|| {
            Error::new(Code::RunNotFound, "no run was named, and every run of this project has ended")
                .with_help("`callboard status` lists the runs of all projects")
        }),
    }
}

/// Gives `command` to each of `runs`, and leaves out those that have ended meanwhile.
pub(crate) async fn command_each<Fut>(
    runs: Vec<String>,
    command: impl Fn(String) -> Fut,
) -> Vec<CommandOutcome>
where
    Fut: Future<Output = Result<Run>>,
{
    let results: Vec<_> = stream::iter(runs.clone()).map(command).buffered(AT_ONCE).collect().await;
    let outcomes = runs.into_iter().zip(results).filter_map(|(id, result)| match result {
        Ok(run) => Some(CommandOutcome::Done(Box::new(run))),
        Err(error) if error.is_already_ended() => None,
        Err(error) => Some(CommandOutcome::Refused { run_id: id, error }),
    });
    outcomes.collect()
}

fn serialize_error<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    report::error_json(error).serialize(serializer)
}

/// Reports a run that a command has taken effect on.
pub(crate) async fn show_one(cx: &Context, run: &Run) -> Result<Status> {
    cx.show_run(run, report::summary).await?;
    Ok(Status::Done)
}

/// Reports each run of a command on many.
pub(crate) fn show_each(cx: &Context, outcomes: &[CommandOutcome]) -> Status {
    let (mut text, mut status) = (Text::default(), Status::Done);
    for outcome in outcomes {
        match outcome {
            CommandOutcome::Done(run) => text.line(report::headline(run)),
            CommandOutcome::Refused { error, .. } => status = status.max(report::error(error, false)),
        }
    }
    if outcomes.is_empty() {
        output::note("every run of this project has ended");
    }
    cx.show(outcomes, |_| text);
    status
}
