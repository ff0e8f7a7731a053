//! `bash`.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::time::timeout;

use super::output::MOST_BYTES;
use super::{Builtin, Outcome, Place, spec};
use crate::secrets::Secrets;
use crate::{ProcessGroup, ToolOutput, ToolSpec};

/// How long output is awaited from processes that left the group and so still hold the pipe.
const LAST_WORDS: Duration = Duration::from_millis(250);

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

    async fn run(self, place: Place) -> Outcome {
        let seconds = self.timeout.filter(|seconds| *seconds > 0.0).unwrap_or(300.0).min(3600.0);
        let mut printed = Printed::default();
        let status = self.execute(&place, Duration::from_secs_f64(seconds), &mut printed).await;
        let text = printed.text(&place.secrets);
        let failure = match status.map_err(|error| format!("The command could not be run: {error}"))? {
            Some(status) if status.success() => {
                return Ok(ToolOutput::text(if text.is_empty() { "(no output)".into() } else { text }));
            }
            Some(status) => format!("[{status}]"),
            None => format!("[killed at the time limit of {seconds} s]"),
        };
        Err(if text.is_empty() { failure } else { format!("{}\n{failure}", text.trim_end()) })
    }
}

impl Bash {
    /// `None` if it ran out of time.
    async fn execute(
        self,
        place: &Place,
        limit: Duration,
        printed: &mut Printed,
    ) -> io::Result<Option<ExitStatus>> {
        let cwd = place.cwd.join(self.cwd.as_deref().unwrap_or("."));
        if !cwd.is_dir() {
            return Err(io::Error::other(format!("{} is not a folder", cwd.display())));
        }
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        let start = async |shell: &str| {
            let mut command = Command::new(shell);
            command
                .arg("-c")
                .arg(&self.command)
                .current_dir(&cwd)
                .env_clear()
                .envs(place.secrets.clean_env());
            command.env("GIT_TERMINAL_PROMPT", "0").envs(self.env.iter().flatten());
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer.try_clone()?);
            ProcessGroup::spawn_in_turn(command).await
        };
        let (group, mut shell) = match start("bash").await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => start("/bin/sh").await,
            started => started,
        }?;
        drop(writer);
        let mut reader = Receiver::from_owned_fd(reader.into())?;
        let ended = async {
            tokio::select! {
                status = shell.wait() => status,
                () = printed.read_from(&mut reader) => shell.wait().await,
            }
        };
        let status = timeout(limit, ended).await.ok();
        drop(group);
        let _ = timeout(LAST_WORDS, printed.read_from(&mut reader)).await;
        status.transpose()
    }
}

/// The start and the end of a command's output.
#[derive(Default)]
struct Printed {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Printed {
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
