//! Splitting delimited text into cells, with the `csv` crate.
//!
//! That never refuses anything: a quote that is not closed swallows the rows after it. So each cell is
//! compared with how it was written, which also tells the number of its row.

use std::io::{Cursor, SeekFrom};

use csv::{Position, Reader, ReaderBuilder, StringRecord, Terminator};

/// A delimiter that no text has, with which each row is one cell.
pub(super) const NO_DELIMITER: u8 = 0xff;

/// The cells of one row.
#[derive(Debug, PartialEq)]
pub(super) struct Cells {
    /// Its number as a spreadsheet shows it, from 1.
    pub row: u32,
    pub cells: Vec<String>,
}

/// A quoted cell that begins in this row does not end properly.
#[derive(Debug, PartialEq)]
pub(super) struct OpenQuote(pub u32);

/// The rows of a text whose lines end in LF, blank ones left out.
pub(super) struct Split<'a> {
    text: &'a str,
    delimiter: u8,
    reader: Reader<Cursor<&'a str>>,
    /// Where the next cell begins.
    at: usize,
    row: u32,
}

impl Cells {
    /// It is blank if the row ends before `column`.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// How many cells there are up to the last that is filled.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

impl<'a> Split<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        // The reader would skip it too, and then be ahead of `at`.
        let text = text.trim_start_matches('\u{feff}');
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter).terminator(Terminator::Any(b'\n'));
        Self { text, delimiter, reader: builder.from_reader(Cursor::new(text)), at: 0, row: 0 }
    }

    /// The same rows, split by another delimiter from here on.
    pub fn by(self, delimiter: u8) -> Self {
        Self { row: self.row, ..Self::new(self.rest(), delimiter) }
    }

    /// The number of the row in which the text ends, even if that is in a quoted cell.
    pub fn last_row(mut self) -> u32 {
        while let Some(cells) = self.next() {
            if cells.is_err() && !self.rest().contains('"') {
                return self.row;
            }
        }
        self.row + u32::from(self.text.is_empty() || self.text.ends_with('\n'))
    }

    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// Has the reader go on from `at`.
    fn restart(&mut self, at: usize) {
        self.at = at;
        self.reader
            .seek_raw(SeekFrom::Start(at as u64), Position::new())
            .expect("text in memory can be read");
    }

    /// The cells of a row that is not empty.
    fn cells(&mut self) -> Result<Cells, OpenQuote> {
        let (mut cells, mut record) = (Vec::new(), StringRecord::new());
        let delimiter = self.delimiter;
        let is_end = |byte: u8| byte == delimiter || byte == b'\n';
        'row: loop {
            self.reader.read_record(&mut record).expect("text in memory can be read");
            for mut cell in &record {
                let written = self.rest();
                let length = if written.starts_with('"') {
                    quoted_length(cell, written)
                } else if cell.trim_start_matches(is_space).starts_with('"') {
                    // After a space, the reader takes a quote for text.
                    self.restart(self.at + cell.len() - cell.trim_start_matches(is_space).len());
                    continue 'row;
                } else {
                    Some(cell.len())
                };
                if length.is_none() {
                    // Text may only start with a quoted word, as in `"Big" Co`.
                    cell = &written[..written.bytes().position(is_end).unwrap_or(written.len())];
                    if !cell[1..].replace("\"\"", "").contains('"') {
                        self.restart(self.at + written.find('\n').unwrap_or(written.len()));
                        self.at += 1;
                        return Err(OpenQuote(self.row));
                    }
                }
                self.at += length.unwrap_or(cell.len()) + 1;
                cells.push(cell.trim_matches(is_space).to_owned());
            }
            return Ok(Cells { row: self.row, cells });
        }
    }
}

impl Iterator for Split<'_> {
    type Item = Result<Cells, OpenQuote>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest().is_empty() {
            self.row += 1;
            if self.rest().starts_with('\n') {
                self.at += 1;
                continue;
            }
            let cells = self.cells();
            if !cells.as_ref().is_ok_and(|cells| cells.filled() == 0) {
                return Some(cells);
            }
        }
        None
    }
}

/// How much of `written` is `cell` in quotes, with nothing but spaces after the closing one.
fn quoted_length(cell: &str, written: &str) -> Option<usize> {
    let text = cell.trim_end_matches(is_space);
    let after = written[1..].strip_prefix(&text.replace('"', "\"\""))?;
    let spaces = cell.len() - text.len();
    after.trim_start_matches(is_space).starts_with('"').then(|| written.len() - after.len() + spaces + 1)
}

/// Pasted text brings invisible marks with it, joined files their byte order marks, and DOS its end mark.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}' | '\x1a')
}

#[test]
fn cells_are_as_they_were_meant_and_rows_as_a_spreadsheet_numbers_them() {
    for (text, expected) in [
        ("a,b\n\n,\n\"c\n\nd\",\"e \"\"f\"\"\"\ng,", "1 a|b; 4 c\n\nd|e \"f\"; 5 g|"),
        ("a, \"b, c\" ,\"d \" , \"\"\ne", "1 a|b, c|d|; 2 e"),
        ("\"Big\" Co,5\" nail\n\u{feff}\"b\",c", "1 \"Big\" Co|5\" nail; 2 b|c"),
        ("\"a,1\nb,2\n\n\"c\",3\nd,\"4", "1 open; 2 b|2; 4 c|3; 5 open"),
        ("\"a\"\"\nb", "1 open; 2 b"),
    ] {
        let rows = Split::new(text, b',').map(|row| match row {
            Ok(Cells { row, cells }) => format!("{row} {}", cells.join("|")),
            Err(OpenQuote(row)) => format!("{row} open"),
        });
        assert_eq!(rows.collect::<Vec<_>>().join("; "), expected, "{text:?}");
    }
}
