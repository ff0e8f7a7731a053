//! Fitting text to the screen. Whatever a user, a model or a tool wrote comes through here.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::theme::{DIM, PLAIN};
use crate::output;

pub(super) type Lines = Vec<Line<'static>>;

/// The most of one text that is laid out.
const MOST_BYTES: usize = 200_000;

/// `text` on one line, and harmless.
pub(super) fn span(text: &str, style: Style) -> Span<'static> {
    Span::styled(output::one_line(text, 400), style)
}

/// The start of `text`, saying so if there is more.
pub(super) fn bounded(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MOST_BYTES)) {
        (all, "") => all.to_owned(),
        (start, rest) => format!("{start}\n\n… and {} more bytes", thousands(rest.len())),
    }
}

/// `line` in at most `width` cells, with an ellipsis if it was cut.
pub(super) fn fit(line: impl Into<Line<'static>>, width: usize) -> Line<'static> {
    let line = line.into();
    if line.width() <= width {
        return line;
    }
    let (mut fitted, mut room) = (Line::default(), width);
    for grapheme in line.styled_graphemes(PLAIN) {
        if grapheme.symbol.width() >= room {
            append(&mut fitted, if room > 0 { "…" } else { "" }, grapheme.style);
            break;
        }
        room -= grapheme.symbol.width();
        append(&mut fitted, grapheme.symbol, grapheme.style);
    }
    fitted
}

/// `left` and `right` at the two ends of exactly `width` cells. The left gives way.
pub(super) fn spread(
    left: impl Into<Line<'static>>,
    right: impl Into<Line<'static>>,
    width: usize,
) -> Line<'static> {
    let right = fit(right, width);
    let mut line = fit(left, width.saturating_sub(right.width() + usize::from(right.width() > 0)));
    line.push_span(" ".repeat(width.saturating_sub(line.width() + right.width())));
    line.extend(right.spans);
    line
}

/// Those of `parts` that are not empty, with dots between them.
pub(super) fn dotted(parts: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    let parts = parts.into_iter().filter(|part| !part.content.is_empty());
    parts.flat_map(|part| [Span::styled(" · ", DIM), part]).skip(1).collect()
}

/// `text` in lines of at most `width` cells.
pub(super) fn paragraph(text: &str, style: Style, width: usize) -> Lines {
    wrap(&[Span::styled(bounded(text).trim_end().to_owned(), style)], width)
}

/// `spans` in harmless lines of at most `width` cells, broken at spaces where that is possible.
pub(super) fn wrap(spans: &[Span<'_>], width: usize) -> Lines {
    let safe = |span: &Span<'_>| (output::harmless(&span.content).replace('\t', "    "), span.style);
    let safe: Vec<_> = spans.iter().map(safe).collect();
    let mut sources = vec![Line::default()];
    for (text, style) in &safe {
        for (number, piece) in text.split('\n').enumerate() {
            sources.extend((number > 0).then(Line::default));
            sources.last_mut().expect("there is one").push_span(Span::styled(piece, *style));
        }
    }
    sources.iter().flat_map(|source| break_line(source, width)).collect()
}

fn break_line(source: &Line<'_>, width: usize) -> Lines {
    let graphemes: Vec<_> = source.styled_graphemes(PLAIN).collect();
    let (mut lines, mut rest) = (Vec::new(), &graphemes[..]);
    loop {
        let mut used = 0;
        let overflow = rest.iter().position(|grapheme| {
            used += grapheme.symbol.width();
            used > width
        });
        let (end, next) = match overflow {
            None => (rest.len(), rest.len()),
            Some(at) => match rest[..=at].iter().rposition(|grapheme| grapheme.symbol == " ") {
                Some(space) if space > at / 3 => (space, space + 1),
                _ => (at.max(1), at.max(1)),
            },
        };
        let mut line = Line::default();
        rest[..end].iter().for_each(|grapheme| append(&mut line, grapheme.symbol, grapheme.style));
        lines.push(line);
        rest = &rest[next..];
        if rest.is_empty() {
            return lines;
        }
    }
}

/// `lines` with `first` before the first of them, and `rest` before each other.
pub(super) fn hang(mut lines: Lines, first: Span<'static>, rest: Span<'static>) -> Lines {
    for (number, line) in lines.iter_mut().enumerate() {
        line.spans.insert(0, if number == 0 { first.clone() } else { rest.clone() });
    }
    lines
}

pub(super) fn thousands(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// As in "1 parent" and "2 parents".
pub(super) fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

fn append(line: &mut Line<'static>, symbol: &str, style: Style) {
    match line.spans.last_mut().filter(|span| span.style == style) {
        Some(span) => span.content.to_mut().push_str(symbol),
        None => line.push_span(Span::styled(symbol.to_owned(), style)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_at_spaces_and_count_wide_characters_twice() {
        let lines =
            |text, width| paragraph(text, PLAIN, width).iter().map(Line::to_string).collect::<Vec<_>>();
        assert_eq!(lines("one two three\n\n\tfour", 9), ["one two", "three", "", "    four"]);
        assert_eq!(lines("日本語の文章", 5), ["日本", "語の", "文章"]);
        assert_eq!(lines("日本", 1), ["日", "本"]);
        assert_eq!(lines("a\x1b[2J", 20), [r"a\x1b[2J"]);
    }

    #[test]
    fn the_left_of_a_line_gives_way_to_its_right() {
        assert_eq!(spread("日本語の文章", "9s", 9).to_string(), "日本…  9s");
        assert_eq!(spread("ab", "", 4).to_string(), "ab  ");
        assert_eq!(spread("ab", "long", 2).to_string(), "l…");
    }
}
