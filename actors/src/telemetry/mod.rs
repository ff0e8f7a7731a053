//! What a process tells its operators: counts, and traces if they are asked for.

mod otlp;
mod spans;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use callboard_engine::event::Event;
use callboard_engine::tree::Tree;
pub use otlp::Exporter;
pub use spans::{Span, Tracer};

/// The upper bounds, in seconds, by which commits are counted.
pub const COMMIT_BUCKETS: [f64; 9] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];

/// What this process has done since it started.
#[derive(Default)]
pub struct Meter {
    pub steps: AtomicU64,
    pub input_tokens: AtomicU64,
    pub output_tokens: AtomicU64,
    pub takeovers: AtomicU64,
    pub commits: [AtomicU64; COMMIT_BUCKETS.len() + 1],
    pub commit_micros: AtomicU64,
}

impl Meter {
    pub fn committed(&self, took: Duration) {
        self.commits[COMMIT_BUCKETS.partition_point(|&bound| bound < took.as_secs_f64())]
            .fetch_add(1, Relaxed);
        self.commit_micros.fetch_add(took.as_micros() as u64, Relaxed);
    }
}

/// What one frame holds, which counts only once it is saved.
#[derive(Default)]
pub struct Observed {
    steps: u64,
    tokens: (u64, u64),
    spans: Vec<Span>,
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
            observed.spans.extend(events.iter().filter_map(|event| Span::ended_by(event, tree)));
        }
        observed
    }

    pub fn publish(self, meter: &Meter, exporter: Option<&Exporter>) {
        meter.steps.fetch_add(self.steps, Relaxed);
        meter.input_tokens.fetch_add(self.tokens.0, Relaxed);
        meter.output_tokens.fetch_add(self.tokens.1, Relaxed);
        if let Some(exporter) = exporter {
            exporter.add(self.spans);
        }
    }
}
