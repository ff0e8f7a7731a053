//! How a run stands: a root, a child or a whole batch.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use callboard_engine::event::{CallSpec, Outcome, Waiting, Warning};
use callboard_engine::tree::Tree;
use callboard_engine::{Counts, Json, NodeId, NodeKind, NodeStatus, Result, RunStatus, message, run_status};
use callboard_sdk::runtime::now;
use callboard_store::RunRow;
use callboard_workspace::project::project_root;
use callboard_workspace::run_files::{run_dir, transcript_path};
use callboard_workspace::worktree::{ignored_work, unfinished_work};
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{Actions, Failure, Node, OpenQuestion, ResultWarning, Usage};

const MOST_WARNINGS: usize = 100;
const LATER_WARNINGS_OF_A_CODE: usize = 3;
const MOST_ACTIVE: usize = 20;

/// A run: a root, unless a child was asked for by its id.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Run {
    /// Its id.
    pub run_id: String,
    /// Its workflow's name.
    pub name: String,
    /// Where it stands.
    pub status: RunStatus,
    /// Whether `resume` would carry it on.
    pub resumable: bool,
    /// Its inputs, with defaults filled in.
    pub inputs: Json,
    /// What it returned.
    pub outputs: Option<Json>,
    /// Why it failed or is blocked.
    pub error: Option<Failure>,
    /// Whether its body left by `exit`.
    pub exited: bool,
    /// The reason that it gave.
    pub exit_reason: Option<String>,
    /// When it was launched, in milliseconds since 1970.
    pub created_at: u64,
    /// When its body ended, unless it has been resumed since.
    pub finished_at: Option<u64>,
    /// The time that it has been running, over all resumes and without pauses.
    pub elapsed_ms: u64,
    /// What its models have used.
    pub usage: Usage,
    /// How many of its nodes have each status.
    pub counts: Counts,
    /// The names of the first few nodes in flight.
    pub active_stages: Vec<String>,
    /// How many of its requests to models are held back.
    pub waiting: Waiting,
    /// The questions that wait for an answer.
    pub awaiting_input: Vec<OpenQuestion>,
    /// Its first hundred warnings, and the first three of each code after those. Then where the changes are
    /// of stages that ended without an answer in a temporary worktree.
    pub warnings: Vec<Warning>,
    /// The first hundred warnings that cast doubt on its result, each with its stage.
    pub result_warnings: Vec<ResultWarning>,
    /// What its agents did, and what they were refused.
    pub actions: Actions,
    /// The live process that owns it.
    pub owner: Option<String>,
    /// The queue whose workers run it.
    pub queue: Option<String>,
    /// The folder that it runs in. JSON has the project, which takes a search and so is found only then.
    #[serde(rename = "project", serialize_with = "serialize_project")]
    pub(crate) cwd: PathBuf,
    /// Where its files go.
    pub dir: PathBuf,
    /// The run that it is a fork of.
    pub forked_from: Option<String>,
    /// Set if this stands for a whole batch.
    pub batch: Option<BatchFigures>,
}

/// What a [`Run`] that stands for a batch has besides. Its `counts` are of rows, and its `usage` is all theirs.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BatchFigures {
    /// How many of its rows have each status.
    pub rows: BTreeMap<&'static str, u32>,
    /// How many of its completed rows have a warning on their result.
    pub rows_with_warnings: u32,
    /// The rows of its file, which are more than its own if it has a limit.
    pub file_rows: u32,
    /// The most rows in flight, unless only its workers' room limits that.
    pub jobs: Option<u32>,
    /// What the whole file would use, going by the rows that have finished, while some have not started.
    pub projected: Option<Usage>,
}

fn serialize_project<S: serde::Serializer>(cwd: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    project_root(cwd).serialize(serializer)
}

impl Run {
    /// The root of its project. For a queue's run that is its worker's, once one has taken it.
    pub fn project(&self) -> &Path {
        project_root(&self.cwd)
    }

    /// Whether it could still do more. Lists have such runs first.
    pub fn is_open(&self) -> bool {
        run_status::is_open(self.status, self.resumable)
    }

    /// The run that `tree` holds, as it stands now.
    pub(crate) fn of(tree: &Tree, live_owner: Option<&str>) -> Self {
        let (ending, dir) = (tree.ending.as_deref(), run_dir(&tree.launch));
        let status = run_status::shown(tree.status(), live_owner.is_some(), tree.parked);
        let unsaved_ms =
            if status == RunStatus::Running && !tree.parked { now().saturating_sub(tree.now) } else { 0 };
        let running = tree.nodes().filter(|(_, node)| node.status == NodeStatus::Running && node.is_shown());
        let running = running.take(tree.counts.of(NodeStatus::Running) as usize);
        let active = running.filter(|(_, node)| node.call.kind() != NodeKind::Workflow);
        Self {
            run_id: tree.launch.id.clone(),
            name: tree.launch.workflow.clone(),
            status,
            resumable: run_status::is_resumable(status, ending),
            inputs: tree.launch.inputs.clone(),
            outputs: ending.and_then(|ending| ending.outputs.clone()),
            error: ending.and_then(|ending| Some(Failure::of(ending.error.as_ref()?, Some(tree)))),
            exited: ending.is_some_and(|ending| ending.exited),
            exit_reason: ending.and_then(|ending| ending.exit_reason.clone()),
            created_at: tree.launch.at,
            finished_at: ending.filter(|ending| ending.is_terminal()).map(|_| tree.ended_at),
            elapsed_ms: tree.elapsed_ms + unsaved_ms,
            usage: tree.usage.into(),
            counts: tree.counts,
            active_stages: active.take(MOST_ACTIVE).map(|(_, node)| node.name.to_string()).collect(),
            waiting: live_owner.map(|_| tree.waiting).unwrap_or_default(),
            awaiting_input: tree.asking().filter_map(|id| OpenQuestion::of(tree, id)).collect(),
            warnings: [
                shown_warnings(tree),
                unfinished_work(tree, &dir),
                Vec::from_iter(ignored_work(tree, &dir)),
            ]
            .concat(),
            result_warnings: ResultWarning::first_of(tree, NodeId::ROOT),
            actions: Actions::of(tree, NodeId::ROOT),
            owner: live_owner.map(str::to_owned),
            queue: tree.launch.options.queue.clone(),
            cwd: tree.launch.cwd.clone(),
            dir,
            forked_from: tree.forked_from().cloned(),
            batch: None,
        }
    }

    /// How `run`, the root or a child, stands now.
    pub(crate) fn in_tree(row: &RunRow, tree: &Tree, run: NodeId) -> Self {
        let root = Self::of(tree, row.owner.live_name());
        let Some(boundary) = tree.get(run) else { return root };
        let CallSpec::Workflow(child) = &boundary.call else { return root };
        let inside = || tree.nodes().filter(|(_, node)| node.is_shown() && tree.is_within(node.run, run));
        let working = inside()
            .filter(|(_, node)| node.status == NodeStatus::Running && node.call.kind() != NodeKind::Workflow);
        let status = run_status::of_child(tree, run, root.status, root.owner.is_some());
        let (ending, error) = match &boundary.outcome {
            Some(Outcome::Ending(ending)) => (Some(ending), ending.error.as_ref()),
            // The boundary's own error only wraps the child's.
            Some(Outcome::Failed(failure)) => (None, failure.errors.first().or(Some(failure))),
            Some(_) => (None, None),
            // It stops with its root, and for the same reason.
            None => (None, tree.ending.as_ref().and_then(|ending| ending.error.as_ref())),
        };
        let mut usage = message::Usage::default();
        inside().filter_map(|(_, node)| node.stage.as_ref()).for_each(|stage| usage += stage.usage);
        let until = if root.status == RunStatus::Running { now() } else { tree.now };
        let asking = tree.asking().filter(|&id| tree.is_within(id, run));
        Self {
            run_id: tree.run_id(run),
            name: child.workflow.clone(),
            status,
            resumable: status == RunStatus::Paused,
            inputs: child.inputs.clone(),
            outputs: ending.and_then(|ending| ending.outputs.clone()),
            error: error.map(|error| Failure::of(error, Some(tree))),
            exited: ending.is_some_and(|ending| ending.exited),
            exit_reason: ending.and_then(|ending| ending.exit_reason.clone()),
            created_at: boundary.added_at,
            finished_at: boundary.ended_at.filter(|_| boundary.is_settled()),
            result_warnings: ResultWarning::first_of(tree, run),
            actions: Actions::of(tree, run),
            elapsed_ms: tree.elapsed_of_child(run, until),
            usage: usage.into(),
            counts: inside().map(|(_, node)| (node.status, 1)).collect(),
            active_stages: working.take(MOST_ACTIVE).map(|(_, node)| node.name.to_string()).collect(),
            awaiting_input: asking.filter_map(|id| OpenQuestion::of(tree, id)).collect(),
            owner: root.owner.clone().filter(|_| !boundary.is_settled()),
            forked_from: None,
            ..root
        }
    }

    /// The run of `row`. If its journal cannot be read, the reason is its error, so that a list still shows it.
    pub(crate) fn of_row(row: &RunRow, tree: Result<Tree>) -> Self {
        let owner = row.owner.live_name();
        tree.map(|tree| Self::of(&tree, owner)).unwrap_or_else(|reason| Self {
            run_id: row.id.clone(),
            name: row.workflow.clone(),
            status: row.shown_status(),
            resumable: false,
            error: Some(Failure::of(&reason, None)),
            created_at: row.created_at,
            elapsed_ms: 0,
            warnings: Vec::new(),
            queue: row.queue.clone(),
            dir: PathBuf::new(),
            ..Self::of(&Tree::new(Default::default()), owner)
        })
    }
}

/// Where the export of the conversation of `node`, a stage of `run`, goes.
pub fn transcript_of(run: &Run, node: &Node) -> Option<PathBuf> {
    let id = node.id.rsplit(':').next()?.parse().ok().filter(|_| node.kind == NodeKind::Stage)?;
    Some(transcript_path(&run.dir, id))
}

/// The first hundred, then a few of each code, so that many warnings of one code hide no other. The list only
/// grows at its end, so a watcher can tell which are new.
fn shown_warnings(tree: &Tree) -> Vec<Warning> {
    let mut counts = HashMap::<&str, usize>::new();
    let shown = tree.current_warnings().enumerate().filter(|&(place, warning)| {
        let count = counts.entry(&warning.code).or_default();
        *count += 1;
        place < MOST_WARNINGS || *count <= LATER_WARNINGS_OF_A_CODE
    });
    shown.map(|(_, warning)| warning.clone()).take(10 * MOST_WARNINGS).collect()
}
