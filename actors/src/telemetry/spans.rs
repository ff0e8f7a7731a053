//! Runs, stages, model calls and tools as spans, under OpenTelemetry's GenAI names.
//!
//! A run's trace id is its uid, and a node's span id follows from its number, so a run that moves
//! between processes stays one trace. No span holds a prompt, a reply, an argument or an error's text.

use callboard_engine::event::{Event, Outcome};
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, NodeId, NodeKind};
use callboard_sdk::runtime::now;
use serde_json::{Value, json};

const INTERNAL: u8 = 1;
pub(super) const CLIENT: u8 = 3;
const STATUS_ERROR: u8 = 2;

pub struct TraceSpan {
    pub(super) trace: Digest,
    pub(super) id: u64,
    pub(super) parent: Option<NodeId>,
    pub(super) name: String,
    pub(super) kind: u8,
    /// In milliseconds since 1970.
    pub(super) times: (u64, u64),
    pub(super) attributes: Vec<(&'static str, Value)>,
    pub(super) error: Option<String>,
}

fn span_id(node: NodeId) -> u64 {
    u64::from(node.0) + 1
}

/// An id that no node has.
pub(super) fn random_id() -> u64 {
    fastrand::u64(1 << 33..)
}

impl TraceSpan {
    pub(super) fn new(
        trace: Digest,
        id: u64,
        parent: Option<NodeId>,
        operation: &str,
        subject: &str,
    ) -> Self {
        let (name, attributes) = (format!("{operation} {subject}"), Vec::new());
        let span =
            Self { trace, id, parent, name, kind: INTERNAL, times: (now(), 0), attributes, error: None };
        let subject_key = match operation {
            "invoke_workflow" => "gen_ai.workflow.name",
            "invoke_agent" => "gen_ai.agent.name",
            "execute_tool" => "gen_ai.tool.name",
            "chat" => "gen_ai.request.model",
            _ => return span,
        };
        span.with("gen_ai.operation.name", operation).with(subject_key, subject)
    }

    pub(super) fn with(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        self.attributes.push((key, value.into()));
        self
    }

    /// The span of the run or node that `event` ends.
    pub fn ended_by(event: &Event, tree: &Tree) -> Option<Self> {
        let launch = &tree.launch;
        let span = match event {
            Event::Ended(ending) => {
                // A resume may end it again, and only the last end can be the parent of its nodes.
                let id = if ending.resumable { random_id() } else { span_id(NodeId::ROOT) };
                let span = Self::new(launch.uid, id, None, "invoke_workflow", &launch.workflow);
                let error = ending.error.as_ref().map(|error| error.code.clone());
                Self { times: (launch.at, tree.now), error, ..span }
                    .with("callboard.status", ending.status.as_str())
            }
            Event::Settled { node: id, outcome } => {
                let node = &tree[*id];
                let operation = match node.call.kind() {
                    NodeKind::Stage => "invoke_agent",
                    NodeKind::Tool => "execute_tool",
                    NodeKind::Workflow => "invoke_workflow",
                    _ => "ask",
                };
                let span = Self::new(launch.uid, span_id(*id), Some(node.run), operation, &node.name);
                let error =
                    if let Outcome::Failed(error) = outcome { Some(error.code.clone()) } else { None };
                Self { times: (node.started_at?, node.ended_at?), error, ..span }
                    .with("callboard.node.id", tree.graph_id(*id))
                    .with("callboard.attempts", node.attempts)
                    .with("callboard.status", outcome.status().as_str())
            }
            _ => return None,
        };
        Some(span.with("callboard.run.id", launch.id.as_str()))
    }

    /// The span in OTLP's JSON.
    pub(super) fn encode(self) -> Value {
        let nanos = |millis: u64| format!("{millis}000000");
        let error = self.error.as_deref().map(|code| ("error.type", code.into()));
        let attributes = self.attributes.into_iter().chain(error).map(|(key, value)| attribute(key, value));
        json!({
            "traceId": self.trace.to_string(),
            "spanId": format!("{:016x}", self.id),
            "parentSpanId": self.parent.map(|node| format!("{:016x}", span_id(node))).unwrap_or_default(),
            "name": self.name,
            "kind": self.kind,
            "startTimeUnixNano": nanos(self.times.0),
            "endTimeUnixNano": nanos(self.times.1.max(self.times.0)),
            "attributes": attributes.collect::<Vec<_>>(),
            "status": {"code": if self.error.is_some() { STATUS_ERROR } else { 0 }},
        })
    }
}

pub(super) fn attribute(key: &str, value: Value) -> Value {
    match value {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
        text => json!({"key": key, "value": {"stringValue": text}}),
    }
}
