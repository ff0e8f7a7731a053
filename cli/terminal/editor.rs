//! A place to type.

use crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::chrome::Page;
use super::screen::UserInput;
use super::text;
use super::theme::{ACCENT, DIM, PLAIN};
use crate::output;

/// Text of any number of lines. Enter is left to its owner.
pub(super) struct Editor(TextArea<'static>);

impl Editor {
    pub fn new(text: &str) -> Self {
        let mut area = TextArea::new(text.split('\n').map(str::to_owned).collect());
        area.set_cursor_line_style(PLAIN);
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.move_cursor(CursorMove::Bottom);
        area.move_cursor(CursorMove::End);
        Self(area)
    }

    pub fn text(&self) -> String {
        self.0.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self) -> String {
        std::mem::take(self).text()
    }

    pub fn handle(&mut self, input: &UserInput) {
        match input {
            _ if input.is_ctrl('j') => self.0.insert_newline(),
            _ if input.is_ctrl('u') => _ = self.0.delete_line_by_head(),
            _ if input.plain() == Some(KeyCode::Tab) => {}
            UserInput::Key(key) => _ = self.0.input(*key),
            UserInput::Paste(text) => _ = self.0.insert_str(text),
            _ => {}
        }
    }

    /// How many lines it needs on a page of this width, up to `most`.
    pub fn height(&self, width: usize, most: usize) -> usize {
        // One more cell is left for the cursor.
        let wrapped = |line: &String| text::paragraph(line, PLAIN, width.saturating_sub(3)).len();
        self.0.lines().iter().take(most).map(wrapped).sum::<usize>().min(most).max(1)
    }

    pub fn draw(&mut self, page: &mut Page<'_>, place: Rect, placeholder: &str, has_focus: bool) {
        if place.is_empty() {
            return;
        }
        page.buffer.set_string(place.x, place.y, "❯", if has_focus { ACCENT.bold() } else { DIM });
        self.0.set_cursor_style(if has_focus { Style::new().reversed() } else { PLAIN });
        self.0.set_placeholder_text(output::one_line(placeholder, 200));
        self.0.set_placeholder_style(DIM);
        self.0.render(Rect { x: place.x + 2, width: place.width.saturating_sub(2), ..place }, page.buffer);
    }
}

impl Default for Editor {
    fn default() -> Self {
        Self::new("")
    }
}
