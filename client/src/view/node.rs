//! How a stage, tool, question or child run stands.

use std::path::PathBuf;

use callboard_engine::event::{Outcome, Warning};
use callboard_engine::graph::Graph;
use callboard_engine::message::Part;
use callboard_engine::tree::Tree;
use callboard_engine::{Json, NodeId, NodeKind, NodeStatus, text};
use callboard_workspace::run_files::{run_dir, transcript_path};
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{Failure, OpenQuestion, Usage};

const MOST_PARENTS: usize = 100;
const SUMMARY_CHARACTERS: usize = 240;

/// A stage, tool, question or child run.
#[skip_serializing_none]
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
    /// Whether the workflow no longer makes this call, so that its result counts for nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    /// When its body made the call, in milliseconds since 1970.
    pub created_at: u64,
    /// When it first started.
    pub started_at: Option<u64>,
    /// When it ended.
    pub ended_at: Option<u64>,
    /// The model that last replied to it.
    pub model: Option<String>,
    /// What a stage has used.
    pub usage: Option<Usage>,
    /// The start of its result, or why it was skipped.
    pub summary: Option<String>,
    /// Why it failed.
    pub error: Option<Failure>,
    /// What casts doubt on its result.
    pub warnings: Vec<Warning>,
}

/// All that is known of one node.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeDetail {
    /// What a list shows of it.
    #[serde(flatten)]
    pub node: Node,
    /// A stage's whole answer.
    pub text: Option<String>,
    /// A tool's result, a person's or a structured answer, or a child's outputs.
    pub value: Option<Json>,
    /// The question, if it is open.
    pub question: Option<OpenQuestion>,
    /// The messages that wait for it.
    pub held_messages: Vec<HeldMessage>,
    /// The messages that it ended without.
    pub undelivered: Vec<HeldMessage>,
    /// Where the export of a stage's conversation goes.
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
        let error = if let Some(Outcome::Failed(error)) = &node.outcome { Some(error) } else { None };
        let open_turn = speaker.stage.as_ref().filter(|_| !speaker.is_settled());
        let superseded = tree.is_in_superseded(id);
        let replacement =
            node.replaced_by().map(|by| format!(" by {}", tree.graph_id(by))).unwrap_or_default();
        let mark = if superseded { format!("(superseded{replacement}) ") } else { String::new() };
        Self {
            id: tree.graph_id(id),
            run_id: tree.run_id(node.run),
            name: node.name.to_string(),
            kind: node.call.kind(),
            status: node.status,
            parents: parents.listed.iter().map(|&parent| tree.graph_id(parent)).collect(),
            parent_count: parents.count,
            attempts: node.attempts,
            held: open_turn.map_or(0, |stage| stage.mailbox.messages().len()),
            cached: node.is_settled() && node.settled_in < tree.claims,
            superseded,
            created_at: node.added_at,
            started_at: node.started_at,
            ended_at: node.ended_at.filter(|_| node.is_settled()),
            model: node.stage.as_ref().and_then(|stage| Some(stage.model.as_ref()?.to_string())),
            usage: node.stage.as_ref().map(|stage| stage.usage.into()),
            warnings: node.warnings().to_vec(),
            summary: result.map(|result| mark + &text::summarize(result, SUMMARY_CHARACTERS)),
            error: error.map(|error| Failure::of(error, Some(tree))),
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
            let messages =
                turns.filter_map(|(_, node)| node.stage.as_ref()).flat_map(|stage| stage.mailbox.messages());
            let held = messages.map(|message| HeldMessage {
                delivery: message.queue.into(),
                text: Part::text_of(&message.content),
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
