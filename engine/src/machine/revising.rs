//! Saving what a replay has found out about its calls.

use std::sync::Arc;

use super::RunMachine;
use crate::conversation::Entry;
use crate::ending::Ending;
use crate::event::{Call, Event, Outcome, Scope, Warning};
use crate::readings::Readings;
use crate::revision::OnChange;
use crate::signature::Signature;
use crate::{Code, Digest, Error, NodeId, NodeStatus};

/// Why an unfinished call that has been replaced is skipped.
pub(crate) const REPLACED: &str = "the workflow now makes another call in its place";

impl RunMachine {
    /// Notes that a person has resumed the run, which lets its changed calls run.
    pub(super) fn note_resume(&mut self, on_change: OnChange, retries: bool) {
        if self.tree.nodes().len() > 0 {
            self.record(Event::Resumed { on_change, retries });
        }
    }

    /// Has the bodies of these finished child runs replayed, as calls of theirs have changed.
    pub fn reenter(&mut self, children: Vec<NodeId>) {
        if !children.is_empty() {
            self.record(Event::Reopened(children));
        }
    }

    /// Blocks a run that has no owner, in place of claiming it.
    pub fn block(&mut self, error: Error) {
        self.record(Event::Ended(Arc::new(Ending::blocked(error))));
    }

    /// Notes what an unsettled call asks for.
    pub fn sign(&mut self, id: NodeId, signature: Signature) {
        let node = &self.tree[id];
        let is_known = match node.signature() {
            Some(own) => **own == signature,
            None => !node.is_stage() && node.key.identity == signature.call,
        };
        if !is_known && !node.is_settled() {
            self.record(Event::Signed { node: id, signature: Arc::new(signature) });
        }
    }

    /// Notes the arguments of a `once` tool, so that a change of them can be shown.
    pub fn describe(&mut self, node: NodeId, text: Arc<str>) {
        self.record(Event::Arguments { node, text });
    }

    /// Notes where a stage's answer is saved, so that a replay can tell which stages write one file.
    pub fn note_output(&mut self, node: NodeId, path: Digest) {
        if self.tree[node].provenance.as_ref().is_none_or(|known| known.output != Some(path)) {
            self.record(Event::Output { node, path });
        }
    }

    /// Notes the body's message with this `number` for a turn, by its `hashes` now and in the run's former folders.
    ///
    /// A replay has matched the turn before it comes to the message, so all that is left is to mark a change.
    pub fn note_message(&mut self, id: NodeId, number: u32, hashes: &[Digest]) {
        let node = &self.tree[id];
        let Some(known) = node.provenance.as_ref().filter(|known| known.signature.is_some()) else { return };
        let is_replayed = node.is_settled() && node.settled_in < self.tree.claims;
        if !is_replayed && number as usize > known.told.len() {
            self.record(Event::Told { node: id, message: hashes[0] });
        } else if !hashes.iter().any(|hash| known.told.contains(hash)) {
            let message =
                "the stage never got a message that the workflow now sends it; `fork --from` redoes it";
            self.flag(id, Warning::new(Code::CallKept, message));
        }
    }

    /// Gives the result of `node` to a call with another signature too.
    pub fn keep_for(&mut self, node: NodeId, signature: Signature) {
        self.record(Event::Kept { node, signature: Arc::new(signature) });
    }

    /// The workflow no longer makes the call `id`. It may make `by` in its place.
    pub fn supersede(&mut self, id: NodeId, by: Option<NodeId>) {
        if self.tree[id].is_superseded() {
            return;
        }
        let was_paused = self.tree[id].status == NodeStatus::Paused;
        self.stop(id, Outcome::Skipped(REPLACED.into()));
        self.record(Event::Superseded { node: id, by });
        if let Some(by) = by.filter(|&by| was_paused && self.tree[by].is_stage()) {
            self.record(Event::Paused(Scope::Stages(vec![by])));
        }
        if by.is_some() && matches!(self.tree[id].call, Call::Turn { .. }) {
            self.write_page(id, vec![Entry::Rewound(id)]);
        }
    }

    /// The workflow makes the replaced call `id` after all. If it was unfinished, it goes on where it was.
    pub fn reinstate(&mut self, id: NodeId) {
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

    /// The body of `run` has made every saved call again, so no edit or retry explains a later change.
    pub fn caught_up(&mut self, run: NodeId) {
        self.record(Event::CaughtUp(run));
    }

    /// A body has read the file at `path`. One that was written after the launch may be the run's own work.
    pub fn note_file_read(&mut self, path: &std::path::Path, digest: Digest, modified: u64) {
        let path = path.strip_prefix(&self.tree.launch.cwd).unwrap_or(path);
        if self.tree.files_read.get(path).map_or(modified <= self.tree.launch.at, |saved| *saved != digest) {
            self.record(Event::FileRead { path: path.into(), digest });
        }
    }

    /// The body of `run` has read the clock or random values since it was handed the result of `after`.
    pub fn observe(&mut self, run: NodeId, after: NodeId, readings: Readings) {
        self.record(Event::Observed { run, after, readings });
    }
}
