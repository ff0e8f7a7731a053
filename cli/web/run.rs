//! One run, as what has changed since the page last asked.
//!
//! The page polls. A browser allows six connections to a server, which a stream for each tab would use up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use callboard_client::{Node, RunCache};
use callboard_engine::tree::Span;
use callboard_engine::{Code, HasCode, Result};
use callboard_sdk::runtime::now;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::lists::Brief;
use super::{ApiResult, Params, Shared, Site, on_own_thread};
use crate::diagram::Diagram;

/// How long a run that nobody looks at stays in memory, as long as others are looked at.
const KEEP: Duration = Duration::from_secs(30);

/// The runs that pages are showing.
#[derive(Default)]
pub(super) struct Viewed {
    runs: parking_lot::Mutex<HashMap<String, Kept>>,
    /// One counter for all runs, so that a run which is dropped and read again is newer than any page's copy.
    version: AtomicU64,
}

/// A run, and its parts as JSON, each with the version in which it last changed.
pub(super) struct View {
    pub cache: RunCache,
    /// Zero while the parts are behind the cache.
    version: u64,
    nodes: Vec<VersionedPart>,
    diagram: Option<VersionedPart>,
}

/// A run, and when it was last asked for.
type Kept = (Instant, Arc<Mutex<View>>);

type VersionedPart = (u64, Arc<RawValue>);

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    node: Node,
    spans: Vec<Span>,
}

#[derive(Deserialize)]
pub(super) struct KnownVersion {
    #[serde(default)]
    since: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Changes {
    run: Brief,
    /// This machine's time, in milliseconds since 1970.
    now: u64,
    version: u64,
    node_count: usize,
    /// Each with its place.
    nodes: Vec<(usize, Arc<RawValue>)>,
    diagram: Option<Arc<RawValue>>,
}

impl Site {
    /// The run, brought up to date.
    pub async fn view(&self, run: &str) -> Result<OwnedMutexGuard<View>> {
        let known = {
            let mut runs = self.viewed.runs.lock();
            runs.retain(|_, (seen, _)| seen.elapsed() < KEEP);
            runs.get_mut(run).map(|(seen, view)| {
                *seen = Instant::now();
                view.clone()
            })
        };
        if let Some(view) = known {
            let mut view = view.lock_owned().await;
            // It may have been deleted, and its id used again.
            let forget = |_: &_| _ = self.viewed.runs.lock().remove(run);
            if view.cache.refresh().await.inspect_err(forget)? {
                view.version = 0;
            }
            return Ok(view);
        }
        let cache = RunCache::open(&self.client, run).await?;
        let view = Arc::new(Mutex::new(View { cache, version: 0, nodes: Vec::new(), diagram: None }));
        self.viewed.runs.lock().insert(run.to_owned(), (Instant::now(), view.clone()));
        Ok(view.lock_owned().await)
    }
}

impl View {
    fn redraw(&mut self, version: u64) -> Result<()> {
        let part = |old: Option<&VersionedPart>, new: Box<RawValue>| match old {
            Some(old) if old.1.get() == new.get() => old.clone(),
            _ => (version, new.into()),
        };
        let (mut timelines, mut nodes) = (self.cache.timelines(), self.cache.nodes());
        self.cache.show_open_turns(&mut nodes);
        let parts = nodes.into_iter().enumerate().map(|(place, mut node)| {
            let spans = timelines.remove(&node.id).unwrap_or_default();
            // The diagram has the edges.
            node.parents.clear();
            Ok(part(self.nodes.get(place), to_raw_value(&Row { node, spans })?))
        });
        self.nodes = parts.collect::<Result<_>>()?;
        self.diagram = Some(part(self.diagram.as_ref(), to_raw_value(&Diagram::of(&self.cache.outline()))?));
        self.version = version;
        Ok(())
    }

    fn changes_since(&self, since: u64) -> Changes {
        let if_new = |(version, json): &VersionedPart| (*version > since).then(|| json.clone());
        let nodes = self.nodes.iter().enumerate().filter_map(|(place, part)| Some((place, if_new(part)?)));
        Changes {
            version: self.version,
            node_count: self.nodes.len(),
            nodes: nodes.collect(),
            diagram: self.diagram.as_ref().and_then(if_new),
            ..Changes::only(self.cache.run().into())
        }
    }
}

impl Changes {
    fn only(run: Brief) -> Self {
        Self { run, now: now(), version: 0, node_count: 0, nodes: Vec::new(), diagram: None }
    }
}

pub(super) async fn changes(
    State(site): Shared,
    Path(run): Path<String>,
    query: Params<KnownVersion>,
) -> ApiResult<Changes> {
    let since = query?.since;
    let changes = on_own_thread(async move || {
        let mut view = match site.view(&run).await {
            Err(error) if error.is(Code::RunIsBatch) => {
                return Ok(Changes::only(site.client.status(&run).await?.into()));
            }
            view => view?,
        };
        if view.version == 0 {
            view.redraw(site.viewed.version.fetch_add(1, Relaxed) + 1)?;
        }
        // A version ahead of ours came from an earlier server, so that page is sent everything.
        Ok(view.changes_since(if since > view.version { 0 } else { since }))
    });
    Ok(Json(changes.await?))
}
