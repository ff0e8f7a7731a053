//! `web_search`.

use callboard_sdk::{ToolOutput, ToolSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Builtin, CallContext, Outcome, spec};
use crate::config::SearchEngine;

#[derive(Deserialize)]
pub(super) struct WebSearch {
    query: String,
    count: Option<usize>,
}

impl Builtin for WebSearch {
    const CHANGES_THINGS: bool = false;

    fn spec() -> ToolSpec {
        let properties =
            json!({"query": {"type": "string"}, "count": {"type": "integer", "description": "At most 20"}});
        spec("web_search", "Search the web. Gives titles, URLs and excerpts.", &["query"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        let service =
            context.web.as_ref().and_then(|web| web.search.as_ref()).ok_or("No search service is set up.")?;
        let count = self.count.unwrap_or(8).clamp(1, 20);
        let found = service.search(&self.query, count).await?;
        let (results, excerpt) = match service.engine {
            SearchEngine::Brave => (&found["web"]["results"], "description"),
            SearchEngine::Searxng | SearchEngine::Tavily => (&found["results"], "content"),
        };
        let entry = |result: &Value| {
            ["title", "url", excerpt].map(|field| result[field].as_str().unwrap_or_default()).join("\n")
        };
        let entries: Vec<String> = results.as_array().into_iter().flatten().take(count).map(entry).collect();
        Ok(ToolOutput::text(if entries.is_empty() { "No results.".into() } else { entries.join("\n\n") }))
    }
}
