//! A run's progress on stderr: two lines that are redrawn at a terminal, and a few plain ones elsewhere.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io::stderr;
use std::time::{Duration, Instant};

use callboard_client::{PollInterval, Run, RunHandle, StatusTopic, Subscriber};
use callboard_engine::NodeStatus;
use callboard_engine::event::Warning;
use indicatif::ProgressBar;
use itertools::Itertools;

use crate::output::{self, DIM, LIVE, Text, units};
use crate::report;

/// A run that ends sooner shows no progress.
const FIRST_DRAW: Duration = Duration::from_millis(100);
const FIRST_PLAIN_LINE: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// Further warnings of one code are only counted.
const WARNINGS_OF_A_KIND: usize = 3;
const BAR_WIDTH: usize = 16;

pub(crate) struct Progress {
    bar: Option<ProgressBar>,
    /// When the last plain line was printed, and how long to leave before the next.
    plain: (Instant, Duration),
    warnings_seen: HashSet<Warning>,
    warnings_by_code: HashMap<String, usize>,
}

impl Progress {
    pub fn new() -> Self {
        let plain = (Instant::now(), FIRST_PLAIN_LINE);
        Self { bar: None, plain, warnings_seen: HashSet::new(), warnings_by_code: HashMap::new() }
    }

    /// Keeps up with the run until this future is dropped.
    pub async fn follow(&mut self, handle: &RunHandle) -> Infallible {
        let pace = if handle.runs_here() { PollInterval::PROGRESS } else { PollInterval::REMOTE_PROGRESS };
        let mut statuses = Subscriber::new(StatusTopic::of(handle), pace);
        tokio::time::sleep(FIRST_DRAW).await;
        loop {
            if let Ok(Some(run)) = statuses.read().await {
                self.show(&run);
            }
            statuses.rest().await;
        }
    }

    /// Prints the warnings that are left, and takes the live lines away.
    pub fn finish(mut self, run: &Run) {
        self.clear();
        self.warn(run);
        let unshown = self.warnings_by_code.iter().filter(|(_, count)| **count > WARNINGS_OF_A_KIND);
        for (code, count) in unshown.sorted() {
            let (more, id) = (count - WARNINGS_OF_A_KIND, units::short_id(&run.run_id));
            let message = format!("at least {more} more like that; see `{} status {id}`", report::program());
            output::warn(code, message);
        }
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            LIVE.remove(&bar);
        }
    }

    fn show(&mut self, run: &Run) {
        self.warn(run);
        if output::is_animated(&stderr()) {
            self.redraw(run);
        } else if self.plain.0.elapsed() >= self.plain.1 {
            output::note(format!("{}: {}", run.status, report::figures(run)));
            self.plain = (Instant::now(), (self.plain.1 * 2).min(LONGEST_SILENCE));
        }
    }

    fn redraw(&mut self, run: &Run) {
        // A redrawn line would wipe out the answer that is being typed.
        if !run.awaiting_input.is_empty() {
            return self.clear();
        }
        let bar = self.bar.get_or_insert_with(output::live_lines);
        let settled = [NodeStatus::Completed, NodeStatus::Failed, NodeStatus::Skipped, NodeStatus::Cancelled];
        let settled: usize = settled.into_iter().map(|status| run.counts.of(status) as usize).sum();
        let filled = settled * BAR_WIDTH / run.counts.total().max(1) as usize;
        let style = report::states::run_style(run.status);
        let lines = Text::styled(style, format!("{} {}", output::spinner(), run.status))
            .and(format!(": {}\n  ", report::figures(run)))
            .with(style, "━".repeat(filled))
            .with(DIM, format!("{} {}", "─".repeat(BAR_WIDTH - filled), report::in_flight(run)));
        bar.set_message(lines.render(output::has_colour(&stderr())));
    }

    fn warn(&mut self, run: &Run) {
        for warning in run.warnings.iter().filter(|warning| self.warnings_seen.insert((*warning).clone())) {
            let count = self.warnings_by_code.entry(warning.code.clone()).or_default();
            *count += 1;
            if *count <= WARNINGS_OF_A_KIND {
                output::warn(&warning.code, &warning.message);
            }
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
