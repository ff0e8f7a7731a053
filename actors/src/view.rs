//! Runs and nodes as callers see them. Their JSON is what `--json` prints.

use std::collections::HashMap;
use std::path::PathBuf;

use callboard_engine::event::{Outcome, Waiting, Warning};
use callboard_engine::graph::Graph;
use callboard_engine::mailbox::Queue;
use callboard_engine::message::{self, Part};
use callboard_engine::question::Form;
use callboard_engine::tree::Tree;
use callboard_engine::{Counts, Error, Json, NodeId, NodeKind, NodeStatus, RunStatus, text};
use callboard_store::RunRow;
use serde::Serialize;

use crate::runtime::{run_dir, transcript_path};

pub(crate) const MOST_PARENTS: usize = 100;
const MOST_WARNINGS: usize = 100;
const LATER_WARNINGS_OF_A_CODE: usize = 3;
pub(crate) const MOST_ACTIVE: usize = 20;
const SUMMARY_CHARACTERS: usize = 240;

/// A run: a root, unless a child was asked for by its id.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Json>,
    /// Why it failed or is blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// Whether its body left by `exit`.
    pub exited: bool,
    /// The reason that it gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_reason: Option<String>,
    /// When it was launched, in milliseconds since 1970.
    pub created_at: u64,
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
    /// Its first hundred warnings, and the first three of each code after those.
    pub warnings: Vec<Warning>,
    /// The live process that owns it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The queue whose workers run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// Where its files go.
    pub dir: PathBuf,
    /// The run that it is a fork of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// Set if this stands for a whole batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<crate::BatchFigures>,
}

/// An error of a run or a node.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failure {
    /// A stable name that scripts may match.
    pub code: String,
    /// What went wrong.
    pub message: String,
    /// What to do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// The stage or tool where it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage_id: Option<String>,
    /// That node's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage_name: Option<String>,
}

/// Tokens and money spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent, cached ones included.
    pub input_tokens: u64,
    /// Those of them that came from the provider's cache.
    pub cached_input_tokens: u64,
    /// Tokens received.
    pub output_tokens: u64,
    /// The cost, where the models have prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

/// A question that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OpenQuestion {
    /// Where to send the answer.
    pub stage_id: String,
    /// Tells this question from every other.
    pub prompt_id: String,
    /// `input`, `confirm`, `select`, `editor` or `custom`.
    pub prompt_kind: &'static str,
    /// What is asked.
    pub message: String,
    /// What a `select` offers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// What an `editor` starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial: Option<String>,
}

/// A stage, tool, question or child run.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Node {
    /// Its id in the flattened graph.
    pub id: String,
    /// The run, root or child, whose body made it.
    pub run_id: String,
    /// Its name.
    pub name: String,
    /// What it does.
    pub kind: NodeKind,
    /// Where it stands.
    pub status: NodeStatus,
    /// The ids of its first hundred parents.
    pub parents: Vec<String>,
    /// How many parents it has.
    pub parent_count: usize,
    /// How often it was started.
    pub attempts: u32,
    /// How many messages wait for it.
    pub held: usize,
    /// Whether its result was saved before the run was last resumed.
    pub cached: bool,
    /// When its body made the call, in milliseconds since 1970.
    pub created_at: u64,
    /// When it first started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<u64>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<u64>,
    /// The model that last replied to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What a stage has used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The start of its result, or why it was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// All that is known of one node.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeDetail {
    /// What a list shows of it.
    #[serde(flatten)]
    pub node: Node,
    /// A stage's whole answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// A tool's result, a person's or a structured answer, or a child's outputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// The question, if it is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<OpenQuestion>,
    /// The messages that wait for it.
    pub held_messages: Vec<HeldMessage>,
    /// The messages that it ended without.
    pub undelivered: Vec<HeldMessage>,
    /// Where the export of a stage's conversation goes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript_path: Option<PathBuf>,
}

/// A message that has not reached its stage's conversation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HeldMessage {
    /// `steer`, `followUp` or `resume`.
    pub delivery: &'static str,
    /// What it says.
    pub text: String,
}

impl Run {
    /// The run that `tree` holds, which `live_owner` is running at `now`.
    pub(crate) fn of(tree: &Tree, live_owner: Option<&str>, now: u64) -> Self {
        let ending = tree.ending.as_deref();
        let status = match tree.status() {
            RunStatus::Running if live_owner.is_none() && !tree.parked => RunStatus::Crashed,
            status => status,
        };
        let unsaved_ms =
            if status == RunStatus::Running && !tree.parked { now.saturating_sub(tree.now) } else { 0 };
        let with_status = |wanted| {
            let nodes = tree.nodes().filter(move |(_, node)| node.status == wanted && node.is_shown());
            nodes.take(tree.counts.of(wanted) as usize)
        };
        let active =
            with_status(NodeStatus::Running).filter(|(_, node)| node.call.kind() != NodeKind::Workflow);
        Self {
            run_id: tree.launch.id.clone(),
            name: tree.launch.workflow.clone(),
            status,
            resumable: ending
                .map_or(matches!(status, RunStatus::Paused | RunStatus::Crashed), |end| end.resumable),
            inputs: tree.launch.inputs.clone(),
            outputs: ending.and_then(|ending| ending.outputs.clone()),
            error: ending.and_then(|ending| Some(Failure::of(ending.error.as_ref()?, Some(tree)))),
            exited: ending.is_some_and(|ending| ending.exited),
            exit_reason: ending.and_then(|ending| ending.exit_reason.clone()),
            created_at: tree.launch.at,
            elapsed_ms: tree.elapsed_ms + unsaved_ms,
            usage: tree.usage.into(),
            counts: tree.counts,
            active_stages: active.take(MOST_ACTIVE).map(|(_, node)| node.name.to_string()).collect(),
            waiting: live_owner.map(|_| tree.waiting).unwrap_or_default(),
            awaiting_input: tree.asking().filter_map(|id| OpenQuestion::of(tree, id)).collect(),
            warnings: shown_warnings(&tree.warnings),
            owner: live_owner.map(str::to_owned),
            queue: tree.launch.options.queue.clone(),
            dir: run_dir(&tree.launch),
            forked_from: tree.forked_from.clone(),
            batch: None,
        }
    }

    /// Where the export of the conversation of `node`, one of its stages, goes.
    #[doc(hidden)]
    pub fn transcript_path(&self, node: &Node) -> Option<PathBuf> {
        let id = node.id.rsplit(':').next()?.parse().ok().filter(|_| node.kind == NodeKind::Stage)?;
        Some(transcript_path(&self.dir, id))
    }

    /// A run whose journal cannot be read, so that a list still shows it, with the reason.
    pub(crate) fn unreadable(row: &RunRow, reason: &Error) -> Self {
        Self {
            run_id: row.id.clone(),
            name: row.workflow.clone(),
            status: row.shown_status(),
            resumable: false,
            inputs: Json::empty_object(),
            outputs: None,
            error: Some(Failure::of(reason, None)),
            exited: false,
            exit_reason: None,
            created_at: row.created_at,
            elapsed_ms: 0,
            usage: Usage::default(),
            counts: Counts::default(),
            active_stages: Vec::new(),
            waiting: Waiting::default(),
            awaiting_input: Vec::new(),
            warnings: Vec::new(),
            queue: row.queue.clone(),
            owner: row.live_owner.clone(),
            dir: PathBuf::new(),
            forked_from: None,
            batch: None,
        }
    }
}

/// A flood of one code hides no other. Later warnings only add to the list, so watchers can count on it.
fn shown_warnings(all: &[Warning]) -> Vec<Warning> {
    let mut counts = HashMap::<&str, usize>::new();
    let shown = all.iter().enumerate().filter(|&(place, warning)| {
        let count = counts.entry(&warning.code).or_default();
        *count += 1;
        place < MOST_WARNINGS || *count <= LATER_WARNINGS_OF_A_CODE
    });
    shown.map(|(_, warning)| warning.clone()).take(10 * MOST_WARNINGS).collect()
}

impl Failure {
    pub(crate) fn of(error: &Error, tree: Option<&Tree>) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.errors.first());
        let origin = tree
            .zip(causes.filter_map(|error| error.node).last())
            .filter(|(tree, id)| tree.get(*id).is_some());
        Self {
            code: error.code.clone(),
            message: error.message.clone(),
            help: error.help.clone(),
            stage_id: origin.map(|(tree, id)| tree.graph_id(tree.conversation_of(id))),
            stage_name: origin.map(|(tree, id)| tree[id].name.to_string()),
        }
    }
}

impl From<message::Usage> for Usage {
    fn from(usage: message::Usage) -> Self {
        let message::Usage { input_tokens, cached_input_tokens, output_tokens, nano_usd, .. } = usage;
        Self {
            input_tokens,
            cached_input_tokens,
            output_tokens,
            cost_usd: nano_usd.map(|nano| nano as f64 / 1e9),
        }
    }
}

impl OpenQuestion {
    pub(crate) fn of(tree: &Tree, id: NodeId) -> Option<Self> {
        tree.question(id).map(|question| Self {
            stage_id: tree.graph_id(tree.conversation_of(id)),
            prompt_id: tree.prompt_id(id),
            prompt_kind: question.kind(),
            message: question.message.clone(),
            choices: if let Form::Select(choices) = &question.form { choices.clone() } else { Vec::new() },
            initial: if let Form::Editor(initial) = &question.form { Some(initial.clone()) } else { None },
        })
    }
}

impl Node {
    pub(crate) fn all(tree: &Tree, run: NodeId) -> Vec<Self> {
        let mut graph = Graph::new(tree, MOST_PARENTS);
        graph.nodes_of(run).into_iter().map(|id| Self::of(tree, &mut graph, id)).collect()
    }

    pub(crate) fn of(tree: &Tree, graph: &mut Graph, id: NodeId) -> Self {
        let (node, speaker, parents) = (&tree[id], &tree[tree.speaker(id)], graph.parents(id));
        let result = match &node.outcome {
            Some(Outcome::Value(value)) => Some(value.as_str()),
            Some(Outcome::Answer(answer)) => {
                Some(answer.structured.as_ref().map_or(&*answer.text, Json::as_str))
            }
            Some(Outcome::Ending(ending)) => ending.outputs.as_ref().map(Json::as_str),
            Some(Outcome::Skipped(reason)) => Some(reason.as_str()),
            _ => None,
        };
        Self {
            id: tree.graph_id(id),
            run_id: tree.run_id(node.run),
            name: node.name.to_string(),
            kind: node.call.kind(),
            status: node.status,
            parents: parents.listed.iter().map(|&parent| tree.graph_id(parent)).collect(),
            parent_count: parents.count,
            attempts: node.attempts,
            held: speaker
                .stage
                .as_ref()
                .filter(|_| !speaker.is_settled())
                .map_or(0, |stage| stage.mailbox.letters().len()),
            cached: node.is_settled() && node.settled_in < tree.claims,
            created_at: node.added_at,
            started_at: node.started_at,
            ended_at: node.ended_at.filter(|_| node.is_settled()),
            model: node.stage.as_ref().and_then(|stage| Some(stage.model.as_ref()?.to_string())),
            usage: node.stage.as_ref().map(|stage| stage.usage.into()),
            summary: result.map(|result| text::summarize(result, SUMMARY_CHARACTERS)),
            error: if let Some(Outcome::Failed(error)) = &node.outcome {
                Some(Failure::of(error, Some(tree)))
            } else {
                None
            },
        }
    }
}

impl NodeDetail {
    pub(crate) fn of(tree: &Tree, id: NodeId) -> Self {
        let (text, value) = match &tree[id].outcome {
            Some(Outcome::Value(value)) => (None, Some(value.clone())),
            Some(Outcome::Answer(answer)) => {
                (answer.structured.is_none().then(|| answer.text.clone()), answer.structured.clone())
            }
            Some(Outcome::Ending(ending)) => (None, ending.outputs.clone()),
            _ => (None, None),
        };
        let messages = |settled: bool| {
            let turns = tree
                .nodes()
                .filter(|(turn, node)| tree.conversation_of(*turn) == id && node.is_settled() == settled);
            let letters =
                turns.filter_map(|(_, node)| node.stage.as_ref()).flat_map(|stage| stage.mailbox.letters());
            let held = letters.map(|letter| HeldMessage {
                delivery: match letter.queue {
                    Queue::Steer => "steer",
                    Queue::FollowUp => "followUp",
                    Queue::Resume => "resume",
                },
                text: Part::text_of(&letter.content),
            });
            held.collect()
        };
        Self {
            node: Node::of(tree, &mut Graph::new(tree, MOST_PARENTS), id),
            text,
            value,
            question: OpenQuestion::of(tree, tree.speaker(id)),
            held_messages: messages(false),
            undelivered: messages(true),
            transcript_path: tree[id].is_stage().then(|| transcript_path(&run_dir(&tree.launch), id)),
        }
    }
}
