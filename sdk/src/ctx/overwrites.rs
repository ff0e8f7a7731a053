//! Finding a file that a later call has overwritten, when an earlier call runs again.
//!
//! In `for c of companies { download(c); summarise(c) }`, a redone summary of Acme finds Bolt's page, as a replayed
//! download writes nothing. Nobody records what a tool writes, so a file's time says which call wrote it last.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::event::Warning;
use callboard_engine::fork::Relocation;
use callboard_engine::tree::WorkPeriod;
use callboard_engine::{Code, Digest};

use super::files_read::{entries, hash, milliseconds, modified_at};

/// File times come from a clock that can be this many milliseconds behind.
pub(super) const FILE_CLOCK_LAG: u64 = 10;

/// A call that is about to run, and what it may read.
pub struct Reader {
    /// The name of the call.
    pub name: Arc<str>,
    /// The files and folders that it names.
    pub named: Vec<PathBuf>,
    /// Where it may read files that it does not name.
    pub folders: Vec<PathBuf>,
    /// A tool is taken to read only the unnamed files that calls like `cause` write.
    pub is_tool: bool,
    /// The hashes of the files that it read when it first ran.
    pub hashes: Vec<Digest>,
    /// The last call before it that is only replayed.
    pub cause: Option<WorkPeriod>,
}

/// When each call of a run was at work, and the files that may be its work.
pub struct WriteHistory {
    /// By their starts, each with the latest end so far.
    periods: Vec<(WorkPeriod, u64)>,
    /// Each folder is searched once, as a long loop would otherwise search it in every round.
    folders: HashMap<PathBuf, Vec<File>>,
    anonymous: Relocation,
}

struct File {
    path: PathBuf,
    created: u64,
    modified: u64,
}

impl WriteHistory {
    /// The history of the calls that worked during `periods`.
    pub fn new(periods: impl Iterator<Item = WorkPeriod>, run_dir: &Path) -> Self {
        let mut periods: Vec<_> = periods.collect();
        periods.sort_by_key(|period| period.from);
        let anonymous = Relocation::anonymous(run_dir);
        let mut history = Self { periods: Vec::new(), folders: HashMap::new(), anonymous };
        periods.into_iter().for_each(|period| history.push(period));
        history
    }

    /// Adds a call that has run since.
    pub fn push(&mut self, period: WorkPeriod) {
        let at = self.periods.partition_point(|(other, _)| other.from <= period.from);
        let latest = self.periods[..at].last().map_or(0, |(_, latest)| *latest).max(period.to);
        self.periods[at..].iter_mut().for_each(|(_, later)| *later = latest.max(*later));
        self.periods.insert(at, (period, latest));
    }

    /// Has the folders searched again.
    pub fn forget_files(&mut self) {
        self.folders.clear();
    }

    /// What stands for `path` in [`WorkPeriod::output`].
    pub fn output_hash(&self, path: &Path) -> Digest {
        Digest::of([&*self.anonymous.text(&path.to_string_lossy())])
    }

    /// The files that `reader` may read, and that were last written by a call which `is_later` than it.
    pub fn overwritten(&mut self, reader: &Reader, is_later: impl Fn(&WorkPeriod) -> bool) -> Vec<PathBuf> {
        let Some(start) = self.periods.first().map(|(first, _)| first.from) else { return Vec::new() };
        let place = reader.cause.as_ref().map_or(start, |cause| cause.to);
        // A log is added to by every call, and is no input unless a call names it.
        let is_candidate = |file: &File| {
            file.modified + FILE_CLOCK_LAG >= start && file.path.extension().is_none_or(|it| it != "log")
        };
        for folder in &reader.folders {
            let search = || files(folder).filter(is_candidate).collect();
            self.folders.entry(folder.clone()).or_insert_with(search);
        }
        let is_written_by = |path: &Path, modified: u64, is_writer: &dyn Fn(&WorkPeriod) -> bool| {
            let writers = if modified > place { self.writers(path, modified) } else { Vec::new() };
            // A tool that runs again writes its own files again.
            let is_own = reader.is_tool && writers.iter().any(|writer| writer.name == reader.name);
            !is_own && writers.iter().any(|writer| is_later(writer) && is_writer(writer))
        };
        let mut found = Vec::new();
        for path in &reader.named {
            // Deleting a file changes the time of its folder.
            let folder = path.parent().filter(|_| !path.exists()).and_then(|folder| folder.metadata().ok());
            let deleted = folder.map(|about| (path.clone(), modified_at(&about)));
            let all = files(path).map(|file| (file.path, file.modified)).chain(deleted);
            found.extend(all.filter(|(path, at)| is_written_by(path, *at, &|_| true)).map(|(path, _)| path));
        }
        let unnamed = || reader.folders.iter().flat_map(|folder| &self.folders[folder]);
        let is_like_cause =
            |writer: &WorkPeriod| reader.cause.as_ref().is_some_and(|it| it.name == writer.name);
        let is_input_gone = reader
            .cause
            .as_ref()
            .is_some_and(|cause| cause.is_tool && !unnamed().any(|file| covers(cause, file.modified)));
        for File { path, created, modified } in unnamed() {
            // A file that a later call has created is no input, unless it replaces one that the cause wrote.
            let existed = *created <= place;
            // The end of a call that was cut off is too vague to blame it for any file at all.
            let is_writer = |writer: &WorkPeriod| {
                !writer.is_cut_off && ((existed && !reader.is_tool) || is_like_cause(writer))
            };
            if (existed || is_input_gone)
                && is_written_by(path, *modified, &is_writer)
                && path.metadata().is_ok_and(|about| modified_at(&about) == *modified)
            {
                found.push(path.clone());
            }
        }
        found.retain(|path| {
            reader.hashes.is_empty() || hash(path).is_none_or(|now| !reader.hashes.contains(&now))
        });
        found
    }

    /// The calls that may have written `path` at the time `modified`.
    fn writers(&self, path: &Path, modified: u64) -> Vec<&WorkPeriod> {
        let begun = self.periods.partition_point(|(period, _)| period.from <= modified + FILE_CLOCK_LAG);
        let recent = self.periods[..begun].iter().rev().take_while(|(_, latest)| *latest >= modified);
        let all: Vec<_> =
            recent.map(|(period, _)| period).filter(|period| covers(period, modified)).collect();
        let output = Some(self.output_hash(path));
        all.iter().find(|period| period.output == output).map(|&stage| vec![stage]).unwrap_or(all)
    }
}

/// The warning for a call that runs again after the file at `path` was overwritten, in a run that works in `cwd`.
pub fn overwrite_warning(call: &str, path: &Path, cwd: &Path) -> Warning {
    let file = path.strip_prefix(cwd).unwrap_or(path).display();
    let message = format!(
        "{call:?} runs again, but {file} is no longer as it was at that point, as another call has written it \
         since; give each round its own file, or redo the call that first wrote it with `fork --from`"
    );
    Warning::new(Code::FileOverwritten, message)
}

fn covers(period: &WorkPeriod, modified: u64) -> bool {
    period.from <= modified + FILE_CLOCK_LAG && modified <= period.to
}

fn files(path: &Path) -> impl Iterator<Item = File> + use<> {
    let files = entries(path).filter(|(_, about)| about.is_file());
    files.map(|(path, about)| File {
        path,
        created: milliseconds(about.created()),
        modified: modified_at(&about),
    })
}
