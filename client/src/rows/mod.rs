//! Tables as people save them: CSV with any common delimiter, or JSON Lines.

mod cell;
mod formula;
mod header;
mod split;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use callboard_engine::event::Warning;
use callboard_engine::schema::Field;
use callboard_engine::{Code, Error, Json, Raise, Result, limits, text};
use callboard_workspace::text_file::{self, Encoding, Reading};
use cell::Sums;
pub use formula::escape_formula;
use formula::unescape_formula;
use header::SecondRow;
use serde_json::value::RawValue;
use split::{Cells, NO_DELIMITER, OpenQuote, Split, is_space};

const MOST_PROBLEMS: usize = 10;

/// The rows of a file.
#[derive(Clone, Debug, Default)]
pub struct InputTable {
    pub rows: Vec<InputRow>,
    /// The columns that are none of the fields, in the file's order.
    pub other_columns: Vec<String>,
    /// What is wrong with the rows that are left out.
    pub problems: Problems,
}

/// One row, without its blank cells.
#[derive(Clone, Debug)]
pub struct InputRow {
    /// Its number in a spreadsheet, or its line in JSON Lines.
    pub number: u32,
    /// An object of the cells that belong to fields.
    pub values: Json,
    /// An object of the other cells, if it has any.
    pub others: Option<Json>,
    /// Why it may not be a row of data. It is read like any other.
    pub warning: Option<Warning>,
}

/// The first few bad rows, and how many there are.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    first: Vec<(u32, String)>,
    count: usize,
}

/// Finds the field that a column means, whatever its case, spaces and punctuation.
struct Names<'a> {
    exact: HashMap<&'a str, &'a Field>,
    loose: HashMap<String, Option<&'a Field>>,
}

/// Whether the name of the file says that it has a header and delimiters.
pub fn is_delimited(path: &Path) -> bool {
    has_extension(path, &["csv", "tsv"])
}

/// The text of a table that is one input, and so is within the limit on values.
pub fn read_input(path: &Path, encoding: Option<Encoding>) -> Result<String> {
    Reading { place: &|text| last_row(path, text), ..Reading::new(encoding) }.value(path)
}

/// The number of the row in which `text`, the start of the file at `path`, ends.
fn last_row(path: &Path, text: &str) -> String {
    if is_json(path, text) {
        return text_file::last_line(text);
    }
    let text = with_line_feeds(text);
    let delimiter = header::find(&text, &Names::new(&[])).map_or(b',', |(delimiter, _)| delimiter);
    format!("row {}", Split::new(&text, delimiter).last_row())
}

fn is_json(path: &Path, text: &str) -> bool {
    text.trim_start_matches(is_space).starts_with(['{', '[']) && !is_delimited(path)
        || has_extension(path, &["jsonl", "ndjson"])
}

fn with_line_feeds(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

impl InputTable {
    /// Reads the file at `path`, whose columns are `fields`.
    pub fn read(path: &Path, encoding: Option<Encoding>, fields: &[Field]) -> Result<Self> {
        let (place, check) =
            (|text: &str| last_row(path, text), |start: &str| Self::check_start(path, start, fields));
        let text = Reading { encoding, most_bytes: 4 << 30, place: &place, check: &check }.read(path)?;
        Self::parse(path, &text, fields)
    }

    /// Refuses a file whose `start` already has a row too large, or too many.
    fn check_start(path: &Path, start: &str, fields: &[Field]) -> Result<()> {
        // Every row ends in one of these, so a stretch between two lies within one row.
        let stretches = start.as_bytes().split(|byte| matches!(byte, b'\n' | b'\r' | b'}'));
        let (count, longest) =
            stretches.fold((0, 0), |(count, longest), stretch| (count + 1, stretch.len().max(longest)));
        limits::check_size(&format!("the start of a row of {}", text_file::name(path)), longest)?;
        // Spreadsheets may save blank rows down to their last, which is a little past the limit.
        let filled = start
            .trim_end_matches(|c| is_space(c) || header::DELIMITERS.map(char::from).contains(&c) || c == '"');
        if ['\n', '\r'].iter().any(|&end| start[filled.len()..].matches(end).count() > 2 * limits::ROWS) {
            return Err(limits::too_many_rows().with_help("remove the blank rows below the data"));
        }
        if count > limits::ROWS {
            // An array that is cut short is no JSON, but its items are.
            let items = start.trim_start().trim_start_matches('[');
            // The last row is cut short too, and could be taken for several.
            let end = items.rfind(['\n', '\r', '}']).map_or(0, |at| at + 1);
            Self::parse(path, &items[..end], fields)?;
        }
        Ok(())
    }

    /// Reads the `text` of the file at `path`. With no `fields`, every column is one, of text.
    pub fn parse(path: &Path, text: &str, fields: &[Field]) -> Result<Self> {
        let (name, names, mut table) = (text_file::name(path), Names::new(fields), Self::default());
        let text = with_line_feeds(text);
        let text = unfenced(&text);
        if is_json(path, text) {
            table.read_json(text, &names)?;
        } else if !text.trim_start_matches(is_space).is_empty() {
            table.read_delimited(&name, text, &names)?;
        }
        table.check_count().map(|()| table)
    }

    fn read_delimited(&mut self, name: &str, text: &str, names: &Names) -> Result<()> {
        let (delimiter, header) = header::find(text, names).ok_or_else(|| no_header(name, text, names))?;
        let second_row = header::second_row(text, delimiter, &header, names);
        if let Some(SecondRow::Header(row, sign)) = second_row {
            let message = format!("{name}, row {row}: it could be units or more of the header, as {sign}");
            return Err(invalid(message).with_help(
                "put each column's name and unit in one row; if this row is data, move it further down",
            ));
        }
        if header::is_below_data(text, delimiter, &header, names) {
            let message =
                format!("{name}, row {}: it could be the header, or data like the rows above it", header.row);
            return Err(invalid(message).with_help(
                "if it is the header, put a blank row above it; if not, give every column a name that the \
                 workflow takes, and put quotes around a cell that holds a comma",
            ));
        }
        let mut seen = HashSet::new();
        let mut columns = Vec::new();
        let titles: Vec<_> = header.cells.iter().map(|cell| unescape_formula(cell).unwrap_or(cell)).collect();
        for ((title, field), place) in titles.iter().copied().zip(names.of_columns(&titles)).zip(1..) {
            let key = match field {
                Some(field) => field.name.clone(),
                None if title.is_empty() => format!("column {place}"),
                None if seen.contains(title) || names.find(title).is_some() => format!("{title} {place}"),
                None => title.to_owned(),
            };
            if !seen.insert(key.clone()) {
                let message = format!("{name}, row {}: two columns are named {key:?}", header.row);
                return Err(invalid(message).with_help("rename or remove one of them"));
            }
            if field.is_none() && !title.is_empty() && !names.is_empty() {
                self.other_columns.push(key.clone());
            }
            columns.push((key, field));
        }
        let mut rows = Split::new(text, delimiter);
        rows.find(|row| row.as_ref().is_ok_and(|row| row.row == header.row));
        // With one column, a comma can only be part of a value.
        let mut rows = if columns.len() == 1 { rows.by(NO_DELIMITER) } else { rows }.peekable();
        let mut sums = Sums::new(delimiter == b';');
        while let Some(row) = rows.next() {
            self.check_count()?;
            match row {
                Err(OpenQuote(row)) => self.problems.add(row, "a cell opens a quote and does not close it"),
                // Files that were joined have their header again.
                Ok(row) if row.cells == header.cells && columns.len() > 1 => {}
                Ok(row) if row.width() > header.width() => {
                    let (found, expected) = (row.width(), header.width());
                    let problem = format!(
                        "it has {found} cells and the header has {expected}; put quotes around a cell \
                         that holds {:?}",
                        char::from(delimiter)
                    );
                    self.problems.add(row.row, problem);
                }
                Ok(Cells { row, cells }) => {
                    let warning = if matches!(second_row, Some(SecondRow::Words(words)) if words == row) {
                        let message =
                            "it has words where the rows below it have numbers; if they are units, remove it";
                        Some(Warning::new(Code::RowLikeUnits, message))
                    } else {
                        let message = "it has the sum of the rows above it; if it is their total, remove it";
                        (rows.peek().is_none() && sums.are_in(&cells))
                            .then(|| Warning::new(Code::RowLikeTotal, message))
                    };
                    sums.add(&cells);
                    let filled = columns.iter().zip(&cells).filter(|(_, cell)| !cell.is_empty());
                    let members = filled.map(|((key, field), cell)| {
                        let value = cell::value(cell, *field, delimiter == b';');
                        let value = value.map_err(|problem| format!("{key}: {problem}"))?;
                        Ok((field.is_some() || names.is_empty(), key.as_str(), value))
                    });
                    self.push(row, members.collect(), warning);
                }
            }
        }
        Ok(())
    }

    /// Objects one after another, or in one array.
    fn read_json(&mut self, text: &str, names: &Names) -> Result<()> {
        let (mut line, mut counted, mut others) = (1, 0, HashSet::new());
        let in_array = serde_json::from_str::<Vec<&RawValue>>(text.trim_matches(is_space));
        let values: Box<dyn Iterator<Item = _>> = match in_array {
            Ok(values) => Box::new(values.into_iter().map(|value| (value.get(), None))),
            Err(_) => Box::new(json_values(text)),
        };
        for (value, error) in values {
            self.check_count()?;
            let at = value.as_ptr().addr() - text.as_ptr().addr();
            line += text[std::mem::replace(&mut counted, at)..at].matches('\n').count() as u32;
            let members = match (error, Json::parse(value)) {
                (Some(error), _) => Err(format!("it is not valid JSON: {error}")),
                (None, Err(error)) => Err(error.to_string()),
                (None, Ok(value)) => value.members().ok_or_else(|| "it is not a JSON object".to_owned()),
            };
            let Ok(members) = members.inspect_err(|problem| self.problems.add(line, problem)) else {
                continue;
            };
            let mut seen = HashSet::new();
            let members = members.iter().map(|(key, value)| match names.find(key) {
                Some(field) if !seen.insert(&field.name) => {
                    Err(format!("two keys are named {:?}", field.name))
                }
                Some(field) => {
                    let value = cell::member(value, field).map_err(|problem| format!("{key}: {problem}"))?;
                    Ok((true, field.name.as_str(), value))
                }
                None => {
                    if !names.is_empty() && !others.contains(key) && others.insert(key.clone()) {
                        self.other_columns.push(key.clone());
                    }
                    Ok((names.is_empty(), key.as_str(), value.clone()))
                }
            });
            let members = members.collect();
            self.push(line, members, None);
        }
        Ok(())
    }

    /// Bad rows count towards the limit too, or an endless file of them would be read to its end.
    fn check_count(&self) -> Result<()> {
        if self.rows.len() + self.problems.count > limits::ROWS {
            Err(limits::too_many_rows())
        } else {
            Ok(())
        }
    }

    /// Adds a row of members, each of which says whether it is a field's.
    fn push(
        &mut self,
        number: u32,
        members: Result<Vec<(bool, &str, Json)>, String>,
        warning: Option<Warning>,
    ) {
        let row = members.and_then(|members| {
            let object = |wanted| {
                let members = members.iter().filter(move |(is_field, ..)| *is_field == wanted);
                Json::object(members.map(|(_, key, value)| (key, value.clone())))
                    .map_err(|error| error.to_string())
            };
            let has_others = members.iter().any(|(is_field, ..)| !is_field);
            Ok(InputRow {
                number,
                values: object(true)?,
                others: has_others.then(|| object(false)).transpose()?,
                warning,
            })
        });
        match row {
            Ok(row) => self.rows.push(row),
            Err(problem) => self.problems.add(number, problem),
        }
    }
}

/// `text` without the code fence that a chat puts around a table. Its lines keep their numbers.
fn unfenced(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("```"));
    inside.and_then(|inside| inside.get(inside.find('\n')?..)).unwrap_or(text)
}

/// The values in a text. Where there is none, it gives the rest of the line and what is wrong with it.
fn json_values(mut rest: &str) -> impl Iterator<Item = (&str, Option<String>)> {
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(|c| is_space(c) || c == ',');
            if rest.starts_with('#') || rest.starts_with("//") {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                continue;
            }
            let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
            let (length, error) = match stream.next()? {
                Ok(_) => (stream.byte_offset(), None),
                Err(error) => {
                    let error = error.to_string();
                    let cause = error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause);
                    (rest.find('\n').unwrap_or(rest.len()), Some(cause.to_owned()))
                }
            };
            let (value, after) = rest.split_at(length);
            rest = after;
            return Some((value, error));
        }
    })
}

impl Problems {
    pub fn add(&mut self, row: u32, problem: impl ToString) {
        self.count += 1;
        let place = self.first.partition_point(|(earlier, _)| *earlier <= row);
        if place < MOST_PROBLEMS {
            self.first.insert(place, (row, text::summarize_unmasked(&problem.to_string(), 300)));
            self.first.truncate(MOST_PROBLEMS);
        }
    }

    /// Fails if the file of this name has any bad row.
    pub fn check(&self, name: &str) -> Result<()> {
        let mut lines: Vec<_> =
            self.first.iter().map(|(row, problem)| format!("row {row}: {problem}")).collect();
        if self.count > lines.len() {
            lines.push(format!("and {} more", self.count - lines.len()));
        }
        match self.count {
            0 => Ok(()),
            1 => Err(invalid(format!("{name}, {}", lines[0]))),
            count => Err(invalid(format!("{name} has {count} bad rows\n{}", lines.join("\n")))),
        }
        .map_err(|error| error.with_help("nothing has run; correct the file and repeat the command"))
    }
}

impl<'a> Names<'a> {
    fn new(fields: &'a [Field]) -> Self {
        let mut loose = HashMap::new();
        for field in fields {
            loose.entry(letters(&field.name)).and_modify(|two| *two = None).or_insert(Some(field));
        }
        loose.remove("");
        Self { exact: fields.iter().map(|field| (field.name.as_str(), field)).collect(), loose }
    }

    fn is_empty(&self) -> bool {
        self.exact.is_empty()
    }

    fn find(&self, column: &str) -> Option<&'a Field> {
        self.exact.get(column).copied().or_else(|| *self.loose.get(&letters(column))?)
    }

    /// The field of each column. A table of results has a value named `status` under `input.status` or
    /// `output.status`, because `status` is one of its own columns.
    fn of_columns(&self, titles: &[&str]) -> Vec<Option<&'a Field>> {
        let prefixed = |title: &str| {
            let is_no_input = |name: &&str| !titles.contains(&&*format!("input.{name}"));
            let output = || title.strip_prefix("output.").filter(is_no_input);
            self.find(title.strip_prefix("input.").or_else(output).filter(|_| self.find(title).is_none())?)
        };
        let taken: HashSet<_> = titles.iter().filter_map(|title| Some(&prefixed(title)?.name)).collect();
        let plain = |title: &str| self.find(title).filter(|field| !taken.contains(&field.name));
        titles.iter().map(|title| prefixed(title).or_else(|| plain(title))).collect()
    }
}

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn no_header(name: &str, text: &str, names: &Names) -> Error {
    let mut wanted: Vec<_> = names.exact.keys().copied().collect();
    wanted.sort_unstable();
    let first = text::summarize_unmasked(text.trim_start().lines().next().unwrap_or_default(), 80);
    invalid(format!("{name} has no header that names an input; it begins with {first:?}"))
        .with_help(format!("put a row of column names above the data, from: {}", wanted.join(", ")))
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidInputs, message)
}
