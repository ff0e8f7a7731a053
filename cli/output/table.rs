//! Aligned columns.

use clap::builder::styling::Style;
use unicode_width::UnicodeWidthStr;

use crate::output::{self, DIM, PLAIN, Text};

const WIDEST_CELL: usize = 200;

/// One line of text in a table.
pub(crate) struct Cell(Style, String);

pub(crate) fn cell(text: impl ToString) -> Cell {
    styled(PLAIN, text)
}

pub(crate) fn styled(style: Style, text: impl ToString) -> Cell {
    Cell(style, output::one_line(&text.to_string(), WIDEST_CELL))
}

/// Rows of `N` cells, under a heading. A column that no row fills is left out.
pub(crate) fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Text {
    let (heading, rows) = (heading.map(|title| styled(DIM, title)), Vec::from_iter(rows));
    let lines = || (!rows.is_empty()).then_some(&heading).into_iter().chain(&rows);
    let columns: Vec<_> = (0..N)
        .filter(|&column| rows.iter().any(|row| !row[column].1.is_empty()))
        .map(|column| (column, lines().map(|row| row[column].1.width()).max().unwrap_or(0)))
        .collect();
    let mut text = Text::default();
    for row in lines() {
        let (mut line, mut gap) = (Text::default(), 0);
        for &(column, width) in &columns {
            let Cell(style, cell) = &row[column];
            if !cell.is_empty() {
                line = line.and(" ".repeat(std::mem::take(&mut gap))).with(*style, cell);
            }
            gap += width - cell.width() + 2;
        }
        text.line(line);
    }
    text
}
