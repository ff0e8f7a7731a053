//! What a process tells its operators: counts, and traces if they are asked for.

mod otlp;
mod spans;
mod tracer;

use callboard_engine::event::Event;
use callboard_engine::tree::Tree;
pub use otlp::Exporter;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
pub use spans::TraceSpan;
pub use tracer::Tracer;

/// The upper bounds, in seconds, by which commits are counted.
const COMMIT_BUCKETS: [f64; 9] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];

/// What this process has done since it started.
pub struct Meter {
    pub steps: Counter,
    pub input_tokens: Counter,
    pub output_tokens: Counter,
    pub takeovers: Counter,
    pub commit_seconds: Histogram,
}

impl Default for Meter {
    fn default() -> Self {
        let (steps, input_tokens, output_tokens, takeovers) = Default::default();
        Self { steps, input_tokens, output_tokens, takeovers, commit_seconds: Histogram::new(COMMIT_BUCKETS) }
    }
}

/// What one frame holds, which counts only once it is saved.
#[derive(Default)]
pub struct Observed {
    steps: u64,
    tokens: (u64, u64),
    spans: Vec<TraceSpan>,
}

impl Observed {
    pub fn of(events: &[Event], tree: &Tree, is_traced: bool) -> Self {
        let mut observed = Self::default();
        for event in events {
            match event {
                Event::Settled { .. } => observed.steps += 1,
                Event::Spent { usage, .. } => {
                    observed.tokens.0 += usage.input_tokens;
                    observed.tokens.1 += usage.output_tokens;
                }
                _ => {}
            }
        }
        if is_traced {
            observed.spans.extend(events.iter().filter_map(|event| TraceSpan::ended_by(event, tree)));
        }
        observed
    }

    pub fn publish(self, meter: &Meter, exporter: Option<&Exporter>) {
        meter.steps.inc_by(self.steps);
        meter.input_tokens.inc_by(self.tokens.0);
        meter.output_tokens.inc_by(self.tokens.1);
        if let Some(exporter) = exporter {
            exporter.add(self.spans);
        }
    }
}
