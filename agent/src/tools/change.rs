//! `write` and `edit`.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::Path;

use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::json;

use super::{Builtin, Outcome, Place, about, blocking, spec};
use crate::{ToolOutput, ToolSpec};

const LARGEST_EDITED: u64 = 32 << 20;

#[derive(Deserialize)]
pub(super) struct Write {
    path: String,
    content: String,
}

impl Builtin for Write {
    const CHANGES_THINGS: bool = true;

    fn spec() -> ToolSpec {
        let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
        spec("write", "Create or replace a file, and any folders above it.", &["path", "content"], properties)
    }

    async fn run(self, place: Place) -> Outcome {
        blocking(move |_| {
            let path = place.cwd.join(&self.path);
            let _turn = turn_at(&path);
            replace_file(&path, self.content.as_bytes()).map_err(about(&path))?;
            Ok(ToolOutput::text(format!("Wrote {} bytes to {}.", self.content.len(), self.path)))
        })
        .await
    }
}

#[derive(Deserialize)]
pub(super) struct Edit {
    path: String,
    #[serde(alias = "old_string")]
    old_text: String,
    #[serde(alias = "new_string")]
    new_text: String,
    replace_all: Option<bool>,
}

impl Builtin for Edit {
    const CHANGES_THINGS: bool = true;

    fn spec() -> ToolSpec {
        let old_text = "The exact text, without line numbers. It must occur once, unless replace_all is set";
        let properties = json!({
            "path": {"type": "string"},
            "old_text": {"type": "string", "description": old_text},
            "new_text": {"type": "string"},
            "replace_all": {"type": "boolean"},
        });
        spec("edit", "Replace a piece of text in a file.", &["path", "old_text", "new_text"], properties)
    }

    async fn run(self, place: Place) -> Outcome {
        blocking(move |_| self.edit(&place.cwd)).await
    }
}

impl Edit {
    fn edit(mut self, cwd: &Path) -> Outcome {
        let path = cwd.join(&self.path);
        let _turn = turn_at(&path);
        let kind = fs::metadata(&path).map_err(about(&path))?;
        if !kind.is_file() || kind.len() > LARGEST_EDITED {
            return Err(format!("{} is not a regular file of at most 32 MiB.", self.path));
        }
        let text = fs::read_to_string(&path).map_err(about(&path))?;
        // `read` shows no carriage returns, so the model cannot know of them.
        let is_quoted_exactly = self.old_text.contains('\n') && text.contains(&self.old_text);
        let is_mixed = || text.matches('\n').count() > text.matches("\r\n").count();
        if text.contains("\r\n") && !(is_quoted_exactly && is_mixed()) {
            for piece in [&mut self.old_text, &mut self.new_text] {
                *piece = piece.replace("\r\n", "\n").replace('\n', "\r\n");
            }
        }
        match text.matches(&self.old_text).count() {
            _ if self.old_text.is_empty() => Err("old_text is empty. Use write for a whole file.".into()),
            0 => Err(format!(
                "old_text is not in {}. Read the file again, and copy the text exactly.",
                self.path
            )),
            count @ 2.. if self.replace_all != Some(true) => {
                Err(format!("old_text occurs {count} times. Add lines around it, or set replace_all."))
            }
            1 if self.replace_all != Some(true)
                && text.find(&self.old_text) != text.rfind(&self.old_text) =>
            {
                Err("old_text occurs in places that overlap. Add lines around it.".into())
            }
            count
                if text.len() - count * self.old_text.len() + count * self.new_text.len()
                    > LARGEST_EDITED as usize =>
            {
                Err(format!("The edit would take {} over the limit of 32 MiB.", self.path))
            }
            count => {
                replace_file(&path, text.replace(&self.old_text, &self.new_text).as_bytes())
                    .map_err(about(&path))?;
                Ok(ToolOutput::text(format!("Replaced {count} in {}.", self.path)))
            }
        }
    }
}

/// Keeps this process's changes to one file apart, so that none is lost.
fn turn_at(path: &Path) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    TURNS[usize::from(blake3::hash(real.as_os_str().as_encoded_bytes()).as_bytes()[0])].lock()
}

/// After a crash the file is wholly old or wholly new, and it is on disk before the journal says so.
pub(super) fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let existing = fs::metadata(&path).ok();
    let folder = path.parent().filter(|_| existing.as_ref().is_none_or(fs::Metadata::is_file));
    let folder = folder.ok_or_else(|| io::Error::other("not a regular file"))?;
    if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
        return Err(io::Error::other("the file is read-only"));
    }
    fs::create_dir_all(folder)?;
    let draft = folder.join(format!(".callboard-{:016x}.tmp", fastrand::u64(..)));
    let written = File::create_new(&draft).and_then(|mut file| {
        existing.map(|existing| file.set_permissions(existing.permissions())).transpose()?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written?;
    // Some file systems cannot flush a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
