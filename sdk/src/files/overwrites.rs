//! Finding a file that a later call has overwritten, when an earlier call runs again.
//!
//! In `for c of companies { download(c); summarise(c) }`, a redone summary of Acme finds Bolt's page, as a replayed
//! download writes nothing. Nobody records what a tool writes, so a file's time says which call wrote it last.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::event::Warning;
use callboard_engine::fork::Relocation;
use callboard_engine::tree::{WorkPeriod, missing_file};
use callboard_engine::{Code, Digest, NodeId};
use parking_lot::Mutex;

use super::{FILE_CLOCK_LAG, changed_at, entries, hash, milliseconds};
use crate::scope::RunInfo;

/// How many words of a text are tried as paths.
const MOST_PATHS: usize = 200;

/// What a call is about to read.
pub struct ReadingCall<'a> {
    /// The name of the call.
    pub name: &'a str,
    /// The files and folders that it names.
    pub named: &'a [PathBuf],
    /// Its working folder, if it may read files there or in the run's folder that it does not name.
    pub folder: Option<&'a Path>,
    /// A tool is taken to read only the unnamed files that calls like the one before it write.
    pub is_tool: bool,
}

/// Where a call stands in its run and in each run around that, if it runs ahead of calls that have run before.
#[derive(Clone, Debug, Default)]
pub struct Overwrites(Vec<Rerun>);

/// Where a call stands among those of one run.
#[derive(Clone, Debug)]
pub(crate) struct Rerun {
    pub history: Arc<Mutex<WriteHistory>>,
    /// The [`WriteHistory::round`] in which it was made.
    pub round: u32,
    /// The last call before it that is only replayed.
    pub cause: Option<WorkPeriod>,
    /// Whether another round's call of that name has run again since.
    pub has_rival: bool,
    /// Such a tool may have written any file again.
    pub follows_fresh_tool: bool,
    /// The call that it repeats or replaces.
    pub former: Option<WorkPeriod>,
}

/// When each call of a run was at work, and the files that may be its work.
#[derive(Debug)]
pub(crate) struct WriteHistory {
    /// How often the body has been idle.
    pub round: u32,
    periods: Vec<WorkPeriod>,
    /// The indexes of the periods by their starts, each with the latest end so far.
    by_start: Vec<(usize, u64)>,
    /// The round in which the body has made each period's call.
    reached_in: Vec<u32>,
    /// The indexes of the calls that the body has yet to make.
    unreached: HashMap<CallKey, Vec<usize>>,
    last_reached_in: u32,
    /// How many calls of each name the body has made, if it is a fork's.
    made: Option<HashMap<Arc<str>, u32>>,
    /// Each folder is searched once, as a long loop would otherwise search it in every round.
    folders: HashMap<PathBuf, Vec<File>>,
    cwd: PathBuf,
    dir: PathBuf,
    is_row: bool,
    /// When a fork's original last worked.
    forked_at: u64,
    anonymous: Relocation,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum CallKey {
    Saved(NodeId),
    /// A fork has no node for a call that it does again, so it goes by the name and the rank.
    Undone(Arc<str>, u32),
}

#[derive(Debug)]
struct File {
    path: PathBuf,
    /// Not known of a fork's copy.
    created: Option<u64>,
    changed: u64,
}

impl Overwrites {
    /// Whether the call has nothing to fear.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn extend(&mut self, rerun: Option<Rerun>) {
        self.0.extend(rerun);
    }

    /// The warning for `reader`, if a call that comes after it has written or deleted one of its files.
    pub fn check(&self, reader: &ReadingCall) -> Option<Warning> {
        self.0.iter().find_map(|rerun| {
            let history = &mut *rerun.history.lock();
            let named = || reader.named.iter().find_map(|path| rerun.overwritten(history, reader, path));
            let path = rerun.has_later_calls(history).then(named)?.or_else(|| rerun.search(history, reader))?;
            let (call, file) = (reader.name, path.strip_prefix(&history.cwd).unwrap_or(&path).display());
            let message = format!(
                "{call:?} runs again, but {file} is no longer as it was at that point, as another call has written \
                 or deleted it since; give each round its own file, or redo the call that first wrote it with \
                 `fork --from`"
            );
            Some(Warning::new(Code::FileOverwritten, message))
        })
    }
}

impl Rerun {
    pub fn has_later_calls(&self, history: &WriteHistory) -> bool {
        self.has_rival || !history.unreached.is_empty() || history.last_reached_in > self.round
    }

    /// The time at which the files were as the call should find them.
    fn place(&self, history: &WriteHistory) -> u64 {
        self.cause.as_ref().map_or(history.start().saturating_sub(FILE_CLOCK_LAG), |cause| cause.to)
    }

    fn former_reads(&self) -> impl Iterator<Item = &(PathBuf, Digest)> {
        self.former.iter().flat_map(|former| &former.reads)
    }

    /// The file at `path` or below it that is gone, or that a later call has written.
    fn overwritten(&self, history: &WriteHistory, reader: &ReadingCall, path: &Path) -> Option<PathBuf> {
        let saved =
            self.former_reads().find(|(read, _)| history.cwd.join(read) == path).map(|(_, hash)| *hash);
        let is_hashed = saved.is_some_and(|hash| hash != Digest::default() && hash != missing_file());
        let is_later = |file: &File| self.is_written_later(history, reader, file, |_| true);
        let Ok(about) = path.metadata() else {
            // Deleting a file changes the time of its folder, and so does any new file there.
            let folder = history.file(path.into(), &path.ancestors().find_map(|it| it.metadata().ok())?);
            let is_deleted = match saved {
                None => folder.changed > self.place(history),
                Some(hash) => is_hashed || (hash == Digest::default() && is_later(&folder)),
            };
            return is_deleted.then_some(folder.path);
        };
        // Moving its folder, or turning a link, puts another file there and changes no time of that one.
        let is_older = self.former.as_ref().is_some_and(|former| changed_at(&about) < former.began);
        if is_hashed && is_older && hash(path) != saved {
            return Some(path.into());
        }
        history.files(path, false).find(is_later).map(|file| file.path)
    }

    /// A file that a later call has written, and that `reader` may read without naming it.
    fn search(&self, history: &mut WriteHistory, reader: &ReadingCall) -> Option<PathBuf> {
        let cwd = reader.folder.filter(|_| !self.follows_fresh_tool)?;
        let is_like_cause =
            |writer: &WorkPeriod| self.cause.as_ref().is_some_and(|it| it.name == writer.name);
        let is_in_loop = || {
            (0..history.periods.len())
                .any(|at| self.is_later(history, at) && is_like_cause(&history.periods[at]))
        };
        let mut folders = vec![history.dir.clone(), cwd.to_owned()];
        // A search of the project for each row of a batch is slow, and finds nothing outside a loop.
        if history.is_row && !is_in_loop() {
            folders.pop();
        }
        for folder in &folders {
            if !history.folders.contains_key(folder) {
                let files =
                    history.files(folder, true).filter(|it| it.changed + FILE_CLOCK_LAG >= history.start());
                history.folders.insert(folder.clone(), files.collect());
            }
        }
        let history = &*history;
        let files = || {
            folders.iter().flat_map(|folder| history.folders[folder].iter().map(move |file| (folder, file)))
        };
        let is_shared = |file: &File| history.is_row && !file.path.starts_with(&history.dir);
        // A tool that has left no file of its own may have had it replaced.
        let is_input_gone = self.cause.as_ref().is_some_and(|cause| {
            cause.is_tool && !files().any(|(_, file)| !is_shared(file) && covers(cause, file.changed))
        });
        let place = self.place(history);
        let found = files().find(|&(folder, file)| {
            let existed = file.created.map_or(is_input_gone, |created| created <= place);
            // Logs and caches are mostly by-products, and a batch's other rows write in the project at the same times.
            let below = file.path.strip_prefix(folder).unwrap_or(&file.path);
            let is_by_product =
                is_log(below) || below.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
            let may_be_input = if is_by_product {
                existed && is_input_gone
            } else {
                existed || (is_input_gone && !is_shared(file))
            };
            let suspects_any = existed && !reader.is_tool && !is_by_product && !is_shared(file);
            // The end of a call that was cut off is too vague to blame it for any file at all.
            let is_suspect =
                |writer: &WorkPeriod| !writer.is_cut_off && (suspects_any || is_like_cause(writer));
            may_be_input
                && self.is_written_later(history, reader, file, is_suspect)
                && file
                    .path
                    .metadata()
                    .is_ok_and(|now| history.file(file.path.clone(), &now).changed == file.changed)
        });
        found.map(|(_, file)| file.path.clone())
    }

    fn is_written_later(
        &self,
        history: &WriteHistory,
        reader: &ReadingCall,
        file: &File,
        is_suspect: impl Fn(&WorkPeriod) -> bool,
    ) -> bool {
        let writers = if file.changed > self.place(history) { history.writers(file) } else { Vec::new() };
        // A tool that runs again writes its own files again. One from just before it began may be its input.
        let is_by_namesake = |writer: &WorkPeriod| {
            &*writer.name == reader.name && (writer.from <= file.changed || is_log(&file.path))
        };
        let is_own = reader.is_tool && writers.iter().any(|&at| is_by_namesake(&history.periods[at]));
        let is_as_read =
            || hash(&file.path).is_some_and(|now| self.former_reads().any(|(_, read)| *read == now));
        !is_own
            && writers.iter().any(|&at| self.is_later(history, at) && is_suspect(&history.periods[at]))
            && !is_as_read()
    }

    fn is_later(&self, history: &WriteHistory, index: usize) -> bool {
        let (period, cause) = (&history.periods[index], self.cause.as_ref().filter(|_| self.has_rival));
        history.reached_in[index] > self.round
            || cause.is_some_and(|it| period.name == it.name && period.from > it.to)
    }
}

impl WriteHistory {
    pub fn new(mut periods: Vec<WorkPeriod>, is_unreached: impl Fn(NodeId) -> bool, run: &RunInfo) -> Self {
        periods.sort_by_key(|period| period.from);
        let forked_at = periods.iter().filter(|it| it.node == NodeId::ROOT).map(|it| it.to).max();
        let mut history = Self {
            round: 0,
            periods: Vec::new(),
            by_start: Vec::new(),
            reached_in: Vec::new(),
            unreached: HashMap::new(),
            last_reached_in: 0,
            made: forked_at.map(|_| HashMap::new()),
            folders: HashMap::new(),
            cwd: run.cwd().into(),
            dir: run.dir().into(),
            is_row: run.is_row,
            forked_at: forked_at.unwrap_or(0),
            anonymous: run.anonymous.clone(),
        };
        for (index, period) in periods.into_iter().enumerate() {
            let key = match period.rank {
                0 => is_unreached(period.node).then_some(CallKey::Saved(period.node)),
                rank => Some(CallKey::Undone(period.name.clone(), rank)),
            };
            history.push(period);
            if let Some(key) = key {
                history.reached_in[index] = u32::MAX;
                history.unreached.entry(key).or_default().push(index);
            }
        }
        history
    }

    /// Adds a call that has run since.
    pub fn push(&mut self, period: WorkPeriod) {
        let at = self.by_start.partition_point(|&(other, _)| self.periods[other].from <= period.from);
        let latest = self.by_start[..at].last().map_or(0, |(_, latest)| *latest).max(period.to);
        self.by_start[at..].iter_mut().for_each(|(_, later)| *later = latest.max(*later));
        self.by_start.insert(at, (self.periods.len(), latest));
        self.periods.push(period);
        self.reached_in.push(0);
    }

    /// Notes that the body has made a call in the place of the `saved` ones. In a fork, gives the original's call.
    pub fn reach(&mut self, name: &Arc<str>, saved: &[NodeId]) -> Option<WorkPeriod> {
        let rank =
            self.made.as_mut().map(|made| *made.entry(name.clone()).and_modify(|n| *n += 1).or_insert(1));
        let keys = saved
            .iter()
            .copied()
            .map(CallKey::Saved)
            .chain(rank.map(|rank| CallKey::Undone(name.clone(), rank)));
        let reached: Vec<_> = keys.filter_map(|key| self.unreached.remove(&key)).flatten().collect();
        for &index in &reached {
            (self.reached_in[index], self.last_reached_in) = (self.round, self.round);
        }
        reached.last().map(|&index| &self.periods[index]).filter(|period| period.rank > 0).cloned()
    }

    /// Has the folders searched again.
    pub fn forget_files(&mut self) {
        self.folders.clear();
    }

    fn start(&self) -> u64 {
        self.by_start.first().map_or(0, |&(first, _)| self.periods[first].from)
    }

    /// The indexes of the calls that may have written `file`.
    fn writers(&self, file: &File) -> Vec<usize> {
        let begun =
            self.by_start.partition_point(|&(at, _)| self.periods[at].from <= file.changed + FILE_CLOCK_LAG);
        let recent = self.by_start[..begun].iter().rev().take_while(|(_, latest)| *latest >= file.changed);
        let all: Vec<_> =
            recent.map(|&(at, _)| at).filter(|&at| covers(&self.periods[at], file.changed)).collect();
        let output = Some(Digest::of([&*self.anonymous.text(&file.path.to_string_lossy())]));
        all.iter().find(|&&at| self.periods[at].output == output).map(|&stage| vec![stage]).unwrap_or(all)
    }

    fn files(&self, path: &Path, with_hidden: bool) -> impl Iterator<Item = File> {
        let files = entries(path, with_hidden).filter(|(_, about)| about.is_file());
        files.map(|(path, about)| self.file(path, &about))
    }

    fn file(&self, path: PathBuf, about: &Metadata) -> File {
        // A fork's copy has the original's time as its modification time.
        let modified = milliseconds(about.modified());
        if path.starts_with(&self.dir)
            && (self.start().saturating_sub(FILE_CLOCK_LAG)..=self.forked_at).contains(&modified)
        {
            return File { path, created: None, changed: modified };
        }
        File { path, created: Some(milliseconds(about.created())), changed: changed_at(about) }
    }
}

/// The words of `text` that may be paths, from `cwd`.
pub fn paths_in(text: &str, cwd: &Path) -> impl Iterator<Item = PathBuf> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'`()[]<>,;|&".contains(letter));
    let paths = words
        .map(|word| word.trim_end_matches(['.', ':', '?', '!']))
        .filter(|word| word.contains(['.', '/']));
    paths.take(MOST_PATHS).map(|word| cwd.join(word))
}

fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "log")
}

fn covers(period: &WorkPeriod, changed: u64) -> bool {
    period.from <= changed + FILE_CLOCK_LAG && changed <= period.to
}
