//! One node: its conversation, and the reply that it is getting now.

use std::convert::Infallible;

use axum::Json;
use axum::extract::{Path, State};
use axum::response::sse::{Event, KeepAlive, Sse};
use callboard_client::NodeDetail;
use callboard_engine::NodeKind;
use callboard_sdk::{Activity, Role, TranscriptEntry};
use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::values::{Passage, ValueField, fields};
use super::{ApiResult, Params, Problem, Shared, markdown, on_own_thread};

/// Each update repeats the reply so far, so only this much of its end is kept.
const DRAFT_BYTES: usize = 32 << 10;

#[derive(Deserialize)]
pub(super) struct KnownEntries {
    /// How many entries the page has.
    #[serde(default)]
    after: usize,
}

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    node: NodeDetail,
    result: Vec<ValueField>,
    entries: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    entry: TranscriptEntry,
    body: Option<Passage>,
    /// The arguments of each of its tool calls.
    arguments: Vec<Vec<ValueField>>,
}

impl From<TranscriptEntry> for Entry {
    fn from(mut entry: TranscriptEntry) -> Self {
        let show = if entry.role == Role::Assistant { Passage::markdown } else { Passage::plain };
        let body = Some(std::mem::take(&mut entry.text)).filter(|text| !text.is_empty());
        let arguments = entry.tool_calls.iter_mut().map(|call| {
            let written = std::mem::take(&mut call.arguments);
            let value =
                callboard_engine::Json::parse(&written).or_else(|_| callboard_engine::Json::of(&written));
            value.map(|value| fields(&value, Passage::plain)).unwrap_or_default()
        });
        let arguments = arguments.collect();
        Self { entry, body: body.as_deref().map(show), arguments }
    }
}

pub(super) async fn detail(
    State(site): Shared,
    Path((run, stage)): Path<(String, String)>,
    query: Params<KnownEntries>,
) -> ApiResult<Detail> {
    let after = query?.after;
    let detail = on_own_thread(async move || {
        let view = site.view(&run).await?;
        let mut node = view.cache.node(&stage)?;
        view.cache.show_open_turns([&mut node.node]);
        let is_stage = node.node.kind == NodeKind::Stage;
        let entries = if is_stage { view.cache.transcript(&node.node.id).await? } else { Vec::new() };
        drop(view);
        // The transcript's last reply has the same text.
        node.text = None;
        let result = node.value.take().map(|value| fields(&value, Passage::plain)).unwrap_or_default();
        Ok(Detail { node, result, entries: entries.into_iter().skip(after).map(Entry::from).collect() })
    });
    Ok(Json(detail.await?))
}

/// The part of a reply that has arrived.
#[derive(Default)]
struct Draft {
    text: String,
    /// False if the reply began before the page was looking.
    has_start: bool,
}

impl Draft {
    /// Takes in `activities`, and says whether there is more to the conversation now.
    fn update(&mut self, activities: Vec<Activity>) -> Event {
        let mut has_moved_on = false;
        for activity in activities {
            match activity {
                Activity::Text { text } => self.text += &text,
                _ => (*self, has_moved_on) = (Self { text: String::new(), has_start: true }, true),
            }
        }
        let excess = self.text.ceil_char_boundary(self.text.len().saturating_sub(DRAFT_BYTES));
        self.text.drain(..excess);
        self.has_start &= excess == 0;
        let html = markdown::render(&self.text);
        Event::default()
            .data(json!({"html": html, "hasStart": self.has_start, "hasMovedOn": has_moved_on}).to_string())
    }
}

pub(super) async fn live(
    State(site): Shared,
    Path((run, stage)): Path<(String, String)>,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, Problem> {
    let activity = on_own_thread(async move || site.client.activity(&run, Some(&stage)).await).await?;
    let mut draft = Draft::default();
    let updates = activity.map(|seen| seen.activity).ready_chunks(1000).map(move |all| Ok(draft.update(all)));
    Ok(Sse::new(updates).keep_alive(KeepAlive::default()))
}
