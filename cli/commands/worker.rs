//! `callboard worker`

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use callboard_client::{Serve, Worker};
use callboard_engine::Result;

use super::listen::{address, bind};
use crate::process::{Context, Interrupts, Status};
use crate::prompts::trust;

/// Run a queue's runs, beside any number of other workers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard worker --queue research --jobs 64
  callboard worker --queue research --drain 2m --listen 0.0.0.0:9464")]
pub(crate) struct Args {
    /// The queue to serve
    #[arg(long, value_name = "Q")]
    queue: String,
    /// The most runs at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..))]
    jobs: u32,
    /// How long calls in flight may take to finish after SIGTERM or Ctrl-C
    #[arg(long, value_name = "TIME", default_value = "25s", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// Serve /healthz, /readyz and /metrics here; a port alone is on loopback
    #[arg(long, value_name = "[HOST:]PORT", value_parser = address)]
    listen: Option<SocketAddr>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        trust::by_use()?;
        let (client, mut interrupts) = (cx.client()?, Interrupts::listen()?);
        let listener = match self.listen {
            Some(address) => Some(bind(address).await?),
            None => None,
        };
        let serve = Serve::queue(self.queue).jobs(self.jobs as usize).drain(self.drain);
        let worker = tokio::select! {
            worker = client.worker(serve) => worker?,
            () = interrupts.next() => return Ok(Status::Done),
        };
        if let Some(listener) = listener {
            tracing::info!(address = %listener.local_addr()?, "listening");
            tokio::spawn(axum::serve(listener, routes(worker.clone())).into_future());
        }
        let stop_on_interrupt = async {
            loop {
                interrupts.next().await;
                worker.stop();
            }
        };
        tokio::select! {
            () = worker.work() => Ok(Status::Done),
            never = stop_on_interrupt => never,
        }
    }
}

fn routes(worker: Worker) -> Router {
    let routes = Router::new().route("/healthz", get(async || "ok\n"));
    routes.route("/readyz", get(readiness)).route("/metrics", get(metrics)).with_state(worker)
}

async fn readiness(State(worker): State<Worker>) -> impl IntoResponse {
    if worker.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "draining, or out of touch with Postgres\n")
    }
}

async fn metrics(State(worker): State<Worker>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], worker.metrics().await)
}
