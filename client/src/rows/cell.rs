//! A cell's text as the kind of value that its column takes.

use callboard_engine::Json;
use callboard_engine::schema::Field;

use super::formula::unescape_formula;

/// What the labels of rows of totals have in them.
const TOTALS: [&str; 5] = ["total", "totaal", "sum", "som", "gesamt"];

/// What does not fit stays text, for the check of the inputs to name. `decimal_comma` says that the
/// file may come from where a comma is the decimal mark.
pub(super) fn value(cell: &str, field: Option<&Field>, decimal_comma: bool) -> Result<Json, String> {
    // The way in which exports keep a spreadsheet from dropping leading zeros.
    let pinned = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    let cell = pinned.filter(|text| !text.contains('"')).or(unescape_formula(cell)).unwrap_or(cell);
    typed(cell, field, decimal_comma)
}

fn typed(cell: &str, field: Option<&Field>, decimal_comma: bool) -> Result<Json, String> {
    let typed = match field.map_or("text", |field| field.kind) {
        "text" => None,
        "select" => {
            let choices = field.iter().flat_map(|field| &field.choices);
            let same: Vec<_> =
                choices.filter(|choice| choice.to_lowercase() == cell.to_lowercase()).collect();
            if let [only] = same[..] { Json::of(only).ok() } else { None }
        }
        "boolean" => match cell.to_lowercase().as_str() {
            "true" | "yes" | "y" | "1" => Json::of(&true).ok(),
            "false" | "no" | "n" | "0" => Json::of(&false).ok(),
            _ => None,
        },
        kind @ ("number" | "integer") => number(cell, kind == "integer", decimal_comma)?,
        _ => Json::parse(cell).ok(),
    };
    typed.map_or_else(|| Json::of(cell), Ok).map_err(|error| error.message.clone())
}

/// A member of a JSON row. Exports quote numbers and booleans, and write 3 as 3.0.
pub(super) fn member(given: &Json, field: &Field) -> Result<Json, String> {
    match (field.kind, given.decode::<String>()) {
        ("number" | "integer" | "boolean", Ok(text)) => typed(text.trim(), Some(field), false),
        ("integer", Err(_)) => Ok(number(given.as_str(), true, false)?.unwrap_or_else(|| given.clone())),
        _ => Ok(given.clone()),
    }
}

/// The sum of each column so far, by which a last row of totals is told from a company named Total.
pub(super) struct Sums {
    columns: Vec<f64>,
    rows: usize,
    decimal_comma: bool,
}

impl Sums {
    pub fn new(decimal_comma: bool) -> Self {
        Self { columns: Vec::new(), rows: 0, decimal_comma }
    }

    pub fn add(&mut self, cells: &[String]) {
        self.rows += 1;
        self.columns.resize(self.columns.len().max(cells.len()), 0.0);
        for (place, cell) in cells.iter().enumerate() {
            self.columns[place] += self.read(cell).unwrap_or(0.0);
        }
    }

    /// Whether a row calls itself a total, and has the sum of a column of several rows.
    pub fn are_in(&self, cells: &[String]) -> bool {
        let label = cells.iter().find(|cell| !cell.is_empty()).map(|label| label.to_lowercase());
        let is_sum = |(cell, sum): (&String, &f64)| {
            *sum != 0.0 && self.read(cell).is_some_and(|own| (own - sum).abs() < 0.005)
        };
        let is_total = |label: String| TOTALS.iter().any(|word| label.contains(word));
        self.rows > 1 && label.is_some_and(is_total) && cells.iter().zip(&self.columns).any(is_sum)
    }

    fn read(&self, cell: &str) -> Option<f64> {
        cell.ends_with(|c: char| c.is_ascii_digit()).then_some(())?;
        let read = |is_integer| number(cell, is_integer, self.decimal_comma);
        read(false).or_else(|_| read(true)).ok()??.decode().ok()
    }
}

fn number(cell: &str, is_integer: bool, decimal_comma: bool) -> Result<Option<Json>, String> {
    let (sign, digits) = match cell.strip_prefix(['-', '−']) {
        Some(digits) => ("-", digits),
        None => ("", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (digits, exponent) = digits.split_at(digits.find(['e', 'E']).unwrap_or(digits.len()));
    let read = |point: char| {
        let (whole, fraction) = digits.split_once(point).unwrap_or((digits, ""));
        let (whole, fraction) = (ungrouped(whole)?, fraction.trim_end_matches('0'));
        let point = if fraction.is_empty() { "" } else { "." };
        let number = Json::parse(&format!("{sign}{whole}{point}{fraction}{exponent}")).ok()?;
        let has_digits = digits.contains(|c: char| c.is_ascii_digit());
        let whole_number = || number.decode::<f64>().ok().filter(|value| value.fract() == 0.0);
        match (is_integer, point, exponent) {
            _ if !has_digits => None,
            (false, ..) | (true, "", "") => Some(number),
            // An integer that a spreadsheet has shortened to 1.23E+15 has lost its last digits.
            _ => whole_number()
                .filter(|value| value.abs() < 1e11)
                .and_then(|value| Json::of(&(value as i64)).ok()),
        }
    };
    match (read('.'), read(',')) {
        // Nobody gives a count three decimals with the mark that their file has for thousands.
        (Some(grouped), Some(_)) if is_integer && !decimal_comma && digits.contains(',') => Ok(Some(grouped)),
        (Some(_), Some(grouped)) if is_integer && decimal_comma && digits.contains('.') => Ok(Some(grouped)),
        (Some(one), Some(other)) if one != other && (decimal_comma || digits.contains(',')) => {
            Err(format!("{cell} could be {one} or {other}; write it as one of those"))
        }
        // 1.234 is not taken for a thousand unless the file says so.
        (None, Some(_)) if !decimal_comma && !digits.contains(',') && digits.matches('.').count() == 1 => {
            Ok(None)
        }
        (one, other) => Ok(one.or(other)),
    }
}

/// A whole number without its leading zeros, or the marks between its groups of three.
fn ungrouped(whole: &str) -> Option<String> {
    let groups: Vec<_> = whole.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let (first, rest) = groups.split_first()?;
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.iter().all(|group| group.len() == 3);
    let digits = groups.concat();
    ((rest.is_empty() || is_grouped) && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| {
        let digits = digits.trim_start_matches('0');
        if digits.is_empty() { "0".into() } else { digits.into() }
    })
}

#[test]
fn numbers_are_read_as_people_write_them_and_never_guessed() {
    let read = |cell, is_integer, decimal_comma| match number(cell, is_integer, decimal_comma) {
        Ok(number) => number.map_or("text".into(), |number| number.to_string()),
        Err(_) => "ambiguous".to_owned(),
    };
    for (cell, is_integer, decimal_comma, expected) in [
        ("007", true, false, "7"),
        ("+5.0", true, false, "5"),
        ("1,234", true, false, "1234"),
        ("15,000", true, false, "15000"),
        ("15.000", true, true, "15000"),
        ("15,000", true, true, "ambiguous"),
        ("1.234", true, false, "text"),
        ("1.234", true, true, "1234"),
        ("1.2E+03", true, false, "1200"),
        ("1.23E+15", true, false, "text"),
        ("18446744073709551615", true, false, "18446744073709551615"),
        ("1,234", false, false, "ambiguous"),
        ("1.234", false, true, "ambiguous"),
        ("1.234", false, false, "1.234"),
        ("0,125", false, true, "0.125"),
        ("-1.234,50", false, true, "-1234.5"),
        ("1,234,567.5", false, false, "1234567.5"),
        ("1 234", false, false, "1234"),
        (".5", false, false, "0.5"),
        ("-", false, false, "text"),
        ("12,34,5", false, false, "text"),
    ] {
        assert_eq!(read(cell, is_integer, decimal_comma), expected, "{cell}");
    }
}
