//! Marking a call that runs in the midst of a replay, and so may find another call's data in its files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use callboard_engine::event::Outcome;
use callboard_engine::replay::{Replay, Settlement, Sought};
use callboard_engine::tree::WorkPeriod;
use callboard_engine::{Code, Digest, NodeId};
use parking_lot::Mutex;

use super::{Calls, UnsentCall};
use crate::ctx::RunPlace;
use crate::ctx::expectation::Expectation;
use crate::files::overwrites::{Rerun, WriteHistory};
use crate::runtime::{BodyRequest, NodeRef, Overwrites, ReadingCall, Waiter, Work, paths_in};
use crate::scope::{RunInfo, Runtime};

/// What the checks of one body keep.
#[derive(Default)]
pub(super) struct InputChecks {
    /// The calls that are about to run. Which saved calls come after them is known once the body is idle.
    waiting: Vec<Waiting>,
    /// Made on first need, as a replay that runs nothing before its end has none.
    history: Option<Arc<Mutex<WriteHistory>>>,
    /// Those of the runs around this one.
    outer: Overwrites,
    /// When each name last had a call run ahead of saved ones, and whether the folders were searched since.
    reruns: HashMap<Arc<str>, (u64, bool)>,
    /// The last position whose result was a tool's saved value.
    pub after_saved_tool: Option<u32>,
    /// The position of each call that has run afresh right after a tool, by its hash.
    after_tool: HashMap<Digest, u32>,
}

struct Waiting {
    name: Arc<str>,
    /// Nothing for a tool.
    stage: Option<NodeRef>,
    named: Vec<PathBuf>,
    overwrites: Overwrites,
}

impl InputChecks {
    pub fn new(place: &RunPlace, replay: &mut Replay<Waiter>, scope: &Arc<dyn Runtime>) -> Self {
        let mut checks = Self { outer: place.overwrites.clone(), ..Self::default() };
        // A fork has to count its calls from the first.
        if !replay.undone.is_empty() && !scope.is_rehearsal {
            checks.history(replay, scope);
        }
        checks
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn history(&mut self, replay: &mut Replay<Waiter>, scope: &RunInfo) -> &Arc<Mutex<WriteHistory>> {
        self.history.get_or_insert_with(|| {
            let saved = replay.saved.all().filter_map(|saved| saved.period.clone());
            let periods = saved.chain(std::mem::take(&mut replay.undone)).collect();
            Arc::new(Mutex::new(WriteHistory::new(periods, |node| replay.saved.is_unreached(node), scope)))
        })
    }
}

impl Calls {
    /// Notes that the body has made a call, which repeats or replaces the `saved` ones. Gives its former run's period.
    pub(super) fn reach(&mut self, name: &Arc<str>, saved: &[NodeId]) -> Option<WorkPeriod> {
        let undone = self.inputs.history.as_ref().and_then(|history| history.lock().reach(name, saved));
        undone.or_else(|| self.replay.saved.get(*saved.first()?)?.period.clone())
    }

    /// Has the files of a call that is about to run checked, unless the replay is over.
    pub(super) fn watch_inputs(
        &mut self,
        unsent: &mut UnsentCall,
        position: u32,
        former: Option<WorkPeriod>,
    ) {
        let mut overwrites = self.inputs.outer.clone();
        overwrites.extend(self.rerun(position, former));
        if overwrites.is_empty() {
            return;
        }
        let named = match (&mut unsent.work, &unsent.expects) {
            (Work::Stage(work), _) => {
                Arc::make_mut(work).overwrites = overwrites.clone();
                work.reads.clone()
            }
            (Work::Child(child), _) => return child.1.overwrites = overwrites,
            (_, Expectation::Tool { arguments, .. }) => {
                paths_in(arguments.as_str(), self.scope.cwd()).filter(|path| path.is_file()).collect()
            }
            _ => return,
        };
        let stage = unsent.node.clone().filter(|_| matches!(unsent.work, Work::Stage(_)));
        self.inputs.waiting.push(Waiting { name: unsent.sought.name.clone(), stage, named, overwrites });
    }

    fn rerun(&mut self, position: u32, former: Option<WorkPeriod>) -> Option<Rerun> {
        if self.scope.is_rehearsal || (self.inputs.history.is_none() && !self.replay.saved.has_unclaimed()) {
            return None;
        }
        let (cause, follows_fresh_tool) = self.replay.results.saved_cause(position);
        let cause = self.replay.saved.get(cause).and_then(|cause| cause.period.clone());
        let was_searched = cause.as_ref().filter(|_| !follows_fresh_tool).and_then(|cause| {
            let (ended, is_searched) = self.inputs.reruns.get_mut(&cause.name)?;
            (*ended > cause.to).then(|| std::mem::replace(is_searched, true))
        });
        let history = self.inputs.history(&mut self.replay, &self.scope).clone();
        if was_searched == Some(false) {
            history.lock().forget_files();
        }
        let (round, has_rival) = (history.lock().round, was_searched.is_some());
        let rerun = Rerun { history, round, cause, has_rival, follows_fresh_tool, former };
        rerun.has_later_calls(&rerun.history.lock()).then(|| rerun.clone())
    }

    /// Notes a result that has replaced or overtaken a saved one, as its call may have overwritten a later round's file.
    pub(super) fn note_rerun(&mut self, settlement: &Settlement) {
        let Settlement { node, ref name, worked: (from, to), .. } = *settlement;
        self.inputs.reruns.insert(name.clone(), (to, false));
        let history = self.inputs.history(&mut self.replay, &self.scope);
        if !settlement.replayed {
            history.lock().push(WorkPeriod {
                node,
                rank: 0,
                name: name.clone(),
                is_tool: matches!(settlement.outcome, Outcome::Value(_)),
                began: from,
                from,
                to,
                is_cut_off: false,
                output: None,
                reads: Vec::new(),
                changed: Vec::new(),
                may_change_any: true,
            });
        }
    }

    /// Call it when the body is idle: the saved calls that it has not made by then come after those that wait.
    pub(super) fn check_inputs(&mut self) {
        self.inputs.history.iter().for_each(|history| history.lock().round += 1);
        for Waiting { name, stage, named, overwrites } in std::mem::take(&mut self.inputs.waiting) {
            // A stage's other files are checked as it reads them.
            let folder = stage.is_none().then(|| self.scope.cwd());
            let reader = ReadingCall { name: &name, named: &named, folder, is_tool: stage.is_none() };
            self.outbox.extend(overwrites.check(&reader).map(|warning| match stage {
                Some(node) => BodyRequest::Flag(node, warning),
                None => BodyRequest::Warn(warning),
            }));
        }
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
