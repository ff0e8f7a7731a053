//! The files that a body reads outside its tools, such as prompts. The code's version does not cover them.

use std::path::Path;
use std::time::UNIX_EPOCH;

use callboard_engine::Digest;
use callboard_engine::machine::BodyInput;
use callboard_engine::tree::Tree;

use super::Ctx;
use crate::runtime::Request;

/// A larger file is data, and hashing it would hold up every row that reads it.
const LARGEST: u64 = 1 << 20;

impl Ctx {
    /// Has the run record what the absolute `path` holds now.
    pub(super) fn note_file_read(&self, path: &Path) {
        if let Some((digest, modified)) = stamp(path).filter(|_| !path.starts_with(self.scope().dir())) {
            self.calls().request(Request::Input(BodyInput::FileRead { path: path.into(), digest, modified }));
        }
    }
}

/// The first file that the bodies of `tree` have read and that has been edited since `after`, for a run in `cwd`.
pub fn edited_file<'a>(tree: &'a Tree, cwd: &Path, after: u64) -> Option<&'a Path> {
    let is_edited = |(path, saved): &(&Path, &Digest)| {
        stamp(&cwd.join(path)).is_some_and(|(digest, modified)| digest != **saved && modified >= after)
    };
    tree.files_read
        .iter()
        .map(|(path, digest)| (path.as_path(), digest))
        .find(is_edited)
        .map(|(path, _)| path)
}

/// Its hash, and when it was last written.
fn stamp(path: &Path) -> Option<(Digest, u64)> {
    let about = path.metadata().ok().filter(|about| about.is_file() && about.len() <= LARGEST)?;
    let modified = about.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64;
    Some((Digest::of([std::fs::read(path).ok()?]), modified))
}
