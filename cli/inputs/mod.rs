//! A workflow's inputs, from the words and files of a command line.

mod csv_list;
pub(crate) mod encoding;

use std::path::{Path, PathBuf};

use callboard_client::rows;
use callboard_engine::schema::kind_of;
use callboard_engine::{Code, Error, HasCode, Json, Raise, Result, limits};
use callboard_sdk::Workflow;
use callboard_workspace::text_file::{self, Encoding};
use serde_json::Value;

use self::encoding::EncodingFlag;
use crate::output::{self, one_line};

/// The ways to give inputs. Of two values for one key, the later wins.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Inputs {
    /// An input, a JSON object of inputs, or KEY=@FILE for a value from a file (@@ is a plain @)
    #[arg(value_name = "KEY=VALUE")]
    pub words: Vec<String>,
    /// Read inputs from a JSON file, or from stdin with -
    #[arg(long = "inputs", value_name = "FILE")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub files: EncodingFlag,
}

impl Inputs {
    /// The object that these make. It is not yet checked against the workflow.
    pub fn read(&self, workflow: &Workflow) -> Result<Json> {
        let (fields, mut members) = (workflow.inputs()?, Vec::new());
        let from_stdin =
            self.words.iter().filter(|word| word.split_once('=').is_some_and(|(_, to)| to == "@-"));
        if from_stdin.count() + usize::from(self.file.as_deref() == Some(Path::new("-"))) > 1 {
            return Err(invalid("stdin is named twice").with_help("take all but one of them from files"));
        }
        if let Some(file) = &self.file {
            members = object(&text_file::read_input(file, self.files.encoding)?, &text_file::name(file))?;
        }
        for word in &self.words {
            if word.trim_start().starts_with('{') {
                members.extend(object(word, &format!("`{}`", one_line(word, 40)))?);
                continue;
            }
            let (key, text) = word.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
                let example = fields.iter().find(|field| field.required).or(fields.first());
                invalid(format!("{:?} is not KEY=VALUE or a JSON object", one_line(word, 60))).with_help(
                    format!(
                        "name each input, and quote a value that has spaces: {}=\"two words\"",
                        example.map_or("key", |field| &field.name)
                    ),
                )
            })?;
            let schema =
                fields.iter().find(|field| field.name == key).map_or(&Value::Null, |field| &field.schema);
            members.push((key.to_owned(), value(text, schema, self.files.encoding)?));
        }
        Json::object(Json::object(members)?.members().unwrap_or_default())
    }
}

fn value(text: &str, schema: &Value, encoding: Option<Encoding>) -> Result<Json> {
    match text.strip_prefix('@') {
        Some(plain) if plain.starts_with('@') => typed(plain, schema),
        Some(path) => from_file(Path::new(path), schema, encoding),
        None => typed(text, schema),
    }
}

/// `text` as the kind of value that `schema` asks for. What does not parse stays text, which validation then reports.
pub(crate) fn typed(text: &str, schema: &Value) -> Result<Json> {
    if matches!(kind_of(schema), "text" | "select") {
        return Json::of(text);
    }
    Json::parse(text).or_else(|error| if error.is(Code::InvalidJson) { Json::of(text) } else { Err(error) })
}

fn from_file(path: &Path, schema: &Value, encoding: Option<Encoding>) -> Result<Json> {
    let is_table = kind_of(schema) == "array" && rows::is_delimited(path);
    let read = if is_table { rows::read_input } else { text_file::read_input };
    let text = read(path, encoding).map_err(|error| match error.raised_as() {
        Some(Code::FileUnreadable) => {
            error.with_help("check the path; for a value that starts with @, write @@")
        }
        _ => error,
    })?;
    if text.trim().is_empty() {
        // That may be meant, but it is also what a failed export or an earlier command leaves.
        output::warn(Code::FileEmpty, format!("{} is empty", text_file::name(path)));
    }
    match kind_of(schema) {
        "text" => Json::of(&text),
        "array" if is_table => csv_list::read(path, &text, &schema["items"]),
        "array" => list(path, &text, &schema["items"]),
        "object" => json(&text, &text_file::name(path)),
        "unknown" => typed(&text, schema),
        _ => typed(text.trim(), schema),
    }
}

/// A JSON array, or one item a line.
fn list(path: &Path, text: &str, item: &Value) -> Result<Json> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    match json(text, &text_file::name(path)) {
        Ok(array) if array.as_str().starts_with('[') => return Ok(array),
        Err(error) if is_json || (opens_array(text) && kind_of(item) != "array") => return Err(error),
        _ => {}
    }
    // Build the array as text: millions of short items would take many times the memory as parsed values.
    let mut items = String::new();
    for line in text_file::lines(text).map(str::trim).filter(|line| !line.is_empty()) {
        items.extend([if items.is_empty() { "" } else { "," }, typed(line, item)?.as_str()]);
        limits::check_size("the start of the list", items.len())?;
    }
    Json::parse(&format!("[{items}]"))
}

/// Whether `text` was meant as a JSON array, unlike a first line such as `[draft] Notes`.
fn opens_array(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('[');
    inside.is_some_and(|inside| inside.trim_start_matches(' ').starts_with(['"', '\'', '{', '\r', '\n']))
}

fn object(text: &str, source: &str) -> Result<Vec<(String, Json)>> {
    json(text, source)?.members().ok_or_else(|| {
        invalid(format!("{source} is not a JSON object")).with_help(r#"write inputs as {"key": "value"}"#)
    })
}

fn json(text: &str, source: &str) -> Result<Json> {
    Json::parse(text).map_err(|error| match error.raised_as() {
        Some(Code::InvalidJson) if text.trim().is_empty() => invalid(format!("{source} is empty"))
            .with_help("put JSON in it, or check what should have written it"),
        Some(Code::InvalidJson) => {
            invalid(format!("{source} is not valid JSON: {error}{}", near_fault(text)))
                .with_help("correct it there; JSON has double quotes, and no comments or trailing commas")
        }
        _ => error,
    })
}

/// Quotes the text around the place where it stops being JSON.
fn near_fault(text: &str) -> String {
    let Err(fault) = serde_json::from_str::<serde::de::IgnoredAny>(text) else { return String::new() };
    let line = text.split('\n').nth(fault.line().saturating_sub(1)).unwrap_or_default();
    match one_line(&line[line.floor_char_boundary(fault.column().saturating_sub(30))..], 60) {
        near if near.is_empty() => near,
        near => format!(", near `{near}`"),
    }
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidInputs, message)
}
