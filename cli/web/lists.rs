//! The lists: runs, open questions, and the rows of a batch.

use axum::Json;
use axum::extract::{Path, Query, State};
use callboard_client::{Rows, Run, front};
use serde::{Deserialize, Serialize};

use super::values::gist;
use super::{ApiResult, Params, Shared, on_own_thread};

const USUAL_RUNS: usize = 100;
const MOST_RUNS: usize = 10_000;
const ROWS_A_PAGE: u32 = 50;

/// A run with a line each in place of its inputs and outputs, which can be huge.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Brief {
    #[serde(flatten)]
    run: Run,
    input_gist: String,
    output_gist: String,
    /// Its number, if it is listed as a row of a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<u32>,
}

impl From<Run> for Brief {
    fn from(mut run: Run) -> Self {
        let input_gist = gist(&std::mem::replace(&mut run.inputs, callboard_engine::Json::empty_object()));
        let output_gist = run.outputs.take().as_ref().map(gist).unwrap_or_default();
        Self { run, input_gist, output_gist, row: None }
    }
}

#[derive(Deserialize)]
pub(super) struct ListQuery {
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct PageQuery {
    #[serde(default)]
    which: Rows,
    #[serde(default)]
    after: u32,
}

#[derive(Serialize)]
pub(super) struct RowPage {
    rows: Vec<Brief>,
    /// What the next page comes `after`, if there is one.
    next: Option<u32>,
}

pub(super) async fn runs(State(site): Shared, query: Params<ListQuery>) -> ApiResult<Vec<Brief>> {
    let limit = query?.limit.unwrap_or(USUAL_RUNS).min(MOST_RUNS);
    let runs = on_own_thread(async move || site.list.lock().await.runs(limit).await).await?;
    Ok(Json(runs.into_iter().map(Brief::from).collect()))
}

pub(super) async fn questions(State(site): Shared) -> ApiResult<Vec<Brief>> {
    let runs = on_own_thread(async move || site.list.lock().await.asking().await).await?;
    Ok(Json(runs.into_iter().map(Brief::from).collect()))
}

pub(super) async fn rows(
    State(site): Shared,
    Path(batch): Path<String>,
    query: Params<PageQuery>,
) -> ApiResult<RowPage> {
    let Query(PageQuery { which, after }) = query?;
    let read = async move || front::results_page(&site.client, &batch, which, after, ROWS_A_PAGE).await;
    let (rows, next) = on_own_thread(read).await?;
    let rows = rows.into_iter().map(|row| Brief { row: Some(row.row), ..row.run.into() }).collect();
    Ok(Json(RowPage { rows, next }))
}
