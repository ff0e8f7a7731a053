//! Following a run at the terminal, until it stops.

use std::pin::pin;
use std::time::Duration;

use callboard_client::{Run, RunHandle};
use callboard_engine::{Code, Error, Raise, Result, RunStatus, run_status};
use tokio::time::{sleep, timeout};

use super::progress::Progress;
use crate::output::{self, BOLD, Text};
use crate::process::{Context, Interrupts, Status, background};
use crate::prompts::ask;
use crate::report;

/// How long an interrupted command waits for Postgres to save what it is doing.
const GRACE: Duration = Duration::from_secs(3);

/// Awaits `start`, a launch or a resume, then shows the run's progress until it stops and reports it.
/// An interrupt quits the run.
pub(crate) async fn drive(cx: &Context, start: impl Future<Output = Result<RunHandle>>) -> Result<Status> {
    follow_to_end(cx, start, true).await
}

/// Like [`drive`], but a run that another process carries on is reported at once, as it stands.
pub(crate) async fn drive_if_here(
    cx: &Context,
    start: impl Future<Output = Result<RunHandle>>,
) -> Result<Status> {
    follow_to_end(cx, start, false).await
}

async fn follow_to_end(
    cx: &Context,
    start: impl Future<Output = Result<RunHandle>>,
    follows_remote: bool,
) -> Result<Status> {
    let (mut interrupts, mut start) = (Interrupts::listen()?, pin!(start));
    let (handle, interrupted) = tokio::select! {
        handle = &mut start => (handle?, false),
        // The run may be saved already. Wait a moment for its handle, so that it is quit and reported.
        () = interrupts.next() => (timeout(GRACE / 3, start).await.map_err(|_| never_started())??, true),
    };
    if (!follows_remote || background::is_background()) && !handle.runs_here() {
        let run = handle.status().await?;
        report::warn_of_older_code(&run);
        let status = report::outcome(cx, &run).await;
        // With an owner, a run is paused only because some of its stages still are.
        return Ok(if run.owner.is_some() { Status::Done } else { status });
    }
    if background::is_background() {
        output::json(&handle.status().await?);
        background::report_admission();
    }
    output::note(Text::from("run ").with(BOLD, handle.id()));
    if !handle.runs_here() && !handle.status().await?.is_open() {
        output::note("it had already ended, so nothing runs again; a new run needs another --id");
    }
    let mut progress = Progress::new();
    let ended = tokio::select! {
        biased;
        () = async {}, if interrupted => None,
        run = handle.wait() => Some(run?),
        () = interrupts.next() => None,
        never = ask::relay_questions(cx, &handle) => match never {},
        never = progress.follow(&handle) => match never {},
    };
    let run = match ended {
        Some(run) => run,
        None if handle.runs_here() => quit(cx, &handle, &mut interrupts, &mut progress).await?,
        None => {
            drop(progress);
            output::note("stopped watching; the run goes on in the process that owns it");
            report::outcome(cx, &handle.status().await?).await;
            return Ok(Status::Stopped);
        }
    };
    progress.finish(&run);
    Ok(report::outcome(cx, &run).await)
}

/// Quits the run. If that cannot be saved soon, or is interrupted too, the process ends as in a crash.
async fn quit(
    cx: &Context,
    handle: &RunHandle,
    interrupts: &mut Interrupts,
    progress: &mut Progress,
) -> Result<Run> {
    tokio::select! {
        run = handle.quit() => return run,
        () = interrupts.next() => {}
        () = sleep(GRACE) => output::note("the database has not answered; what it saved earlier is kept"),
    }
    let seen = timeout(Duration::from_millis(200), handle.status()).await.ok().and_then(Result::ok);
    progress.clear();
    match seen {
        Some(mut run) => {
            // It is reported as `status` will show it once this process is gone.
            run.status = run_status::shown(RunStatus::Running, false, false);
            (run.resumable, run.owner, run.outputs) =
                (run_status::is_resumable(run.status, None), None, None);
            report::outcome(cx, &run).await;
        }
        None => {
            let help = format!("resume it with: {} resume {}", report::program(), handle.id());
            report::error(&Error::new(Code::Interrupted, "the run was cut off").with_help(help), cx.json);
        }
    }
    callboard_typescript::kill_commands();
    // Closing the client would only wait for the same commit again.
    std::process::exit(Status::Stopped as i32)
}

fn never_started() -> Error {
    Error::new(Code::Interrupted, "interrupted before the run had started")
        .with_help("repeat the command; `callboard status` shows whether a run was saved")
}
