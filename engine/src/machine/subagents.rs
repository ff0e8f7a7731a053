//! Subagents: the stages to which a stage's model hands work.
//!
//! A stage that delegates gives up its actor and its slot, so its subagents can always start. Once they
//! have settled it starts again like any other, finds the same calls unanswered, and is handed the results.

use super::{Attempt, CallPolicy, Effect, RunMachine, SubagentCall};
use crate::conversation::{Entry, SUBAGENT};
use crate::event::{CallSpec, Event, NewNode, Outcome, Warning};
use crate::message::{Part, ToolResult};
use crate::{CallKey, Code, Digest, NodeId, Result};

impl RunMachine {
    /// The node for the [`SubagentCall`] of `parent` with this identity, once it has been added.
    pub fn subagent(&self, parent: NodeId, identity: Digest) -> Option<NodeId> {
        self.tree.subagents(parent).iter().rev().copied().find(|&id| self.tree[id].key.identity == identity)
    }

    pub(super) fn stage_delegates(&mut self, attempt: Attempt, calls: Vec<SubagentCall>) {
        let parent = attempt.node;
        let subagents = calls.iter().map(|call| self.find_or_add(parent, call.identity));
        let subagents = match subagents.collect::<Result<Vec<_>>>() {
            Ok(subagents) => subagents,
            Err(limit) => return self.fail(parent, limit),
        };
        let outcomes: Option<Vec<_>> = subagents.iter().map(|&id| self.tree[id].outcome.clone()).collect();
        if let Some(outcomes) = outcomes {
            subagents.iter().for_each(|&id| self.inherit_flags(parent, id));
            let entries: Vec<_> = calls.into_iter().zip(outcomes).map(result).collect();
            self.write_page(parent, entries.clone());
            return self.draft.effects.push(Effect::Continue(attempt, entries));
        }
        let policy = CallPolicy {
            limit: self.awaited.get(&parent).and_then(|policy| policy.limit),
            ..CallPolicy::default()
        };
        self.suspend(parent);
        for id in subagents {
            if !self.tree[id].is_settled() {
                self.wait_for(id, policy);
            }
        }
    }

    /// What casts doubt on the result of a stage or a further turn, in this attempt or an earlier one.
    pub(super) fn flags(&self, id: NodeId) -> &[Warning] {
        self.tree[self.tree.conversation_of(id)].warnings()
    }

    /// What casts doubt on a subagent's result casts doubt on its parent's.
    fn inherit_flags(&mut self, parent: NodeId, subagent: NodeId) {
        let flags = match self.tree[subagent].outcome.clone() {
            None | Some(Outcome::Answer(_)) => self.flags(subagent).to_vec(),
            Some(other) => {
                let message = format!("a subagent gave no answer ({})", other.into_error().code);
                vec![Warning::new(Code::SubagentFailed, message)]
            }
        };
        flags.into_iter().for_each(|flag| self.flag(parent, flag));
    }

    fn find_or_add(&mut self, parent: NodeId, identity: Digest) -> Result<NodeId> {
        if let Some(id) = self.subagent(parent, identity) {
            return Ok(id);
        }
        let (node, number) = (&self.tree[parent], self.tree.subagents(parent).len() + 1);
        let subagent = self.add(NewNode {
            run: node.run,
            key: CallKey { identity, ordinal: 1 },
            name: format!("{}/{SUBAGENT}-{number}", node.name).into(),
            call: CallSpec::Stage { prompt: None },
            results_seen: node.results_seen,
        })?;
        self.record(Event::Delegated { parent, subagent });
        Ok(subagent)
    }

    /// Cancels the subagents of `id`. If `id` was the last open subagent of its parent, the parent starts again.
    pub(super) fn after_stage_settled(&mut self, id: NodeId) {
        for subagent in self.tree.subagents(id).to_vec() {
            self.stop(subagent, Outcome::Cancelled);
        }
        if let Some(parent) = self.tree[id].parent()
            && !self.tree.subagents(parent).iter().rev().any(|other| self.awaited.contains_key(other))
        {
            self.wake(parent);
        }
    }
}

fn result((call, outcome): (SubagentCall, Outcome)) -> Entry {
    let (text, is_error) = match outcome {
        Outcome::Answer(answer) => (answer.text.clone(), false),
        other => (format!("The subagent gave no answer: {}", other.into_error()), true),
    };
    let (call_id, content) = (call.call_id, Part::only_text(text));
    Entry::ToolResult(ToolResult { call_id, name: SUBAGENT.into(), content, is_error, ends_turn: false })
}
