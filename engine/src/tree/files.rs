//! The files that a run has read, and when its calls were at work and may have written others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Tree;
use crate::{Digest, NodeId, NodeKind, Result};

/// An owner saves the time at least this often, so after a crash its calls may have worked for this much longer.
pub const CLOCK_INTERVAL_MS: u64 = 30_000;

/// Where the runs of a project keep their own files.
const RUN_FOLDERS: &str = ".callboard/runs";

/// When a call was at work, in milliseconds since 1970.
#[derive(Clone, Debug)]
pub struct WorkPeriod {
    pub node: NodeId,
    pub name: Arc<str>,
    pub is_tool: bool,
    pub from: u64,
    pub to: u64,
    /// Whether a crash or a quit cut it off, so that `to` is only the latest that it can have stopped.
    pub is_cut_off: bool,
    /// The hash of the path of a stage's output.
    pub output: Option<Digest>,
}

impl Tree {
    /// The period of a tool, a stage or a child run that has started.
    pub fn work_period(&self, id: NodeId) -> Option<WorkPeriod> {
        let node = &self[id];
        let started_at = node.started_at.filter(|_| node.call.kind() != NodeKind::Prompt)?;
        let to = node.ended_at.unwrap_or(self.worked_until.min(self.now));
        Some(WorkPeriod {
            node: id,
            name: node.name.clone(),
            is_tool: node.call.kind() == NodeKind::Tool,
            from: started_at.max(self.reopened_at.filter(|&at| at <= to).unwrap_or(0)),
            to,
            is_cut_off: node.ended_at.is_none(),
            output: node.provenance.as_ref().and_then(|known| known.output),
        })
    }

    /// A file that has changed after this time is not the run's own work.
    pub fn idle_since(&self) -> u64 {
        self.worked_until.max(self.ended_at)
    }

    /// The files that the stage `id` `reads`, with their hashes when it was asked for.
    pub fn reads_of(&self, id: NodeId) -> &[(PathBuf, Digest)] {
        self[id].provenance.as_ref().map_or(&[], |known| &known.reads)
    }

    /// The files outside the run's folder that its results rest on, each with the stage that read it, or the root
    /// for a body.
    pub fn input_files(&self) -> impl Iterator<Item = (NodeId, &Path, Digest)> {
        let of_bodies = self.files_read.iter().map(|(path, digest)| (NodeId::ROOT, path.as_path(), *digest));
        let stages = self.nodes().map(|(id, _)| id);
        let stages = stages.filter(|&id| !self.reads_of(id).is_empty() && !self.is_in_superseded(id));
        let of_stages = stages
            .flat_map(|id| self.reads_of(id).iter().map(move |(path, digest)| (id, path.as_path(), *digest)));
        of_bodies.chain(of_stages).filter(|(_, path, _)| !path.starts_with(RUN_FOLDERS))
    }

    /// The same for all runs that have read the same versions of the same files.
    pub fn input_files_hash(&self) -> Option<Digest> {
        let files = self.input_files().map(|(_, path, digest)| format!("{digest}{}", path.display()));
        let files: std::collections::BTreeSet<_> = files.collect();
        (!files.is_empty()).then(|| Digest::of(files))
    }

    pub(super) fn note_file_read(&mut self, reader: NodeId, path: &Path, digest: Digest) -> Result<()> {
        if reader == NodeId::ROOT {
            self.files_read.insert(path.into(), digest);
        } else {
            let reads = &mut self.provenance_mut(reader)?.reads;
            reads.retain(|(known, _)| known != path);
            reads.push((path.into(), digest));
        }
        Ok(())
    }
}
