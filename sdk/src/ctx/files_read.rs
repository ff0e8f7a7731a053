//! The files that a body reads outside its tools, and that stages name in `reads`. The code's version does not
//! cover them, so their hashes are saved, and an edit is found by comparing those.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use callboard_engine::tree::Tree;
use callboard_engine::{Digest, NodeId};

use super::Ctx;
use crate::runtime::{BodyRequest, NodeRef};

/// Hashing a larger file would hold up every row that reads it.
const LARGEST_HASHED: u64 = 1 << 20;
/// How much of a folder is searched for changes.
const MOST_ENTRIES: usize = 20_000;
/// Folders that programs fill, or callboard does.
const NOT_SEARCHED: [&str; 3] = ["node_modules", "target", "transcripts"];

impl Ctx {
    /// Has the run record what the absolute `path` holds now.
    pub(super) fn note_file_read(&self, path: &Path) {
        if path.is_file() && !path.starts_with(self.scope().dir()) {
            let request = file_read(None, path);
            self.calls().request(request);
        }
    }
}

/// The request that records what `path` holds as `stage`, or else a body, reads it.
pub(super) fn file_read(stage: Option<NodeRef>, path: &Path) -> BodyRequest {
    let modified = path.metadata().map_or(0, |about| modified_at(&about));
    BodyRequest::FileRead { stage, path: path.into(), digest: hash(path).unwrap_or_default(), modified }
}

/// The [input files](Tree::input_files) of a run in `cwd` that have been edited after the time `after`.
pub fn edited_files<'a>(
    tree: &'a Tree,
    cwd: &'a Path,
    after: u64,
) -> impl Iterator<Item = (NodeId, &'a Path)> {
    let mut verdicts = std::collections::HashMap::new();
    let is_edited = move |path: &Path, saved: Digest| {
        let path = cwd.join(path);
        // Only its time tells of a folder or a large file, and the run may have set that itself.
        if saved == Digest::default() {
            entries(&path).any(|(_, about)| modified_at(&about) > after.max(tree.idle_since()))
        } else {
            path.metadata().is_ok_and(|about| modified_at(&about) >= after) && hash(&path) != Some(saved)
        }
    };
    tree.input_files()
        .filter(move |&(_, path, saved)| {
            *verdicts.entry((path, saved)).or_insert_with(|| is_edited(path, saved))
        })
        .map(|(reader, path, _)| (reader, path))
}

/// Nothing for a folder, or a file that is large or missing.
pub(super) fn hash(path: &Path) -> Option<Digest> {
    path.metadata().ok().filter(|about| about.is_file() && about.len() <= LARGEST_HASHED)?;
    Some(Digest::of([std::fs::read(path).ok()?]))
}

/// `path` and all that is below it, except what is hidden, such as git's files and other runs'.
pub(super) fn entries(path: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).hidden(true);
    walk.filter_entry(|entry| NOT_SEARCHED.iter().all(|name| entry.file_name() != *name));
    walk.build().flatten().take(MOST_ENTRIES).filter_map(|entry| {
        let about = entry.path().metadata().ok()?;
        Some((entry.into_path(), about))
    })
}

pub(super) fn modified_at(about: &Metadata) -> u64 {
    milliseconds(about.modified())
}

/// 0 if the file system does not keep that time.
pub(super) fn milliseconds(time: std::io::Result<SystemTime>) -> u64 {
    time.ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |since| since.as_millis() as u64)
}
