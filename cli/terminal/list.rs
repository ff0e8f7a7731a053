//! Choosing from a list of any length, and narrowing it by typing.

use crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::chrome::Page;
use super::editor::Editor;
use super::screen::UserInput;
use super::text;
use super::theme::{ACCENT, DIM};

/// A place in a list, and the words that narrow it. The items are its owner's.
#[derive(Default)]
pub(super) struct List {
    pub filter: Editor,
    /// The places of the items that match.
    shown: Vec<usize>,
    total: usize,
    at: usize,
    top: usize,
    place: Rect,
}

impl List {
    /// Keeps the items whose words have every word of the filter, and selects `keep` if that is one.
    pub fn narrow(&mut self, items: impl Iterator<Item = (usize, String)>, keep: Option<usize>) {
        let filter = self.filter.text().to_lowercase();
        self.total = 0;
        let matching = items.filter(|(_, words)| {
            self.total += 1;
            let words = words.to_lowercase();
            filter.split_whitespace().all(|wanted| words.contains(wanted))
        });
        self.shown = matching.map(|(place, _)| place).collect();
        let kept = self.shown.iter().position(|place| Some(*place) == keep);
        self.at = kept.unwrap_or(self.at).min(self.shown.len().saturating_sub(1));
    }

    pub fn selected(&self) -> Option<usize> {
        self.shown.get(self.at).copied()
    }

    pub fn step(&mut self, by: isize) {
        self.at = self.at.saturating_add_signed(by).min(self.shown.len().saturating_sub(1));
    }

    /// Moves if `input` is a way to move, and says whether it was.
    pub fn moves(&mut self, input: &UserInput) -> bool {
        let page = self.place.height.max(1) as isize;
        let by = match (input, input.plain()) {
            (UserInput::Wheel(_, down), _) => *down as isize,
            (_, Some(KeyCode::Up)) => -1,
            (_, Some(KeyCode::Down)) => 1,
            (_, Some(KeyCode::PageUp)) => -page,
            (_, Some(KeyCode::PageDown)) => page,
            (_, Some(KeyCode::Home)) => isize::MIN,
            (_, Some(KeyCode::End)) => isize::MAX,
            _ => return false,
        };
        self.step(by);
        true
    }

    /// The item that `input` opens, by Enter or by a click.
    pub fn opens(&mut self, input: &UserInput) -> Option<usize> {
        match input {
            UserInput::Click(spot) if self.place.contains(*spot) => {
                let at = self.top + usize::from(spot.y - self.place.y);
                self.shown.get(at).copied().inspect(|_| self.at = at)
            }
            _ => self.selected().filter(|_| input.plain() == Some(KeyCode::Enter)),
        }
    }

    /// Types into the filter, and says whether the list has to be narrowed again.
    pub fn types(&mut self, input: &UserInput) -> bool {
        let before = self.filter.text();
        match input {
            UserInput::Paste(text) => self.filter.handle(&UserInput::Paste(text.replace('\n', " "))),
            UserInput::Key(key) if key.code == KeyCode::Enter || input.is_ctrl('j') => {}
            _ => self.filter.handle(input),
        }
        let changed = self.filter.text() != before;
        if changed {
            self.at = 0;
        }
        changed
    }

    /// The filter, and how many items it leaves.
    pub fn draw_filter(&mut self, page: &mut Page<'_>, placeholder: &str, has_focus: bool) {
        let count = match (text::thousands(self.shown.len()), text::thousands(self.total)) {
            (shown, total) if shown == total => total,
            (shown, total) => format!("{shown} of {total}"),
        };
        let place =
            Rect { height: 1, width: page.area.width.saturating_sub(count.len() as u16 + 1), ..page.area };
        page.top(text::spread("", Span::styled(count, DIM), page.width()));
        self.filter.draw(page, place, placeholder, has_focus);
    }

    /// Fills the page with the rows around the selected one.
    pub fn draw(&mut self, page: &mut Page<'_>, if_empty: &str, row: impl Fn(usize) -> Line<'static>) {
        self.place = page.area;
        if self.shown.is_empty() {
            return page.placeholder(if self.total == 0 { if_empty } else { "Nothing matches." });
        }
        let height = page.height().max(1);
        self.top = self.top.min(self.shown.len().saturating_sub(height));
        self.top = self.top.clamp((self.at + 1).saturating_sub(height), self.at);
        for (at, item) in self.shown.iter().enumerate().skip(self.top).take(height) {
            let mut line = row(*item);
            if at == self.at {
                line.spans.iter_mut().for_each(|span| span.style = span.style.not_dim().bold());
            }
            line.spans.insert(0, Span::styled(if at == self.at { "▌ " } else { "  " }, ACCENT));
            page.top(line);
        }
    }
}

/// A column of a table. Its cells are cut or filled to its width.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub title: &'static str,
    /// With 0, it is not shown.
    pub width: usize,
    pub is_figure: bool,
}

impl Column {
    pub fn words(title: &'static str, width: usize) -> Self {
        Self { title, width, is_figure: false }
    }

    pub fn figure(title: &'static str, width: usize) -> Self {
        Self { title, width, is_figure: true }
    }

    pub fn heading<const N: usize>(columns: &[Self; N]) -> Line<'static> {
        let mut line = Self::row(columns, columns.map(|column| Span::styled(column.title, DIM).into()));
        line.spans.insert(0, "  ".into());
        line
    }

    pub fn row<const N: usize>(columns: &[Self; N], cells: [Line<'static>; N]) -> Line<'static> {
        let shown = columns.iter().zip(cells).filter(|(column, _)| column.width > 0);
        let spans = shown.flat_map(|(column, cell)| {
            let (left, right) =
                if column.is_figure { (Line::default(), cell) } else { (cell, Line::default()) };
            [Span::raw("  ")].into_iter().chain(text::spread(left, right, column.width).spans)
        });
        spans.skip(1).collect()
    }

    /// Gives the column at `flexible` what the others leave of a page.
    pub fn share<const N: usize>(mut columns: [Self; N], flexible: usize, page: usize) -> [Self; N] {
        let used: usize =
            columns.iter().filter(|column| column.width > 0).map(|column| column.width + 2).sum();
        columns[flexible].width += page.saturating_sub(used);
        columns
    }
}
