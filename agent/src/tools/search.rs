//! `find` and `search`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use callboard_sdk::ToolSpec;
use callboard_workspace::{Access, Located};
use globset::GlobBuilder;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::{DirEntry, WalkBuilder};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::output::{CappedOutput, shown_line};
use super::{Abandoned, Builtin, CallContext, Outcome, blocking, spec};

const LONGEST_MATCH: usize = 300;
const MOST_MATCHES: usize = 200;
const MOST_MATCHES_IN_A_FILE: usize = 50;
const SEARCH_TIME: Duration = Duration::from_secs(60);
const OUT_OF_TIME: &str = "Stopped at the time limit: narrow the paths.";

#[derive(Deserialize)]
#[serde(untagged, expecting = "`paths` must be a string or a list of strings")]
enum Paths {
    One(String),
    Many(Vec<String>),
}

struct Walk<'a> {
    context: &'a CallContext,
    hidden: bool,
    gitignore: bool,
    deadline: Instant,
    abandoned: &'a Abandoned,
    /// What the stage may not read.
    passed_over: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl Walk<'_> {
    /// Visits, in order of name, what the paths and globs select and the stage may read, while `visit`
    /// returns true.
    fn each(
        &self,
        paths: Option<Paths>,
        mut visit: impl FnMut(&DirEntry, &Located, &Path) -> bool,
    ) -> Result<(), String> {
        let patterns = match paths {
            Some(Paths::One(one)) => vec![one],
            Some(Paths::Many(many)) if !many.is_empty() => many,
            _ => vec![String::new()],
        };
        let mut seen = std::collections::HashSet::new();
        for pattern in &patterns {
            let (root, glob) = self.split(pattern);
            if !root.exists() && patterns.len() == 1 {
                return Err(format!("{} does not exist.", root.display()));
            }
            let start = match self.context.locate(&root, Access::Read) {
                Err(_) if patterns.len() > 1 && !root.exists() => continue,
                start => start?,
            };
            let (context, passed_over) = (self.context.clone(), self.passed_over.clone());
            let matcher = glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build());
            let matcher =
                matcher.transpose().map_err(|error| error.to_string())?.map(|glob| glob.compile_matcher());
            let walk = WalkBuilder::new(start.path())
                .standard_filters(self.gitignore)
                .hidden(!self.hidden)
                .require_git(false)
                .sort_by_file_name(Ord::cmp)
                .filter_entry(move |entry| {
                    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                    entry.file_name() != ".git"
                        && (!is_folder || readable(&context, entry.path(), &passed_over).is_some())
                })
                .build();
            for entry in walk.flatten() {
                if self.is_over() {
                    return Ok(());
                }
                let below = entry.path().strip_prefix(start.path()).unwrap_or(entry.path());
                let is_selected = match &matcher {
                    Some(matcher) => entry.depth() > 0 && matcher.is_match(below),
                    None => entry.depth() > 0 || !start.is_dir(),
                };
                // Paths are shown as they were asked for.
                let path = if entry.depth() == 0 { root.clone() } else { root.join(below) };
                if is_selected
                    && (patterns.len() == 1 || seen.insert(path.clone()))
                    && let Some(found) = readable(self.context, entry.path(), &self.passed_over)
                    && !visit(&entry, &found, path.strip_prefix(&self.context.cwd).unwrap_or(&path))
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Why the result may be incomplete, with `more` first. Without this, a model would take it for all there is.
    fn note(&self, more: Option<String>) -> Option<String> {
        let passed_over = self.passed_over.lock();
        let unread = passed_over.first().map(|first| {
            let first = first.strip_prefix(&self.context.cwd).unwrap_or(first).display();
            match passed_over.len() - 1 {
                0 => format!("Left out, as this stage may not read it: {first}"),
                others => format!("Left out, as this stage may not read them: {first} and {others} more"),
            }
        });
        more.or(self.is_over().then(|| OUT_OF_TIME.into())).or(unread)
    }

    fn is_over(&self) -> bool {
        self.abandoned.is_set() || Instant::now() > self.deadline
    }

    /// Where to start, and the glob for what lies below. A glob with no `/` matches at any depth.
    fn split(&self, pattern: &str) -> (PathBuf, Option<String>) {
        let is_glob = |text: &str| text.contains(['*', '?', '[', '{']);
        let parts: Vec<Component> =
            Path::new(pattern).components().filter(|part| *part != Component::CurDir).collect();
        let plain = match self.context.cwd.join(pattern).exists() {
            true => parts.len(),
            false if !pattern.contains('/') && is_glob(pattern) => {
                return (self.context.cwd.clone(), Some(format!("**/{pattern}")));
            }
            false => parts.iter().take_while(|part| !is_glob(&part.as_os_str().to_string_lossy())).count(),
        };
        let mut root = self.context.cwd.clone();
        root.extend(&parts[..plain]);
        let glob = (plain < parts.len()).then(|| PathBuf::from_iter(&parts[plain..]).display().to_string());
        (root, glob)
    }
}

/// A link counts as itself. What callboard keeps for other runs is no part of the project, and is not noted.
fn readable(context: &CallContext, path: &Path, passed_over: &Mutex<BTreeSet<PathBuf>>) -> Option<Located> {
    let found = Located::entry(path).ok().filter(Located::exists)?;
    if context.policy.as_ref().is_none_or(|policy| policy.allows(&found, Access::Read).is_ok()) {
        return Some(found);
    }
    if !path.ancestors().nth(2).is_some_and(|above| above.ends_with(".callboard")) {
        passed_over.lock().insert(path.to_owned());
    }
    None
}

#[derive(Deserialize)]
pub(super) struct Find {
    #[serde(alias = "path", alias = "pattern")]
    paths: Option<Paths>,
    hidden: Option<bool>,
    gitignore: Option<bool>,
    limit: Option<usize>,
    timeout: Option<f64>,
}

impl Builtin for Find {
    const CHANGES_THINGS: bool = false;

    fn spec() -> ToolSpec {
        let properties = json!({
            "paths": {"type": "array", "items": {"type": "string"}, "description": "Folders or globs, such as src/**/*.rs"},
            "hidden": {"type": "boolean", "description": "false: skip hidden files"},
            "gitignore": {"type": "boolean", "description": "false: include ignored files"},
            "limit": {"type": "integer"},
            "timeout": {"type": "number", "description": "Seconds"},
        });
        spec("find", "Find files by name.", &["paths"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        blocking(move |abandoned| {
            let deadline =
                Instant::now() + Duration::from_secs_f64(self.timeout.unwrap_or(5.0).clamp(1.0, 600.0));
            let (hidden, gitignore) = (self.hidden.unwrap_or(true), self.gitignore.unwrap_or(true));
            let walk = Walk {
                context: &context,
                hidden,
                gitignore,
                deadline,
                abandoned,
                passed_over: Arc::default(),
            };
            let (mut page, mut has_room) = (CappedOutput::default(), true);
            walk.each(self.paths, |_, found, shown| {
                let slash = if found.is_dir() { "/" } else { "" };
                has_room = page.lines < self.limit.unwrap_or(200)
                    && page.push(&format!("{}{slash}", shown.display()));
                has_room
            })?;
            let note = (!has_room).then_some("More files match: narrow the paths or raise the limit.");
            Ok(page.finish(walk.note(note.map(String::from)), "No files match."))
        })
        .await
    }
}

#[derive(Deserialize)]
pub(super) struct Search {
    pattern: String,
    #[serde(alias = "path")]
    paths: Option<Paths>,
    i: Option<bool>,
    case: Option<bool>,
    gitignore: Option<bool>,
    skip: Option<usize>,
}

impl Builtin for Search {
    const CHANGES_THINGS: bool = false;

    fn spec() -> ToolSpec {
        let properties = json!({
            "pattern": {"type": "string", "description": "A regular expression"},
            "paths": {"type": "array", "items": {"type": "string"}, "description": "Files, folders or globs"},
            "i": {"type": "boolean", "description": "Ignore case"},
            "gitignore": {"type": "boolean", "description": "false: include ignored files"},
            "skip": {"type": "integer", "description": "Matching files to pass over"},
        });
        spec("search", "Search the text of files. Gives path:line:text.", &["pattern"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        blocking(move |abandoned| self.search(&context, abandoned)).await
    }
}

impl Search {
    fn search(self, context: &CallContext, abandoned: &Abandoned) -> Outcome {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(self.i == Some(true) || self.case == Some(false))
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&self.pattern)
            .map_err(|error| format!("Invalid pattern: {error}"))?;
        let mut searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(64 << 20))
            .build();
        let (gitignore, deadline) = (self.gitignore.unwrap_or(true), Instant::now() + SEARCH_TIME);
        let walk =
            Walk { context, hidden: true, gitignore, deadline, abandoned, passed_over: Arc::default() };
        let (mut page, mut files, mut note) = (CappedOutput::default(), 0, None);
        walk.each(self.paths, |entry, found, shown| {
            let Ok(file) = found.open() else { return true };
            let mut matches = Vec::new();
            let most = if entry.depth() == 0 { MOST_MATCHES } else { MOST_MATCHES_IN_A_FILE };
            let sink = sinks::Bytes(|number, line| {
                let shown = shown.display();
                matches.push(match matches.len() < most {
                    true => format!("{shown}:{number}:{}", shown_line(line, LONGEST_MATCH, &context.secrets)),
                    false => format!("[{shown} has more matches, from line {number}]"),
                });
                Ok(matches.len() <= most)
            });
            // A file that cannot be read has no matches.
            let _ = searcher.search_file(&matcher, &file, sink);
            files += usize::from(!matches.is_empty());
            if matches.is_empty() || files <= self.skip.unwrap_or(0) {
                return true;
            }
            let was_empty = page.lines == 0;
            if page.lines >= MOST_MATCHES || !matches.iter().all(|line| page.push(line)) {
                note = Some(format!(
                    "More matches follow: repeat with skip={}.",
                    files - usize::from(!was_empty)
                ));
            }
            note.is_none()
        })?;
        Ok(page.finish(walk.note(note), "No matches."))
    }
}
