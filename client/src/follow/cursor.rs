//! A place in a run's journal.

use callboard_engine::tree::Tree;
use callboard_engine::{Result, RunStatus};
use callboard_store::{Lease, RunRow, Store};

use super::subscriber::Topic;

/// Follows a root run from a sequence number. Each read costs one row, and frames are read only on request.
pub(crate) struct Cursor {
    store: Store,
    /// The run's row at the last read.
    pub row: RunRow,
    /// The sequence number of the first frame that has not been given.
    next: i64,
    /// The run's epoch when frames were last applied to a tree, unless that failed halfway.
    applied_in: Option<i64>,
}

/// What differs between two reads of a run's row if the run has changed. An owner's death writes no frame.
pub(super) type Version = (i64, i64, RunStatus, bool);

pub(super) fn version(row: &RunRow) -> Version {
    (row.epoch, row.head, row.status, row.owner.is_live())
}

impl Cursor {
    /// Starts at the frame with the sequence number `next`. The first frame's is 0.
    pub fn at(store: &Store, row: RunRow, next: i64) -> Self {
        Self { store: store.clone(), applied_in: Some(row.epoch), row, next }
    }

    /// Starts after the last frame that `row` counts.
    pub fn at_head(store: &Store, row: RunRow) -> Self {
        let next = row.head + 1;
        Self::at(store, row, next)
    }

    /// Whether the last read found frames that have not been given.
    pub fn has_frames(&self) -> bool {
        self.row.head >= self.next
    }

    /// Gives those frames, and moves past them.
    pub async fn frames(&mut self) -> Result<Vec<Vec<u8>>> {
        if !self.has_frames() {
            return Ok(Vec::new());
        }
        let frames = self.store.frames(&self.row, self.next).await?;
        self.next = self.row.head + 1;
        Ok(frames)
    }

    /// Takes note of this process's own claim. That proves that no frame was lost, so the new epoch
    /// is no reason to read the whole journal again.
    pub fn follow_claim(&mut self, lease: Lease) {
        self.applied_in = Some(lease.epoch);
    }

    /// Brings `tree`, which holds the frames given so far, up to the last read, and says whether it was behind.
    /// It is safe to drop before it is done.
    pub async fn catch_up(&mut self, tree: &mut Tree) -> Result<bool> {
        // A crash of Postgres can lose frames that were not flushed, and a new owner then writes others.
        if self.applied_in != Some(self.row.epoch) || self.row.head + 1 < self.next {
            *tree = self.store.load(&self.row).await?;
        } else if self.has_frames() {
            let frames = self.frames().await?;
            self.applied_in = None;
            frames.iter().try_for_each(|frame| tree.apply_frame(frame).map(drop))?;
        } else {
            return Ok(false);
        }
        (self.applied_in, self.next) = (Some(self.row.epoch), self.row.head + 1);
        Ok(true)
    }
}

impl Topic for Cursor {
    type Change = ();

    async fn read(&mut self) -> Result<Option<()>> {
        let before = version(&self.row);
        self.row = self.store.refresh(&self.row).await?;
        Ok((version(&self.row) != before).then_some(()))
    }
}
