//! Splitting delimited text into cells.
//!
//! CSV libraries let a quote that is never closed swallow the rows after it, and take a quote after a
//! space as text. Here the first is an error and the second is a quote.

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
    rest: &'a str,
    delimiter: char,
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
    /// With a line end as the `delimiter`, each row is one cell.
    pub fn new(text: &'a str, delimiter: char) -> Self {
        Self { rest: text, delimiter, row: 0 }
    }

    /// The same rows, split by another delimiter from here on.
    pub fn by(self, delimiter: char) -> Self {
        Self { delimiter, ..self }
    }

    fn cells(&mut self) -> Result<Cells, OpenQuote> {
        self.row += 1;
        let mut cells = Vec::new();
        loop {
            let cell = self.cell();
            let mut after = self.rest.chars();
            let ends_row = after.next().is_none_or(|end| end == '\n');
            self.rest = after.as_str();
            cells.push(cell?);
            if ends_row {
                return Ok(Cells { row: self.row, cells });
            }
        }
    }

    fn cell(&mut self) -> Result<String, OpenQuote> {
        let ends = [self.delimiter, '\n'];
        let is_padding = |c: char| is_space(c) && !ends.contains(&c);
        if let Some(inside) = self.rest.trim_start_matches(is_padding).strip_prefix('"') {
            let end = closing_quote(inside);
            let after = end.map(|end| inside[end + 1..].trim_start_matches(is_padding));
            match end.zip(after) {
                Some((end, after)) if after.is_empty() || after.starts_with(ends) => {
                    self.rest = after;
                    let cell = inside[..end].replace("\"\"", "\"");
                    return Ok(cell.trim_matches(is_space).to_owned());
                }
                // Text that only starts with a quoted word, as in `"Big" Co`.
                Some((end, _)) if !inside[..end].contains(ends) => {}
                _ => {
                    self.rest = &inside[inside.find('\n').unwrap_or(inside.len())..];
                    return Err(OpenQuote(self.row));
                }
            }
        }
        let (cell, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        self.rest = rest;
        Ok(cell.trim_matches(is_space).to_owned())
    }
}

impl Iterator for Split<'_> {
    type Item = Result<Cells, OpenQuote>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            let cells = self.cells();
            if !cells.as_ref().is_ok_and(|cells| cells.filled() == 0) {
                return Some(cells);
            }
        }
        None
    }
}

fn closing_quote(inside: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + inside[from..].find('"')?;
        if !inside[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}

/// Pasted text brings invisible marks with it, joined files their byte order marks, and DOS its end mark.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}' | '\x1a')
}
