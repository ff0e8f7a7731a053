//! Carrying a command out in a process that outlives this one and its terminal.
//!
//! The background process is this program again, under another name. It prints its result as JSON
//! and then, once its run is admitted, an empty line. If it fails before that, it exits as it would
//! have in the foreground.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use callboard_client::{Client, front};
use callboard_engine::{Code, Error, ErrorKind, Json, Raise, Result};
use serde::Deserialize;
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::output::{self, BOLD, Text, units};
use crate::process::background::NAME;
use crate::process::{Context, Status, asks_for_json};
use crate::report;

/// What a background process said before it went on alone, or ended.
struct Detached {
    /// The JSON documents that it printed.
    results: Vec<Json>,
    /// Where its progress and logs go. Nothing, if it had no work to stay for.
    log: Option<PathBuf>,
    status: Status,
}

/// Carries out this process's own command in the background, with `last` as one more argument, and reports
/// its admission.
pub(crate) async fn repeat(cx: &Context, last: Option<&str>) -> Result<Status> {
    let (client, arguments) = (cx.client()?, std::env::args_os().skip(1).chain(last.map(OsString::from)));
    let Detached { results, log, status } = start(client, arguments, None).await?;
    for result in &results {
        let id = run_id(result);
        cx.show(result, |result| id.clone().unwrap_or_else(|| result.pretty()));
        if let Some(batch) = id.as_ref().filter(|_| result.member("batch").is_some()) {
            report::warn_of_older_code(&client.status(batch).await?);
        }
        match (&log, id.filter(|_| results.len() == 1)) {
            (Some(log), Some(id)) => {
                let start =
                    format!("running in the background, logging to {}\nfollow it with: ", log.display());
                let command = format!("{} wait {}", report::program(), units::short_id(&id));
                output::note(Text::from(start).with(BOLD, command));
            }
            (None, Some(id)) => output::note(report::summary(&client.status(&id).await?)),
            (_, None) => {}
        }
    }
    Ok(status)
}

/// Has a background process carry out the command `arguments`, which must have `--detach` among them and
/// reads `input`. It gives the run once that has been admitted.
pub(crate) async fn delegate(
    client: &Client,
    arguments: impl IntoIterator<Item: Into<OsString>>,
    input: &[u8],
) -> Result<Json> {
    Ok(start(client, arguments, Some(input)).await?.results.pop().unwrap_or_else(Json::null))
}

/// Resumes from a front that must not become the run's owner. It releases the run if it has a live owner,
/// and else has a background process take it up. It gives the run.
pub(crate) async fn resume(
    client: &Client,
    run: &str,
    stage: Option<&str>,
    message: Option<&str>,
) -> Result<Json> {
    let before = client.status(run).await?;
    if before.owner.is_some() && before.batch.is_none() {
        return Json::of(&front::release(client, run, stage, message).await?);
    }
    // The message goes by stdin: an argument has a limit on its size, and other users can read it.
    let flags =
        ["resume", "--detach", "--encoding=utf-8"].into_iter().chain(message.map(|_| "--message-file=-"));
    let arguments: Vec<_> = flags.chain(["--", run]).chain(stage).collect();
    delegate(client, arguments, message.unwrap_or_default().as_bytes()).await
}

/// Returns once the process has been admitted, or with its error. With no `input`, it reads this one's.
async fn start(
    client: &Client,
    arguments: impl IntoIterator<Item: Into<OsString>>,
    input: Option<&[u8]>,
) -> Result<Detached> {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let json_flag = (!asks_for_json(&arguments)).then_some("--json");
    // Until the run's id is known, the log is beside the folders of runs.
    let folder = front::logs_of(client, "");
    let log = std::fs::create_dir_all(&folder)
        .and_then(|()| tempfile::Builder::new().prefix("detached-").suffix(".log").tempfile_in(&folder))
        .map_err(|error| {
            Error::new(Code::HomeUnusable, format!("cannot write in {}: {error}", folder.display()))
                .with_help("set CALLBOARD_HOME to a folder that you can write in")
        })?;
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.arg0(format!("{NAME}{}", front::via(client))).args(json_flag).args(arguments);
    command.stdin(if input.is_some() { Stdio::piped() } else { Stdio::inherit() });
    command.stdout(Stdio::piped()).stderr(log.as_file().try_clone()?);
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong => {
            Error::new(Code::InvalidUsage, "a name is too long, or has a NUL in it")
                .with_help("check the names")
        }
        _ => failed(format!("cannot start it: {error}")),
    })?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
        // A process that exits without reading this reports its own error, which says more.
        let _ = stdin.write_all(input).await;
    }
    let (mut lines, mut results) =
        (BufReader::new(child.stdout.take().expect("it is piped")).lines(), Vec::new());
    while let Some(line) = lines.next_line().await? {
        if line.is_empty() {
            let log = keep(log, results.first().and_then(run_id).map(|id| front::logs_of(client, &id)));
            return Ok(Detached { results, log, status: Status::Done });
        }
        results.extend(Json::parse(&line));
    }
    let exit = child.wait().await?;
    let status = exit.code().and_then(Status::from_repr);
    match (status, results.last().map(Json::decode::<PrintedFailure>)) {
        (Some(status), Some(Ok(refusal))) => Err(refusal.into_error(status)),
        (Some(status), Some(Err(_))) => Ok(Detached { results, log: None, status }),
        _ => {
            let said = std::fs::read_to_string(log.path()).unwrap_or_default();
            Err(failed(format!("it ended with {exit}\n{said}")))
        }
    }
}

fn run_id(result: &Json) -> Option<String> {
    result.member("runId")?.decode().ok()
}

/// Moves a log that is being written into its run's folder, so that it is deleted with the run.
fn keep(log: NamedTempFile, folder: Option<PathBuf>) -> Option<PathBuf> {
    let (_, path) = log.keep().ok()?;
    let moved = folder.and_then(|folder| {
        let to = folder.join(path.file_name()?);
        std::fs::create_dir_all(folder).and_then(|()| std::fs::rename(&path, &to)).ok().map(|()| to)
    });
    moved.or(Some(path))
}

/// A command that could not be carried out, as `--json` prints it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrintedFailure {
    error: PrintedError,
}

#[derive(Deserialize)]
struct PrintedError {
    code: String,
    message: String,
    help: String,
}

impl PrintedFailure {
    fn into_error(self, status: Status) -> Error {
        let PrintedError { code, message, help } = self.error;
        let error =
            code.parse().map_or_else(|_| Error::failed(&code, &message), |ours| Error::new(ours, &message));
        error.with_help(help).with_kind(match status {
            Status::Usage => ErrorKind::Usage,
            Status::Refused => ErrorKind::Refused,
            Status::Environment => ErrorKind::Environment,
            _ => ErrorKind::Failed,
        })
    }
}

fn failed(cause: String) -> Error {
    Error::new(Code::DetachFailed, format!("the background process did not take the run: {cause}")).with_help(
        "`callboard status` shows whether a run was saved; without --detach you see all that happens",
    )
}
