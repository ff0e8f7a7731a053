//! Answering one question.

use callboard_client::OpenQuestion;
use crossterm::event::KeyCode;
use ratatui::text::Span;

use crate::terminal::chrome::{Hint, Page};
use crate::terminal::editor::Editor;
use crate::terminal::list::List;
use crate::terminal::screen::UserInput;
use crate::terminal::text;
use crate::terminal::theme::{DIM, PLAIN};

pub(super) struct AnswerForm {
    pub question: OpenQuestion,
    pub editor: Editor,
    /// With none, the answer is typed.
    choices: Vec<String>,
    list: List,
}

impl AnswerForm {
    pub fn new(question: OpenQuestion, draft: Option<String>) -> Self {
        let is_confirm = question.prompt_kind == "confirm";
        let choices = if is_confirm { vec!["yes".into(), "no".into()] } else { question.choices.clone() };
        let editor = Editor::new(draft.as_ref().or(question.initial.as_ref()).map_or("", String::as_str));
        let mut list = List::default();
        list.narrow((0..choices.len()).map(|place| (place, String::new())), None);
        Self { question, editor, choices, list }
    }

    /// The answer, once `input` gives it. Only Enter does.
    pub fn handle(&mut self, input: &UserInput) -> Option<String> {
        let is_enter = input.plain() == Some(KeyCode::Enter);
        let Some(selected) = self.list.selected() else {
            if !is_enter {
                self.editor.handle(input);
            }
            return is_enter.then(|| self.editor.text());
        };
        if let Some(KeyCode::Char(typed)) = input.plain() {
            let numbered = typed.to_digit(10).and_then(|number| (number as usize).checked_sub(1));
            let starts = |choice: &String| choice.to_lowercase().starts_with(typed.to_ascii_lowercase());
            let place = numbered.or_else(|| self.choices.iter().position(starts));
            let place = place.filter(|place| *place < self.choices.len()).unwrap_or(selected);
            self.list.step(place.cast_signed() - selected.cast_signed());
        } else if !self.list.moves(input) && !is_enter {
            self.list.opens(input);
        }
        is_enter.then(|| self.choices[selected].clone())
    }

    pub fn hints(&self) -> [Hint; 2] {
        [("enter", "answer"), if self.choices.is_empty() { ("ctrl+j", "new line") } else { ("↑↓", "choose") }]
    }

    /// Takes what it needs from the bottom of the page.
    pub fn draw(&mut self, page: &mut Page<'_>) {
        let most = (page.height() / 2).max(1);
        if self.choices.is_empty() {
            let place = page.take_bottom(self.editor.height(page.width(), most));
            let placeholder =
                if self.question.prompt_kind == "custom" { "Your answer, in JSON" } else { "Your answer" };
            return self.editor.draw(page, place, placeholder, true);
        }
        let area = page.take_bottom(self.choices.len().min(most));
        self.list.draw(&mut Page { area, buffer: page.buffer }, "", |place| {
            vec![Span::styled(format!("{} ", place + 1), DIM), text::span(&self.choices[place], PLAIN)].into()
        });
    }
}
