//! The lifecycles of runs and nodes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Declares an enum whose variants have one name each in JSON, in SQL and on the screen.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)*
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The value of that name.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.as_str() == name)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

named! {
    /// Where a run stands.
    RunStatus {
        /// Admitted, and waiting for a process to take it.
        Pending = "pending",
        /// Under way.
        Running = "running",
        /// Held until it is resumed.
        Paused = "paused",
        /// It was running when its owner died.
        Crashed = "crashed",
        /// Done.
        Completed = "completed",
        /// Ended by an error.
        Failed = "failed",
        /// It found nothing to do.
        Skipped = "skipped",
        /// Ended for good before it was done.
        Cancelled = "cancelled",
        /// It cannot go on until something outside it changes.
        Blocked = "blocked",
    }
}

named! {
    /// Where a node stands.
    NodeStatus {
        /// Waiting for its turn.
        Pending = "pending",
        /// Under way.
        Running = "running",
        /// Waiting for a person's answer.
        AwaitingInput = "awaiting_input",
        /// Held until it is resumed.
        Paused = "paused",
        /// Done.
        Completed = "completed",
        /// Ended by an error.
        Failed = "failed",
        /// No longer needed.
        Skipped = "skipped",
        /// Stopped because its run ended.
        Cancelled = "cancelled",
    }
}

named! {
    /// What a node does.
    NodeKind {
        /// A conversation with a model.
        Stage = "stage",
        /// A side effect.
        Tool = "tool",
        /// A question to a person.
        Prompt = "prompt",
        /// A child run.
        Workflow = "workflow",
    }
}

named! {
    /// What a node spends time on.
    Phase {
        /// Waiting for a slot, room in a budget, its subagents, a retry or an owner.
        Waiting = "waiting",
        /// Held back by a rate limit, or by a back-off after a fault.
        RateLimited = "rate_limited",
        /// Asking a model.
        Model = "model",
        /// Running tools.
        Tool = "tool",
        /// Waiting for a person's answer.
        Person = "person",
        /// Held until it is resumed.
        Paused = "paused",
    }
}

/// How many nodes have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts([u32; NodeStatus::ALL.len()]);

impl Counts {
    /// How many have this status.
    pub fn of(&self, status: NodeStatus) -> u32 {
        self.0[status as usize]
    }

    /// How many there are.
    pub fn total(&self) -> u32 {
        self.0.iter().sum()
    }

    pub(crate) fn add(&mut self, status: NodeStatus) {
        self.0[status as usize] += 1;
    }

    pub(crate) fn remove(&mut self, status: NodeStatus) {
        self.0[status as usize] -= 1;
    }
}

impl FromIterator<(NodeStatus, u32)> for Counts {
    fn from_iter<I: IntoIterator<Item = (NodeStatus, u32)>>(groups: I) -> Self {
        let mut counts = Self::default();
        groups.into_iter().for_each(|(status, count)| counts.0[status as usize] += count);
        counts
    }
}

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(NodeStatus::ALL.iter().map(|&status| (status.as_str(), self.of(status))))
    }
}
