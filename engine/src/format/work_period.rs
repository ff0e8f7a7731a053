//! When a call was at work. Nobody records what a tool writes, so a file's time says which call wrote it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, NodeId};

/// When a call was at work, in milliseconds since 1970, and what is known of its files. A fork stores its original's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkPeriod {
    /// The root, for a call of the original that a fork does not reuse.
    pub node: NodeId,
    /// For such a call, its number among those of its name, unless the fork's body has no call for it. Otherwise 0.
    pub rank: u32,
    pub name: Arc<str>,
    pub is_tool: bool,
    /// When its first attempt began. `from` is later if it has been retried by a resume.
    pub began: u64,
    pub from: u64,
    pub to: u64,
    /// Whether a crash or a quit cut it off, so that `to` is only the latest that it can have stopped.
    pub is_cut_off: bool,
    /// The hash of the path of a stage's output.
    pub output: Option<Digest>,
    /// The files that a stage `reads` or found missing, with their hashes.
    pub reads: Vec<(PathBuf, Digest)>,
    /// The files that a stage's tools say that they changed.
    pub changed: Vec<PathBuf>,
    /// Whether it may have changed others.
    pub may_change_any: bool,
}
