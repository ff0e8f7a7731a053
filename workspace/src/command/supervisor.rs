//! callboard's end of the connection to a command's supervisor.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::job::JobReport;
use crate::effect::SandboxRefusal;

/// A confined command that has not begun. It has no input.
#[derive(Debug)]
pub enum Confined {
    /// It waits for its supervisor, which also ends it. Both its streams come out of the pipe.
    Supervised(Supervisor, io::PipeReader),
    /// Giving it an output, spawning it and ending it are up to the caller.
    Command(Box<tokio::process::Command>),
}

/// Watches over one confined command. The command and all that it started are killed when this is dropped, or
/// when this process dies.
#[derive(Debug)]
pub struct Supervisor {
    job: Vec<u8>,
    connection: UnixStream,
    changed: Vec<(PathBuf, bool)>,
    refused: Vec<SandboxRefusal>,
}

impl Supervisor {
    #[cfg(target_os = "linux")]
    pub(super) fn new(job: Vec<u8>, connection: std::os::unix::net::UnixStream) -> io::Result<Self> {
        connection.set_nonblocking(true)?;
        Ok(Self {
            job,
            connection: UnixStream::from_std(connection)?,
            changed: Vec::new(),
            refused: Vec::new(),
        })
    }

    /// Lets the command start, and waits for its end. Call it once.
    pub async fn run(&mut self) -> io::Result<ExitStatus> {
        self.connection.write_all(&std::mem::take(&mut self.job)).await?;
        let mut lines = BufReader::new(&mut self.connection).lines();
        while let Some(line) = lines.next_line().await? {
            match serde_json::from_str(&line)? {
                JobReport::Changed { path, is_new } => self.changed.push((path.into(), is_new)),
                JobReport::Refused(refusal) => self.refused.push(refusal),
                JobReport::Missed(missed) => {
                    let served = tokio::task::spawn_blocking(served_ports).await?;
                    for (port, refusal) in missed {
                        if served.contains(&port) && !self.refused.contains(&refusal) {
                            self.refused.push(refusal);
                        }
                    }
                }
                JobReport::Ended(status) => return Ok(ExitStatus::from_raw(status)),
                JobReport::Failed(why) => return Err(io::Error::other(why)),
            }
        }
        Err(io::Error::other("its sandbox was killed"))
    }

    /// Ends the command if it still runs. Gives what it was refused, and the files that it changed, each with
    /// whether it created it.
    pub fn finish(self) -> (Vec<SandboxRefusal>, Vec<(PathBuf, bool)>) {
        (self.refused, self.changed)
    }
}

/// The TCP ports on which this machine has a server.
fn served_ports() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| std::fs::read_to_string(path).unwrap_or_default());
    let port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, address, _, LISTENING, ..] => u16::from_str_radix(address.split_once(':')?.1, 16).ok(),
        _ => None,
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
