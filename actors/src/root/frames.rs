//! Numbers a run's frames, and keeps those that a crash of Postgres could still lose.

use std::sync::Arc;

use callboard_engine::machine::{Commit, Summary};
use callboard_engine::{NodeId, codec};
use callboard_store::{Append, FrameRow, Lease};

pub(super) struct Frames {
    lease: Lease,
    head: i64,
    /// Every row since the last commit that was flushed.
    unflushed: Vec<FrameRow>,
    needs_flush: bool,
    /// That of the last frame which this owner has numbered.
    summary: Option<Summary>,
}

impl Frames {
    pub fn new(lease: Lease, head: i64) -> Self {
        Self { lease, head, unflushed: Vec::new(), needs_flush: false, summary: None }
    }

    pub fn lease(&self) -> Lease {
        self.lease
    }

    /// The write of `commit` as the next frame.
    pub fn next(&mut self, commit: &Commit, summary: Summary) -> Append {
        self.head += 1;
        let row = |stream, frame| FrameRow { stream, seq: self.head, frame: Arc::new(frame) };
        self.unflushed.push(row(NodeId::ROOT, codec::encode(&commit.events)));
        self.unflushed.extend(commit.pages.iter().map(|(&stage, page)| row(stage, codec::encode(page))));
        self.needs_flush = commit.needs_flush;
        Append { old_summary: self.summary.replace(summary), ..self.after(self.head - 1, summary) }
    }

    /// The write of all that follows the frame `head`, unless that reaches back before a flush.
    pub fn again_after(&self, head: i64, summary: Summary) -> Option<Append> {
        self.unflushed.first().is_some_and(|first| first.seq <= head + 1).then(|| self.after(head, summary))
    }

    pub fn written(&mut self) {
        if self.needs_flush {
            self.unflushed.clear();
        }
    }

    fn after(&self, old_head: i64, summary: Summary) -> Append {
        let rows = self.unflushed[self.unflushed.partition_point(|row| row.seq <= old_head)..].to_vec();
        Append {
            lease: self.lease,
            old_head,
            new_head: self.head,
            rows,
            summary,
            old_summary: None,
            needs_flush: self.needs_flush,
        }
    }
}
