//! What was typed and not sent. It is kept in a file, so leaving the viewer loses nothing.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use crate::{Client, Run};

/// One run's drafts, each under the id of its stage or its question.
pub(super) struct Drafts {
    file: PathBuf,
    texts: BTreeMap<String, String>,
}

impl Drafts {
    pub fn load(client: &Client, run: &Run) -> Self {
        // Beside the run's logs, it is deleted with the run.
        let file = client.logs_of(&run.run_id).join("drafts.json");
        let texts = std::fs::read(&file).ok().and_then(|saved| serde_json::from_slice(&saved).ok());
        Self { file, texts: texts.unwrap_or_default() }
    }

    pub fn take(&mut self, id: &str) -> Option<String> {
        self.texts.remove(id)
    }

    pub fn keep(&mut self, id: &str, text: String) {
        if !text.is_empty() {
            self.texts.insert(id.to_owned(), text);
        }
    }

    pub fn save(&self) -> io::Result<()> {
        let Some(folder) = self.file.parent().filter(|_| !self.texts.is_empty()) else {
            return if self.file.exists() { std::fs::remove_file(&self.file) } else { Ok(()) };
        };
        std::fs::create_dir_all(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        std::fs::write(&file, serde_json::to_vec(&self.texts)?)?;
        file.persist(&self.file).map(drop).map_err(|failure| failure.error)
    }
}
