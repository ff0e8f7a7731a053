//! What was typed and not sent. It goes to a file as it changes, so however the viewer ends nothing is lost.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use callboard_client::{Client, Run, front};

/// Texts, each under the id of its stage or its question.
pub(super) type Texts = BTreeMap<String, String>;

/// One run's drafts. Other viewers share the file, so each writes only those that it has changed.
pub(super) struct Drafts {
    file: PathBuf,
    /// Those that this viewer has open, as it last read or saved them.
    known: Texts,
}

impl Drafts {
    pub fn of(client: &Client, run: &Run) -> Self {
        // Beside the run's logs, it is deleted with the run.
        Self { file: front::logs_of(client, &run.run_id).join("drafts.json"), known: Texts::new() }
    }

    pub fn open(&mut self, id: &str) -> Option<String> {
        let text = self.read().remove(id)?;
        self.known.insert(id.to_owned(), text.clone());
        Some(text)
    }

    /// `typed` is all that this viewer has now.
    pub fn save(&mut self, mut typed: Texts) -> io::Result<()> {
        typed.retain(|_, text| !text.is_empty());
        if typed == self.known {
            return Ok(());
        }
        let mut all = self.read();
        all.retain(|id, text| typed.contains_key(id) || self.known.get(id) != Some(text));
        all.extend(typed.clone().into_iter().filter(|(id, text)| self.known.get(id) != Some(text)));
        self.write(&all)?;
        self.known = typed;
        Ok(())
    }

    fn read(&self) -> Texts {
        let saved = std::fs::read(&self.file).ok();
        saved.and_then(|saved| serde_json::from_slice(&saved).ok()).unwrap_or_default()
    }

    fn write(&self, texts: &Texts) -> io::Result<()> {
        let Some(folder) = self.file.parent().filter(|_| !texts.is_empty()) else {
            return if self.file.exists() { std::fs::remove_file(&self.file) } else { Ok(()) };
        };
        std::fs::create_dir_all(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&file, serde_json::to_vec(texts)?)?;
        file.persist(&self.file).map(drop).map_err(|failure| failure.error)
    }
}
