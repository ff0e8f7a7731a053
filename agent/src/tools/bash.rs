//! `bash`.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use callboard_sdk::runtime::in_turn;
use callboard_sdk::{ProcessGroup, ToolOutput, ToolSpec};
use callboard_workspace::{Confined, Invocation, Supervisor, ToolEffect, beneath, confine};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::output::MOST_BYTES;
use super::{Builtin, CallContext, Outcome, spec};
use crate::secrets::Secrets;

/// How long output is awaited from processes that left the group and so still hold the pipe.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Of one command's changed files, no more are recorded.
const MOST_CHANGES: usize = 1000;

/// Nobody is there to answer git, so a commit with no message fails at once.
const NO_QUESTIONS: [(&str, &str); 3] =
    [("GIT_TERMINAL_PROMPT", "0"), ("GIT_EDITOR", "true"), ("GIT_SEQUENCE_EDITOR", "true")];

#[derive(Deserialize)]
pub(super) struct Bash {
    command: String,
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    timeout: Option<f64>,
}

impl Builtin for Bash {
    const CHANGES_THINGS: bool = true;

    fn spec() -> ToolSpec {
        let properties = json!({
            "command": {"type": "string"},
            "cwd": {"type": "string"},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
            "timeout": {"type": "number", "description": "Seconds: 300 unless given, at most 3600"},
        });
        let about = "Run a command in a new shell, with no input. Background processes end when it does.";
        spec("bash", about, &["command"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        let seconds = self.timeout.filter(|seconds| *seconds > 0.0).unwrap_or(300.0).min(3600.0);
        let started = in_turn({
            let context = context.clone();
            move || self.start(&context)
        });
        let (mut running, mut output) = started.await.map_err(not_run)??;
        let mut printed = CommandOutput::default();
        let ended = async {
            let mut ended = std::pin::pin!(running.wait());
            tokio::select! {
                status = &mut ended => status,
                () = printed.read_from(&mut output) => ended.await,
            }
        };
        let status = timeout(Duration::from_secs_f64(seconds), ended).await;
        let refusals = running.end(&context).await;
        let _ = timeout(LAST_WORDS, printed.read_from(&mut output)).await;
        let failure = match status {
            Ok(Ok(status)) if status.success() => None,
            Ok(Ok(status)) => Some(status.to_string()),
            Ok(Err(error)) => Some(not_run(error)),
            Err(_) => Some(format!("killed at the time limit of {seconds} s")),
        };
        let mut text = printed.text(&context.secrets);
        for note in refusals.iter().chain(&failure) {
            text =
                if text.is_empty() { format!("[{note}]") } else { format!("{}\n[{note}]", text.trim_end()) };
        }
        match failure {
            None => Ok(ToolOutput::text(if text.is_empty() { "(no output)".into() } else { text })),
            Some(_) => Err(text),
        }
    }
}

fn not_run(error: impl std::fmt::Display) -> String {
    format!("The command could not be run: {error}")
}

impl Bash {
    fn start(self, context: &CallContext) -> Result<(Running, Receiver), String> {
        let cwd = context.cwd.join(self.cwd.as_deref().unwrap_or("."));
        if !cwd.is_dir() {
            return Err(not_run(format!("{} is not a folder", cwd.display())));
        }
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let inherited: Vec<_> = context.secrets.clean_env().map(owned).collect();
        let invocation = Invocation {
            program: shell(&inherited),
            args: vec!["-c".into(), self.command.clone()],
            cwd,
            inherited,
            env: NO_QUESTIONS.map(owned).into_iter().chain(self.env.into_iter().flatten()).collect(),
        };
        let prepared = match &context.policy {
            Some(policy) => {
                confine(policy, invocation).map_err(|refusal| context.refused(refusal))?.map_err(not_run)?
            }
            None => Confined::Command(Box::new(unconfined(invocation))),
        };
        let (running, reader) = match prepared {
            Confined::Supervised(supervisor, output) => (Running::Supervised(supervisor), output),
            Confined::Command(command) => Running::in_group(*command).map_err(not_run)?,
        };
        context.record(ToolEffect::Ran(self.command));
        Ok((running, Receiver::from_owned_fd(reader.into()).map_err(not_run)?))
    }
}

fn shell(variables: &[(String, String)]) -> PathBuf {
    let path = variables.iter().find(|(name, _)| name == "PATH").map_or("/bin:/usr/bin", |(_, path)| path);
    let mut candidates = std::env::split_paths(path).map(|folder| folder.join("bash"));
    candidates.find(|bash| bash.is_absolute() && bash.is_file()).unwrap_or_else(|| "/bin/sh".into())
}

fn unconfined(Invocation { program, args, cwd, inherited, env }: Invocation) -> Command {
    let mut command = Command::new(program);
    command.args(args).current_dir(cwd).env_clear().envs(inherited).envs(env).stdin(Stdio::null());
    command
}

/// A command and all that it starts, which end when this is dropped.
enum Running {
    Supervised(Supervisor),
    Grouped { _group: ProcessGroup, shell: Box<Child> },
}

impl Running {
    fn in_group(mut command: Command) -> io::Result<(Self, PipeReader)> {
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        ProcessGroup::spawn(&mut command)
            .map(|(_group, shell)| (Self::Grouped { _group, shell: Box::new(shell) }, reader))
    }

    async fn wait(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Supervised(supervisor) => supervisor.run().await,
            Self::Grouped { shell, .. } => shell.wait().await,
        }
    }

    /// Records what the command did, and gives what the model is told of refusals.
    async fn end(self, context: &CallContext) -> Vec<String> {
        let Self::Supervised(supervisor) = self else { return Vec::new() };
        let (refusals, changed) = supervisor.finish();
        if !changed.is_empty() {
            let context = context.clone();
            let _ = tokio::task::spawn_blocking(move || record_changes(&context, changed)).await;
        }
        refusals.into_iter().map(|refusal| context.refused(refusal)).collect()
    }
}

/// Leaves out what came and went, and new files that git ignores, which builds make by the thousand. If an
/// ignored file was there before, the ignored folder that it is in stands for it.
fn record_changes(context: &CallContext, changed: Vec<(PathBuf, bool)>) {
    let Some(folder) = context.policy.as_ref().and_then(|policy| policy.scope().folder.canonicalize().ok())
    else {
        return;
    };
    let mut ignored = GitignoreBuilder::new(&folder);
    let listed = beneath::read(&folder, ".gitignore".as_ref()).unwrap_or_default();
    for line in String::from_utf8_lossy(&listed).lines() {
        let _ = ignored.add_line(None, line);
    }
    let ignored = ignored.build().unwrap_or_else(|_| Gitignore::empty());
    let ignored_top = |path: &Path| {
        // The command may have written the rules that would hide its work.
        let is_judged = |below: &&Path| !below.starts_with(".callboard") && *below != Path::new(".gitignore");
        let below = path.strip_prefix(&folder).ok().filter(is_judged)?;
        let is_ignored = |part: &&Path| {
            !part.as_os_str().is_empty() && ignored.matched(part, *part != below || path.is_dir()).is_ignore()
        };
        below.ancestors().filter(is_ignored).last().map(|top| folder.join(top))
    };
    let listed = changed.into_iter().filter_map(|(path, is_new)| match ignored_top(&path) {
        Some(top) => (!is_new).then_some(top),
        None => (!is_new || path.symlink_metadata().is_ok()).then_some(path),
    });
    let mut seen = HashSet::new();
    listed
        .filter(|path| seen.insert(path.clone()))
        .take(MOST_CHANGES)
        .for_each(|path| context.changed(&path));
}

/// The start and the end of a command's output.
#[derive(Default)]
struct CommandOutput {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl CommandOutput {
    async fn read_from(&mut self, pipe: &mut Receiver) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            let (head, tail) = buffer[..length].split_at(length.min(MOST_BYTES - self.head.len()));
            self.head.extend(head);
            self.tail.extend(tail);
            let excess = self.tail.len().saturating_sub(MOST_BYTES);
            self.tail.drain(..excess);
            self.dropped += excess;
        }
    }

    fn text(mut self, secrets: &Secrets) -> String {
        if self.dropped == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        // Only the outer parts are shown, so a secret that the gap split in two is not.
        let [head, tail] =
            [self.head, self.tail.into()].map(|bytes| secrets.mask(String::from_utf8_lossy(&bytes).into()));
        let head = &head[..head.floor_char_boundary(head.len().min(MOST_BYTES) / 4)];
        let tail = &tail[tail.ceil_char_boundary(tail.len() - tail.len().min(MOST_BYTES) / 2)..];
        let cut = (self.dropped + 2 * MOST_BYTES).saturating_sub(head.len() + tail.len());
        format!("{head}\n[{cut} bytes were cut here to fit]\n{tail}")
    }
}
