//! The `callboard.toml` files, merged key by key, with each mistake traced back to its line.

use std::path::{Path, PathBuf};

use callboard_engine::{Code, Error, Raise, Result, text};
use callboard_workspace::text_file;
use serde::de::DeserializeOwned;
use toml::de::DeTable;
use toml::{Table, Value};

const NAME: &str = "callboard.toml";
const MOST_BYTES: u64 = 1 << 20;

/// Files of which the later win.
#[derive(Default)]
pub(crate) struct ConfigFiles {
    files: Vec<(PathBuf, String)>,
    merged: Table,
    /// What the project's file says.
    pub project: Table,
}

impl ConfigFiles {
    /// The user's file and the project's, where they exist.
    pub fn read(project: &Path) -> Result<Self> {
        let user = dirs::config_dir().map(|folder| folder.join("callboard").join(NAME));
        let mut paths: Vec<_> = user.iter().cloned().chain([project.join(NAME)]).collect();
        paths.dedup();
        let mut all = Self::default();
        // A link that leads nowhere is a mistake to report, not an absent file.
        for path in paths.into_iter().filter(|path| path.symlink_metadata().is_ok()) {
            let text = text_file::read_up_to(&path, MOST_BYTES).map_err(|error| {
                Error::new(Code::ConfigInvalid, error).with_help("save it as a TOML text file, or remove it")
            })?;
            let text = text_file::lines(&text).collect::<Vec<_>>().join("\n");
            let table = text.parse::<Table>().map_err(|error| {
                // Its own rendering would quote the line, which may hold a key.
                let line = line_at(&text, error.span().map_or(0, |span| span.start));
                Error::new(Code::ConfigInvalid, format!("{}:{line}: {}", path.display(), error.message()))
                    .with_help(syntax_help(error.message()))
            })?;
            if Some(&path) != user.as_ref() {
                all.project = table.clone();
            }
            merge(&mut all.merged, table);
            all.files.push((path, text));
        }
        Ok(all)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|(path, _)| path.clone()).collect()
    }

    /// Refuses any top-level key but these.
    pub fn allow_only(&self, tables: &[&str]) -> Result<()> {
        self.merged
            .keys()
            .find(|key| !tables.contains(&key.as_str()))
            .map_or(Ok(()), |key| Err(self.mistake(&[key], "no such table", tables)))
    }

    /// Reads these top-level tables as a `T`.
    pub fn tables<T: DeserializeOwned>(&self, names: &[&str]) -> Result<T> {
        let mut tables = self.merged.clone();
        tables.retain(|name, _| names.contains(&name));
        tables.clone().try_into().map_err(|error: toml::de::Error| {
            let path = culprit::<T>(&tables, error.message());
            let (problem, expected) = reword(error.message());
            self.mistake(&path, &problem, &expected)
        })
    }

    fn mistake(&self, path: &[&str], problem: &str, keys: &[&str]) -> Error {
        let place = self.files.iter().rev().find_map(|(file, text)| {
            Some(format!("{}:{}", file.display(), line_at(text, offset_of(text, path)?)))
        });
        let near = path.last().and_then(|key| text::nearest(key, keys.iter().copied()));
        let help = match near {
            Some(near) => format!("did you mean `{near}`?"),
            None if problem.starts_with("missing field") => "add it to this table".into(),
            None if keys.is_empty() => "correct the value, or remove the line to use the default".into(),
            None => format!("the keys here are {}", keys.join(", ")),
        };
        let place = place.unwrap_or_else(|| NAME.into());
        Error::new(Code::ConfigInvalid, format!("{place}: `{}`: {problem}", path.join("."))).with_help(help)
    }
}

fn syntax_help(problem: &str) -> &'static str {
    match problem {
        _ if problem.contains("duplicate key") => "keep one of the two, or join the tables",
        _ if problem.contains("unquoted key") => {
            r#"put quotes around a key that has other characters, as in [models."provider/id"]"#
        }
        _ if problem.contains("escape") || problem.contains("unicode") => {
            "put text that has backslashes in single quotes"
        }
        _ => r#"write it as TOML, with plain spaces and straight quotes around text: key = "value""#,
    }
}

fn merge(under: &mut Table, over: Table) {
    for (key, value) in over {
        match (under.get_mut(&key), value) {
            (Some(Value::Table(under)), Value::Table(over)) => merge(under, over),
            (_, value) => drop(under.insert(key, value)),
        }
    }
}

/// The deepest key that gives `message` when it stands alone. Serde itself loses its place in a
/// flattened or converted table.
fn culprit<'a, T: DeserializeOwned>(mut table: &'a Table, message: &str) -> Vec<&'a str> {
    let fails_alike = |path: &[&str], table: Table| {
        let wrap = |inner, key: &&str| Table::from_iter([(key.to_string(), Value::Table(inner))]);
        path.iter().rev().fold(table, wrap).try_into::<T>().is_err_and(|error| error.message() == message)
    };
    let mut path = Vec::new();
    while !fails_alike(&path, Table::new()) {
        let alone = |(key, value): &(&String, &Value)| {
            fails_alike(&path, Table::from_iter([(key.to_string(), Value::clone(value))]))
        };
        let Some((key, value)) = table.iter().find(alone) else { break };
        path.push(key);
        let Value::Table(inner) = value else { break };
        table = inner;
    }
    path
}

/// Serde's message without the text that was given, which may be a secret, and the keys that it names.
fn reword(message: &str) -> (String, Vec<&str>) {
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return (message.to_owned(), Vec::new());
    };
    let names = expected.split('`').skip(1).step_by(2).collect();
    let expected = match expected {
        "u32" | "u64" | "usize" => "a whole number",
        "f64" => "a number",
        "a map" => "a table",
        "a sequence" => "a list",
        other if other.starts_with("a nonzero") => "a whole number from 1",
        other if other.starts_with("struct ") => "a table",
        other => other,
    };
    match found {
        _ if found.starts_with("unknown field") => ("no such key".into(), names),
        _ if found.starts_with("unknown variant") => (format!("expected {expected}"), Vec::new()),
        _ => (format!("expected {expected}"), names),
    }
}

fn offset_of(text: &str, path: &[&str]) -> Option<usize> {
    let document = DeTable::parse(text).ok()?;
    let (mut table, mut offset) = (Some(document.get_ref()), None);
    for name in path {
        let (key, value) = table?.iter().find(|(key, _)| key.get_ref() == name)?;
        (table, offset) = (value.get_ref().as_table(), Some(key.span().start));
    }
    offset
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}
