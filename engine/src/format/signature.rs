//! What a call asks for, as hashes. A saved result goes only to a call with the same signature.

use serde::{Deserialize, Serialize};

use crate::Digest;

/// All that decides whether two calls are the same. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// The call's kind and name, with its prompt, arguments, inputs or question.
    pub call: Digest,
    /// The options that a stage sets, in the order of [`Facet`].
    pub facets: Vec<(Facet, Digest)>,
}

/// An option of a stage that bears on its answer. Each is hashed apart, so that a change can be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Facet {
    Tools,
    Thinking,
    Folder,
    ForkSource,
    /// What the workflow's code has told the stage between turns.
    Messages,
    Schema,
    Model,
}

impl Signature {
    /// That of a call which has no options to speak of.
    pub fn of(call: Digest) -> Self {
        Self { call, facets: Vec::new() }
    }

    /// The options in which the two differ.
    pub fn differences(&self, other: &Self) -> Vec<Facet> {
        let only = |(a, b): (&Self, &Self)| -> Vec<Facet> {
            a.facets.iter().filter(|facet| !b.facets.contains(facet)).map(|(facet, _)| *facet).collect()
        };
        let mut facets = [(self, other), (other, self)].map(only).concat();
        facets.sort();
        facets.dedup();
        facets
    }
}

impl Facet {
    /// Whether a saved answer can outlast a change of it: one that meets the new schema is still an answer,
    /// and choosing another model for what is left must not redo what is done.
    pub fn is_tolerated(self) -> bool {
        matches!(self, Self::Schema | Self::Model)
    }

    /// What a person calls it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Thinking => "thinking level",
            Self::Folder => "working folder",
            Self::ForkSource => "fork source",
            Self::Messages => "messages from the workflow",
            Self::Schema => "schema",
            Self::Model => "model",
        }
    }
}
