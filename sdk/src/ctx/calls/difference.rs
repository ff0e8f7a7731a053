//! Telling a person how a call has changed, and what they can do about it.

use callboard_engine::conversation::{Entry, EntryPage, MessageSource};
use callboard_engine::event::CallSpec;
use callboard_engine::message::{Part, Usage};
use callboard_engine::question::{Question, QuestionForm};
use callboard_engine::replay::{Blocked, Change, Cost, Fit};
use callboard_engine::revision::MOST_REDONE;
use callboard_engine::{Code, Error, NodeId, Raise};

use super::UnsentCall;
use crate::runtime::Work;
use crate::scope::{RunInfo, Runtime};

/// How many bytes are shown before the first difference between two texts, and from there on.
const CONTEXT: usize = 40;
const EXCERPT: usize = 200;

/// A changed call that stops its run.
pub struct Blockage {
    blocked: Blocked,
    /// The present call's prompt, arguments, inputs or question.
    text: Option<String>,
}

impl Blockage {
    pub(super) fn new(blocked: Blocked, unsent: &UnsentCall, scope: &RunInfo) -> Self {
        let text = match &unsent.work {
            Work::Stage(work) => Some(Part::text_of(&work.content)),
            Work::Tool(_) => unsent.expects.arguments(scope),
            _ => text_of(&unsent.sought.call),
        };
        Self { blocked, text }
    }

    /// The error that blocks the run.
    pub async fn explain(self, scope: &dyn Runtime) -> Error {
        let Blocked { change, others, revision, cost, .. } = &self.blocked;
        let saved = &change.saved;
        if self.blocked.has_moved {
            let message =
                format!("the `once` tool {:?} has started as {}, in another run", saved.name, saved.node);
            let help =
                format!("move it back, or repeat it with `callboard resume {} --redo-changed`", scope.id);
            return Error::new(Code::CallChanged, message).with_help(help);
        }
        let kind = match saved.call {
            CallSpec::Tool { once: true, .. } => "`once` tool",
            CallSpec::Tool { .. } => "tool",
            CallSpec::Prompt(_) => "question",
            CallSpec::Workflow(_) => "child run",
            CallSpec::Stage { .. } | CallSpec::Turn { .. } => "stage",
        };
        let (name, node) = (&saved.name, saved.node);
        let mut message =
            format!("the {kind} {name:?} is not the call that {node} saved: {}", summary(change));
        if let Some(now) = self.text.as_ref().filter(|_| change.in_call) {
            let earlier = match saved.call {
                CallSpec::Stage { .. } => prompt_of(scope, saved.node, saved.node).await,
                CallSpec::Turn { stage, .. } => prompt_of(scope, stage, saved.node).await,
                _ => saved.arguments.as_deref().map(str::to_owned).or_else(|| text_of(&saved.call)),
            };
            let mask = |text: &str| scope.secrets().masked(text.to_owned());
            message += &contrast(earlier.as_deref().map(mask).as_deref(), &mask(now));
        }
        if *others > 0 {
            message += &format!("; {others} more changed with it");
        }
        if let Some(cost) = cost {
            let mut error = too_costly(&scope.id, *cost);
            error.message = format!("{}; {message}", error.message);
            return error;
        }
        let advice = match revision {
            None => {
                "the code is the same, so the body has read something outside `ctx`, which belongs in a tool. "
            }
            Some(_) => "",
        };
        Error::new(Code::CallChanged, message).with_help(format!("{advice}{}", resume_help(&scope.id)))
    }
}

/// The error for a resume that would redo too many finished stages.
pub fn too_costly(run: &str, Cost { redone, changed, later }: Cost) -> Error {
    let used = |usage: Usage| {
        let cost = usage.nano_usd.map(|nano| format!(" and ${:.2}", nano as f64 / 1e9)).unwrap_or_default();
        format!("{} tokens{cost}", usage.input_tokens + usage.output_tokens)
    };
    let (stages, usage) = (changed.0, used(changed.1));
    let redo = match redone {
        0 => format!("would redo {stages} finished stages"),
        _ => format!("has redone {redone} finished stages and would redo {stages} more"),
    };
    let mut message = format!("this resume {redo}, which used {usage}");
    if later.0 > 0 {
        message += &format!(", and perhaps {} after them, which used {}", later.0, used(later.1));
    }
    Error::new(Code::CallChanged, format!("{message}; it redoes at most {MOST_REDONE} unasked"))
        .with_help(resume_help(run))
}

fn resume_help(run: &str) -> String {
    format!(
        "`callboard resume {run} --redo-changed` runs such calls, and `--keep-changed` gives them the saved results"
    )
}

/// What has changed, as a clause.
pub(super) fn summary(change: &Change) -> String {
    let call = match change.saved.call {
        CallSpec::Stage { .. } | CallSpec::Turn { .. } => "prompt",
        CallSpec::Tool { .. } => "arguments",
        CallSpec::Prompt(_) => "wording or choices",
        CallSpec::Workflow(_) => "inputs",
    };
    let options = change.in_options.iter().map(|facet| facet.label());
    let parts: Vec<_> = change.in_call.then_some(call).into_iter().chain(options).collect();
    match (change.fit, &parts[..]) {
        (Fit::Stale, []) => "a file or a conversation that it reads has changed".to_owned(),
        (Fit::Yes, []) => "it is now made once more, ahead of that one".to_owned(),
        (_, []) => "its result does not meet the present schema".to_owned(),
        _ => format!("its {} changed", parts.join(" and ")),
    }
}

fn text_of(call: &CallSpec) -> Option<String> {
    match call {
        CallSpec::Workflow(child) => Some(child.inputs.to_string()),
        CallSpec::Prompt(question) => Some(match &**question {
            Question { message, form: QuestionForm::Select(choices) } => {
                format!("{message} [{}]", choices.join(", "))
            }
            Question { form: QuestionForm::Editor(initial), .. } => initial.clone(),
            Question { message, .. } => message.clone(),
        }),
        _ => None,
    }
}

async fn prompt_of(scope: &dyn Runtime, stage: NodeId, turn: NodeId) -> Option<String> {
    let pages: Vec<EntryPage> = scope.conversation(stage).await.ok()?;
    pages.iter().flat_map(|page| &page.entries).rev().find_map(|entry| match entry {
        Entry::User { content, source: MessageSource::Prompt(node, _) } if *node == turn => {
            Some(Part::text_of(content))
        }
        _ => None,
    })
}

/// Both texts from just before where they part.
fn contrast(earlier: Option<&str>, now: &str) -> String {
    let shared =
        earlier.map_or(0, |earlier| earlier.bytes().zip(now.bytes()).take_while(|(a, b)| a == b).count());
    let excerpt = |text: &str| {
        let (from, to) = (
            text.floor_char_boundary(shared.saturating_sub(CONTEXT)),
            text.floor_char_boundary(shared + EXCERPT),
        );
        let (before, after) = (if from > 0 { "…" } else { "" }, if to < text.len() { "…" } else { "" });
        format!("`{before}{}{after}`", text[from..to].replace('\n', "\\n"))
    };
    match earlier {
        Some(earlier) => format!(" from {} to {}", excerpt(earlier), excerpt(now)),
        None => format!(" to {}", excerpt(now)),
    }
}

#[test]
fn long_texts_are_shown_where_they_part() {
    let [earlier, now] =
        ["Acme", "Bolt"].map(|name| format!("{}\n{name}{}", "é".repeat(500), "!".repeat(500)));
    let excerpt = |name| format!("`…{}\\n{name}{}…`", "é".repeat(20), "!".repeat(196));
    assert_eq!(contrast(Some(&earlier), &now), format!(" from {} to {}", excerpt("Acme"), excerpt("Bolt")));
    assert_eq!(contrast(None, "{}"), " to `{}`");
}
