//! Reading many runs or conversations with one statement.

use std::collections::HashMap;

use callboard_engine::conversation::EntryPage;
use callboard_engine::tree::Tree;
use callboard_engine::{NodeId, Result};

use crate::errors::unavailable;
use crate::journal::{conversation_in, tree_of};
use crate::parameters::column;
use crate::pool::Fetch;
use crate::{RunRow, Store};

/// A journal with fewer frames than this, and none larger, is small: at most 1 MiB.
const FEW_FRAMES: i64 = 32;
const SMALL_FRAME: i32 = 32 << 10;

impl Store {
    /// The tree of each of `runs`, or why it cannot be read.
    pub async fn load_all(&self, runs: &[&RunRow]) -> Result<Vec<Result<Tree>>> {
        self.load_from_frames_up_to(i32::MAX, runs).await
    }

    /// Those of `runs` that are small and can be read, with their trees.
    pub async fn load_small<'a>(&self, runs: &[&'a RunRow]) -> Result<Vec<(&'a RunRow, Tree)>> {
        let short: Vec<_> = runs.iter().copied().filter(|run| run.head < FEW_FRAMES).collect();
        let trees = self.load_from_frames_up_to(SMALL_FRAME, &short).await?;
        Ok(short.into_iter().zip(trees).filter_map(|(run, tree)| Some((run, tree.ok()?))).collect())
    }

    async fn load_from_frames_up_to(&self, bytes: i32, runs: &[&RunRow]) -> Result<Vec<Result<Tree>>> {
        let query = "SELECT wanted.run, frame FROM unnest($1::bigint[], $2::bigint[]) AS wanted (run, head),
            LATERAL (SELECT seq, frame FROM callboard.journal
                     WHERE run = wanted.run AND stream = 0 AND seq <= head AND octet_length(frame) <= $3
                     ORDER BY seq) AS frames
            ORDER BY wanted.run, seq";
        let query =
            sqlx::query_as(query).bind(column(runs, |run| run.key.0)).bind(column(runs, |run| run.head));
        let mut frames = grouped::<i64>(query.bind(bytes).all(&self.pool).await.map_err(unavailable)?);
        Ok(column(runs, |run| tree_of(run, frames.remove(&run.key.0).unwrap_or_default())))
    }

    /// The conversation of each of `stages`, as of `run`'s head.
    pub async fn conversations(&self, run: &RunRow, stages: &[NodeId]) -> Result<Vec<Vec<EntryPage>>> {
        let query = "SELECT stream, frame FROM callboard.journal
            WHERE run = $1 AND stream = ANY($2) AND seq <= $3 ORDER BY stream, seq";
        let query = sqlx::query_as(query).bind(run.key.0).bind(column(stages, |stage| stage.0 as i32));
        let mut frames = grouped::<i32>(query.bind(run.head).all(&self.pool).await.map_err(unavailable)?);
        let pages = |stage: &NodeId| conversation_in(&frames.remove(&(stage.0 as i32)).unwrap_or_default());
        stages.iter().map(pages).collect()
    }
}

fn grouped<K: Eq + std::hash::Hash>(rows: Vec<(K, Vec<u8>)>) -> HashMap<K, Vec<Vec<u8>>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|(key, frame)| groups.entry(key).or_default().push(frame));
    groups
}
