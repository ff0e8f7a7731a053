//! The web viewer: a page that is compiled in, and the JSON that it reads.

mod actions;
mod assets;
mod guard;
mod lists;
mod markdown;
mod problem;
mod run;
mod stage;
mod values;

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use axum::{Router, middleware};
use callboard_client::{Client, RunListCache};
use callboard_engine::{Code, Error, Raise, Result, limits};
pub(crate) use guard::Guard;
use problem::{ApiResult, Problem};
use tokio::sync::Mutex;

/// What all requests share.
struct Site {
    client: Client,
    list: Mutex<RunListCache>,
    viewed: run::Viewed,
}

type Shared = State<Arc<Site>>;

/// A query string. Handlers pass its rejection on, so that the page gets it as a [`Problem`].
type Params<T> = Result<Query<T>, QueryRejection>;

/// The whole site, behind its guard.
pub(crate) fn routes(client: Client, guard: Guard) -> Router {
    let site = Site { list: Mutex::new(RunListCache::new(&client)), viewed: run::Viewed::default(), client };
    Router::new()
        // The page checks its token here. The guard refuses a wrong one before this handler runs.
        .route("/api/token", get(async || StatusCode::NO_CONTENT))
        .route("/api/runs", get(lists::runs))
        .route("/api/questions", get(lists::questions))
        .route("/api/runs/{run}", get(run::changes))
        .route("/api/runs/{run}/rows", get(lists::rows))
        .route("/api/runs/{run}/values", get(values::of_run))
        .route("/api/runs/{run}/actions", post(actions::perform))
        .route("/api/runs/{run}/stages/{stage}", get(stage::detail))
        .route("/api/runs/{run}/stages/{stage}/live", get(stage::live))
        .route("/api/{*rest}", any(async || Problem::no_such_page()))
        .fallback(get(assets::serve))
        // JSON's escapes can make a message longer than it is.
        .layer(DefaultBodyLimit::max(2 * limits::VALUE_BYTES))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(Arc::new(site))
}

/// Does `work` on a thread of its own, so that it holds up no other request, and goes on if its caller leaves.
async fn on_own_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let runtime = tokio::runtime::Handle::current();
    let done = tokio::task::spawn_blocking(move || runtime.block_on(work())).await;
    done.map_err(|panic| Error::new(Code::Panicked, panic))?
}
