//! What a call needs of a saved result, beyond having asked the same.

use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::event::{Outcome, StageAnswer};
use callboard_engine::json::canonical;
use callboard_engine::replay::{Fit, Saved};
use callboard_engine::schema::Schema;
use callboard_engine::signature::Facet;
use callboard_engine::{Digest, Json, NodeId, text};
use serde_json::Value;

use crate::Workflow;
use crate::files::rewrites::Rewrites;
use crate::scope::RunInfo;

/// How much of a `once` tool's arguments is saved.
const ARGUMENT_CHARACTERS: usize = 4000;

pub(super) enum Expectation {
    Nothing,
    Tool {
        arguments: Json,
        once: bool,
    },
    /// One of these.
    Choice(Vec<String>),
    /// Outputs that this workflow could give.
    Outputs(Box<Workflow>),
    Answer(Box<AnswerExpectation>),
}

pub(super) struct AnswerExpectation {
    /// With its hash.
    pub schema: Option<(Arc<Value>, Digest)>,
    /// The files that it reads, and the conversation that it is forked from.
    pub reads: Vec<PathBuf>,
    /// The order of a turn that this conversation no longer has, and the last node that can have been given it.
    pub removed_turn: Option<(u32, NodeId)>,
    /// The hash of its prompt, if it would take a format-1 stage of its name that had another.
    pub reworded: Option<Digest>,
}

impl Expectation {
    pub fn fit(&self, saved: &Saved, rewrites: &Rewrites) -> Fit {
        let fits = match (self, saved.settlement.as_ref().map(|settlement| &settlement.outcome)) {
            (Self::Answer(expected), outcome) => return expected.fit(saved, outcome, rewrites),
            (Self::Choice(choices), Some(Outcome::Value(answer))) => {
                answer.decode().is_ok_and(|answer| choices.contains(&answer))
            }
            (Self::Outputs(workflow), Some(Outcome::Ending(ending))) => {
                let schema = workflow.output_schema().ok().zip(ending.outputs.as_ref());
                schema.is_none_or(|(schema, outputs)| schema.check_outputs(outputs, ending.exited).is_ok())
            }
            _ => true,
        };
        if fits { Fit::Yes } else { Fit::No }
    }

    /// Whether it is a tool that has no arguments to show what it acts on, or whose effect is not to be missed.
    pub fn may_hide_its_input(&self) -> bool {
        matches!(self, Self::Tool { arguments, once } if *once || arguments.as_str() == "{}")
    }

    /// Whether it is a stage that does not say which files it reads, or a child run, which cannot.
    pub fn may_read_any_file(&self) -> bool {
        match self {
            Self::Answer(expected) => expected.reads.is_empty(),
            other => matches!(other, Self::Outputs(_)),
        }
    }

    /// The start of a tool's arguments, without secrets.
    pub fn arguments(&self, scope: &RunInfo) -> Option<String> {
        let Self::Tool { arguments, .. } = self else { return None };
        Some(text::summarize(&scope.secrets().masked(canonical(arguments)), ARGUMENT_CHARACTERS))
    }

    /// The same if it is `once`. Saving every tool's would slow every step, for a change that rarely blocks.
    pub fn shown_arguments(&self, scope: &RunInfo) -> Option<Arc<str>> {
        matches!(self, Self::Tool { once: true, .. }).then(|| self.arguments(scope))?.map(Arc::from)
    }
}

impl AnswerExpectation {
    fn fit(&self, saved: &Saved, outcome: Option<&Outcome>, rewrites: &Rewrites) -> Fit {
        let started_in = saved.started_in.unwrap_or(u32::MAX);
        // With nothing redone before it, only the wording can differ.
        let is_by_name =
            saved.signature.is_none() && self.reworded.is_some_and(|own| saved.call.prompt() != Some(own));
        match outcome {
            _ if is_by_name && rewrites.has_work_since(started_in) => Fit::No,
            Some(Outcome::Answer(answer)) if !self.accepts(saved, answer) => Fit::No,
            _ if self
                .removed_turn
                .is_some_and(|(order, last)| saved.results_seen > order && saved.node <= last) =>
            {
                Fit::Stale
            }
            _ if self.reads.iter().any(|path| rewrites.has_written_since(started_in, path)) => Fit::Stale,
            _ => Fit::Yes,
        }
    }

    fn accepts(&self, saved: &Saved, answer: &StageAnswer) -> bool {
        let (Some((schema, hash)), Some(value)) = (&self.schema, &answer.structured) else {
            return self.schema.is_none() && answer.structured.is_none();
        };
        let was_checked =
            saved.signature.as_ref().is_some_and(|own| own.facets.contains(&(Facet::Schema, *hash)));
        let check =
            || Some(Schema::new((**schema).clone()).ok()?.problems(&value.to_value().ok()?).is_empty());
        was_checked || check() == Some(true)
    }
}
