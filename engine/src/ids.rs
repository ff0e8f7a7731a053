//! How runs, nodes and calls are named.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Result};

/// A node's place in its run's tree, in the order of creation. It is shown as `n12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    /// Stands for the root run, as a child's boundary node stands for that child.
    pub const ROOT: Self = Self(0);
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "n{}", self.0)
    }
}

impl FromStr for NodeId {
    type Err = ();
    fn from_str(text: &str) -> Result<Self, ()> {
        text.strip_prefix('n').and_then(|number| number.parse().ok()).map(Self).ok_or(())
    }
}

/// For what is looked up at every step, where the default hash would be a twentieth of the work.
pub type NodeMap<T> = foldhash::HashMap<NodeId, T>;

/// A 128-bit hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest([u8; 16]);

impl Digest {
    /// Hashes a list of parts, keeping them apart.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            let part = part.as_ref();
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Self(*hasher.finalize().as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }

    /// The path of the call `key` below this one, which no other call of any run shares.
    pub fn descend(self, key: CallKey) -> Self {
        Self::of([&self.0[..], &key.identity.0, &key.ordinal.to_le_bytes()])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// What finds a call again when its run's body is replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallKey {
    /// A hash of the call's kind, name and arguments.
    pub identity: Digest,
    /// Its place among the run's calls of that identity, from 1.
    pub ordinal: u32,
}

/// Refuses an id that would be unsafe in a file name, or read as a flag or a nested id.
pub fn check_run_id(id: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if id.len() <= 128 && id.starts_with(|c: char| c.is_ascii_alphanumeric()) && id.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::new(Code::InvalidRunId, format!("{id:?} cannot be a run's id"))
        .with_help("use up to 128 letters, digits, `-`, `_` and `.`, starting with a letter or digit"))
}

/// The root run and the boundary node in what looks like a child run's id, such as `3f2a9c1e.n4`.
pub fn split_child_id(id: &str) -> Option<(&str, NodeId)> {
    let (root, boundary) = id.rsplit_once('.')?;
    Some((root, boundary.parse().ok()?))
}

/// The form in which workflow names are compared: `My_Flow v1.2` is `my-flow-v12`.
pub fn normalize_name(name: &str) -> String {
    let lowercase = name.to_lowercase();
    let words = lowercase.split(|c: char| c.is_whitespace() || c == '_' || c == '-');
    let words = words.map(|word| word.replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
