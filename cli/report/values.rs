//! Users' JSON as text.

use callboard_engine::Json;

use crate::output::{BOLD, Text};

/// A lone text as it is; anything else key by key.
pub(super) fn outputs(outputs: &Json) -> Text {
    match outputs.members().as_deref() {
        Some([(_, only)]) if only.as_str().starts_with('"') => value(only).into(),
        _ => members(outputs, ""),
    }
}

/// An object's members, a line or a block each.
pub(super) fn members(object: &Json, indent: &str) -> Text {
    let Some(members) = object.members() else { return value(object).into() };
    let mut text = Text::default();
    for (key, member) in members {
        let (key, member) = (Text::from(indent).with(BOLD, format!("{key}:")), value(&member));
        let break_line = format!("\n{indent}  ");
        let gap = if member.trim_end().contains('\n') { &break_line } else { " " };
        text.line(key.and(gap).and(member.trim_end().replace('\n', &break_line)));
    }
    text
}

/// A string as its text, and any other value as JSON.
pub(crate) fn value(value: &Json) -> String {
    match value.as_str() {
        text if text.starts_with('"') => {
            value.to_value().ok().and_then(|copy| Some(copy.as_str()?.to_owned())).unwrap_or(text.into())
        }
        text if text.len() <= 80 => text.to_owned(),
        _ => value.pretty(),
    }
}
