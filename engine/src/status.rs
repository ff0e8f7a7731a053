//! The lifecycles of runs and nodes.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// Declares an enum whose variants have the same name in JSON, in SQL and on the screen.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident $variants:tt) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[derive(Display, EnumString, IntoStaticStr, VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        #[non_exhaustive]
        pub enum $name $variants

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = Self::VARIANTS;

            /// Its name.
            pub fn as_str(self) -> &'static str {
                self.into()
            }

            /// The value of that name.
            pub fn named(name: &str) -> Option<Self> {
                name.parse().ok()
            }
        }
    };
}

named! {
    /// Where a run stands.
    RunStatus {
        /// Admitted, and waiting for a process to take it.
        Pending,
        /// Under way.
        Running,
        /// Held until it is resumed.
        Paused,
        /// It was running when its owner died.
        Crashed,
        /// Done.
        Completed,
        /// Ended by an error.
        Failed,
        /// It found nothing to do.
        Skipped,
        /// Ended for good before it was done.
        Cancelled,
        /// It cannot go on until something outside it changes.
        Blocked,
    }
}

named! {
    /// Where a node stands.
    NodeStatus {
        /// Waiting for its turn.
        Pending,
        /// Under way.
        Running,
        /// Waiting for a person's answer.
        AwaitingInput,
        /// Held until it is resumed.
        Paused,
        /// Done.
        Completed,
        /// Ended by an error.
        Failed,
        /// No longer needed.
        Skipped,
        /// Stopped because its run ended.
        Cancelled,
    }
}

named! {
    /// What a node does.
    NodeKind {
        /// A conversation with a model.
        Stage,
        /// A side effect.
        Tool,
        /// A question to a person.
        Prompt,
        /// A child run.
        Workflow,
    }
}

named! {
    /// What a node spends time on.
    Phase {
        /// Waiting for a slot, room in a budget, its subagents, a retry or an owner.
        Waiting,
        /// Held back by a rate limit, or by a back-off after a fault.
        RateLimited,
        /// Asking a model.
        Model,
        /// Running tools.
        Tool,
        /// Waiting for a person's answer.
        Person,
        /// Held until it is resumed.
        Paused,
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
