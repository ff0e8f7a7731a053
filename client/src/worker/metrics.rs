//! A worker's figures in OpenMetrics, the text format that Prometheus reads.

use std::time::Duration;

use callboard_engine::RunStatus;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::{Shared, Worker};

/// How long a scrape waits for the queue's figures before it goes without them.
const READ_WITHIN: Duration = Duration::from_secs(3);

impl Worker {
    /// Its figures and its queue's, in OpenMetrics's text format. The queue's are left out while Postgres is away.
    pub async fn metrics(&self) -> String {
        let Shared { executor, terms, .. } = &*self.0;
        let meter = &executor.services.meter;
        let queue = [("queue".into(), terms.queue.clone().into())];
        let mut page = Registry::with_prefix_and_labels("callboard", queue.into_iter());
        let backlog = tokio::time::timeout(READ_WITHIN, executor.store.backlog(&terms.queue)).await;
        if let Ok(Ok(backlog)) = backlog {
            let of = |status: RunStatus| backlog.iter().find(|group| group.status == status.as_str());
            let (depth, age) = of(RunStatus::Pending).map_or((0, 0.0), |group| (group.runs, group.seconds));
            page.register("queue_depth", "Runs that wait for a worker", ConstGauge::new(depth));
            page.register(
                "queue_age_seconds",
                "The longest that one of them has waited",
                ConstGauge::new(age),
            );
            let runs = Family::<_, Gauge>::default();
            for &status in RunStatus::ALL {
                runs.get_or_create(&[("status", status.as_str())])
                    .set(of(status).map_or(0, |group| group.runs));
            }
            page.register("runs", "The queue's runs, by status", runs);
        }
        for (name, help, value) in [
            ("worker_ready", "Whether it reaches Postgres and takes runs", i64::from(self.is_ready())),
            ("worker_runs", "Runs that this worker has", executor.roots().len() as i64),
            ("worker_jobs", "The most runs that it takes", terms.jobs as i64),
        ] {
            page.register(name, help, ConstGauge::new(value));
        }
        page.register("steps", "Stages, tools, questions and child runs that ended", meter.steps.clone());
        page.register("takeovers", "Runs taken over after a crash", meter.takeovers.clone());
        let refusals = ConstCounter::new(callboard_agent::rate_refusals());
        page.register("rate_limited", "Model requests refused for a rate limit", refusals);
        let tokens = Family::<_, Counter>::default();
        tokens.get_or_create(&[("type", "input")]).inc_by(meter.input_tokens.get());
        tokens.get_or_create(&[("type", "output")]).inc_by(meter.output_tokens.get());
        page.register("tokens", "Tokens of saved replies", tokens);
        page.register(
            "commit_seconds",
            "The time that Postgres took over one commit",
            meter.commit_seconds.clone(),
        );
        let mut text = String::new();
        encode(&mut text, &page).expect("writing to a string cannot fail");
        text
    }
}
