//! `fetch_content`.

use std::time::Duration;

use callboard_engine::describe;
use callboard_sdk::{ToolOutput, ToolSpec};
use callboard_workspace::ToolEffect;
use serde::Deserialize;
use serde_json::json;

use super::output::{MOST_BYTES, MOST_LINES, image, image_type};
use super::{Builtin, CallContext, Outcome, blocking, spec};
use crate::http;

const LARGEST_PAGE: usize = 5 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub(super) struct FetchTool {
    pub url: String,
    pub offset: Option<usize>,
}

impl Builtin for FetchTool {
    const CHANGES_THINGS: bool = false;

    fn spec() -> ToolSpec {
        let offset = json!({"type": "integer", "description": "Where to go on in a long page"});
        let properties = json!({"url": {"type": "string"}, "offset": offset});
        spec("fetch_content", "Fetch a web page as readable text.", &["url"], properties)
    }

    async fn run(self, context: CallContext) -> Outcome {
        let web = context.web.as_ref().ok_or("This stage may not fetch URLs.")?;
        let download = async {
            let response =
                web.get(&self.url, |host| context.record(ToolEffect::Fetched(host.into()))).await?;
            if !response.status().is_success() {
                return Err(format!("{} answered {}.", response.url(), response.status()));
            }
            let kind = http::media_type(&response);
            Ok((kind, http::read_capped(response, LARGEST_PAGE).await.map_err(|error| describe(&error))?))
        };
        let downloaded = tokio::time::timeout(TIME_LIMIT, download).await;
        let (kind, body) = downloaded.map_err(|_| "The page took more than a minute.")??;
        blocking(move |_| {
            if let Some(mime_type) = image_type(&body) {
                return image(mime_type, &body);
            }
            let mut text = context.secrets.mask(readable(&kind, &body)?);
            if body.len() == LARGEST_PAGE {
                text += "\n[The page goes on past the limit of 5 MiB.]";
            }
            Ok(ToolOutput::text(excerpt(&text, self.offset.unwrap_or(0))))
        })
        .await
    }
}

fn readable(kind: &str, body: &[u8]) -> Result<String, String> {
    if kind == "application/pdf" || body.iter().take(8192).any(|byte| *byte == 0) {
        return Err(format!("The content ({kind}) is not text."));
    }
    if !kind.contains("html") {
        return Ok(String::from_utf8_lossy(body).into_owned());
    }
    // Tables are mostly layout, and drawing them would spend tokens on rules and padding.
    let renderer = html2text::config::plain().raw_mode(true).no_link_wrapping().allow_width_overflow();
    renderer.string_from_read(body, 2000).map_err(|error| format!("The page could not be read: {error}"))
}

fn excerpt(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let rest = &text[start..];
    let by_lines = rest.match_indices('\n').nth(MOST_LINES - 10).map_or(rest.len(), |(at, _)| at);
    let end = rest.floor_char_boundary(by_lines.min(MOST_BYTES - 500));
    match &rest[..end] {
        "" => "(no text)".into(),
        all if end == rest.len() => all.into(),
        part => format!("{part}\n[More follows: call fetch_content with offset={}.]", start + end),
    }
}
