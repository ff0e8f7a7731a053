//! `write` and `edit`.

use std::io::Read as _;
use std::path::Path;

use callboard_engine::mask::MARK;
use callboard_sdk::{ToolOutput, ToolSpec};
use callboard_workspace::{Access, Located};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::json;

use super::{Builtin, CallContext, Outcome, about, blocking, spec};

const LARGEST_EDITED: u64 = 32 << 20;
const MASKED: &str = "In this file [secret] stands for a credential that you are not shown. \
    Use edit on the text around it, so that it stays as it is.";

#[derive(Deserialize)]
pub(super) struct WriteTool {
    path: String,
    content: String,
}

impl Builtin for WriteTool {
    const CHANGES_THINGS: bool = true;

    fn spec() -> ToolSpec {
        let properties = json!({"path": {"type": "string"}, "content": {"type": "string"}});
        spec("write", "Create or replace a file, and any folders above it.", &["path", "content"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        blocking(move |_| {
            let mut file = context.locate(&self.path, Access::Write)?;
            let _turn = turn_at(file.path());
            if self.content.contains(MARK) && has_credential(&context, &mut file) {
                return Err(format!("Nothing was written. {MASKED}"));
            }
            replace(&context, &mut file, &self.content)?;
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

    async fn run(self, context: CallContext) -> Outcome {
        blocking(move |_| self.edit(&context)).await
    }
}

impl Edit {
    fn edit(mut self, context: &CallContext) -> Outcome {
        let mut file = context.locate(&self.path, Access::Write)?;
        let _turn = turn_at(file.path());
        let about = about(file.path());
        let (mut opened, mut text) = (file.open().map_err(&about)?, String::new());
        if opened.metadata().map_err(&about)?.len() > LARGEST_EDITED {
            return Err(format!("{} is not a regular file of at most 32 MiB.", self.path));
        }
        opened.read_to_string(&mut text).map_err(&about)?;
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
            0 if self.old_text.contains(MARK) && has_credential(context, &mut file) => Err(MASKED.into()),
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
                replace(context, &mut file, &text.replace(&self.old_text, &self.new_text))?;
                Ok(ToolOutput::text(format!("Replaced {count} in {}.", self.path)))
            }
        }
    }
}

/// Keeps this process's changes to one file apart, so that none is lost.
fn turn_at(real: &Path) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 256] = [const { Mutex::new(()) }; 256];
    TURNS[usize::from(blake3::hash(real.as_os_str().as_encoded_bytes()).as_bytes()[0])].lock()
}

/// Whether the model has been shown the file with something masked.
fn has_credential(context: &CallContext, file: &mut Located) -> bool {
    let mut bytes = Vec::new();
    let _ = file.open().and_then(|opened| opened.take(LARGEST_EDITED).read_to_end(&mut bytes));
    context.secrets.mask.apply(&mut String::from_utf8_lossy(&bytes).into_owned())
}

fn replace(context: &CallContext, file: &mut Located, content: &str) -> Result<(), String> {
    file.replace(content.as_bytes()).map_err(about(file.path()))?;
    context.changed(file.path());
    Ok(())
}
