//! The ids of nodes and calls. They are stored: see [`crate::format`].

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A node's place in its run's tree, in the order of creation. It is shown as `n12`. The default is the root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
