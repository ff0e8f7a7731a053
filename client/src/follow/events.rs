//! A run's saved events, and its stages' live activity, as streams.

use std::time::Duration;

use callboard_engine::{Error, NodeId, Result};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout_at};

use super::cursor::Cursor;
use super::subscriber::{PollInterval, Subscriber};
use crate::client::Client;
use crate::locate::conversation_of;
use crate::refusal::takes_a_root;
use crate::view::history::History;
use crate::{RunEvent, StageActivity};

/// How often a watcher renews its request. A run's owner sends activity only while it is asked for.
const ASK_EVERY: Duration = Duration::from_secs(1);

impl Client {
    /// All that has happened in a run. With `follow`, also what happens until [`Self::wait`] would return.
    pub async fn events(&self, run: &str, follow: bool) -> Result<BoxStream<'static, Result<RunEvent>>> {
        let (row, run) = self.locate(run).await?;
        let start = (Cursor::at(self.store().await?, row, 0), History::of(run));
        let batches = stream::try_unfold(start, move |(cursor, mut history)| async move {
            let mut changes = Subscriber::new(cursor, PollInterval::SOON);
            while !changes.topic.has_frames() {
                if !follow || !changes.topic.row.is_attended() || history.is_over() {
                    return Ok::<_, Error>(None);
                }
                changes.next().await?;
            }
            let mut events = Vec::new();
            for frame in changes.topic.frames().await? {
                events.extend(history.read(&frame)?.into_iter().map(Ok));
            }
            Ok(Some((stream::iter(events), (changes.topic, history))))
        });
        Ok(batches.try_flatten().boxed())
    }

    /// What one stage, or every stage, does from now until the run has ended for good.
    ///
    /// It works from any process. A stage's first watcher also gets the start of a reply that is on its way.
    /// Nothing comes through a pooler in transaction mode, and what is missed later is not repeated:
    /// [`Self::transcript`] has each whole reply.
    pub async fn activity(
        &self,
        run: &str,
        stage: Option<&str>,
    ) -> Result<BoxStream<'static, StageActivity>> {
        let (row, tree, run) = self.load_around(run).await?;
        if run != NodeId::ROOT && stage.is_none() {
            return Err(takes_a_root(&row, run));
        }
        let stage = stage.map(|stage| conversation_of(&tree, run, stage)).transpose()?;
        let only = stage.map(|stage| tree.graph_id(stage));
        let (mut feed, stage) = (self.store().await?.feed(row.key).await?, stage.unwrap_or(NodeId::ROOT));
        feed.request(stage).await?;
        let messages =
            stream::unfold((feed, Instant::now() + ASK_EVERY), move |(mut feed, mut due)| async move {
                loop {
                    if Instant::now() >= due {
                        feed.request(stage).await.unwrap_or(true).then_some(())?;
                        due = Instant::now() + ASK_EVERY;
                    }
                    match timeout_at(due, feed.next()).await {
                        Ok(Ok(message)) => return Some((message, (feed, due))),
                        Ok(Err(_)) | Err(_) => tokio::time::sleep_until(due).await,
                    }
                }
            });
        let unpack = move |message: String| {
            let all =
                message.lines().skip(1).filter_map(|line| serde_json::from_str::<StageActivity>(line).ok());
            stream::iter(
                all.filter(|seen| only.as_ref().is_none_or(|only| *only == seen.stage_id))
                    .collect::<Vec<_>>(),
            )
        };
        Ok(messages.flat_map(unpack).boxed())
    }
}
