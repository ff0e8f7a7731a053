//! What the user said of a preview.

use std::path::{Component, Path, PathBuf};

use callboard_sdk::Result;
use serde::Serialize;

use crate::folder::Folder;
use crate::prompt::Prompt;

const PICTURES: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "svg"];
const LABELS: [&str; 3] = ["user_notes", "live_changes", "annotated_snapshot"];

#[derive(Debug, PartialEq, Serialize)]
pub struct Feedback {
    user_notes: Option<String>,
    live_changes: Option<String>,
    annotated_snapshot: Option<String>,
}

impl Feedback {
    /// Reads a stage's labelled answer. One with no `user_notes` or `live_changes` label is all notes,
    /// so that a muddled answer neither approves nor loses what the user said.
    pub fn parse(answer: &str) -> Self {
        let (mut fields, mut current) = ([None::<String>, None, None], None);
        for line in answer.lines() {
            let (field, text) = labelled(line).map_or((current, line), |(field, rest)| (Some(field), rest));
            if let Some(field) = field {
                fields[field].get_or_insert_default().extend([text, "\n"]);
            }
            current = field;
        }
        if fields[0].is_none() && fields[1].is_none() {
            let user_notes = Some(format!("(The feedback came without its labels.)\n{}", answer.trim()));
            return Self { user_notes, live_changes: None, annotated_snapshot: None };
        }
        let [user_notes, live_changes, annotated_snapshot] =
            fields.map(|text| text.map(|text| text.trim().to_owned()).filter(|text| !is_nothing(text)));
        Self { user_notes, live_changes, annotated_snapshot }
    }

    pub fn approves(&self) -> bool {
        self.user_notes.is_none() && self.live_changes.is_none()
    }

    /// Files it as the feedback of round `n`, and gives it as text for a prompt.
    pub fn save(&self, folder: &Folder, cwd: &Path, n: usize) -> Result<Prompt> {
        let [notes, changes, snapshot] = [&self.user_notes, &self.live_changes, &self.annotated_snapshot]
            .map(|field| field.as_deref().unwrap_or("none"));
        let text =
            prompt!("open_claude_design/changes", notes = notes, changes = changes, snapshot = snapshot);
        folder.write(format!("feedback/iteration-{n}.md"), &text.text)?;
        folder.write_json(format!("feedback/iteration-{n}.json"), self)?;
        // A model named this path, so it has to be a picture in the project or the design's folder.
        let is_picture = |file: &PathBuf| {
            let extension = file.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
            PICTURES.contains(&extension.to_lowercase().as_str())
                && file.components().all(|part| part != Component::ParentDir)
                && [cwd, &folder.dir].iter().any(|dir| file.starts_with(dir))
        };
        let named = self.annotated_snapshot.as_ref().map(|named| cwd.join(named.trim_matches('`')));
        if let Some(file) = named.filter(is_picture).filter(|file| folder.has_file(file)) {
            let copy = folder.path(format!("feedback/iteration-{n}-snapshot"));
            let copy = copy.with_extension(file.extension().unwrap_or_default());
            // By the time of a replay, a later round may have put another picture there.
            if !folder.has_file(&copy) {
                folder.write(copy, folder.files.read(&file)?)?;
            }
        }
        Ok(text)
    }
}

/// The label that starts `line`, in any Markdown dress, and what follows it.
fn labelled(line: &str) -> Option<(usize, &str)> {
    let (head, rest) = line.split_once(':').unwrap_or((line, ""));
    let name = head.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase().replace(' ', "_");
    let field = LABELS.iter().position(|label| *label == name)?;
    Some((field, rest.strip_prefix("**").unwrap_or(rest)))
}

fn is_nothing(text: &str) -> bool {
    let bare = text.trim_matches(|c: char| c.is_whitespace() || "-*`\"'.()".contains(c)).to_lowercase();
    ["", "none", "n/a"].contains(&bare.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_labelled_emptiness_approves() {
        for (answer, approves) in [
            ("user_notes: none\nlive_changes: N/A.\nannotated_snapshot: a.png", true),
            ("Done.\n## User notes\n(none)\n- **live_changes:** `none`", true),
            ("user_notes: none of it works", false),
            ("user_notes:\nlive_changes: 👎", false),
            ("Looks fine to me.", false),
            ("", false),
        ] {
            assert_eq!(Feedback::parse(answer).approves(), approves, "{answer}");
        }
    }

    #[test]
    fn notes_keep_their_words_and_lines() {
        let feedback = Feedback::parse("**user_notes**: Title: bigger\n\n  - and {red}\nlive_changes: none");
        assert_eq!(feedback.user_notes.unwrap(), "Title: bigger\n\n  - and {red}");
    }
}
