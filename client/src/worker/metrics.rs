//! A worker's figures in Prometheus's text format.

use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use callboard_actors::COMMIT_BUCKETS;
use callboard_engine::RunStatus;

use super::{Shared, Worker};

/// How long a scrape waits for the queue's figures before it goes without them.
const READ_WITHIN: Duration = Duration::from_secs(3);

struct Page<'a> {
    text: String,
    /// Its name needs no escaping.
    queue: &'a str,
}

impl Page<'_> {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.text, "# HELP callboard_{name} {help}\n# TYPE callboard_{name} {kind}");
    }

    fn sample(&mut self, name: &str, label: Option<(&str, &str)>, value: impl Display) {
        let label = label.map(|(key, value)| format!(",{key}=\"{value}\"")).unwrap_or_default();
        let _ = writeln!(self.text, "callboard_{name}{{queue=\"{}\"{label}}} {value}", self.queue);
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        self.sample(name, None, value);
    }
}

impl Worker {
    /// Its figures and its queue's, in Prometheus's text format. The queue's are left out while Postgres is away.
    pub async fn metrics(&self) -> String {
        let Shared { executor, terms, .. } = &*self.0;
        let (meter, read) = (&executor.services.meter, |count: &AtomicU64| count.load(Relaxed));
        let mut page = Page { text: String::new(), queue: &terms.queue };
        let backlog = tokio::time::timeout(READ_WITHIN, executor.store.backlog(&terms.queue)).await;
        if let Ok(Ok(backlog)) = backlog {
            let of = |status: RunStatus| backlog.iter().find(|group| group.status == status.as_str());
            let (depth, age) = of(RunStatus::Pending).map_or((0, 0.0), |group| (group.runs, group.seconds));
            page.single("queue_depth", "Runs that wait for a worker.", depth);
            page.single("queue_age_seconds", "The longest that one of them has waited.", age);
            page.family("runs", "gauge", "The queue's runs, by status.");
            for &status in RunStatus::ALL {
                page.sample(
                    "runs",
                    Some(("status", status.as_str())),
                    of(status).map_or(0, |group| group.runs),
                );
            }
        }
        page.single("worker_ready", "Whether it reaches Postgres and takes runs.", u8::from(self.is_ready()));
        page.single("worker_runs", "Runs that this worker has.", executor.roots().len());
        page.single("worker_jobs", "The most runs that it takes.", terms.jobs);
        page.single("steps_total", "Stages, tools, questions and child runs that ended.", read(&meter.steps));
        page.single("takeovers_total", "Runs taken over after a crash.", read(&meter.takeovers));
        let refusals = callboard_agent::rate_refusals();
        page.single("rate_limited_total", "Model requests refused for a rate limit.", refusals);
        page.family("tokens_total", "counter", "Tokens of saved replies.");
        page.sample("tokens_total", Some(("type", "input")), read(&meter.input_tokens));
        page.sample("tokens_total", Some(("type", "output")), read(&meter.output_tokens));
        page.family("commit_seconds", "histogram", "The time that Postgres took over one commit.");
        let bounds = COMMIT_BUCKETS.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let mut commits = 0;
        for (bound, count) in bounds.zip(&meter.commits) {
            commits += read(count);
            page.sample("commit_seconds_bucket", Some(("le", &bound)), commits);
        }
        page.sample("commit_seconds_sum", None, read(&meter.commit_micros) as f64 / 1e6);
        page.sample("commit_seconds_count", None, commits);
        page.text
    }
}
