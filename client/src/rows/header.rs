//! Finding a table's delimiter and its header, below any title.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::Names;
use super::split::{Cells, Split};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows from the top are looked at.
const SAMPLE: usize = 50;
/// What people write for a figure that they do not have.
const NO_FIGURE: [&str; 12] = ["", "-", "–", "—", "?", "n/a", "#n/a", "na", "nan", "null", "none", "unknown"];

/// The delimiter, and the row of the names of the columns. Nothing, if no row has any of `names`.
pub(super) fn find(text: &str, names: &Names) -> Option<(u8, Cells)> {
    let sample = |delimiter| Split::new(text, delimiter).take(SAMPLE).flatten();
    let candidates = DELIMITERS.into_iter().rev().filter_map(|delimiter| {
        let (score, header) = if names.is_empty() {
            by_shape(text, sample(delimiter).collect())?
        } else {
            by_names(sample(delimiter), names)?
        };
        Some(((score, header.filled()), delimiter, header))
    });
    candidates.max_by_key(|(rank, ..)| *rank).map(|(_, delimiter, header)| (delimiter, header))
}

/// The row with the most of `names` in it.
fn by_names(rows: impl Iterator<Item = Cells>, names: &Names) -> Option<(usize, Cells)> {
    let known = |row: &Cells| {
        let mut fields: Vec<_> = row.cells.iter().filter_map(|cell| Some(&names.find(cell)?.name)).collect();
        fields.sort();
        fields.dedup();
        fields.len()
    };
    let named = rows.map(|row| (known(&row), row)).filter(|(known, _)| *known > 0);
    named.max_by_key(|(known, row)| (*known, row.filled() > 1, Reverse(row.row)))
}

/// The first row that is as wide as most are, and how many those are.
fn by_shape(text: &str, rows: Vec<Cells>) -> Option<(usize, Cells)> {
    let mut lengths = HashMap::<usize, usize>::new();
    rows.iter().for_each(|row| *lengths.entry(row.cells.len()).or_default() += 1);
    let (length, alike) = lengths.into_iter().max_by_key(|&(length, count)| (count, length))?;
    let width = rows.iter().filter(|row| row.cells.len() == length).map(Cells::width).max()?;
    let is_title = |row: &Cells| {
        is_prose(text, row) && !rows[1..].iter().any(|other| other != row && is_prose(text, other))
    };
    let is_wide = |row: &&Cells| row.width() >= width && row.filled() >= width.min(2);
    let mut wide = rows.iter().filter(is_wide);
    let first = wide.next()?;
    // A title with a comma in it is as wide as a table of two columns.
    let header = wide.next().filter(|next| {
        is_title(first)
            && !next.cells.iter().any(|cell| is_figure(cell))
            && first.cell(0).split(' ').count() > 2
    });
    let row = header.unwrap_or(first).row;
    Some((if length > 1 { alike } else { 0 }, rows.into_iter().find(|header| header.row == row)?))
}

/// Whether its first cell ends in a comma and a space, as in a sentence or a name.
fn is_prose(text: &str, row: &Cells) -> bool {
    let line = text.lines().nth(row.row as usize - 1).unwrap_or_default();
    line.strip_prefix(row.cell(0)).is_some_and(|rest| rest.starts_with(", "))
}

/// Whether the rows right above `header` look like the table's own and not like a title, so that it may be data.
pub(super) fn is_below_data(text: &str, delimiter: u8, header: &Cells, names: &Names) -> bool {
    let rows = Split::new(text, delimiter).take(SAMPLE).flatten().filter(|row| row.cells != header.cells);
    let (above, below): (Vec<_>, Vec<_>) = rows.partition(|row| row.row < header.row);
    let adjacent = above.iter().rev().zip(1..).take_while(|(row, distance)| row.row + distance == header.row);
    let with_cells = |fewest| adjacent.clone().take_while(|(row, _)| row.filled() >= fewest).count();
    if names.is_empty() {
        let mut filled: Vec<_> = below.iter().map(Cells::filled).collect();
        filled.sort_unstable();
        let usual = filled.get(filled.len() / 2).copied().unwrap_or(1);
        // A title with a comma in it has been passed over on purpose.
        let is_title = above.last().is_some_and(|row| is_prose(text, row)) && !is_prose(text, header);
        return (with_cells(usual.max(2)) > 0 && !is_title)
            || (header.filled() > usual && with_cells(usual) > 1)
            || (is_prose(text, header) && with_cells(1) > 0);
    }
    let (known, others): (Vec<_>, Vec<_>) =
        (0..header.width()).partition(|&column| names.find(header.cell(column)).is_some());
    let recurs = |&column: &usize| below.iter().any(|row| row.cell(column) == header.cell(column));
    let fewest = if known.iter().any(recurs) { 1 } else { 2 };
    known.len() == 1 && !others.is_empty() && with_cells(header.filled().max(2)) >= fewest
}

/// A row next to the header that looks like more of it, and why.
pub(super) enum SecondRow {
    /// The columns cannot be named without it, or it has no values.
    Header(u32, &'static str),
    /// It has words above columns of numbers, as units would, but so may any row.
    Words(u32),
}

pub(super) fn second_row(text: &str, delimiter: u8, header: &Cells, names: &Names) -> Option<SecondRow> {
    let rows: Vec<_> = Split::new(text, delimiter).take(SAMPLE).flatten().collect();
    let (above, below) = rows.split_at(rows.iter().position(|row| row.row == header.row)?);
    let (columns, mut seen) = (0..header.width(), HashSet::new());
    let is_unnamed = |&column: &usize| header.cell(column).is_empty() || !seen.insert(header.cell(column));
    let unnamed: Vec<_> = columns.clone().filter(is_unnamed).collect();
    // A header that was found by its names needs nothing from above.
    if names.is_empty()
        && let Some(above) = above.last().filter(|above| above.row + 1 == header.row && above.filled() > 1)
        && unnamed.iter().any(|&column| !above.cell(column).is_empty())
    {
        return Some(SecondRow::Header(
            above.row,
            "it names columns that the row below it leaves blank or repeats",
        ));
    }
    let (next, data) = below[1..].split_first().filter(|(_, data)| !data.is_empty())?;
    let is_full = |column: usize| data.iter().all(|row| !row.cell(column).is_empty());
    // A first column with no name is an index.
    let fills_in = unnamed.iter().any(|&column| column > 0 && !next.cell(column).is_empty());
    if fills_in && next.cell(0).is_empty() && is_full(0) {
        return Some(SecondRow::Header(
            next.row,
            "it names columns that the row above it leaves blank or repeats",
        ));
    }
    let is_all_asides = |row: &Cells| row.cells.iter().all(|cell| cell.is_empty() || is_aside(cell));
    if is_all_asides(next) && next.filled() > 1 && !data.iter().any(is_all_asides) {
        return Some(SecondRow::Header(next.row, "it is all in brackets"));
    }
    // Under a header that was found by its names, one number in a column of text shows nothing.
    let fewest = if names.is_empty() { 1 } else { 2 };
    let has_figures = |&column: &usize| {
        let mut given = data.iter().map(|row| row.cell(column)).filter(|cell| !is_no_figure(cell));
        given.clone().count() >= fewest && given.all(is_figure)
    };
    let figures: Vec<_> = columns.filter(has_figures).collect();
    let over_figures: Vec<_> = figures.iter().map(|&column| next.cell(column)).collect();
    let is_label = |cell: &&str| !is_no_figure(cell) && (is_aside(cell) || !cell.contains(char::is_numeric));
    // Words in a field of numbers get the schema's own error.
    let takes_words = |column: usize| {
        names.find(header.cell(column)).is_none_or(|field| !matches!(field.kind, "number" | "integer"))
    };
    let has_words = figures.iter().any(|&column| takes_words(column) && is_label(&next.cell(column)));
    (has_words && !over_figures.iter().any(|cell| is_figure(cell))).then_some(SecondRow::Words(next.row))
}

fn is_no_figure(cell: &str) -> bool {
    NO_FIGURE.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether it is a number, with any signs and marks.
fn is_figure(cell: &str) -> bool {
    cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic)
}

fn is_aside(cell: &str) -> bool {
    [('(', ')'), ('[', ']')].iter().any(|&(open, close)| cell.starts_with(open) && cell.ends_with(close))
}

#[test]
fn a_second_header_row_is_told_from_data() {
    for (text, expected) in [
        ("Company,Revenue,Staff\n,USD m,people\nA,1,2\nB,3,4", Some(2)),
        ("Who,Figures,Figures\nCompany,Revenue,Staff\nA,$1.5,2", Some(2)),
        ("Company,Figures,\n,Revenue,Staff\nA,1,2\nB,3,4", Some(1)),
        (",2023,,2024,\nCompany,Sales,Staff,Sales,Staff\nA,1,2,3,4", Some(1)),
        ("Company,Sales,Sales\n,2023,2024\nA,1,2", Some(2)),
        ("Company,Area\nname,[m2]\nA,1", Some(2)),
        ("Company,City\n(legal name),(of the seat)\nA,Bonn", Some(2)),
        ("Company,Staff\nA,n/a\nB,2\nC,3", None),
        ("Company,Staff,Founded\nA,many,1990\nB,2,1991", None),
        ("Company,Zip\nA,SW1A 1AA\nB,10001", None),
        ("Company,City\n,Bonn\nB,Rome", None),
        (",Company,Staff\n0,A,1\n1,B,2", None),
        ("Exported on 1 May, by us\nCompany,City,Staff\nA,Bonn,1\nB,Rome,2", None),
        ("Company,Staff\nA,many", None),
    ] {
        let (delimiter, header) = find(text, &Names::new(&[])).unwrap();
        assert_eq!(
            second_row(text, delimiter, &header, &Names::new(&[]))
                .map(|(SecondRow::Header(row, _) | SecondRow::Words(row))| row),
            expected,
            "{text}"
        );
    }
}
