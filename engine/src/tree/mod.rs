//! The state of a run and its child runs: the one fold of their journal.

mod files;
mod fold;
mod frontier;
mod gates;
mod node;
mod retrying;
mod revising;
mod select;
mod timeline;
mod versions;
mod warnings;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

pub use files::{CLOCK_INTERVAL_MS, missing_file};
pub use frontier::SettleLog;
pub use node::{Provenance, StageState, TreeNode};
pub use timeline::Span;

use crate::actions::ActionLog;
use crate::command::Verdict;
use crate::ending::Ending;
use crate::event::{CallSpec, Event, LaunchRecord, Waiting, Warning};
pub use crate::format::work_period::WorkPeriod;
use crate::message::Usage;
use crate::question::Question;
use crate::readings::Readings;
use crate::{Counts, Digest, NodeId, NodeMap, Result, RunStatus, codec};

/// A root run and everything under it. Make one with [`Tree::new`] or [`Tree::load`].
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub launch: LaunchRecord,
    /// The folders where it made calls before it moved, oldest first.
    pub former_cwds: Vec<PathBuf>,
    /// The ids of the run that it is a fork of and of those before that, oldest first.
    pub origins: Vec<String>,
    /// The version of the code that last ran it. Format 1 did not save one.
    pub code: Option<Digest>,
    /// The files of that code, once a stage has started. Those in the run's working folder are relative.
    pub imports: BTreeSet<PathBuf>,
    pub ending: Option<Arc<Ending>>,
    /// The time of `ending`.
    pub ended_at: u64,
    /// The process that last claimed the run, unless it has let go. It may have died since.
    pub owner: Option<String>,
    /// Whether the whole run is paused.
    pub held: bool,
    /// Whether its worker has let go because it only waits for an answer or a resume.
    pub parked: bool,
    /// The time of the last event.
    pub now: u64,
    /// The time spent owned and not paused, up to `now`.
    pub elapsed_ms: u64,
    pub usage: Usage,
    /// What the results that a fork reuses took in the runs that paid for them.
    pub reused_usage: Usage,
    pub counts: Counts,
    pub warnings: Vec<Warning>,
    /// How often a process has claimed the run.
    pub claims: u32,
    /// Crashes since anything was last saved.
    pub crashes_without_progress: u32,
    /// Stages and tools in flight.
    pub working: u32,
    /// Its requests that are held back.
    pub waiting: Waiting,
    /// Those of `warnings` that were put on a stage, and count only while it has them.
    flagged: HashSet<Warning>,
    /// When failed calls were last taken back.
    pub(crate) reopened_at: Option<u64>,
    revisions: revising::Revisions,
    /// The version of the code that returned each tool's result, where that may not be `code`.
    tool_versions: HashMap<NodeId, Digest>,
    /// The hash of each file that its bodies have read outside their tools.
    pub files_read: BTreeMap<PathBuf, Digest>,
    /// The latest time at which a call that has stopped can still have been at work.
    worked_until: u64,
    /// The spans between one owner's work and the next claim.
    stops: Vec<(u64, u64)>,
    /// When the calls that a fork reuses were at work.
    reused_periods: HashMap<NodeId, WorkPeriod>,
    paused: u32,
    /// The child runs that are paused as a whole.
    held_children: BTreeSet<NodeId>,
    /// The nodes whose question waits for its answer.
    asking: BTreeSet<NodeId>,
    nodes: Vec<TreeNode>,
    runs: NodeMap<RunState>,
    verdicts: HashMap<u128, Verdict>,
    phase_changes: Vec<timeline::PhaseChange>,
}

/// One run of the tree.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    /// Its own calls, in the order that it made them.
    pub nodes: Vec<NodeId>,
    pub log: SettleLog,
    /// What a child run has spent, with the runs below it.
    pub usage: Usage,
    /// What its agents did, with those of the runs below it.
    pub actions: Option<Box<ActionLog>>,
    /// The tree's [`Tree::elapsed_ms`] when it first started, plus the time for which it was paused by itself.
    began_ms: u64,
    /// The tree's [`Tree::elapsed_ms`] when its gate, or that of a child run around it, closed.
    held_since: Option<u64>,
    /// The time for which it had run when it last ended.
    took_ms: u64,
    /// What its body has read of the clock and of random values, by the result before.
    pub readings: HashMap<NodeId, Readings>,
    /// Whether its body has made all its saved calls since the latest revision.
    has_caught_up: bool,
    /// In a fork, the calls of the original that it does not reuse. What they wrote is still there.
    pub undone: Vec<WorkPeriod>,
}

impl Tree {
    pub fn new(launch: LaunchRecord) -> Self {
        let runs = NodeMap::from_iter([(NodeId::ROOT, RunState::default())]);
        Self { now: launch.at, launch, runs, ..Self::default() }
    }

    /// What one call took with its subagents, whichever run paid for it.
    pub fn usage_of_call(&self, id: NodeId) -> Usage {
        let Some(stage) = &self[id].stage else { return Usage::default() };
        let mut usage = stage.call_usage;
        stage.subagents.iter().for_each(|&subagent| usage += self.usage_of_call(subagent));
        usage
    }

    /// Folds a whole journal, refusing one that no run could have written.
    pub fn load<F: AsRef<[u8]>>(frames: impl IntoIterator<Item = F>) -> Result<Self> {
        let mut frames = frames.into_iter();
        let first: Vec<Event> =
            frames.next().map_or(Ok(Vec::new()), |frame| codec::decode(frame.as_ref()))?;
        let Some((Event::Launched(launch), rest)) = first.split_first() else {
            return Err(codec::damaged("it does not begin with a launch"));
        };
        let mut tree = Self::new(LaunchRecord::clone(launch));
        rest.iter().try_for_each(|event| tree.apply(event))?;
        frames.try_for_each(|frame| tree.apply_frame(frame.as_ref()).map(drop))?;
        tree.check_keys()?;
        Ok(tree)
    }

    /// Folds one more frame, and returns its events.
    pub fn apply_frame(&mut self, frame: &[u8]) -> Result<Vec<Event>> {
        let events: Vec<Event> = codec::decode(frame)?;
        events.iter().try_for_each(|event| self.apply(event))?;
        Ok(events)
    }

    fn check_keys(&self) -> Result<()> {
        let mut seen = HashMap::with_capacity(self.nodes.len());
        for (id, node) in self.nodes().filter(|(_, node)| !node.is_vacant()) {
            let (count, first) = seen.entry((node.run, node.key.identity)).or_insert((0, node));
            *count += 1;
            if node.key.ordinal != *count {
                return Err(codec::damaged(format!("{id} repeats or skips a call's number")));
            }
            if node.name != first.name || node.call.kind() != first.call.kind() {
                return Err(codec::damaged(format!("{id} has the key of a different call")));
            }
        }
        Ok(())
    }

    /// The time spent owned and not paused, up to a moment after the last event.
    pub fn elapsed_at(&self, now: u64) -> u64 {
        let is_running = self.owner.is_some() && self.status() == RunStatus::Running;
        self.elapsed_ms.saturating_add(if is_running { now.saturating_sub(self.now) } else { 0 })
    }

    /// The id of the run that it is a fork of.
    pub fn forked_from(&self) -> Option<&String> {
        self.origins.last()
    }

    /// Whether the run could ever do more.
    pub fn is_open(&self) -> bool {
        self.ending.as_ref().is_none_or(|ending| ending.resumable)
    }

    pub fn get(&self, id: NodeId) -> Option<&TreeNode> {
        self.nodes.get((id.0 as usize).checked_sub(1)?)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = (NodeId, &TreeNode)> + DoubleEndedIterator {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32 + 1), node))
    }

    /// The root run, or the child run behind a boundary node.
    pub fn run(&self, id: NodeId) -> &RunState {
        &self.runs[&id]
    }

    /// The child runs that `id` is inside, innermost first.
    pub fn runs_around(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let outer = |id: &NodeId| Some(self[*id].run).filter(|run| *run != NodeId::ROOT);
        std::iter::successors(outer(&id), outer)
    }

    pub fn verdict(&self, command: u128) -> Option<&Verdict> {
        self.verdicts.get(&command)
    }

    /// The nodes that have an open question, oldest first.
    pub fn asking(&self) -> impl Iterator<Item = NodeId> {
        self.asking.iter().copied()
    }

    /// The open question of `id`: a workflow's own, or that of a stage's model.
    pub fn question(&self, id: NodeId) -> Option<&Question> {
        let node = &self[*self.asking.get(&id)?];
        match &node.call {
            CallSpec::Prompt(question) => Some(question),
            _ => Some(&node.stage.as_ref()?.model_question.as_ref()?.question),
        }
    }

    /// The stage whose conversation `id` speaks in: itself, unless it is a further turn.
    pub fn conversation_of(&self, id: NodeId) -> NodeId {
        if let CallSpec::Turn { stage, .. } = self[id].call { stage } else { id }
    }

    /// The node that now speaks in `stage`'s conversation: its open further turn, or else itself.
    pub fn speaker(&self, stage: NodeId) -> NodeId {
        let turn = self[stage].stage.as_ref().and_then(|state| state.last_turn);
        turn.filter(|&turn| !self[turn].is_settled()).unwrap_or(stage)
    }

    /// The stages to which the model of `id` has handed work, oldest first.
    pub fn subagents(&self, id: NodeId) -> &[NodeId] {
        self[id].stage.as_ref().map_or(&[], |stage| &stage.subagents)
    }

    /// `id`, and the unsettled subagents below it.
    pub fn with_subagents(&self, id: NodeId) -> Vec<NodeId> {
        let open = self.subagents(id).iter().filter(|&&subagent| !self[subagent].is_settled());
        std::iter::once(id).chain(open.flat_map(|&subagent| self.with_subagents(subagent))).collect()
    }

    /// The unsettled nodes of `run` itself.
    pub(crate) fn open_calls(&self, run: NodeId) -> impl Iterator<Item = NodeId> {
        self.run(run).nodes.iter().copied().filter(|&id| !self[id].is_settled())
    }

    /// The unsettled nodes of `run` and of the runs below it, parents first.
    pub fn open_nodes(&self, run: NodeId) -> Vec<NodeId> {
        let mut open = Vec::new();
        for id in self.open_calls(run) {
            open.push(id);
            if let CallSpec::Workflow(_) = self[id].call {
                open.extend(self.open_nodes(id));
            }
        }
        open
    }
}

impl std::ops::Index<NodeId> for Tree {
    type Output = TreeNode;
    fn index(&self, id: NodeId) -> &TreeNode {
        &self.nodes[id.0 as usize - 1]
    }
}
