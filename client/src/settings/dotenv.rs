//! The project's `.env`. It is often an application's too, so only callboard's own variables are taken from it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use callboard_engine::{Code, Error, Raise, Result};
use callboard_workspace::text_file;

const MOST_BYTES: u64 = 1 << 20;
/// Not `CALLBOARD_TRUST` or `CALLBOARD_HOME`, with which a project could trust itself.
const OWN: [&str; 3] = ["CALLBOARD_DATABASE_URL", "CALLBOARD_LEASE", "CALLBOARD_MODEL"];

#[derive(Default)]
pub(super) struct Dotenv {
    /// The file, if callboard has a use for it.
    pub path: Option<PathBuf>,
    /// The variables that callboard reads.
    pub variables: BTreeMap<String, String>,
    /// Every name and value, to be masked if it is secret.
    pub values: Vec<(String, String)>,
}

impl Dotenv {
    /// `is_wanted` picks further variables.
    pub fn read(project: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let (path, mut dotenv) = (project.join(".env"), Self::default());
        // A folder of this name is a Python environment.
        if !path.is_file() {
            return Ok(dotenv);
        }
        let is_read = |name: &str| OWN.contains(&name) || name.starts_with("OTEL_") || is_wanted(name);
        // Only a line that is meant for callboard has to be written as callboard reads it.
        let is_meant = |line: &str| {
            let start = line.split(['=', '#']).next().unwrap_or_default();
            start.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(is_read)
        };
        let text = text_file::read_up_to(&path, MOST_BYTES).or_else(|error| {
            Some(as_any_text(&path)).filter(|text| !text.lines().any(is_meant)).ok_or_else(|| {
                Error::new(Code::ConfigInvalid, error).with_help("save it as a UTF-8 text file")
            })
        })?;
        let lines: Vec<_> = text_file::lines(&text).collect();
        let (text, taken, mut next) = (lines.join("\n") + "\n", Cell::new(0), 0);
        for parsed in dotenvy::from_read_iter(ByLine { rest: text.as_bytes(), taken: &taken }) {
            let is_entry = |at: &usize| !matches!(lines[*at].trim_start().chars().next(), None | Some('#'));
            let at = (next..lines.len()).find(is_entry).unwrap_or(0);
            next = taken.get();
            // The line is never quoted, as it may hold a key.
            let mistake = |problem: &str, help: &str| {
                Error::new(Code::ConfigInvalid, format!("{}:{}: {problem}", path.display(), at + 1))
                    .with_help(help)
            };
            let malformed = || {
                mistake(
                    "this line is not NAME=value, or has a quote that is not closed",
                    "write NAME=value, with straight single quotes around a value that has spaces, quotes or backslashes",
                )
            };
            // Other readers of the file take a value as it is written, and allow more in it.
            let entry = lines.get(at..next).unwrap_or_default();
            for (name, written) in entry.iter().filter_map(|line| split(line)) {
                dotenv.values.push((name.into(), written.trim_matches(['"', '\'']).into()));
            }
            let (name, written, value) = match (split(lines[at]), parsed) {
                (Some((name, written)), Ok((_, value))) => (name, written, value),
                _ if entry.iter().copied().any(is_meant) => return Err(malformed()),
                _ => continue,
            };
            dotenv.values.push((name.into(), value.clone()));
            if !is_read(name) {
                continue;
            } else if value.starts_with(['“', '”', '„', '‘', '’']) {
                return Err(malformed());
            } else if has_bare_dollar(written) {
                let help = "put the value in single quotes, or write ${NAME} for another variable's value";
                return Err(mistake(&format!("the `$` in {name} could be text or a variable"), help));
            }
            dotenv.variables.insert(name.into(), value);
        }
        dotenv.variables.retain(|_, value| !value.is_empty());
        dotenv.path = (!dotenv.variables.is_empty()).then_some(path);
        Ok(dotenv)
    }
}

/// What can be made out of a file that is encrypted, in another encoding or another user's.
fn as_any_text(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).replace('\0', "")
}

/// The name on a line, and its value as it is written.
fn split(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = match name.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)).then_some((name, value.trim()))
}

/// dotenvy would drop the letters after it, even from a password.
fn has_bare_dollar(written: &str) -> bool {
    let value = written.split(" #").next().unwrap_or_default();
    !value.starts_with('\'') && value.replace("\\$", "").replace("${", "").contains('$')
}

/// Hands out a line at a time and counts them, as dotenvy's errors name no line.
struct ByLine<'a> {
    rest: &'a [u8],
    taken: &'a Cell<usize>,
}

impl Read for ByLine<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = { self.rest }.skip_until(b'\n')?.min(buffer.len());
        self.rest.read_exact(&mut buffer[..length])?;
        self.taken.set(self.taken.get() + usize::from(buffer[..length].ends_with(b"\n")));
        Ok(length)
    }
}
