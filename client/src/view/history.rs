//! A run's journal as people read it. Notices are the entries that call for attention.

use callboard_engine::command::{CommandRecord, Handling};
use callboard_engine::event::{Event, Outcome};
use callboard_engine::message::Part;
use callboard_engine::text::summarize;
use callboard_engine::tree::{Tree, TreeNode};
use callboard_engine::{NodeId, NodeStatus, Result, RunStatus, codec};
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::view::delivery_of;
use crate::{Failure, OpenQuestion};

const MESSAGE_CHARACTERS: usize = 240;

/// One thing that happened in a run.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunEvent {
    /// Tells it from every other event of any run, so that a notice which comes twice can be dropped.
    pub id: String,
    /// When, in milliseconds since 1970.
    pub at: u64,
    /// What happened. The end of the run has the run's status here.
    pub kind: String,
    /// Whether it is a notice: `completed`, `failed`, `blocked` or `awaiting_input`.
    pub notice: bool,
    /// The root run.
    pub run_id: String,
    /// Its workflow.
    pub name: String,
    /// The node that it is about, or where the run's error began.
    pub stage_id: Option<String>,
    /// That node's name.
    pub stage_name: Option<String>,
    /// The code of an error or a warning.
    pub code: Option<String>,
    /// The start of the error, question, answer or message.
    pub message: Option<String>,
    /// Whether `resume` would carry on a run that has ended.
    pub resumable: Option<bool>,
    /// The question that was asked.
    pub question: Option<OpenQuestion>,
    /// What became of a message that was sent.
    pub delivery: Option<&'static str>,
    /// Who gave the command.
    pub by: Option<String>,
    /// Through what, such as `cli` or `mcp`.
    pub via: Option<String>,
    /// What to do about a notice.
    pub help: Option<String>,
}

/// Reads a journal from its first frame on.
#[derive(Default)]
pub(crate) struct History {
    tree: Option<Tree>,
    /// The child run to which it keeps, if not the whole tree.
    child: Option<NodeId>,
    /// The number of the next frame.
    next: i64,
}

impl History {
    /// The history of `run`, the root or a child.
    pub fn of(run: NodeId) -> Self {
        Self { child: (run != NodeId::ROOT).then_some(run), ..Self::default() }
    }

    /// Whether it is that of a child run, and has come to its end.
    pub fn is_over(&self) -> bool {
        self.tree
            .as_ref()
            .zip(self.child)
            .and_then(|(tree, id)| tree.get(id))
            .is_some_and(TreeNode::is_settled)
    }

    /// What happened in the next frame.
    pub fn read(&mut self, frame: &[u8]) -> Result<Vec<RunEvent>> {
        let mut told = Vec::new();
        for event in codec::decode::<Vec<Event>>(frame)? {
            let tree = match (self.tree.take(), &event) {
                (None, Event::Launched(launch)) => Tree::new((**launch).clone()),
                (None, _) => return Err(codec::damaged("it does not begin with a launch")),
                (Some(mut tree), _) => tree.apply(&event).map(|()| tree)?,
            };
            let tree = self.tree.insert(tree);
            for event in tell(tree, &event) {
                let launch = &tree.launch;
                let id = format!("{}-{}-{}", &launch.uid.to_string()[..16], self.next, told.len());
                told.push(RunEvent {
                    id,
                    at: tree.now,
                    run_id: launch.id.clone(),
                    name: launch.workflow.clone(),
                    ..event
                });
            }
        }
        if let Some((tree, child)) = self.tree.as_ref().zip(self.child) {
            let node = |event: &RunEvent| tree.select_one(event.stage_id.as_ref()?).ok();
            told.retain(|event| node(event).is_some_and(|id| tree.is_within(id, child)));
        }
        self.next += 1;
        Ok(told)
    }
}

impl RunEvent {
    fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    fn about(self, tree: &Tree, id: NodeId) -> Self {
        let stage_id = Some(tree.graph_id(tree.conversation_of(id)));
        Self { stage_id, stage_name: Some(tree[id].name.to_string()), ..self }
    }

    fn saying(self, message: &str) -> Self {
        Self { message: Some(summarize(message, MESSAGE_CHARACTERS)), ..self }
    }

    fn because(self, code: &str, message: &str) -> Self {
        Self { code: Some(code.to_owned()), ..self.saying(message) }
    }
}

/// How `event` reads, once `tree` has it.
fn tell(tree: &Tree, event: &Event) -> Vec<RunEvent> {
    let run = &tree.launch.id;
    let of_node =
        |id: NodeId, what: &str| RunEvent::new(format!("{}_{what}", tree[id].call.kind())).about(tree, id);
    let told = match event {
        Event::Launched(_) => RunEvent::new("launched"),
        Event::Claimed { owner } => RunEvent::new("claimed").saying(owner),
        Event::Released { crashed: true } => RunEvent::new("crashed"),
        Event::Reopened(_) => RunEvent::new("reopened"),
        Event::Warned(warning) => RunEvent::new("warning").because(&warning.code, &warning.message),
        Event::Started(id) | Event::Asked { node: id, .. } => match OpenQuestion::of(tree, *id) {
            Some(question) => RunEvent {
                notice: true,
                help: Some(format!("answer with `callboard send {run} {} ANSWER`", question.stage_id)),
                question: Some(question.clone()),
                ..RunEvent::new(NodeStatus::AwaitingInput.as_str()).about(tree, *id).saying(&question.message)
            },
            None => of_node(*id, "started"),
        },
        Event::AttemptFailed { node, error } => {
            of_node(*node, "retrying").because(&error.code, &error.message)
        }
        Event::Settled { node, outcome } => {
            let ended = of_node(*node, outcome.status().as_str());
            match outcome {
                Outcome::Failed(error) => ended.because(&error.code, &error.message),
                Outcome::Skipped(reason) => ended.saying(reason),
                _ => ended,
            }
        }
        Event::Commanded(record) => return commanded(tree, record),
        Event::Ended(ending) => {
            let notice =
                matches!(ending.status, RunStatus::Completed | RunStatus::Failed | RunStatus::Blocked);
            let help = notice.then(|| format!("see `callboard status {run}`"));
            let ended = RunEvent {
                notice,
                help,
                resumable: Some(ending.resumable),
                ..RunEvent::new(ending.status.as_str())
            };
            match ending.error.as_ref().map(|error| Failure::of(error, Some(tree))) {
                Some(Failure { code, message, stage_id, stage_name, .. }) => {
                    RunEvent { stage_id, stage_name, ..ended.because(&code, &message) }
                }
                None => ended,
            }
        }
        _ => return Vec::new(),
    };
    vec![told]
}

/// One event for each stage that a command named, or else one for the run.
fn commanded(tree: &Tree, record: &CommandRecord) -> Vec<RunEvent> {
    let command = RunEvent {
        by: Some(record.by.clone()),
        via: Some(record.via.clone()),
        ..RunEvent::new(&record.action)
    };
    let receipts = match &record.verdict {
        Err(error) => {
            return vec![RunEvent { kind: "refused".into(), ..command.because(&error.code, &error.message) }];
        }
        Ok(receipts) if receipts.is_empty() => return vec![command],
        Ok(receipts) => receipts,
    };
    let known = receipts.iter().filter(|receipt| tree.get(receipt.node).is_some());
    let told = known.map(|receipt| {
        let (told, node) = (command.clone().about(tree, receipt.node), &tree[tree.speaker(receipt.node)]);
        let told =
            RunEvent { delivery: (record.action == "send").then(|| delivery_of(&receipt.handling)), ..told };
        let stage = node.stage.as_deref();
        match (&receipt.handling, &node.outcome) {
            (Handling::Answered, outcome) => {
                let answer = match outcome {
                    Some(Outcome::Value(answer)) => Some(answer),
                    _ => stage.and_then(|stage| stage.model_question.as_ref()?.answer.as_ref()),
                };
                RunEvent {
                    kind: "answered".into(),
                    ..told.saying(answer.map_or("", |answer| answer.as_str()))
                }
            }
            (Handling::Steered | Handling::FollowedUp | Handling::Held, _) => {
                let message = stage.and_then(|stage| stage.mailbox.messages().last());
                told.saying(&message.map(|message| Part::text_of(&message.content)).unwrap_or_default())
            }
            (Handling::Noop(reason), _) => told.saying(reason),
            _ => told,
        }
    });
    told.collect()
}
