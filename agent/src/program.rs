//! A configured program that speaks a protocol on its standard streams.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use callboard_sdk::ProcessGroup;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use crate::secrets::Secrets;

const LAST_BYTES: usize = 2000;

pub(crate) struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// Dropping this ends the program.
pub(crate) struct Running {
    group: ProcessGroup,
    /// Gives the end of the program's standard error.
    complaints: JoinHandle<Vec<u8>>,
}

impl Program {
    pub async fn start(
        &self,
        cwd: &Path,
        secrets: &Secrets,
    ) -> Result<(Running, ChildStdout, ChildStdin), String> {
        let mut command = Command::new(&self.command);
        command
            .args(&self.args)
            .current_dir(cwd)
            .env_clear()
            .envs(secrets.clean_env())
            .envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (group, child) = ProcessGroup::spawn_in_turn(command)
            .await
            .map_err(|error| format!("{} could not be run: {error}", self.command))?;
        let (Some(stdin), Some(stdout), Some(mut stderr)) = (child.stdin, child.stdout, child.stderr) else {
            unreachable!("all three streams are piped")
        };
        let complaints = tokio::spawn(async move {
            let mut last = Vec::new();
            while let Ok(1..) = stderr.read_buf(&mut last).await {
                last.drain(..last.len().saturating_sub(LAST_BYTES));
                last.reserve(LAST_BYTES);
            }
            last
        });
        Ok((Running { group, complaints }, stdout, stdin))
    }
}

impl Running {
    /// Ends the program, and adds its last words to the story of why.
    pub async fn explain(self, failure: impl std::fmt::Display) -> String {
        drop(self.group);
        let last = tokio::time::timeout(Duration::from_secs(1), self.complaints).await;
        let last = last.ok().and_then(Result::ok).unwrap_or_default();
        let last = String::from_utf8_lossy(&last);
        // A full buffer may start in the middle of a secret, which could then not be masked.
        let last = if last.len() < LAST_BYTES { &last } else { last.split_once('\n').unwrap_or_default().1 };
        match last.trim() {
            "" => failure.to_string(),
            last => format!("{failure}. It printed: {last}"),
        }
    }
}
