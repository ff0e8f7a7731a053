//! `read` and `ls`.

use std::io::{self, BufRead, BufReader, Read as _};
use std::ops::RangeInclusive;

use callboard_sdk::ToolSpec;
use callboard_workspace::{Access, Located};
use serde::Deserialize;
use serde_json::json;

use super::fetch::FetchTool;
use super::output::{CappedOutput, LARGEST_IMAGE, MOST_BYTES, image, image_type, shown_line};
use super::{Abandoned, Builtin, CallContext, Outcome, about, blocking, spec};
use crate::secrets::Secrets;

const LONGEST_LINE: usize = MOST_BYTES - 2000;
const USUAL_ENTRIES: usize = 500;

#[derive(Deserialize)]
pub(super) struct Read {
    path: String,
}

impl Builtin for Read {
    const CHANGES_THINGS: bool = false;

    fn spec() -> ToolSpec {
        let about = "Read a file (as numbered lines), a folder, an image or a URL.";
        let path = "May end in :N (from line N), :A-B, :A+count, or :raw (no line numbers)";
        spec("read", about, &["path"], json!({"path": {"type": "string", "description": path}}))
    }

    async fn run(self, context: CallContext) -> Outcome {
        if self.path.starts_with("http://") || self.path.starts_with("https://") {
            return FetchTool { url: self.path, offset: None }.run(context).await;
        }
        blocking(move |abandoned| {
            // A file's real name beats a reading of it as a selection.
            let (name, selection) = match context.cwd.join(&self.path).exists() {
                true => (self.path.as_str(), Selection::ALL),
                false => Selection::split(&self.path),
            };
            let found = context.locate(name, Access::Read)?;
            match found.is_dir() {
                true => list(&found, USUAL_ENTRIES),
                false => {
                    read_file(&found, &selection, &context.secrets, abandoned).map_err(about(found.path()))?
                }
            }
        })
        .await
    }
}

struct Selection {
    lines: RangeInclusive<usize>,
    is_raw: bool,
}

impl Selection {
    const ALL: Self = Self { lines: 1..=usize::MAX, is_raw: false };

    fn split(path: &str) -> (&str, Self) {
        let (path, is_raw) = path.strip_suffix(":raw").map_or((path, false), |path| (path, true));
        let range = |text: &str| {
            let number = |text: &str| text.parse::<usize>().ok();
            let (first, last) = match (text.split_once('-'), text.split_once('+')) {
                (Some((first, "")), _) => (number(first)?, usize::MAX),
                (Some((first, last)), _) => (number(first)?, number(last)?),
                (_, Some((first, count))) => {
                    (number(first)?, number(first)?.max(1).saturating_add(number(count)?) - 1)
                }
                _ => (number(text)?, usize::MAX),
            };
            Some(first.max(1)..=last)
        };
        let ranged = path.rsplit_once(':').and_then(|(path, suffix)| Some((path, range(suffix)?)));
        let (path, lines) = ranged.unwrap_or((path, Self::ALL.lines));
        (path, Self { lines, is_raw })
    }
}

fn read_file(
    found: &Located,
    selection: &Selection,
    secrets: &Secrets,
    abandoned: &Abandoned,
) -> io::Result<Outcome> {
    let mut file = BufReader::new(found.open()?);
    let mut line = Vec::new();
    let start = file.fill_buf()?;
    if let Some(mime_type) = image_type(start) {
        file.take(LARGEST_IMAGE as u64 + 1).read_to_end(&mut line)?;
        return Ok(image(mime_type, &line));
    }
    if start.contains(&0) {
        return Ok(Err(format!("{} is a binary file.", found.path().display())));
    }
    let (mut page, mut note, mut number) = (CappedOutput::default(), None, 0);
    while number < *selection.lines.end() && !abandoned.is_set() {
        line.clear();
        if file.by_ref().take(2 * LONGEST_LINE as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") {
            // The cut may have split a key, whose start masking would not know.
            if file.skip_until(b'\n')? > 0 {
                let last_word = line.iter().rev().take(1024).take_while(|byte| !byte.is_ascii_whitespace());
                line.truncate(line.len() - last_word.count());
            }
        }
        number += 1;
        if selection.lines.contains(&number) {
            let text = shown_line(&line, LONGEST_LINE, secrets);
            if !page.push(&if selection.is_raw { text } else { format!("{number}:{text}") }) {
                note = Some(format!("More follows: add :{number} to the path."));
                break;
            }
        }
    }
    Ok(Ok(page.finish(note, if number == 0 { "The file is empty." } else { "The file has no such lines." })))
}

#[derive(Deserialize)]
pub(super) struct Ls {
    path: Option<String>,
    limit: Option<usize>,
}

impl Builtin for Ls {
    const CHANGES_THINGS: bool = false;

    fn spec() -> ToolSpec {
        let properties = json!({"path": {"type": "string"}, "limit": {"type": "integer"}});
        spec("ls", "List a folder, by default the working one. Folders end in /.", &[], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        let (path, limit) = (self.path.unwrap_or_default(), self.limit.unwrap_or(USUAL_ENTRIES));
        blocking(move |_| list(&context.locate(path, Access::Read)?, limit)).await
    }
}

fn list(folder: &Located, limit: usize) -> Outcome {
    let entries = folder.list().map_err(about(folder.path()))?.into_iter();
    let mut names: Vec<String> = entries
        .map(|(name, is_folder)| format!("{}{}", name.display(), if is_folder { "/" } else { "" }))
        .collect();
    names.sort_unstable();
    let mut page = CappedOutput::default();
    let shown = names.iter().take(limit).take_while(|name| page.push(name)).count();
    let note = (shown < names.len()).then(|| format!("{} more entries.", names.len() - shown));
    Ok(page.finish(note, "The folder is empty."))
}
