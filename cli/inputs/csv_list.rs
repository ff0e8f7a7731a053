//! A list input from the rows of a CSV file.

use std::path::Path;

use callboard_client::rows::InputTable;
use callboard_engine::schema::{Schema, kind_of};
use callboard_engine::{Code, Error, Json, Raise, Result};
use callboard_workspace::text_file;
use serde_json::{Value, json};

use crate::output;

/// An object for each row below the header, or its one cell if `item` is the schema of a plain value.
pub(crate) fn read(path: &Path, text: &str, item: &Value) -> Result<Json> {
    let name = text_file::name(path);
    let item = Schema::new(if item.is_object() { item.clone() } else { json!({}) })?;
    let InputTable { rows, mut problems, .. } = InputTable::parse(path, text, &item.fields())?;
    let (mut items, mut warnings) = (Vec::with_capacity(rows.len()), Vec::new());
    let header = match rows.first() {
        Some(row) => row.values.members().into_iter().flatten().next().map(|(column, _)| column),
        None => text.lines().map(str::trim).find(|line| !line.is_empty()).map(str::to_owned),
    };
    for row in rows {
        warnings.extend(row.warning.map(|warning| (row.number, warning)));
        let value = match (kind_of(item.as_value()), row.values.members().as_deref()) {
            ("object" | "unknown", _) => item.with_defaults(&row.values)?,
            (_, Some([(_, only)])) => crate::inputs::typed(&only.decode::<String>()?, item.as_value())?,
            _ => {
                let message =
                    format!("{name}, row {}: it has several cells, and an item is one value", row.number);
                return Err(Error::new(Code::InvalidInputs, message).with_help("give a file with one column"));
            }
        };
        match item.problems(&value.to_value()?) {
            wrong if wrong.is_empty() => items.push(value),
            wrong => problems.add(row.number, wrong.join("; ")),
        }
    }
    problems.check(&name)?;
    // A file of one column often has no header, so warn that its first line was skipped.
    let is_plain = !matches!(kind_of(item.as_value()), "object" | "unknown");
    if let Some(header) = header.filter(|_| is_plain) {
        let message =
            format!("{name}: {header:?} is taken for the header; for a list that has none, use a .txt file");
        output::warn(Code::HeaderSkipped, message);
    }
    for (row, warning) in warnings {
        output::warn(&warning.code, format!("{name}, row {row}: {}", warning.message));
    }
    Json::of(&items)
}
