//! A node's way from its body's call to its outcome.

use std::sync::Arc;

use super::{Attempt, ConcurrencyLimit, Effect, RunMachine, SubagentCall, WindDown};
use crate::conversation::{Entry, Page, Source};
use crate::ending::Ending;
use crate::event::{Answer, Call, Event, NewNode, Outcome};
use crate::mailbox::{Boundary, QueuedMessage};
use crate::question::Question;
use crate::retry::Retry;
use crate::{Code, Digest, Error, Json, NodeId, NodeKind, NodeStatus, Result, RunStatus, limits};

/// How a body wants a call run. The body says so again when it is replayed, so this is not saved.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallPolicy {
    /// A stage's lane.
    pub limit: Option<ConcurrencyLimit>,
    /// The stages of one run with the same number here are skipped once one of them fails.
    pub fail_fast: Option<u32>,
    /// A tool's retries.
    pub retry: Option<Retry>,
}

/// Where a stage stands after the entries that it reports.
#[derive(Debug)]
pub enum Report {
    /// It waits to go on.
    At(Boundary),
    /// It is done, unless its mailbox has more for it.
    Answered(Box<Answer>),
    /// Its model has put a question to a person. The saved answer comes back, if there is one. If
    /// not, the stage stops until there is, provided that it may ask.
    Asks {
        call_id: String,
        question: Box<Question>,
        may_ask: bool,
    },
    /// Its model has handed out work. The results come back if all are in. If not, the stage stops
    /// until they are.
    Delegates(Vec<SubagentCall>),
    Failed(Error),
    /// No stage can go on until this is put right.
    Blocked(Error),
}

impl RunMachine {
    /// Whether the body of `run` may still make calls.
    pub fn accepts_calls(&self, run: NodeId) -> bool {
        self.is_owned() && self.tree.get(run).is_none_or(|child| child.status == NodeStatus::Running)
    }

    /// Adds a node for a new call. It waits until it is [asked for](Self::ask).
    pub fn add(&mut self, node: NewNode) -> Result<NodeId> {
        if self.tree.nodes().len() >= limits::NODES {
            return Err(limits::too_many_nodes());
        }
        self.record(Event::Added(node));
        Ok(NodeId(self.tree.nodes().len() as u32))
    }

    /// Notes the prompt that a stage has now.
    pub fn prompt(&mut self, id: NodeId, results_seen: u32, prompt: Digest) {
        let node = &self.tree[id];
        if !node.is_settled() && node.is_stage() && node.call.prompt() != Some(prompt) {
            self.record(Event::Prompted { node: id, results_seen, prompt });
        }
    }

    /// The body waits for this node, new or left open by an earlier owner.
    pub fn ask(&mut self, id: NodeId, policy: CallPolicy) {
        let node = &self.tree[id];
        if node.is_settled() {
            return self.deliver(id);
        }
        self.asked.insert(id, policy);
        if let Some(group) = policy.fail_fast {
            self.groups.entry((node.run, group)).or_default().insert(id);
        }
        if matches!(node.call, Call::Tool { once: true, .. }) && node.cut_off && !self.retry_unknown {
            let message =
                format!("the tool {:?} was cut off, so it may or may not have taken effect", node.name);
            let help = format!(
                "check, then run it again with `callboard resume {} --retry-unknown`",
                self.tree.launch.id
            );
            return self.fail(id, Error::new(Code::OutcomeUnknown, message).with_help(help));
        }
        self.wake(id);
    }

    /// Puts a node that its body waits for in line to start.
    pub fn wake(&mut self, id: NodeId) {
        let node = &self.tree[id];
        if let Some(policy) = self.asked.get(&id).filter(|_| node.status == NodeStatus::Pending) {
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
            // A paused child does not even replay, as results that it has not seen would let its code go on.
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

    /// An attempt at a tool has ended.
    pub fn tool_ended(&mut self, attempt: Attempt, result: Result<Json>) {
        if !self.is_running(attempt) {
            return;
        }
        let (id, node) = (attempt.node, &self.tree[attempt.node]);
        let error = match result {
            Ok(value) => return self.settle(id, Outcome::Value(value)),
            Err(error) => error,
        };
        let once = matches!(node.call, Call::Tool { once: true, .. });
        // A result that cannot be saved would be so again, and its side effect has happened.
        let hopeless =
            error.is_any(&[Code::ToolAborted, Code::ValueTooLarge, Code::ValueTooDeep, Code::ValueNotJson])
                || (once && error.is(Code::ToolTimeout));
        let retry = self.asked.get(&id).and_then(|policy| policy.retry).filter(|_| !hopeless);
        match retry.and_then(|retry| retry.wait_after(node.failures + 1)) {
            Some(wait) => {
                self.record(Event::AttemptFailed { node: id, error });
                self.draft.effects.push(Effect::Sleep(id, wait));
            }
            None => self.fail(id, error),
        }
    }

    /// A stage has added `entries` to its conversation.
    pub fn stage_reported(&mut self, attempt: Attempt, mut entries: Vec<Entry>, report: Report) {
        let (id, node) = (attempt.node, &self.tree[attempt.node]);
        // A reply that just missed a pause is paid for, so it is kept, unless the stage has restarted.
        if !self.is_owned() || node.attempts != attempt.number || node.is_settled() {
            return;
        }
        // The stage will not go on, so its tools will not start.
        if !self.is_running(attempt) || self.winding_down.is_some() {
            while entries.pop_if(|entry| matches!(entry, Entry::ToolStarted { .. })).is_some() {}
        }
        let nothing_to_lose = entries.iter().all(|entry| {
            matches!(entry, Entry::User { source: Source::Prompt(..), .. } | Entry::Inherited(_))
        });
        self.draft.needs_flush |= !nothing_to_lose;
        self.write_page(id, entries);
        if !self.is_running(attempt) {
            return;
        }
        let (boundary, answer) = match report {
            Report::At(boundary) => (boundary, None),
            Report::Answered(answer) => {
                (Boundary::Answered { structured: answer.structured.is_some() }, Some(answer))
            }
            Report::Asks { call_id, question, may_ask } => {
                return self.stage_asks(attempt, call_id, question, may_ask);
            }
            Report::Delegates(subagent_calls) => return self.stage_delegates(attempt, subagent_calls),
            Report::Failed(error) => return self.fail(id, error),
            Report::Blocked(error) => {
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
                self.keep(Event::Delivered { node: id, boundary });
                self.write_page(id, mail.clone());
                self.draft.effects.push(Effect::Continue(attempt, mail));
            }
            // A warning comes before the request that it is about.
            _ if nothing_to_lose && !matches!(self.draft.events.last(), Some(Event::Warned(_))) => {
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
            self.draft.pages.entry(stage).or_insert(Page { at, entries: Vec::new() }).entries.push(entry);
        }
    }

    /// The workflow's code sends a stage its `number`th message, which a replay sends again.
    pub fn author_sent(&mut self, id: NodeId, number: u32, message: QueuedMessage) {
        if self.tree[id].stage.as_ref().is_some_and(|stage| stage.mailbox.count_from_author() < number) {
            self.record(Event::Queued { node: id, message: Box::new(message) });
        }
    }

    /// The workflow's code stops one of its calls.
    pub fn author_aborted(&mut self, id: NodeId) {
        self.stop(id, Outcome::Cancelled);
    }

    /// The body of `run` is over, and so are the calls that it left open.
    pub fn finish(&mut self, run: NodeId, ending: Ending) {
        if !self.accepts_calls(run) {
            return;
        }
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
        let open: Vec<_> =
            self.tree.run(run).nodes.iter().filter(|&&id| !self.tree[id].is_settled()).copied().collect();
        for id in open {
            // The body is gone, so nobody waits for these.
            self.leave_group(id);
            self.asked.remove(&id);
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

    pub(super) fn fail(&mut self, id: NodeId, mut error: Error) {
        let group = self.asked.get(&id).and_then(|policy| policy.fail_fast);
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
        if self.asked.remove(&id).is_some() {
            self.deliver(id);
        }
        self.after_stage_settled(id);
    }

    fn leave_group(&mut self, id: NodeId) {
        let Some(group) = self.asked.get(&id).and_then(|policy| policy.fail_fast) else { return };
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
