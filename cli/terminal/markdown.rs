//! A model's Markdown as styled lines.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::text::{self, Lines};
use super::theme::{ACCENT, BOLD, BUSY, DIM, PLAIN};

/// Quotes and lists that are nested deeper than this are indented no further.
const MOST_MARGINS: usize = 6;

pub(super) fn render(markdown: &str, width: usize) -> Lines {
    let mut page = Page { width, ..Page::default() };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(&text::bounded(markdown), options).for_each(|event| page.take(event));
    page.flush();
    page.lines
}

#[derive(Default)]
struct Page {
    width: usize,
    lines: Lines,
    /// The text of the open block or cell.
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    /// What each open quote, item or block of code puts before its next line, and before later ones.
    margins: Vec<(Span<'static>, Span<'static>)>,
    /// The next number of each open list.
    numbers: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<Vec<Span<'static>>>>,
}

impl Page {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, PLAIN),
            Event::Code(code) => self.write(&code, BUSY),
            Event::SoftBreak | Event::HardBreak => self.write("\n", PLAIN),
            Event::TaskListMarker(done) => self.write(if done { "[x] " } else { "[ ] " }, DIM),
            Event::Rule => {
                self.open_block();
                self.write(&"─".repeat(self.width.min(24)), DIM);
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.open_block(),
            Tag::Heading { .. } => {
                self.open_block();
                self.styles.push(ACCENT.bold());
            }
            Tag::BlockQuote(_) | Tag::CodeBlock(_) => {
                self.open_block();
                let bar = Span::styled(if matches!(tag, Tag::CodeBlock(_)) { "│ " } else { "┃ " }, DIM);
                self.margins.push((bar.clone(), bar));
            }
            Tag::List(first) => {
                self.open_block();
                self.numbers.push(first);
            }
            Tag::Item => {
                let number = self.numbers.last_mut().and_then(Option::as_mut);
                let number = number.map(|number| std::mem::replace(number, *number + 1));
                let bullet = Span::styled(number.map_or("• ".into(), |number| format!("{number}. ")), DIM);
                let indent = " ".repeat(bullet.width());
                self.margins.push((bullet, indent.into()));
            }
            Tag::TableHead => {
                self.table.push(Vec::new());
                self.styles.push(BOLD);
            }
            Tag::TableRow => self.table.push(Vec::new()),
            Tag::Emphasis => self.styles.push(self.style().italic()),
            Tag::Strong => self.styles.push(self.style().bold()),
            Tag::Strikethrough => self.styles.push(self.style().crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.styles.push(self.style().underlined());
                self.links.push(dest_url.into_string());
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Item => {
                // An empty item still shows its bullet: a reply of "42." is one.
                if self.margins.last().is_some_and(|(next, later)| next != later) {
                    self.write("", PLAIN);
                }
                self.flush();
                self.margins.pop();
            }
            TagEnd::List(_) => _ = self.numbers.pop(),
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.spans);
                self.table.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::Table => self.lay_table(),
            TagEnd::Heading(_)
            | TagEnd::TableHead
            | TagEnd::Emphasis
            | TagEnd::Strong
            | TagEnd::Strikethrough => _ = self.styles.pop(),
            TagEnd::Link | TagEnd::Image => {
                self.styles.pop();
                let address = self.links.pop().unwrap_or_default();
                if self.spans.last().is_none_or(|label| label.content != address) {
                    self.write(&format!(" ({address})"), DIM);
                }
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.spans.push(Span::styled(text.to_owned(), self.style().patch(style)));
    }

    fn open_block(&mut self) {
        self.flush();
        if self.margins.is_empty() && !self.lines.is_empty() {
            self.lines.push(Line::default());
        }
    }

    fn room(&self) -> usize {
        let margins = self.margins.iter().take(MOST_MARGINS).map(|(margin, _)| margin.width());
        self.width.saturating_sub(margins.sum())
    }

    fn flush(&mut self) {
        let Some(last) = self.spans.last_mut() else { return };
        last.content = last.content.trim_end_matches('\n').to_owned().into();
        let lines = text::wrap(&std::mem::take(&mut self.spans), self.room());
        self.add(lines);
    }

    fn add(&mut self, mut lines: Lines) {
        for (next, later) in self.margins.iter_mut().take(MOST_MARGINS).rev() {
            lines = text::hang(lines, std::mem::replace(next, later.clone()), later.clone());
        }
        self.lines.extend(lines);
    }

    /// The widest columns give way, and their cells wrap.
    fn lay_table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let natural = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.iter().map(Span::width).sum::<usize>()).max().unwrap_or(0)
        };
        let natural: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(natural).collect();
        let fits =
            |cap: &usize| natural.iter().map(|width| width.min(cap) + 2).sum::<usize>() <= self.room() + 2;
        let cap = (4..=self.room()).rev().find(fits).unwrap_or(4);
        let widths: Vec<_> = natural.iter().map(|width| cap.min(*width).max(1)).collect();
        for (number, row) in rows.iter().enumerate() {
            let mut cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, width)| text::wrap(cell, *width)).collect();
            if number == 0 {
                let height = cells.iter().map(Vec::len).max().unwrap_or(0);
                for (cell, width) in cells.iter_mut().zip(&widths) {
                    cell.resize(height, Line::default());
                    cell.push(Span::styled("─".repeat(*width), DIM).into());
                }
            }
            let across = |place: usize| -> Line<'static> {
                let pieces = cells.iter().zip(&widths).map(|(cell, width)| {
                    text::spread(cell.get(place).cloned().unwrap_or_default(), "", width + 2)
                });
                pieces.flat_map(|piece| piece.spans).collect()
            };
            self.add((0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(across).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    fn shown(markdown: &str, width: usize) -> String {
        let lines = super::render(markdown, width);
        lines.iter().map(|line| line.to_string().trim_end().to_owned() + "\n").collect()
    }

    #[test]
    fn blocks_keep_their_shape() {
        let markdown = "# Title\n\n1. one **two** three\n   - [a](http://b)\n2. `x`\n\n```\nlet a;\n  b\n```\n\n\
                        |k|value|\n|-|-|\n|1|a rather long cell|";
        let expected = "Title\n\n1. one two three\n   • a (http://b)\n2. x\n\n│ let a;\n│   b\n\n\
                        k  value\n─  ──────────────\n1  a rather long\n   cell\n";
        assert_eq!(shown(markdown, 17), expected);
    }

    #[test]
    fn nothing_is_lost_and_nothing_controls_the_terminal() {
        assert_eq!(shown("42.", 20), "42.\n");
        assert_eq!(shown("<script>x</script>\n\n&#27;[2J", 20), "<script>x</script>\n\n\\x1b[2J\n");
    }
}
