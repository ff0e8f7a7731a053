//! Timing the model and tool calls of a stage as spans.

use callboard_agent::ModelError;
use callboard_engine::message::Usage;
use callboard_engine::{Error, NodeId};
use callboard_sdk::runtime::{RunInfo, now};

use super::otlp::Exporter;
use super::spans::{CLIENT, TraceSpan, random_id};

/// The span of a call that a stage is making. If it is dropped unfinished, the call was cut off.
pub struct CallSpan<'a>(Option<(&'a Exporter, Box<TraceSpan>)>);

/// Starts the spans of one run's calls, if traces are asked for.
#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    pub exporter: Option<&'a Exporter>,
    pub run: &'a RunInfo,
}

impl<'a> Tracer<'a> {
    /// A request of `stage` to `model`, which is `provider/id`.
    pub fn model_call(self, stage: NodeId, model: &str) -> CallSpan<'a> {
        self.begin(|| {
            let (provider, model) = model.split_once('/').unwrap_or((model, model));
            let span = TraceSpan::new(self.run.uid, random_id(), Some(stage), "chat", model);
            TraceSpan { kind: CLIENT, ..span }.with("gen_ai.provider.name", provider)
        })
    }

    /// A call that the model of `stage` has made.
    pub fn tool_call(self, stage: NodeId, tool: &str, id: &str) -> CallSpan<'a> {
        self.begin(|| {
            TraceSpan::new(self.run.uid, random_id(), Some(stage), "execute_tool", tool)
                .with("gen_ai.tool.call.id", id)
        })
    }

    fn begin(self, span: impl FnOnce() -> TraceSpan) -> CallSpan<'a> {
        CallSpan(self.exporter.map(|exporter| {
            let span = span().with("callboard.run.id", self.run.id.as_str());
            (exporter, Box::new(TraceSpan { error: Some("CUT_OFF".into()), ..span }))
        }))
    }
}

impl CallSpan<'_> {
    /// Ends a call to a model.
    pub fn replied(mut self, reply: Result<Usage, &ModelError>) {
        let Some((_, span)) = &mut self.0 else { return };
        if let Ok(usage) = reply {
            span.attributes.push(("gen_ai.usage.input_tokens", usage.input_tokens.into()));
            span.attributes.push(("gen_ai.usage.output_tokens", usage.output_tokens.into()));
        }
        span.error = reply.err().map(|error| Error::from(error.clone()).code.clone());
    }

    /// Ends it, with the code of its error if it failed.
    pub fn end(mut self, error: Option<&str>) {
        if let Some((_, span)) = &mut self.0 {
            span.error = error.map(str::to_owned);
        }
    }
}

impl Drop for CallSpan<'_> {
    fn drop(&mut self) {
        if let Some((exporter, mut span)) = self.0.take() {
            span.times.1 = now();
            exporter.add([*span]);
        }
    }
}
