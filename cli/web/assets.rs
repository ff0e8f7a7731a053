//! The page's files. They hold no data, so they need no token.

use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::Problem;

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const PAGE: &str = include_str!("assets/index.html");

const FILES: &[(&str, &str)] = files! {
    "icon.svg" "base.css" "lists.css" "run.css" "stage.css"
    "api.js" "dom.js" "draft.js" "format.js" "keys.js" "main.js" "parts.js" "route.js" "virtual.js"
    "batch.js" "inbox.js" "question.js" "runs.js"
    "cost.js" "fork.js" "graph.js" "header.js" "nodes.js" "run.js" "timeline.js" "values.js"
    "composer.js" "stage.js" "transcript.js"
};

/// A file, or else the page, which draws whatever its address names.
pub(super) async fn serve(uri: Uri) -> Result<impl IntoResponse, Problem> {
    let Some(wanted) = uri.path().strip_prefix("/assets/") else {
        return Ok(([(CONTENT_TYPE, "text/html; charset=utf-8")], PAGE));
    };
    let (name, content) = FILES.iter().find(|(name, _)| *name == wanted).ok_or_else(Problem::no_such_page)?;
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(CONTENT_TYPE, kind)], *content))
}
