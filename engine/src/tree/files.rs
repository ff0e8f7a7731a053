//! The files that a run has read, and when its calls were at work and may have written others.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{Tree, WorkPeriod};
use crate::actions::Action;
use crate::sandbox::SandboxMode;
use crate::{Digest, NodeId, NodeKind, NodeStatus, Result};

/// An owner saves the time at least this often, so after a crash its calls may have worked for this much longer.
pub const CLOCK_INTERVAL_MS: u64 = 30_000;

/// Where the runs of a project keep their own files.
const RUN_FOLDERS: &str = ".callboard/runs";

/// The hash of a file that a stage's tool looked for and did not find.
pub fn missing_file() -> Digest {
    static HASH: LazyLock<Digest> = LazyLock::new(|| Digest::of(["no such", "file"]));
    *HASH
}

impl Tree {
    /// The period of a tool, a stage or a child run that has started.
    pub fn work_period(&self, id: NodeId) -> Option<WorkPeriod> {
        let node = &self[id];
        let began = node.started_at.filter(|_| node.call.kind() != NodeKind::Prompt)?;
        // What a fork reuses has settled before its first claim.
        if node.is_settled() && node.settled_in == 0 {
            return self.reused_periods.get(&id).cloned();
        }
        let to = node.ended_at.unwrap_or(self.worked_until.min(self.now));
        let (known, is_tool) = (node.provenance.as_deref(), node.call.kind() == NodeKind::Tool);
        let may_change_any = node.setup().is_some_and(|setup| {
            // The workflow's own tools are listed among the excluded.
            setup.tools.as_ref().is_some_and(|tools| !tools.excluded.is_empty())
                || (setup.permissions.mode != SandboxMode::ReadOnly
                    && known.is_some_and(|it| it.has_run_command))
        });
        Some(WorkPeriod {
            node: id,
            rank: 0,
            name: node.name.clone(),
            is_tool,
            began,
            from: began.max(self.reopened_at.filter(|&at| at <= to).unwrap_or(0)),
            to,
            is_cut_off: node.ended_at.is_none(),
            output: known.and_then(|known| known.output),
            reads: self.reads_of(id).to_vec(),
            changed: known.iter().flat_map(|known| &known.changed).cloned().collect(),
            may_change_any: may_change_any || (is_tool && node.status == NodeStatus::Completed),
        })
    }

    /// Those of all its calls, and in a fork of the original's.
    pub fn work_periods(&self) -> impl Iterator<Item = WorkPeriod> {
        let undone = self.runs.values().flat_map(|run| &run.undone).cloned();
        self.nodes().filter_map(|(id, _)| self.work_period(id)).chain(undone)
    }

    /// The spans of time in which a change to a file is not the run's own work. The last has no end.
    pub fn stops(&self) -> impl Iterator<Item = (u64, u64)> {
        self.stops.iter().copied().chain([(self.idle_since(), u64::MAX)])
    }

    pub(super) fn idle_since(&self) -> u64 {
        self.worked_until.max(self.ended_at).max(self.launch.at)
    }

    pub(super) fn inherit(
        &mut self,
        run: NodeId,
        periods: &[WorkPeriod],
        stops: &[(u64, u64)],
    ) -> Result<()> {
        self.stops.extend(stops);
        for period in periods.iter().cloned() {
            if period.node == NodeId::ROOT {
                self.run_mut(run)?.undone.push(period);
            } else {
                self.reused_periods.insert(period.node, period);
            }
        }
        Ok(())
    }

    pub(super) fn note_changes(&mut self, stage: NodeId, actions: &[Action]) -> Result<()> {
        for action in actions {
            match action {
                Action::Changed(path) => _ = self.provenance_mut(stage)?.changed.insert(path.into()),
                Action::Ran(_) => self.provenance_mut(stage)?.has_run_command = true,
                Action::Fetched(_) | Action::Refused { .. } => {}
            }
        }
        Ok(())
    }

    /// The files that the stage `id` `reads`, with their hashes when it was asked for.
    pub(crate) fn reads_of(&self, id: NodeId) -> &[(PathBuf, Digest)] {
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
        of_bodies
            .chain(of_stages)
            .filter(|(_, path, hash)| !path.starts_with(RUN_FOLDERS) && *hash != missing_file())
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
