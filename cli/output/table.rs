//! Aligned columns.

use clap::builder::styling::Style;
use unicode_width::UnicodeWidthStr;

use crate::output::{self, DIM, PLAIN, Text};

const WIDEST_CELL: usize = 200;

/// Rows of `N` cells. A column that no row fills is left out.
pub(crate) struct Table<const N: usize> {
    heading: Option<[Cell; N]>,
    rows: Vec<[Cell; N]>,
}

/// One line of text in a table.
pub(crate) struct Cell(Style, String);

pub(crate) fn cell(text: impl ToString) -> Cell {
    styled(PLAIN, text)
}

pub(crate) fn styled(style: Style, text: impl ToString) -> Cell {
    Cell(style, output::one_line(&text.to_string(), WIDEST_CELL))
}

impl<const N: usize> Table<N> {
    pub fn new(heading: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        Self { heading: Some(heading.map(|title| styled(DIM, title))), rows: rows.into_iter().collect() }
    }
}

impl<const N: usize> From<Table<N>> for Text {
    fn from(Table { heading, rows }: Table<N>) -> Self {
        let lines = || heading.iter().filter(|_| !rows.is_empty()).chain(&rows);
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
}
