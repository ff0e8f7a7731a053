//! A node's way from its body's call to its outcome.

use std::sync::Arc;

use super::{Attempt, CallPolicy, Effect, Notes, RunMachine, StageReport, WindDown};
use crate::conversation::{Entry, EntryPage, MessageSource};
use crate::ending::Ending;
use crate::error::NextStep;
use crate::event::{CallSpec, Event, NewNode, Outcome};
use crate::mailbox::{Boundary, QueuedMessage};
use crate::{
    Code, Digest, Error, HasCode, Json, NodeId, NodeKind, NodeStatus, Raise, Result, RunStatus, limits,
};

impl RunMachine {
    /// Adds a node, which does not start until something [waits for it](Self::wait_for).
    pub(super) fn add(&mut self, node: NewNode) -> Result<NodeId> {
        let id = self.next_node();
        if id.0 as usize > limits::NODES {
            return Err(self.add_help(limits::too_many_nodes()));
        }
        self.record(Event::Added(node));
        Ok(id)
    }

    /// Adds the node for a body's call, or fails the run if it has no room for one.
    pub(super) fn add_call(&mut self, node: NewNode) -> Result<NodeId> {
        self.add(node).inspect_err(|error| self.finish(NodeId::ROOT, Ending::failed(error.clone())))
    }

    pub(super) fn await_call(&mut self, id: NodeId, policy: CallPolicy, notes: Option<Box<Notes>>) {
        notes.into_iter().for_each(|notes| self.take_notes(id, *notes));
        self.wait_for(id, policy);
        if self.environment.headless {
            self.refuse_if_asking(id);
        }
    }

    /// Notes the prompt that a stage has now.
    pub(super) fn prompt(&mut self, id: NodeId, results_seen: u32, prompt: Digest) {
        let node = &self.tree[id];
        if !node.is_settled() && node.is_stage() && node.call.prompt() != Some(prompt) {
            self.record(Event::Prompted { node: id, results_seen, prompt });
        }
    }

    /// Has the node started when it may, and its outcome delivered.
    pub(super) fn wait_for(&mut self, id: NodeId, policy: CallPolicy) {
        let node = &self.tree[id];
        if node.is_settled() {
            return self.deliver(id);
        }
        self.awaited.insert(id, policy);
        if let Some(group) = policy.fail_fast {
            self.groups.entry((node.run, group)).or_default().insert(id);
        }
        if matches!(node.call, CallSpec::Tool { once: true, .. }) && node.cut_off && !self.retry_unknown {
            let message =
                format!("the tool {:?} was cut off, so it may or may not have taken effect", node.name);
            let step = NextStep::RetryUnknown { run: self.tree.launch.id.clone() };
            return self.fail(id, Error::new(Code::OutcomeUnknown, message).with_next_step(step));
        }
        self.wake(id);
    }

    /// Has a pending node that is waited for queue for a slot.
    pub(super) fn wake(&mut self, id: NodeId) {
        let node = &self.tree[id];
        if let Some(policy) = self.awaited.get(&id).filter(|_| node.status == NodeStatus::Pending) {
            self.slots.enter(id, node.run, policy.limit);
        }
    }

    pub(super) fn start_waiting(&mut self) {
        while !self.tree.held
            && self.winding_down.is_none()
            && let Some(id) = self.slots.next(self.tree.launch.options.concurrency)
        {
            if self.tree[id].status != NodeStatus::Pending {
                continue;
            }
            // Nothing in a paused child run starts, not even its body: replaying that could let it make new calls.
            if self.tree.is_held(id) {
                self.slots.set_aside(id);
                continue;
            }
            self.record(Event::Started(id));
            let node = &self.tree[id];
            if node.call.kind() == NodeKind::Prompt {
                self.draft.effects.push(Effect::Notify);
            } else {
                self.draft.effects.push(Effect::Dispatch(Attempt { node: id, number: node.attempts }));
            }
        }
    }

    pub(super) fn tool_ended(&mut self, id: NodeId, result: Result<Json>) {
        let node = &self.tree[id];
        let error = match result {
            Ok(value) => return self.settle(id, Outcome::Value(value)),
            Err(error) => error,
        };
        let once = matches!(node.call, CallSpec::Tool { once: true, .. });
        // Do not retry a tool whose side effect has, or may have, happened. A result that could not be saved
        // would fail in the same way again.
        let is_final =
            error.is_any(&[Code::ToolAborted, Code::ValueTooLarge, Code::ValueTooDeep, Code::ValueNotJson])
                || (once && error.is(Code::ToolTimeout));
        let retry = self.awaited.get(&id).and_then(|policy| policy.retry).filter(|_| !is_final);
        match retry.and_then(|retry| retry.wait_after(node.failures + 1)) {
            Some(wait) => {
                self.record(Event::AttemptFailed { node: id, error });
                self.draft.effects.push(Effect::WaitToRetry(id, wait));
            }
            None => self.fail(id, error),
        }
    }

    pub(super) fn stage_reported(&mut self, attempt: Attempt, mut entries: Vec<Entry>, report: StageReport) {
        let (id, node) = (attempt.node, &self.tree[attempt.node]);
        // A reply that just missed a pause is paid for, so it is kept, unless the stage has restarted.
        if node.attempts != attempt.number || node.is_settled() {
            return;
        }
        // The stage will not go on, so its tools will not start.
        if !self.is_running(attempt) || self.winding_down.is_some() {
            while entries.pop_if(|entry| matches!(entry, Entry::ToolStarted { .. })).is_some() {}
        }
        // A crash that loses only the prompt and inherited turns costs nothing: the next attempt adds them again.
        let is_repeatable = entries.iter().all(|entry| {
            matches!(entry, Entry::User { source: MessageSource::Prompt(..), .. } | Entry::Inherited(_))
        });
        self.draft.needs_flush |= !is_repeatable;
        self.write_page(id, entries);
        if !self.is_running(attempt) {
            return;
        }
        let (boundary, answer) = match report {
            StageReport::At(boundary) => (boundary, None),
            StageReport::Answered(answer) => {
                (Boundary::Answered { structured: answer.structured.is_some() }, Some(answer))
            }
            StageReport::Asks { call_id, question, may_ask } => {
                return self.stage_asks(attempt, call_id, question, may_ask);
            }
            StageReport::Delegates(subagent_calls) => return self.stage_delegates(attempt, subagent_calls),
            StageReport::Failed(error) => return self.fail(id, error),
            StageReport::Blocked(error) => {
                self.wind_down(WindDown::Block(error));
                return self.suspend(id);
            }
        };
        let has_mail = self.tree[id].stage.as_ref().is_some_and(|stage| stage.mailbox.is_due(boundary));
        match answer {
            Some(mut answer) if !has_mail => {
                answer.warnings.extend(self.flags(id).iter().map(|flag| flag.message.clone()));
                self.settle(id, Outcome::Answer(Arc::from(answer)));
            }
            _ if self.winding_down.is_some() => self.suspend(id),
            _ if has_mail => {
                self.sync_clock();
                let mail = self.tree.deliver(id, boundary).unwrap_or_default();
                self.add_to_draft(Event::Delivered { node: id, boundary });
                self.write_page(id, mail.clone());
                self.draft.effects.push(Effect::Continue(attempt, mail));
            }
            // Go on without waiting for a commit, unless a warning about the coming request has to be saved first.
            _ if is_repeatable && !matches!(self.draft.events.last(), Some(Event::Warned(_))) => {
                self.immediate.push(Effect::Continue(attempt, Vec::new()));
            }
            _ => self.draft.effects.push(Effect::Continue(attempt, Vec::new())),
        }
    }

    pub(super) fn write_page(&mut self, id: NodeId, entries: Vec<Entry>) {
        let (stage, at) = (self.tree.conversation_of(id), self.now);
        for entry in entries {
            if let Some((model, usage)) = entry.spending() {
                self.record(Event::Spent { node: id, model: model.into(), usage });
            }
            self.draft.weight += entry.weight();
            self.draft
                .pages
                .entry(stage)
                .or_insert(EntryPage { at, entries: Vec::new() })
                .entries
                .push(entry);
        }
    }

    /// Queues the body's message with this number, unless it was queued before a replay.
    pub(super) fn queue_from_body(&mut self, id: NodeId, number: u32, message: QueuedMessage) {
        if self.tree[id].stage.as_ref().is_some_and(|stage| stage.mailbox.count_from_author() < number) {
            self.record(Event::Queued { node: id, message: Box::new(message) });
        }
    }

    /// The body of `run` is over, and so are the calls that it left open.
    pub(super) fn finish(&mut self, run: NodeId, ending: Ending) {
        let leftover = match (&ending.exit_reason, ending.status) {
            (Some(reason), _) => Outcome::Skipped(format!("workflow-exit: {reason}")),
            _ if ending.exited => Outcome::Skipped("workflow-exit".into()),
            (_, RunStatus::Failed) => Outcome::Cancelled,
            _ => Outcome::Skipped("the workflow ended without it".into()),
        };
        self.stop_calls_of(run, &leftover);
        if run == NodeId::ROOT {
            return self.end(ending);
        }
        match ending.error.clone().filter(|_| ending.status == RunStatus::Failed && !ending.exited) {
            None => self.settle(run, Outcome::Ending(Arc::new(ending))),
            Some(cause) => {
                let message = format!("child {:?} failed with status failed: {cause}", self.tree[run].name);
                let mut error = Error::new(Code::ChildFailed, message);
                (error.help, error.errors) = (cause.help.clone(), vec![cause]);
                self.fail(run, error);
            }
        }
    }

    pub(super) fn stop_calls_of(&mut self, run: NodeId, outcome: &Outcome) {
        let open: Vec<_> = self.tree.open_calls(run).collect();
        for id in open {
            // The body is gone, so nobody waits for these.
            self.leave_group(id);
            self.awaited.remove(&id);
            let is_tool = self.tree[id].call.kind() == NodeKind::Tool;
            self.stop(id, if is_tool { Outcome::Cancelled } else { outcome.clone() });
        }
    }

    pub(super) fn stop(&mut self, id: NodeId, outcome: Outcome) {
        if self.tree[id].is_settled() {
            return;
        }
        if self.tree[id].call.kind() == NodeKind::Workflow {
            self.stop_calls_of(id, &Outcome::Cancelled);
        }
        self.immediate.push(Effect::Abort(id));
        self.settle(id, outcome);
    }

    pub(super) fn suspend(&mut self, id: NodeId) {
        self.immediate.push(Effect::Abort(id));
        self.slots.leave(id);
        self.record(Event::Suspended(id));
    }

    pub(super) fn fail(&mut self, id: NodeId, error: Error) {
        let group = self.awaited.get(&id).and_then(|policy| policy.fail_fast);
        let mut error = self.add_help(error);
        error.node = Some(id);
        self.settle(id, Outcome::Failed(error));
        let siblings = group.and_then(|group| self.groups.remove(&(self.tree[id].run, group)));
        let mut siblings = Vec::from_iter(siblings.unwrap_or_default());
        siblings.sort();
        for sibling in siblings {
            self.stop(sibling, Outcome::Skipped("fail-fast".into()));
        }
    }

    pub(super) fn settle(&mut self, id: NodeId, outcome: Outcome) {
        self.record(Event::Settled { node: id, outcome });
        if self.tree[id].is_stage() {
            self.slots.leave(id);
            self.leave_group(id);
        }
        if self.awaited.remove(&id).is_some() {
            self.deliver(id);
        }
        self.after_stage_settled(id);
    }

    fn leave_group(&mut self, id: NodeId) {
        let Some(group) = self.awaited.get(&id).and_then(|policy| policy.fail_fast) else { return };
        let group = (self.tree[id].run, group);
        if self.groups.get_mut(&group).is_some_and(|members| members.remove(&id) && members.is_empty()) {
            self.groups.remove(&group);
        }
    }

    pub(super) fn deliver(&mut self, id: NodeId) {
        if self.tree.is_held(self.tree[id].run) {
            self.withheld.push(id);
        } else {
            self.draft.effects.push(Effect::Deliver(id));
        }
    }
}
