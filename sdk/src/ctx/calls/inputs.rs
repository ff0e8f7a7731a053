//! Marking a call that runs in the midst of a replay, and so may find another call's data in its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_engine::event::Outcome;
use callboard_engine::message::Part;
use callboard_engine::replay::{Settlement, Sought};
use callboard_engine::tree::WorkPeriod;
use callboard_engine::{Code, Digest, Json, NodeId};

use super::{Calls, UnsentCall};
use crate::ctx::expectation::Expectation;
use crate::ctx::overwrites::{Reader, WriteHistory, overwrite_warning};
use crate::runtime::{BodyRequest, NodeRef, StageWork, Work};

/// How many words of a prompt or of a tool's arguments are tried as paths.
const MOST_PATHS: usize = 200;

/// What the checks of one body keep.
#[derive(Default)]
pub(super) struct InputChecks {
    /// The calls that are about to run. Which saved calls come after them is known once the body is idle.
    waiting: Vec<Rerun>,
    /// Made on first need, as a replay that runs nothing before its end has none.
    history: Option<WriteHistory>,
    /// When each name last had a call run ahead of saved ones, and whether the folders were searched since.
    reruns: std::collections::HashMap<Arc<str>, (u64, bool)>,
    /// The last position whose result was a tool's saved value.
    pub after_saved_tool: Option<u32>,
    /// The position of each call that has run afresh right after a tool, by its hash.
    after_tool: std::collections::HashMap<Digest, u32>,
}

struct Rerun {
    name: Arc<str>,
    position: u32,
    /// The saved call that it repeats or replaces.
    former: Option<NodeId>,
    kind: Kind,
}

enum Kind {
    Stage(Arc<StageWork>, NodeRef),
    Tool(Json),
    Child(PathBuf),
}

impl Calls {
    /// Has the files of a call that is about to run checked, unless the replay is over.
    pub(super) fn check_inputs_later(
        &mut self,
        admission: &UnsentCall,
        position: u32,
        former: Option<NodeId>,
    ) {
        if self.scope.is_rehearsal || (!self.replay.saved.has_unclaimed() && self.inputs.reruns.is_empty()) {
            return;
        }
        let kind = match (&admission.work, &admission.expects, &admission.node) {
            (Work::Stage(work), _, Some(node)) => Kind::Stage(work.clone(), node.clone()),
            (Work::Child(child), ..) => Kind::Child(child.1.cwd.clone()),
            (_, Expectation::Tool { arguments, .. }, _) => Kind::Tool(arguments.clone()),
            _ => return,
        };
        self.inputs.waiting.push(Rerun { name: admission.sought.name.clone(), position, former, kind });
    }

    /// Notes a result that has replaced or overtaken a saved one, as its call may have overwritten a later round's file.
    pub(super) fn note_rerun(&mut self, settlement: &Settlement) {
        let Settlement { node, ref name, worked: (from, to), .. } = *settlement;
        self.inputs.reruns.insert(name.clone(), (to, false));
        let is_tool = matches!(settlement.outcome, Outcome::Value(_));
        if !settlement.replayed {
            self.history().push(WorkPeriod {
                node,
                name: name.clone(),
                from,
                to,
                is_tool,
                is_cut_off: false,
                output: None,
            });
        }
    }

    /// Call it when the body is idle: the saved calls that it has not made by then come after those that wait.
    pub(super) fn check_inputs(&mut self) {
        for rerun in std::mem::take(&mut self.inputs.waiting) {
            let Some(path) = self.overwritten_input(&rerun) else { continue };
            let warning = overwrite_warning(&rerun.name, &path, self.scope.cwd());
            self.outbox.push(match rerun.kind {
                Kind::Stage(_, node) => BodyRequest::Flag(node, warning),
                _ => BodyRequest::Warn(warning),
            });
        }
    }

    fn overwritten_input(&mut self, rerun: &Rerun) -> Option<PathBuf> {
        let (cause, follows_fresh_tool) = self.replay.results.saved_cause(rerun.position);
        let cause = self.replay.saved.get(cause).and_then(|cause| cause.period.clone());
        // Another round's call has run again since the one that this call gets its input from.
        let rival = cause.as_ref().filter(|_| !follows_fresh_tool).and_then(|cause| {
            let (ended, is_searched) = self.inputs.reruns.get_mut(&cause.name)?;
            (*ended > cause.to).then(|| (cause.clone(), std::mem::replace(is_searched, true)))
        });
        if rival.is_none() && !self.replay.saved.has_unclaimed() {
            return None;
        }
        let mut reader = self.reader(rerun, cause)?;
        if follows_fresh_tool {
            reader.folders.clear();
        }
        if matches!(rival, Some((_, false))) {
            self.history().forget_files();
        }
        self.history();
        let is_later = |period: &WorkPeriod| {
            self.replay.saved.is_unreached(period.node)
                || rival
                    .as_ref()
                    .is_some_and(|(cause, _)| period.name == cause.name && period.from > cause.to)
        };
        self.inputs.history.as_mut()?.overwritten(&reader, is_later).into_iter().next()
    }

    fn reader(&self, rerun: &Rerun, cause: Option<WorkPeriod>) -> Option<Reader> {
        let (named, cwd) = match &rerun.kind {
            Kind::Stage(work, _) if work.reads.is_empty() && !work.has_tools() => return None,
            Kind::Stage(work, _) => {
                let mut named = files_named_in(&Part::text_of(&work.content), &work.cwd);
                named.extend(work.reads.iter().cloned());
                (named, work.reads.is_empty().then_some(work.cwd.as_path()))
            }
            Kind::Tool(arguments) => {
                (files_named_in(arguments.as_str(), self.scope.cwd()), Some(self.scope.cwd()))
            }
            Kind::Child(cwd) => (Vec::new(), Some(cwd.as_path())),
        };
        // A batch's other rows write in the project at the same times.
        let folders =
            cwd.into_iter().flat_map(|cwd| [Some(self.scope.dir()), (!self.scope.is_row).then_some(cwd)]);
        let former = rerun.former.and_then(|former| self.replay.saved.get(former));
        Some(Reader {
            name: rerun.name.clone(),
            named,
            folders: folders.flatten().map(Path::to_owned).collect(),
            is_tool: matches!(rerun.kind, Kind::Tool(_)),
            hashes: former.map(|former| former.read_hashes.clone()).unwrap_or_default(),
            cause,
        })
    }

    fn history(&mut self) -> &mut WriteHistory {
        let periods = self.replay.saved.all().filter_map(|saved| saved.period.clone());
        self.inputs.history.get_or_insert_with(|| WriteHistory::new(periods, self.scope.dir()))
    }

    /// A call that is the same in each round of a loop gets its input from the tool before it, by a file or in
    /// some way that leaves no trace on the disk. If those tools are only replayed, every round gets the same input.
    pub(super) fn warn_if_rounds_share_an_input(&mut self, sought: &Sought, position: u32) {
        let follows_saved_tool = self.inputs.after_saved_tool == Some(position);
        if !follows_saved_tool && self.replay.results.fresh_result(position).is_none() {
            return;
        }
        let earlier = self.inputs.after_tool.insert(sought.signature.call, position);
        if follows_saved_tool && earlier.is_some_and(|earlier| earlier != position) {
            let message = format!(
                "{:?} runs again in several rounds, but the tools before it do not, so a file that they write may \
                 hold another round's data; give each round its own file",
                sought.name
            );
            self.warn(Code::CallAmbiguous, message);
        }
    }
}

/// The words of `text` that are paths of files.
fn files_named_in(text: &str, cwd: &Path) -> Vec<PathBuf> {
    let words = text.split(|letter: char| letter.is_whitespace() || "\"'`()[]<>,;".contains(letter));
    let paths = words
        .map(|word| word.trim_end_matches(['.', ':', '?', '!']))
        .filter(|word| word.contains(['.', '/']));
    paths.take(MOST_PATHS).map(|word| cwd.join(word)).filter(|path| path.is_file()).collect()
}
