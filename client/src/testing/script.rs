//! What the model and the person say in a test.

use std::collections::HashMap;
use std::sync::Arc;

use callboard_agent::{Model, ModelCall, ModelError, ModelErrorKind};
use callboard_engine::conversation::STRUCTURED_OUTPUT;
use callboard_engine::mailbox::NUDGE;
use callboard_engine::message::{Message, Part, Reply, ToolCall};
use callboard_engine::tree::Tree;
use futures::FutureExt;
use futures::future::BoxFuture;
use globset::Glob;
use parking_lot::Mutex;
use serde_json::Value;

/// One reply of the model. Text becomes a plain answer, and a JSON value that of a stage with a schema.
#[derive(Clone, Debug)]
pub struct Scripted(Result<Reply, String>);

impl Scripted {
    /// Calls one of the stage's tools, which really runs.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self(Ok(Reply::default().calling([ToolCall::new("", tool, arguments.to_string())])))
    }

    /// Fails the stage with this message.
    pub fn failure(message: impl Into<String>) -> Self {
        Self(Err(message.into()))
    }
}

impl From<String> for Scripted {
    fn from(text: String) -> Self {
        Self(Ok(Reply::new(text)))
    }
}

impl From<&str> for Scripted {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for Scripted {
    fn from(value: Value) -> Self {
        Self::call(STRUCTURED_OUTPUT, value)
    }
}

pub(super) type Replier = Arc<dyn Fn(&str) -> Scripted + Send + Sync>;

/// Lists that are gone through in order, and whose last item repeats.
pub(super) struct Sequences<T>(Vec<(String, Vec<T>)>);

impl<T> Default for Sequences<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Sequences<T> {
    pub fn add(&mut self, pattern: &str, line: T) {
        match self.0.iter_mut().find(|(other, _)| other == pattern) {
            Some((_, lines)) => lines.push(line),
            None => self.0.push((pattern.to_owned(), vec![line])),
        }
    }

    /// The first pattern that `fits`, and the line that comes after as many as `used` counts for it.
    pub fn next(&self, fits: impl Fn(&str) -> bool, used: impl Fn(&str) -> usize) -> Option<(&str, &T)> {
        let (pattern, lines) = self.0.iter().find(|(pattern, _)| fits(pattern))?;
        Some((pattern, lines.get(used(pattern)).or(lines.last())?))
    }
}

/// The model of a test.
#[derive(Clone, Default)]
pub(super) struct Script(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    replies: Sequences<Replier>,
    stages: HashMap<String, Progress>,
}

/// How far the stages of one name have got.
#[derive(Default)]
struct Progress {
    prompts: Vec<String>,
    replies: usize,
    failures: usize,
}

impl Script {
    pub fn add(&self, stage: &str, replier: Replier) {
        self.0.lock().replies.add(stage, replier);
    }

    pub fn prompts(&self, stage: &str) -> Vec<String> {
        self.0.lock().stages.get(stage).map(|progress| progress.prompts.clone()).unwrap_or_default()
    }

    pub fn start_again(&self) {
        self.0.lock().stages.clear();
    }

    /// Takes back the replies that a crash lost, so that it does not change what each stage is told.
    pub fn rewind_to(&self, saved: &Tree) {
        let stages = &mut self.0.lock().stages;
        stages.values_mut().for_each(|progress| progress.replies = 0);
        for (_, node) in saved.nodes() {
            if let Some((stage, progress)) = node.stage.as_ref().zip(stages.get_mut(&*node.name)) {
                progress.replies += stage.usage.output_tokens as usize;
            }
        }
    }

    fn answer(&self, stage: &str, prompt: String) -> Result<Reply, String> {
        let State { replies, stages } = &mut *self.0.lock();
        let progress = stages.entry(stage.to_owned()).or_default();
        let used = |_: &str| progress.replies + progress.failures;
        let matches =
            |pattern: &str| Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(stage));
        let found = replies.next(|pattern| pattern == stage, used).or_else(|| replies.next(matches, used));
        let unscripted = || Err(format!("the test scripts no reply for the stage {stage:?}"));
        let mut reply = found.map_or_else(unscripted, |(_, replier)| replier(&prompt).0);
        progress.prompts.push(prompt);
        match &mut reply {
            // One token a reply is what lets the journal count them.
            Ok(reply) => (progress.replies, reply.usage.output_tokens) = (progress.replies + 1, 1),
            Err(_) => progress.failures += 1,
        }
        reply
    }
}

impl Model for Script {
    fn reply<'a>(&'a self, call: ModelCall<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        let mut told = call.request.messages.iter().rev().filter_map(|message| match message {
            Message::User(content) => Some(Part::text_of(content)),
            Message::Tool(result) => Some(Part::text_of(&result.content)),
            Message::Assistant(_) => None,
        });
        // A resumed stage is nudged, which says nothing that a test could reply to.
        let reply = self.answer(call.request.stage, told.find(|text| text != NUDGE).unwrap_or_default());
        std::future::ready(reply.map_err(|message| ModelError::new(ModelErrorKind::Refused, message))).boxed()
    }
}
