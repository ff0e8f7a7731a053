//! Saving what a replay has found out about its calls.

use std::path::Path;
use std::sync::Arc;

use super::{Notes, RunMachine};
use crate::conversation::Entry;
use crate::error::NextStep;
use crate::event::{CallSpec, Event, Outcome, PauseScope, Warning};
use crate::revision::REPLACED;
use crate::{Code, Digest, NodeId, NodeStatus};

impl RunMachine {
    /// Records those of the notes on a call that the journal does not have yet.
    pub(super) fn take_notes(
        &mut self,
        id: NodeId,
        Notes { signature, arguments, output, supersedes }: Notes,
    ) {
        let node = &self.tree[id];
        let is_known = match node.signature() {
            Some(own) => **own == signature,
            None => !node.is_stage() && node.key.identity == signature.call,
        };
        if !is_known && !node.is_settled() {
            self.record(Event::Signed { node: id, signature: Arc::new(signature) });
        }
        if let Some(text) = arguments {
            self.record(Event::Arguments { node: id, text });
        }
        if let Some(path) = output
            && self.tree[id].provenance.as_ref().is_none_or(|known| known.output != output)
        {
            self.record(Event::Output { node: id, path });
        }
        for (place, saved) in supersedes.into_iter().enumerate() {
            self.supersede(saved, (place == 0).then_some(id));
        }
    }

    /// Records the hash of a new message for a turn. If the turn is replayed and never got that message, it is
    /// too late to run it again, because the body already has its answer, so the stage gets a warning.
    pub(super) fn note_message(&mut self, id: NodeId, number: u32, hashes: &[Digest]) {
        let node = &self.tree[id];
        let Some(known) = node.provenance.as_ref().filter(|known| known.signature.is_some()) else { return };
        let is_replayed = node.is_settled() && node.settled_in < self.tree.claims;
        if !is_replayed && number as usize > known.told.len() {
            self.record(Event::Told { node: id, message: hashes[0] });
        } else if !hashes.iter().any(|hash| known.told.contains(hash)) {
            let remedy = (self.environment.wording)(&NextStep::RedoInFork);
            let message = format!("the stage never got a message that the workflow now sends it; {remedy}");
            self.flag(id, Warning::new(Code::CallKept, message));
        }
    }

    /// The workflow no longer makes the call `id`. It may make `by` in its place.
    pub(super) fn supersede(&mut self, id: NodeId, by: Option<NodeId>) {
        if self.tree[id].is_superseded() {
            return;
        }
        let was_paused = self.tree[id].status == NodeStatus::Paused;
        self.stop(id, Outcome::Skipped(REPLACED.into()));
        self.record(Event::Superseded { node: id, by });
        if let Some(by) = by.filter(|&by| was_paused && self.tree[by].is_stage()) {
            self.record(Event::Paused(PauseScope::Stages(vec![by])));
        }
        if by.is_some() && matches!(self.tree[id].call, CallSpec::Turn { .. }) {
            self.write_page(id, vec![Entry::Rewound(id)]);
        }
    }

    /// The workflow makes the replaced call `id` after all. If it was unfinished, it goes on where it was.
    pub(super) fn reinstate(&mut self, id: NodeId) {
        self.record(Event::Reinstated(id));
        let tree = &self.tree;
        if tree[id].outcome == Some(Outcome::Skipped(REPLACED.into())) {
            let (claim, run) = (tree[id].settled_in, tree[id].run);
            let subagents = tree.run(run).nodes.iter().copied().filter(|&other| {
                std::iter::successors(tree[other].parent(), |&above| tree[above].parent()).any(|it| it == id)
            });
            let mut stopped: Vec<_> = tree.with_calls_below(id).into_iter().chain(subagents).collect();
            stopped.retain(|&other| {
                other == id
                    || (tree[other].status == NodeStatus::Cancelled && tree[other].settled_in == claim)
            });
            self.record(Event::Reopened(stopped));
        }
    }

    /// The stage `reader`, or a body if that is the root, reads the file at `path`.
    pub(super) fn note_file_read(&mut self, reader: NodeId, path: &Path, digest: Digest, modified: u64) {
        let path = path.strip_prefix(&self.tree.launch.cwd).unwrap_or(path);
        let is_news = if reader == NodeId::ROOT {
            // A file that was written after the launch may be the run's own work.
            self.tree.files_read.get(path).map_or(modified <= self.tree.launch.at, |saved| *saved != digest)
        } else {
            !self.tree.reads_of(reader).contains(&(path.into(), digest))
        };
        if is_news {
            self.record(Event::FileRead { reader, path: path.into(), digest });
        }
    }
}
