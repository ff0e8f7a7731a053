//! What callboard and a command's supervisor say to each other, as lines of JSON.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::effect::SandboxRefusal;
use crate::rules::Rules;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub rules: Rules,
    pub has_namespaces: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum JobReport {
    Changed {
        path: String,
        is_new: bool,
    },
    Refused(SandboxRefusal),
    /// The ports of its loopback on which it found no server. Each is a refusal if the machine has one there.
    Missed(Vec<(u16, SandboxRefusal)>),
    /// The command's wait status. Nothing that it started is left.
    Ended(i32),
    /// Why the command did not start.
    Failed(String),
}
