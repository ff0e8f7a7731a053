//! Changing every mention of one run's folder into another's.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::entry::Entry;
use super::event::{CallSpec, Outcome};
use super::message::{Message, Part, Reply};
use super::question::{Question, QuestionForm};
use crate::{Json, Result};

/// A move from one folder to another.
#[derive(Clone, Debug)]
pub struct Relocation {
    plain: [String; 2],
    /// As they are spelled inside a JSON string.
    escaped: [String; 2],
    mention: Occurrences,
    next: Option<Box<Self>>,
}

/// Which occurrences of a text a relocation changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occurrences {
    Folder,
    /// A run's id, wherever it is a word of its own.
    Word,
    /// A run's id as the start of a child's or a conversation's, such as `r.n3` and `r:n4`.
    Prefix,
}

impl Relocation {
    pub fn new(from: &Path, to: &Path) -> Self {
        let plain = [from, to].map(|path| path.to_string_lossy().into_owned());
        let escaped = plain.each_ref().map(|path| {
            let quoted = serde_json::Value::from(path.as_str()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        });
        Self { plain, escaped, mention: Occurrences::Folder, next: None }
    }

    /// Changes one run's id into another's.
    pub fn of_id(from: &str, to: &str, mention: Occurrences) -> Self {
        Self { mention, ..Self::new(Path::new(from), Path::new(to)) }
    }

    /// One move, and then `next`.
    pub fn then(self, next: Self) -> Self {
        let next = match self.next {
            Some(between) => between.then(next),
            None => next,
        };
        Self { next: Some(Box::new(next)), ..self }
    }

    /// Takes a run's own folder out of what identifies its calls, so that they match in a fork.
    pub fn anonymous(folder: &Path) -> Self {
        Self::new(folder, Path::new("<run folder>"))
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.apply(text, |step| &step.plain)
    }

    /// The same for the text of a JSON value.
    pub fn json_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.apply(text, |step| &step.escaped)
    }

    fn apply<'a>(&self, text: &'a str, spelling: fn(&Self) -> &[String; 2]) -> Cow<'a, str> {
        let text = replace(text, spelling(self), self.mention);
        let Some(next) = &self.next else { return text };
        next.apply(&text, spelling).into_owned().into()
    }

    fn question(&self, question: &mut Question) {
        self.edit(&mut question.message);
        match &mut question.form {
            QuestionForm::Select(choices) => choices.iter_mut().for_each(|choice| self.edit(choice)),
            QuestionForm::Editor(initial) => self.edit(initial),
            _ => {}
        }
    }

    pub(crate) fn call(&self, call: &CallSpec) -> Result<CallSpec> {
        let mut call = call.clone();
        match &mut call {
            CallSpec::Workflow(child) => self.edit_json(&mut child.inputs)?,
            CallSpec::Prompt(question) => self.question(question),
            _ => {}
        }
        Ok(call)
    }

    pub(crate) fn outcome(&self, outcome: &Outcome) -> Result<Outcome> {
        let mut outcome = outcome.clone();
        match &mut outcome {
            Outcome::Value(value) => self.edit_json(value)?,
            Outcome::Answer(answer) => {
                let answer = Arc::make_mut(answer);
                self.edit(&mut answer.text);
                let mut values = answer.structured.iter_mut().chain(&mut answer.artifacts);
                values.try_for_each(|value| self.edit_json(value))?;
            }
            Outcome::Ending(ending) => {
                Arc::make_mut(ending).outputs.iter_mut().try_for_each(|value| self.edit_json(value))?;
            }
            Outcome::Failed(error) => self.edit(&mut error.message),
            Outcome::Skipped(_) | Outcome::Cancelled => {}
        }
        Ok(outcome)
    }

    /// A model that carries the conversation on must not be led to the old folder.
    pub(crate) fn entry(&self, entry: &mut Entry) {
        match entry {
            Entry::User { content, .. } => self.parts(content),
            Entry::Assistant(reply) => self.reply(reply),
            Entry::ToolResult(result) => self.parts(&mut result.content),
            Entry::Inherited(message) => self.message(message),
            Entry::Replaced { messages, .. } | Entry::StartedOver(messages) => {
                messages.iter_mut().for_each(|message| self.message(message));
            }
            _ => {}
        }
    }

    fn message(&self, message: &mut Message) {
        match message {
            Message::User(content) => self.parts(content),
            Message::Assistant(reply) => self.reply(reply),
            Message::Tool(result) => self.parts(&mut result.content),
        }
    }

    fn reply(&self, reply: &mut Reply) {
        self.edit(&mut reply.text);
        for call in &mut reply.tool_calls {
            call.arguments = self.json_text(&call.arguments).into_owned();
        }
    }

    fn parts(&self, parts: &mut [Part]) {
        for part in parts {
            if let Part::Text(text) = part {
                self.edit(text);
            }
        }
    }

    fn edit(&self, text: &mut String) {
        if let Cow::Owned(moved) = self.text(text) {
            *text = moved;
        }
    }

    fn edit_json(&self, value: &mut Json) -> Result<()> {
        if let Cow::Owned(moved) = self.json_text(value.as_str()) {
            *value = Json::parse(&moved)?;
        }
        Ok(())
    }
}

fn replace<'a>(text: &'a str, [from, to]: &[String; 2], mention: Occurrences) -> Cow<'a, str> {
    if text.len() < from.len() {
        return text.into();
    }
    let (mut moved, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(from.as_str()) {
        let end = at + from.len();
        // The folder of a run whose id only starts the same is another folder. A full stop ends a sentence.
        let rest = text[end..].strip_prefix('.').unwrap_or(&text[end..]);
        let is_whole = if mention != Occurrences::Folder {
            // In JSON, a line break before it ends in a letter.
            let before = text[..at].strip_suffix("\\n").map_or(&text[..at], |_| "");
            let node = text[end..].strip_prefix(['.', ':']).and_then(|rest| rest.strip_prefix('n'));
            !before.ends_with(char::is_alphanumeric)
                && !text[end..].starts_with(char::is_alphanumeric)
                && (mention == Occurrences::Word
                    || node.is_some_and(|node| node.starts_with(char::is_numeric)))
        } else {
            !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        };
        if is_whole {
            moved.extend([&text[copied..at], to]);
            copied = end;
        }
    }
    if copied == 0 { text.into() } else { (moved + &text[copied..]).into() }
}

#[test]
fn only_the_folder_itself_moves() {
    let moved = Relocation::new(Path::new("/a \"b\"/w-r"), Path::new("/c/w-f"));
    let text = r#"/a "b"/w-r/x, /a "b"/w-r2, /a "b"/w-r.1 and /a "b"/w-r."#;
    assert_eq!(moved.text(text), r#"/c/w-f/x, /a "b"/w-r2, /a "b"/w-r.1 and /c/w-f."#);
    assert_eq!(moved.json_text(r#"["/a \"b\"/w-r"]"#), r#"["/c/w-f"]"#);
}

#[test]
fn an_id_changes_only_where_it_is_a_word() {
    let renamed = |mention| Relocation::of_id("f", "r", mention).text("f of f.n3:n4 for out/f-notes");
    assert_eq!(renamed(Occurrences::Word), "r of r.n3:n4 for out/r-notes");
    assert_eq!(renamed(Occurrences::Prefix), "f of r.n3:n4 for out/f-notes");
}
