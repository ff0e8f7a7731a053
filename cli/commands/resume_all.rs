//! `callboard resume --status`

use callboard_client::{Resume, front};
use callboard_engine::{Code, Error, Raise, Result, RunStatus};
use futures::{StreamExt, stream};

use crate::process::{Context, Interrupts, Status};
use crate::{output, report};

/// How many are resumed at once. Those of a queue take only a moment; the others run here.
const AT_ONCE: usize = 16;

pub(super) fn parse_status(name: &str) -> Result<RunStatus, &'static str> {
    use RunStatus::{Blocked, Crashed, Failed, Paused};
    let status =
        RunStatus::named(name).filter(|status| matches!(status, Blocked | Crashed | Failed | Paused));
    status.ok_or("give blocked, crashed, failed or paused")
}

/// Resumes every run with `status`. One that cannot be resumed does not stop the others.
pub(super) async fn execute(
    cx: &Context,
    status: RunStatus,
    queue: Option<&str>,
    resume: Resume,
) -> Result<Status> {
    let (client, mut interrupts) = (cx.client()?, Interrupts::listen()?);
    let resume_one = async |id: String| {
        let resumed = async {
            let handle = client.resume(&id, resume.clone()).await?;
            if handle.runs_here() { handle.wait().await } else { handle.status().await }
        };
        resumed.await.map_err(|mut error| {
            error.message = format!("run {id}: {}", error.message);
            report::error(&error, false)
        })
    };
    let all = stream::iter(front::resumable(client, status, queue).await?)
        .map(resume_one)
        .buffer_unordered(AT_ONCE);
    let outcomes: Vec<_> = tokio::select! {
        outcomes = all.collect() => outcomes,
        () = interrupts.next() => {
            return Err(Error::new(Code::Interrupted, "interrupted before every run had been resumed")
                .with_help("repeat the command; runs that were going on here are now paused"));
        }
    };
    let exits = outcomes.iter().map(|outcome| outcome.as_ref().map_or_else(|exit| *exit, Status::of_run));
    let (exit, runs) = (exits.max(), outcomes.into_iter().flatten().collect::<Vec<_>>());
    cx.show(&runs[..], report::run_table);
    if exit.is_none() {
        output::note(format!("no run there is {status}"));
    }
    Ok(exit.unwrap_or(Status::Done))
}
