//! Writing and reading frames.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use callboard_engine::conversation::{EntryPage, without_rewound};
use callboard_engine::machine::Summary;
use callboard_engine::tree::Tree;
use callboard_engine::{Error, NodeId, Result, codec};
use sqlx::Postgres;
use sqlx::postgres::PgArguments;
use sqlx::query::QueryAs;

use crate::errors::unavailable;
use crate::parameters::{bigint, column, totals};
use crate::pool::Fetch;
use crate::{BatchKey, DedicatedConnection, Lease, RunKey, RunRow, Store};

const COMMIT_WITHIN: Duration = Duration::from_secs(30);

/// A new run.
#[derive(Debug)]
pub struct Admission {
    pub id: String,
    pub uid: String,
    pub workflow: String,
    /// Where it is launched, unless it is a row of a batch.
    pub cwd: Option<PathBuf>,
    pub queue: Option<String>,
    /// The executor that runs it from the start.
    pub owner: Option<String>,
    pub frame: Vec<u8>,
}

/// One frame of one stream.
#[derive(Clone, Debug)]
pub struct FrameRow {
    /// The stage whose conversation it extends, or the root for events.
    pub stream: NodeId,
    pub seq: i64,
    pub frame: Arc<Vec<u8>>,
}

/// Frames that take one run's journal from one head to another.
#[derive(Debug)]
pub struct Append {
    pub lease: Lease,
    pub old_head: i64,
    pub new_head: i64,
    pub rows: Vec<FrameRow>,
    pub summary: Summary,
    /// The summary that the run's row holds at `old_head`, if that is known.
    pub old_summary: Option<Summary>,
    pub needs_flush: bool,
}

/// What became of an [`Append`].
#[derive(Clone, Debug, PartialEq)]
pub enum Appended {
    /// It is in the journal, from this try or an earlier one whose reply was lost.
    Written,
    /// Someone else has claimed the run.
    Fenced,
    /// Postgres crashed, and lost the unflushed frames after this one.
    Behind { head: i64 },
    /// Postgres will never take these frames.
    Refused(Error),
}

impl Append {
    pub fn bytes(&self) -> usize {
        self.rows.iter().map(|row| row.frame.len()).sum()
    }

    fn min_format(&self) -> i16 {
        self.rows.iter().map(|row| codec::format_of(&row.frame)).max().unwrap_or_default().into()
    }
}

/// Four figures for each run, or none at all if no run has any.
fn action_counts(batch: &[&Append]) -> Option<Vec<Option<i64>>> {
    let figures = |append: &&Append| match append.summary.actions {
        Some(all) => [all.files, all.commands, all.fetches, all.refusals].map(|count| Some(bigint(count))),
        None => [None; 4],
    };
    batch
        .iter()
        .any(|append| append.summary.actions.is_some())
        .then(|| batch.iter().flat_map(figures).collect())
}

/// One hash for each run, or none at all if no run has any.
fn file_hashes(batch: &[&Append]) -> Option<Vec<Option<String>>> {
    let hashes = || column(batch, |append| append.summary.input_files.map(|hash| hash.to_string()));
    batch.iter().any(|append| append.summary.input_files.is_some()).then(hashes)
}

/// The statement that creates `runs`, and gives the uid and key of each whose id was free.
pub(crate) fn admission(
    runs: &[Admission],
    batch: Option<BatchKey>,
) -> QueryAs<'_, Postgres, (String, i64), PgArguments> {
    sqlx::query_as(include_str!("../sql/admit.sql"))
        .bind(column(runs, |run| run.id.as_str()))
        .bind(column(runs, |run| run.uid.as_str()))
        .bind(column(runs, |run| run.workflow.as_str()))
        .bind(column(runs, |run| run.queue.as_deref()))
        .bind(column(runs, |run| run.owner.as_deref()))
        .bind(column(runs, |run| run.frame.as_slice()))
        .bind(batch.map(|batch| batch.0))
        .bind(column(runs, |run| run.cwd.as_deref().map(crate::parameters::text)))
}

/// Folds what was read of `run`'s events, up to its head.
pub(crate) fn tree_of(run: &RunRow, frames: Vec<Vec<u8>>) -> Result<Tree> {
    run.check_format()?;
    let tree = Tree::load(whole(frames, run.head + 1)?)?;
    if tree.launch.id != run.id || tree.launch.uid.to_string() != run.uid {
        return Err(codec::damaged("it is another run's"));
    }
    Ok(tree)
}

pub(crate) fn conversation_in(frames: &[Vec<u8>]) -> Result<Vec<EntryPage>> {
    frames.iter().map(|frame| codec::decode(frame)).collect::<Result<_>>().map(without_rewound)
}

fn whole(frames: Vec<Vec<u8>>, expected: i64) -> Result<Vec<Vec<u8>>> {
    if frames.len() as i64 == expected { Ok(frames) } else { Err(codec::damaged("a frame is missing")) }
}

impl DedicatedConnection {
    /// Creates runs in one flushed statement. A run whose id is taken gets no lease.
    pub async fn admit(&mut self, runs: &[Admission]) -> Result<Vec<Option<Lease>>> {
        let created = self.fetch(COMMIT_WITHIN, admission(runs, None)).await?;
        let keys: HashMap<_, _> = created.into_iter().collect();
        Ok(column(runs, |run| keys.get(&run.uid).map(|&key| Lease { key: RunKey(key), epoch: 1 })))
    }

    /// Writes a batch, which must be sorted by run, in one statement. After an error it is safe to
    /// send the same batch again.
    pub async fn append(&mut self, batch: &[&Append]) -> Result<Vec<Appended>> {
        if let [append] = batch
            && self.append_one(append).await?
        {
            return Ok(vec![Appended::Written]);
        }
        let rows: Vec<(i32, &FrameRow)> = (1..)
            .zip(batch)
            .flat_map(|(place, append)| append.rows.iter().map(move |row| (place, row)))
            .collect();
        let query = sqlx::query_as(
            "SELECT callboard.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
        )
        .bind(batch.iter().any(|append| append.needs_flush))
        .bind(column(batch, |append| append.lease.key.0))
        .bind(column(batch, |append| append.lease.epoch))
        .bind(column(batch, |append| append.old_head))
        .bind(column(batch, |append| append.new_head))
        .bind(column(batch, |append| append.summary.status.as_str()))
        .bind(column(batch, |append| append.summary.open))
        .bind(column(batch, |append| append.summary.owned))
        .bind(column(batch, |append| append.summary.warned))
        .bind(column(batch, |append| append.min_format()))
        .bind(batch.iter().flat_map(|append| totals(&append.summary)).collect::<Vec<_>>())
        .bind(action_counts(batch))
        .bind(file_hashes(batch))
        .bind(column(&rows, |(place, _)| *place))
        .bind(column(&rows, |(_, row)| row.stream.0 as i32))
        .bind(column(&rows, |(_, row)| row.seq))
        .bind(column(&rows, |(_, row)| row.frame.as_slice()));
        let heads = self
            .fetch::<(Vec<Option<i64>>,)>(COMMIT_WITHIN, query)
            .await?
            .into_iter()
            .flat_map(|(heads,)| heads);
        let verdict = |(append, head): (&&Append, Option<i64>)| match head {
            None => Appended::Fenced,
            Some(head) if head == append.old_head => Appended::Refused(crate::errors::skipped()),
            Some(head) if head < append.new_head => Appended::Behind { head },
            _ => Appended::Written,
        };
        Ok(batch.iter().zip(heads).map(verdict).collect())
    }

    /// Whether `append` was a lone frame that changes only the counts of nodes, and is now written.
    async fn append_one(&mut self, append: &Append) -> Result<bool> {
        let Append { lease, summary, old_summary, .. } = append;
        let is_plain = old_summary.is_some_and(|old| summary.differs_only_in_counts(&old));
        // Behind a pooler the statement would be planned anew each time.
        let ([row], true) = (&append.rows[..], is_plain && !self.is_pooled()) else { return Ok(false) };
        let [nodes, completed, failed, ..] = totals(summary);
        let query = sqlx::query_as::<_, ()>(include_str!("../sql/append_one.sql"))
            .bind(append.needs_flush)
            .bind(lease.key.0)
            .bind(lease.epoch)
            .bind(append.old_head)
            .bind(nodes)
            .bind(completed)
            .bind(failed)
            .bind(row.frame.as_slice());
        Ok(!self.fetch(COMMIT_WITHIN, query).await?.is_empty())
    }
}

impl Store {
    /// Like [`DedicatedConnection::admit`], for a run whose statement must hold up no other.
    pub async fn admit(&self, run: &Admission) -> Result<Option<Lease>> {
        let created = admission(std::slice::from_ref(run), None).optional(&self.pool).await;
        Ok(created.map_err(unavailable)?.map(|(_, key)| Lease { key: RunKey(key), epoch: 1 }))
    }

    /// The run's tree as of `run`'s head.
    pub async fn load(&self, run: &RunRow) -> Result<Tree> {
        run.check_format()?;
        tree_of(run, self.frames(run, 0).await?)
    }

    /// Like [`Self::load`], for a caller that would claim the run. A damaged one that a batch or a queue
    /// would keep coming back to is marked as failed. Its journal stays, and it can be resumed once repaired.
    pub async fn load_or_fail(&self, run: &RunRow) -> Result<Tree> {
        let tree = self.load(run).await;
        if tree.as_ref().is_err_and(codec::is_damaged) && (run.batch.is_some() || run.queue.is_some()) {
            let query = sqlx::query(include_str!("../sql/fail_unreadable.sql"));
            let query = query.bind(run.key.0).bind(run.epoch).bind(run.head).bind(run.owner.void_lease());
            query.run(&self.pool).await.map_err(unavailable)?;
        }
        tree
    }

    /// The frames of events from number `first` to `run`'s head.
    pub async fn frames(&self, run: &RunRow, first: i64) -> Result<Vec<Vec<u8>>> {
        let frames = whole(self.stream(run.key, NodeId::ROOT, first, run.head).await?, run.head + 1 - first);
        if frames.is_err() {
            // A run that has just been deleted is not damaged.
            self.refresh(run).await?;
        }
        frames
    }

    /// A stage's whole conversation.
    pub async fn conversation(&self, run: RunKey, stage: NodeId) -> Result<Vec<EntryPage>> {
        conversation_in(&self.stream(run, stage, 0, i64::MAX).await?)
    }

    async fn stream(&self, run: RunKey, stream: NodeId, first: i64, last: i64) -> Result<Vec<Vec<u8>>> {
        let query = "SELECT frame FROM callboard.journal WHERE run = $1 AND stream = $2 AND seq BETWEEN $3 AND $4 ORDER BY seq";
        let query = sqlx::query_scalar(query).bind(run.0).bind(stream.0 as i32).bind(first).bind(last);
        query.all(&self.pool).await.map_err(unavailable)
    }
}
