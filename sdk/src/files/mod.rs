//! Noticing that a file which a call reads has changed: by a person's edit (here), by a later call (`overwrites`), or
//! by an earlier call that ran again (`rewrites`).
//!
//! The files that a body reads outside its tools, and that stages name in `reads`. The code's version does not
//! cover them, so their hashes are saved, and an edit is found by comparing those.

pub(crate) mod overwrites;
pub(crate) mod rewrites;

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use callboard_engine::tree::{Tree, WorkPeriod};
use callboard_engine::{Digest, NodeId};

/// Hashing a larger file would hold up every row that reads it.
const LARGEST_HASHED: u64 = 1 << 20;
/// How much of a folder is searched for changes.
const MOST_ENTRIES: usize = 20_000;
/// Folders that programs fill, or callboard does.
const NOT_SEARCHED: [&str; 6] = ["node_modules", "target", "transcripts", ".git", ".venv", ".callboard"];
/// File times come from a clock that can be this many milliseconds behind.
pub(crate) const FILE_CLOCK_LAG: u64 = 10;
/// How many milliseconds a body is taken to work before and after a call.
const BODY_AT_WORK: u64 = 1000;

/// A change to one of a run's [input files](Tree::input_files), or to a file in such a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    /// When it was made.
    pub at: u64,
    /// The input, as the run has saved its path.
    pub input: PathBuf,
    file: PathBuf,
}

/// What a run's calls and bodies may have written.
pub struct OwnWork<'a> {
    cwd: &'a Path,
    periods: Vec<WorkPeriod>,
    stops: Vec<(u64, u64)>,
}

/// The input files of a run in `cwd` that have changed, each with its reader, unless the run may have done that itself.
pub fn edited_files(tree: &Tree, cwd: &Path) -> Vec<(NodeId, Edit)> {
    let (mut edits, own, mut known) =
        (Vec::new(), std::cell::LazyCell::new(|| OwnWork::of(tree, cwd)), HashMap::new());
    for (reader, input, saved) in tree.input_files() {
        let found: &Vec<_> = known.entry((input, saved)).or_insert_with(|| {
            let path = cwd.join(input);
            let is_same = saved != Digest::default() && hash(&path) == Some(saved);
            let files = entries(&path, false).filter(|_| !is_same);
            let all = files.map(|(file, about)| Edit { at: changed_at(&about), input: input.into(), file });
            // Only its time tells of a folder or a large file.
            all.filter(|edit| (saved != Digest::default() || edit.at > own.start()) && !own.explains(edit))
                .collect()
        });
        if !found.is_empty() {
            let is_timed = saved == Digest::default() && reader != NodeId::ROOT;
            let read_at =
                is_timed.then(|| tree.work_period(reader)).flatten().map_or(0, |period| period.began);
            edits.extend(found.iter().filter(|edit| edit.at > read_at).map(|edit| (reader, edit.clone())));
        }
    }
    edits
}

/// Whether a file that a body has read is no longer the same, whoever changed it.
pub fn has_edited_body_file(tree: &Tree) -> bool {
    tree.files_read.iter().any(|(path, saved)| {
        let path = tree.launch.cwd.join(path);
        let is_new = |about: Metadata| changed_at(&about) > tree.launch.at;
        hash(&path).map_or_else(|| path.metadata().is_ok_and(is_new), |now| now != *saved)
    })
}

impl<'a> OwnWork<'a> {
    /// That of the run `tree`, whose files are in `cwd`.
    pub fn of(tree: &Tree, cwd: &'a Path) -> Self {
        let mut periods: Vec<_> = tree.work_periods().collect();
        periods.sort_by_key(|period| period.began);
        Self { cwd, periods, stops: tree.stops().collect() }
    }

    /// Whether it may have made an edit that another row of its batch has met. Some row of a large batch is always
    /// in a tool, so that alone explains no change to a file that is named by itself.
    pub fn explains_to_other_rows(&self, edit: &Edit) -> bool {
        let is_in_folder = self.cwd.join(&edit.input) != edit.file || edit.file.is_dir();
        self.writers(edit).any(|writer| is_in_folder || !writer.is_tool)
    }

    fn explains(&self, edit: &Edit) -> bool {
        let (at, periods) = (edit.at, || self.periods.iter());
        let is_by_body = || {
            periods().any(|it| it.began <= at + BODY_AT_WORK && at <= it.to + BODY_AT_WORK)
                && !periods().any(|it| it.began < at && at + FILE_CLOCK_LAG < it.to)
        };
        self.writers(edit).next().is_some() || (self.was_going(at) && is_by_body())
    }

    fn writers(&self, Edit { at, file, .. }: &Edit) -> impl Iterator<Item = &WorkPeriod> {
        let periods = if self.was_going(*at) { &self.periods[..] } else { &[] };
        let begun = periods.iter().take_while(move |it| it.began <= at + FILE_CLOCK_LAG);
        // A tool that was stopped since has not succeeded in that attempt.
        let next_stop = self
            .stops
            .iter()
            .map(|&(_, to)| to)
            .filter(|&to| to > at + FILE_CLOCK_LAG)
            .min()
            .unwrap_or(u64::MAX);
        begun.filter(move |it| *at <= it.to && (!it.is_tool || it.to < next_stop)).filter(move |it| {
            // A new file changes its folder too.
            it.may_change_any
                || it.changed.iter().any(|changed| self.cwd.join(changed).starts_with(file))
                || it
                    .output
                    .is_some_and(|output| file.is_dir() || output == Digest::of([&*file.to_string_lossy()]))
        })
    }

    fn was_going(&self, at: u64) -> bool {
        at + BODY_AT_WORK >= self.start()
            && !self.stops.iter().any(|&(from, to)| from < at && at + FILE_CLOCK_LAG < to)
    }

    fn start(&self) -> u64 {
        self.periods.first().map_or(0, |first| first.began)
    }
}

/// Nothing for a folder, or a file that is large or missing.
pub(crate) fn hash(path: &Path) -> Option<Digest> {
    path.metadata().ok().filter(|about| about.is_file() && about.len() <= LARGEST_HASHED)?;
    Some(Digest::of([std::fs::read(path).ok()?]))
}

/// `path` and all that is below it, except git's files, other runs' and the like.
pub(crate) fn entries(path: &Path, with_hidden: bool) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let mut walk = ignore::WalkBuilder::new(path);
    walk.standard_filters(false).hidden(!with_hidden);
    walk.filter_entry(|entry| NOT_SEARCHED.iter().all(|name| entry.file_name() != *name));
    walk.build().flatten().take(MOST_ENTRIES).filter_map(|entry| {
        let about = entry.path().metadata().ok()?;
        Some((entry.into_path(), about))
    })
}

/// When a file was last written or put in its place. `mv`, `tar` and `cp -p` leave it an older modification time.
pub fn changed_at(about: &Metadata) -> u64 {
    u64::try_from(about.ctime() * 1000 + about.ctime_nsec() / 1_000_000).unwrap_or(0)
}

/// 0 if the file system does not keep that time.
pub(crate) fn milliseconds(time: std::io::Result<SystemTime>) -> u64 {
    time.ok()
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |since| since.as_millis() as u64)
}
