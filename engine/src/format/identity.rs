//! The hashes by which saved work is found again. They are stored, so none of them can ever change.
//!
//! `folder` takes the run's own folder out of what is hashed, so that a call also matches in a fork.

use std::borrow::Cow;

use super::message::Part;
use super::question::{Question, QuestionForm};
use super::relocation::Relocation;
use crate::json::canonical;
use crate::message::payload;
use crate::{CallKey, Digest, Json, NodeId};

/// A `ctx.stage`.
pub fn stage(name: &str) -> Digest {
    Digest::of(["stage", name])
}

/// A `ctx.task`, or a step of a chain or a `parallel`.
pub fn task(name: &str) -> Digest {
    Digest::of(["task", name])
}

/// A further turn of `stage`.
pub fn turn(stage: NodeId) -> Digest {
    Digest::of(["turn", &stage.to_string()])
}

/// A `ctx.tool`.
pub fn tool(name: &str, args: &Json, returns_failure: bool, folder: &Relocation) -> Digest {
    let mode = if returns_failure { "tool that returns failure" } else { "tool" };
    Digest::of([mode, name, &folder.json_text(&canonical(args))])
}

/// A child run of `workflow`.
pub fn child(name: &str, workflow: &str, inputs: &Json, folder: &Relocation) -> Digest {
    Digest::of(["workflow", name, workflow, &folder.json_text(&canonical(inputs))])
}

/// A workflow's question.
pub fn question(question: &Question, folder: &Relocation) -> Digest {
    let details = match &question.form {
        QuestionForm::Select(choices) => choices.as_slice(),
        QuestionForm::Editor(initial) => std::slice::from_ref(initial),
        QuestionForm::Input | QuestionForm::Confirm | QuestionForm::Custom => &[],
    };
    let texts = std::iter::once(&question.message).chain(details).map(|text| folder.text(text));
    let texts: Vec<_> = texts.collect();
    Digest::of(["prompt", question.kind()].into_iter().chain(texts.iter().map(Cow::as_ref)))
}

/// A [`question`] to which its author gave a key.
pub fn keyed(question: Digest, key: &str) -> Digest {
    Digest::of(["keyed", &question.to_string(), key])
}

/// A call of the `subagent` tool in `parent`'s `reply`th reply. It is counted from the reply's last
/// call, which stays put as earlier ones are answered.
pub fn subagent(parent: NodeId, reply: u32, from_last: usize) -> Digest {
    Digest::of([format!("subagent {parent} {reply} {from_last}")])
}

/// What tells a stage from others of its name, and shows that its prompt has changed.
pub fn prompt(text: &str, images: &[Part], folder: &Relocation) -> Digest {
    Digest::of([&*folder.text(text)].into_iter().chain(images.iter().map(payload)))
}

/// The same for a prompt whose wording is callboard's own, by the `values` that were put into it.
pub fn data(values: &str, images: &[Part], folder: &Relocation) -> Digest {
    Digest::of(["data", &prompt(values, images, folder).to_string()])
}

/// The [`stage`], [`task`] or [`turn`] of this `identity` that has this [`prompt`] or [`data`].
pub fn prompted(identity: Digest, prompt: Digest) -> Digest {
    identity.descend(CallKey { identity: prompt, ordinal: 0 })
}

/// A prompt exactly as it was sent. Unlike [`prompt`] it includes the run's folder, so that a stage whose run has
/// moved is sent the prompt again, with the new paths.
pub fn told(content: &[Part]) -> Digest {
    Digest::of([Part::text_of(content)])
}

/// The inputs of a batch's row.
pub fn inputs(given: &Json) -> Digest {
    Digest::of([canonical(given)])
}

/// The row that comes after so many `repeats` of the same [`inputs`].
pub fn row(inputs: Digest, repeats: u32) -> Digest {
    Digest::of([inputs.to_string(), repeats.to_string()])
}

/// A batch of these [`row`]s.
pub fn batch(rows: impl IntoIterator<Item = Digest>) -> Digest {
    Digest::of(rows.into_iter().map(|row| row.to_string()))
}
