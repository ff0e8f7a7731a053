//! Asking for the inputs that a launch lacks.

use callboard_engine::schema::Field;
use callboard_engine::{Code, Error, Json, Raise, Result};
use callboard_sdk::Workflow;
use crossterm::event::KeyCode;
use ratatui::text::{Line, Span};

use super::chrome::{self, Page};
use super::editor::Editor;
use super::screen::{Screen, UserInput};
use super::text;
use super::theme::{ACCENT, BAD, BOLD, DIM, PLAIN, WARN};
use crate::{inputs, report};

/// The lines of an entry that is not being typed in: its name, its value and a gap.
const ENTRY_HEIGHT: usize = 3;

pub(super) struct Form<'a> {
    workflow: &'a Workflow,
    /// Those that are missing come first.
    entries: Vec<Entry>,
    at: usize,
    top: usize,
    problem: Option<String>,
}

struct Entry {
    field: Field,
    /// What the command line gave. It stands unless something else is entered.
    given: Option<Json>,
    editor: Editor,
    /// With none, the value is typed.
    choices: Vec<String>,
    chosen: Option<usize>,
}

impl<'a> Form<'a> {
    /// A form, if required inputs are missing. There is none if a key is unknown: that is likely a typo, and is reported.
    pub fn for_missing(workflow: &'a Workflow, given: &Json) -> Result<Option<Self>> {
        let mut given = given.members().unwrap_or_default();
        let entry = |field: Field| {
            let given =
                given.iter().position(|(key, _)| *key == field.name).map(|place| given.remove(place).1);
            let is_flag = field.kind == "boolean";
            let choices = if is_flag { vec!["true".into(), "false".into()] } else { field.choices.clone() };
            Entry { field, given, editor: Editor::default(), choices, chosen: None }
        };
        let mut entries: Vec<_> = workflow.inputs()?.into_iter().map(entry).collect();
        entries.sort_by_key(|entry| !entry.is_missing());
        let is_wanted = given.is_empty() && entries.first().is_some_and(Entry::is_missing);
        Ok(is_wanted.then_some(Self { workflow, entries, at: 0, top: 0, problem: None }))
    }

    /// Inputs that the workflow accepts.
    pub async fn fill(mut self, screen: &mut Screen) -> Result<Json> {
        loop {
            if !screen.is_behind() {
                screen.draw(|page| self.draw(page))?;
            }
            let (input, count) = (screen.next().await, self.entries.len());
            match input.plain() {
                _ if input == UserInput::Quit || input.is_back() => {
                    let help = format!("`callboard inputs {}` lists what it takes", self.workflow.name());
                    return Err(Error::new(Code::Declined, "no run was started").with_help(help));
                }
                Some(KeyCode::Enter) => match self.entries.iter().position(Entry::is_missing) {
                    Some(missing) if missing == self.at => {
                        self.problem = Some(format!("{} is required", self.entries[missing].field.name));
                    }
                    Some(missing) => (self.at, self.problem) = (missing, None),
                    None => match self.inputs() {
                        Ok(inputs) => return Ok(inputs),
                        Err(error) => self.show_error(&error),
                    },
                },
                Some(KeyCode::Tab | KeyCode::Down) => self.at = (self.at + 1) % count,
                Some(KeyCode::BackTab | KeyCode::Up) => self.at = (self.at + count - 1) % count,
                _ => self.entries[self.at].handle(&input),
            }
        }
    }

    fn inputs(&self) -> Result<Json> {
        let mut members = Vec::new();
        for entry in &self.entries {
            let entered =
                entry.entered().map(|text| inputs::typed(&text, &entry.field.schema)).transpose()?;
            members.extend(entered.or(entry.given.clone()).map(|value| (&entry.field.name, value)));
        }
        let inputs = Json::object(members)?;
        self.workflow.resolve_inputs(&inputs).map(|_| inputs)
    }

    /// Shows `error`, and goes to the entry that it names.
    fn show_error(&mut self, error: &Error) {
        let named = |entry: &Entry| error.message.contains(&format!("{:?}", entry.field.name));
        self.at = self.entries.iter().position(named).unwrap_or(self.at);
        let start = format!("invalid inputs for {}: ", self.workflow.name());
        self.problem = Some(error.message.trim_start_matches(&start).to_owned());
    }

    fn draw(&mut self, page: &mut Page<'_>) {
        page.top(chrome::trail(["run", self.workflow.name()]));
        page.top(text::span(self.workflow.description(), DIM));
        page.top(page.rule(""));
        let others_are_missing =
            self.entries.iter().enumerate().any(|(at, entry)| at != self.at && entry.is_missing());
        let edit = if self.entries[self.at].choices.is_empty() {
            ("ctrl+j", "new line")
        } else {
            ("←→", "choose")
        };
        let enter = ("enter", if others_are_missing { "next" } else { "start the run" });
        page.foot(None, &[enter, ("↑↓", "move"), edit, ("esc", "cancel")]);
        let about = self.entries[self.at].field.description.as_ref().map(|about| (about, DIM));
        for (words, style) in self.problem.as_ref().map(|problem| (problem, BAD)).into_iter().chain(about) {
            page.bottom_paragraph(words, style);
        }
        let typed = self.entries[self.at].editor.height(page.width(), page.height() / 2);
        let fitting = (page.height().saturating_sub(typed) / ENTRY_HEIGHT).max(1);
        self.top = self.top.clamp((self.at + 1).saturating_sub(fitting), self.at);
        page.bottom_rule(self.entries.len().saturating_sub(self.top + fitting), "more input");
        for (at, entry) in self.entries.iter_mut().enumerate().skip(self.top).take(fitting) {
            entry.draw(page, at == self.at, if at == self.at { typed } else { 1 });
        }
    }
}

impl Entry {
    fn entered(&self) -> Option<String> {
        let chosen = self.chosen.map(|place| self.choices[place].clone());
        chosen.or_else(|| (!self.editor.is_empty()).then(|| self.editor.text()))
    }

    fn is_missing(&self) -> bool {
        self.field.required && self.given.is_none() && self.entered().is_none()
    }

    fn handle(&mut self, input: &UserInput) {
        let count = self.choices.len();
        self.chosen = match input.plain() {
            _ if count == 0 => return self.editor.handle(input),
            Some(KeyCode::Right | KeyCode::Char(' ')) => {
                Some(self.chosen.map_or(0, |place| (place + 1) % count))
            }
            Some(KeyCode::Left) => Some((self.chosen.unwrap_or(0) + count - 1) % count),
            Some(KeyCode::Backspace | KeyCode::Delete) => None,
            Some(KeyCode::Char(typed)) => {
                self.choices.iter().position(|choice| choice.starts_with(typed)).or(self.chosen)
            }
            _ => self.chosen,
        };
    }

    fn draw(&mut self, page: &mut Page<'_>, has_focus: bool, height: usize) {
        let name = text::span(&self.field.name, if has_focus { ACCENT.bold() } else { BOLD });
        let kind = if self.choices.is_empty() { report::field_kind(&self.field) } else { String::new() };
        let required = Span::styled(if self.is_missing() { "required" } else { "" }, WARN);
        page.top(text::dotted([name, text::span(&kind, DIM), required]));
        let default = self.field.default.as_ref().and_then(|default| Json::of(default).ok());
        let standing = self.given.as_ref().or(default.as_ref()).map(report::value);
        if self.choices.is_empty() {
            let example = match self.field.kind {
                "array" => "A JSON list, such as [\"a\", \"b\"]",
                "object" => "A JSON object",
                _ => "",
            };
            let place = page.take_top(height);
            self.editor.draw(page, place, standing.as_deref().unwrap_or(example), has_focus);
        } else {
            let standing = self.choices.iter().position(|choice| Some(choice) == standing.as_ref());
            page.top(self.choice_line(self.chosen.or(standing), has_focus, page.width()));
        }
        page.take_top(1);
    }

    /// The choices side by side, starting late enough for the one that is `on` to show.
    fn choice_line(&self, on: Option<usize>, has_focus: bool, width: usize) -> Line<'static> {
        let choice = |(place, choice): (usize, &String)| {
            let (mark, style) = if Some(place) == on { ("● ", PLAIN) } else { ("○ ", DIM) };
            [Span::styled(mark, style), text::span(choice, style), "  ".into()]
        };
        let mut choices: Vec<_> = self.choices.iter().enumerate().map(choice).collect();
        let reach =
            |from: &usize| choices[*from..=on.unwrap_or(0)].iter().flatten().map(Span::width).sum::<usize>();
        let first = (0..on.unwrap_or(0)).find(|from| reach(from) + 2 <= width).or(on).unwrap_or(0);
        let marker = Span::styled("❯ ", if has_focus { ACCENT.bold() } else { DIM });
        [marker].into_iter().chain(choices.split_off(first).into_iter().flatten()).collect()
    }
}
