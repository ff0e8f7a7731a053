//! The text that goes into a task, and the text that comes out of it.

use std::path::{Path, PathBuf};

/// An earlier result to show a stage.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Previous {
    /// Its heading.
    pub name: Option<String>,
    /// Its text.
    pub text: String,
}

impl Previous {
    /// Text under a heading.
    pub fn named(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: Some(name.into()), text: text.into() }
    }
}

impl From<String> for Previous {
    fn from(text: String) -> Self {
        Self { name: None, text }
    }
}

impl From<&str> for Previous {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A prompt as its author wrote it, with the call's `task`. A placeholder that the call has nothing for is text.
#[derive(Clone, Copy, Debug)]
pub enum Template<'a> {
    /// Taken as it is.
    Literal(&'a str),
    /// With `{previous}` and `{task}` to fill in.
    WithPlaceholders {
        /// The text.
        prompt: &'a str,
        /// What `{task}` stands for.
        task: Option<&'a str>,
    },
}

/// A task's whole prompt: the paths to read, then the prompt with `previous` put in or after it.
pub fn compose(template: Template, previous: &[Previous], reads: &[PathBuf]) -> String {
    let mut previous: Vec<&Previous> = previous.iter().filter(|item| !item.text.trim().is_empty()).collect();
    let prompt = match template {
        Template::Literal(prompt) => prompt.to_owned(),
        Template::WithPlaceholders { prompt, task } => {
            // Each piece is filled by itself, so that what is put in is never searched for placeholders.
            let with_task =
                |piece: &str| task.map_or_else(|| piece.to_owned(), |task| piece.replace("{task}", task));
            let pieces: Vec<_> = prompt.split("{previous}").map(with_task).collect();
            let last = previous.last().filter(|_| pieces.len() > 1).map(|last| last.text.as_str());
            if last.is_some() {
                previous.clear();
            }
            pieces.join(last.unwrap_or("{previous}"))
        }
    };
    let body = match previous[..] {
        [] => prompt,
        [Previous { name: None, text }] => format!("{prompt}\n\n---\nContext:\n{text}"),
        _ => {
            let sections = previous.iter().zip(1..).map(|(item, place)| match &item.name {
                Some(name) => format!("--- {name} ---\n{}", item.text),
                None => format!("--- context-{place} ---\n{}", item.text),
            });
            format!("{prompt}\n\n---\nContext:\n{}", sections.collect::<Vec<_>>().join("\n\n"))
        }
    };
    if reads.is_empty() { body } else { reading_list(reads) + &body }
}

/// What a prompt begins with to name the paths to read.
pub fn reading_list(reads: &[PathBuf]) -> String {
    if reads.is_empty() {
        return String::new();
    }
    let paths: Vec<_> = reads.iter().map(|path| path.to_string_lossy()).collect();
    format!("[Read from: {}]\n\n", paths.join(", "))
}

/// The tags of [`keep_context`].
pub const KEEP_TAGS: (&str, &str) = ("<keepContext>", "</keepContext>");

/// Marks `text` so that compacting a conversation keeps it word for word.
pub fn keep_context(text: &str) -> String {
    [KEEP_TAGS.0, text, KEEP_TAGS.1].join("\n")
}

/// How much of an answer a workflow is handed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaxOutput {
    /// The most bytes.
    pub bytes: usize,
    /// The most lines.
    pub lines: usize,
}

impl MaxOutput {
    /// The whole answer.
    pub const ALL: Self = Self { bytes: usize::MAX, lines: usize::MAX };

    /// At most this many bytes and lines.
    pub fn new(bytes: usize, lines: usize) -> Self {
        Self { bytes, lines }
    }
}

impl Default for MaxOutput {
    fn default() -> Self {
        Self { bytes: 204_800, lines: 5000 }
    }
}

/// The start of `answer` that fits `max`, with a note if some is left out.
pub fn truncate(answer: &str, max: MaxOutput) -> String {
    let by_lines = match max.lines.checked_sub(1) {
        Some(breaks) => answer.match_indices('\n').nth(breaks).map_or(answer.len(), |(at, _)| at),
        None => 0,
    };
    let end = answer.floor_char_boundary(by_lines.min(max.bytes));
    if matches!(&answer[end..], "" | "\n") && answer.len() <= max.bytes {
        return answer.to_owned();
    }
    let MaxOutput { bytes, lines } = max;
    format!("{}\n\n[workflow output truncated; limits: {bytes} bytes, {lines} lines]", &answer[..end])
}

/// The line that stands for an answer saved in `path`.
pub fn reference(path: &Path, answer: &str) -> String {
    let size = match answer.len() {
        bytes @ ..1024 => format!("{bytes} B"),
        bytes @ ..1_048_576 => format!("{:.1} KB", bytes as f64 / 1024.0),
        bytes => format!("{:.1} MB", bytes as f64 / 1_048_576.0),
    };
    let lines = answer.lines().count();
    let unit = if lines == 1 { "line" } else { "lines" };
    format!("Output saved to: {} ({size}, {lines} {unit}). Read this file if needed.", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn previous_results_go_in_or_after_the_prompt() {
        let named = Previous::named("a", "A");
        for (prompt, previous, expected) in [
            ("x {previous}", vec![" ".into()], "x {previous}"),
            ("{previous} {previous}", vec![named.clone(), "$& {task}".into()], "$& {task} $& {task}"),
            ("x", vec!["B".into()], "x\n\n---\nContext:\nB"),
            ("x", vec![named, "B".into()], "x\n\n---\nContext:\n--- a ---\nA\n\n--- context-2 ---\nB"),
        ] {
            assert_eq!(compose(Template::WithPlaceholders { prompt, task: None }, &previous, &[]), expected);
        }
        assert_eq!(
            compose(Template::Literal("x"), &[], &["/a".into(), "/b".into()]),
            "[Read from: /a, /b]\n\nx"
        );
    }

    #[test]
    fn what_fills_a_placeholder_stays_as_it_is() {
        let (prompt, previous) = ("{task}, {previous}", ["P {task}".into()]);
        let fill = |task| compose(Template::WithPlaceholders { prompt, task }, &previous, &[]);
        assert_eq!(fill(Some("T {previous}")), "T {previous}, P {task}");
        assert_eq!(fill(None), "{task}, P {task}");
        assert_eq!(
            compose(Template::Literal(prompt), &previous, &[]),
            "{task}, {previous}\n\n---\nContext:\nP {task}"
        );
    }

    #[test]
    fn answers_are_cut_by_lines_and_then_between_characters() {
        let cut = |text, bytes, lines| truncate(text, MaxOutput { bytes, lines });
        assert_eq!(cut("a\nb\n", 9, 2), "a\nb\n");
        assert_eq!(cut("a\nb\nc", 9, 2), "a\nb\n\n[workflow output truncated; limits: 9 bytes, 2 lines]");
        assert_eq!(cut("a😀", 3, 2), "a\n\n[workflow output truncated; limits: 3 bytes, 2 lines]");
    }
}
