//! How each event changes the tree. Live runs, recovery and `status` all come through here.
//!
//! ```text
//! Added ─▶ pending ─Started─▶ running (a prompt: awaiting_input) ─Settled─▶ an outcome
//!            ▲  ▲                │ AttemptFailed, Suspended, Released           │
//!            │  └────────────────┴───────────────────────────────── Reopened ◀──┘
//!            └─Unpaused─ paused ◀─Paused─ any unsettled stage
//! ```
//!
//! A running stage whose model has `Asked` is awaiting_input, and pending again once it is `Answered`.

use super::{RunState, StageState, Tree, TreeNode};
use crate::conversation::Entry;
use crate::event::{CallSpec, Event, NewNode, Outcome, PauseScope, Waiting};
use crate::mailbox::Boundary;
use crate::question::ModelQuestion;
use crate::{Code, HasCode, Json, NodeId, NodeKind, NodeStatus, Result, codec};

/// Fails with the reason unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(codec::damaged(format!($($reason)*)));
        }
    };
}

impl Tree {
    /// Applies one event, or refuses it if it cannot follow those before it.
    pub fn apply(&mut self, event: &Event) -> Result<()> {
        self.parked &= !matches!(
            event,
            Event::Claimed { .. } | Event::Settled { .. } | Event::Answered { .. } | Event::Unpaused(_)
        );
        match event {
            Event::Launched(_) => return Err(codec::damaged("it is launched twice")),
            Event::Clock(now) => {
                (self.elapsed_ms, self.now) = (self.elapsed_at(*now), *now);
            }
            Event::Claimed { owner } => {
                self.owner = Some(owner.clone());
                self.claims += 1;
                self.stops.push((self.idle_since(), self.now));
                self.note_claim();
            }
            Event::Released { crashed } => self.release(*crashed),
            Event::Parked => self.parked = true,
            Event::Moved(cwd) => {
                if !self.run(NodeId::ROOT).nodes.is_empty() && !self.former_cwds.contains(&self.launch.cwd) {
                    self.former_cwds.push(self.launch.cwd.clone());
                }
                self.launch.move_to(cwd);
            }
            Event::InputsMasked(inputs) => self.launch.inputs = inputs.clone(),
            Event::Configured(options) => {
                // Those warnings were about limits that no longer hold.
                if options.budget != self.launch.options.budget {
                    self.warnings.retain(|warning| !warning.is(Code::BudgetLow));
                }
                if options.sandbox() != self.launch.options.sandbox() {
                    let stages = self.nodes.iter_mut().filter_map(|node| node.stage.as_mut());
                    stages.for_each(|stage| stage.is_bound = false);
                }
                self.launch.options = (**options).clone();
            }
            Event::Added(node) => self.add(node)?,
            Event::Prompted { node: id, results_seen, prompt } => {
                let node = self.unsettled(*id)?;
                let (run, first) = (node.run, matches!(node.call, CallSpec::Stage { prompt: None }));
                require!(node.is_stage(), "{id} is prompted, but is no stage");
                self.check_results_seen(*id, run, *results_seen)?;
                let node = self.node_mut(*id);
                node.call = match node.call {
                    CallSpec::Turn { stage, .. } => CallSpec::Turn { stage, prompt: *prompt },
                    _ => CallSpec::Stage { prompt: Some(*prompt) },
                };
                // Moving a node that has settled before could close a cycle.
                if first && node.ended_at.is_none() {
                    node.results_seen = *results_seen;
                }
            }
            Event::Started(id) => self.start(*id)?,
            Event::AttemptFailed { node: id, .. } => {
                self.stop(*id)?;
                let node = self.node_mut(*id);
                (node.failures, node.cut_off) = (node.failures + 1, false);
            }
            Event::Suspended(id) => self.stop(*id)?,
            Event::Reused { node, usage } => {
                self.stage_mut(*node)?.call_usage += *usage;
                self.reused_usage += *usage;
            }
            Event::Spent { node, model, usage } => {
                self.stage_mut(*node)?.call_usage += *usage;
                let stage = self.stage_mut(self.conversation_of(*node))?;
                stage.usage += *usage;
                stage.model = Some(model.clone());
                self.usage += *usage;
                for run in self.runs_around(*node).collect::<Vec<_>>() {
                    self.runs.entry(run).or_default().usage += *usage;
                }
                self.crashes_without_progress = 0;
            }
            Event::Settled { node, outcome } => self.settle(*node, outcome)?,
            Event::Reopened(nodes) => self.reopen(nodes)?,
            Event::Warned(warning) => self.warnings.push(warning.clone()),
            Event::Paused(scope) => self.pause(scope)?,
            Event::Unpaused(scope) => self.unpause(scope)?,
            Event::Queued { node, message } => self.stage_mut(*node)?.mailbox.push((**message).clone()),
            Event::Delivered { node, boundary } => drop(self.deliver(*node, *boundary)?),
            Event::Commanded(record) => drop(self.verdicts.insert(record.id, record.verdict.clone())),
            Event::Ended(ending) => {
                require!(self.is_open(), "it ends twice");
                (self.ending, self.ended_at) = (Some(ending.clone()), self.now);
            }
            Event::Asked { node, question } => {
                self.stop(*node)?;
                let asked = ModelQuestion { question: (**question).clone(), answer: None };
                self.stage_mut(*node)?.model_question = Some(Box::new(asked));
                self.set_status(*node, NodeStatus::AwaitingInput);
            }
            Event::Answered { node, answer } => self.answer(*node, answer)?,
            Event::Waiting(waiting) => self.waiting = *waiting,
            Event::Delegated { parent, subagent } => {
                let same_run = self.unsettled(*parent)?.run == self.unsettled(*subagent)?.run;
                require!(same_run && parent < subagent, "{subagent} cannot be a subagent of {parent}");
                self.stage_mut(*parent)?.subagents.push(*subagent);
                self.stage_mut(*subagent)?.parent = Some(*parent);
            }
            Event::Forked(origin) => self.origins.push(origin.clone()),
            Event::Vacated(count) => {
                let total = self.nodes.len() + *count as usize;
                require!(total <= crate::limits::NODES, "it skips more nodes than a run can have");
                self.nodes.resize(total, TreeNode::vacant());
            }
            Event::Placed { node: id, results_seen } => {
                let run = self.unsettled(*id)?.run;
                self.check_results_seen(*id, run, *results_seen)?;
                self.node_mut(*id).results_seen = *results_seen;
            }
            Event::Entered { node, phase, at } => {
                self.known(*node)?;
                self.change_phase(*node, Some(*phase), *at);
            }
            Event::Versioned(code) => self.adopt_version(*code),
            Event::Resumed { on_change, retries } => self.note_resume(*on_change, *retries),
            Event::Signed { node, signature } => {
                self.unsettled(*node)?;
                self.provenance_mut(*node)?.signature = Some(signature.clone());
            }
            Event::Arguments { node, text } => self.provenance_mut(*node)?.arguments = Some(text.clone()),
            Event::Output { node, path } => self.provenance_mut(*node)?.output = Some(*path),
            Event::Told { node, message } => self.provenance_mut(*node)?.told.push(*message),
            Event::FileRead { reader, path, digest } => self.note_file_read(*reader, path, *digest)?,
            Event::ReturnedBy { node, code } => {
                self.known(*node)?;
                self.tool_versions.insert(*node, *code);
            }
            Event::Kept { node, signature } => self.provenance_mut(*node)?.kept_for.push(signature.clone()),
            Event::Superseded { node, by } => self.supersede(*node, *by)?,
            Event::Reinstated(node) => self.reinstate(*node)?,
            Event::CaughtUp(run) => self.catch_up(*run)?,
            Event::Observed { run, after, readings } => {
                self.run_mut(*run)?.readings.entry(*after).or_default().append(readings);
            }
            Event::Flagged { node, warning } => {
                self.known(*node)?;
                self.stage_mut(self.conversation_of(*node))?.warnings.push(warning.clone());
                self.flagged.insert(warning.clone());
            }
            Event::SetUp { node, setup } => {
                let stage = self.stage_mut(*node)?;
                (stage.setup, stage.is_bound) = (Some(setup.clone()), true);
            }
            Event::Imports(files) => self.imports.extend(files.iter().cloned()),
            Event::Inherited { run, periods, stops } => self.inherit(*run, periods, stops)?,
            Event::Acted { node, actions } => {
                self.stage_mut(*node)?;
                self.note_changes(*node, actions)?;
                for run in self.runs_around(*node).chain([NodeId::ROOT]).collect::<Vec<_>>() {
                    let log = self.run_mut(run)?.actions.get_or_insert_default();
                    actions.iter().for_each(|action| log.add(action));
                }
            }
            Event::Heard(id) => {
                let asked = self.stage_mut(*id)?.model_question.take();
                require!(asked.is_some_and(|asked| asked.answer.is_some()), "{id} hears no answer");
            }
        }
        Ok(())
    }

    /// Applies [`Event::Delivered`], and returns what enters the conversation.
    pub(crate) fn deliver(&mut self, id: NodeId, boundary: Boundary) -> Result<Vec<Entry>> {
        Ok(self.stage_mut(id)?.mailbox.take(boundary))
    }

    pub(super) fn run_mut(&mut self, id: NodeId) -> Result<&mut RunState> {
        self.runs.get_mut(&id).ok_or_else(|| codec::damaged(format!("{id} is no run")))
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut TreeNode {
        &mut self.nodes[id.0 as usize - 1]
    }

    pub(super) fn known(&self, id: NodeId) -> Result<&TreeNode> {
        self.get(id).ok_or_else(|| codec::damaged(format!("{id} is used before it is added")))
    }

    fn unsettled(&self, id: NodeId) -> Result<&TreeNode> {
        let node = self.known(id)?;
        require!(!node.is_settled(), "{id} changes after it has settled");
        Ok(node)
    }

    fn check_results_seen(&self, id: NodeId, run: NodeId, results_seen: u32) -> Result<()> {
        require!(results_seen <= self.run(run).log.version(), "{id} has a parent that has not settled");
        Ok(())
    }

    fn stage_mut(&mut self, id: NodeId) -> Result<&mut StageState> {
        self.known(id)?;
        self.node_mut(id).stage.as_deref_mut().ok_or_else(|| codec::damaged(format!("{id} is no stage")))
    }

    fn set_status(&mut self, id: NodeId, status: NodeStatus) {
        let node = self.node_mut(id);
        let before = std::mem::replace(&mut node.status, status);
        let works = matches!(node.call.kind(), NodeKind::Stage | NodeKind::Tool);
        if node.is_shown() {
            self.counts.remove(before);
            self.counts.add(status);
        }
        if status == NodeStatus::AwaitingInput {
            self.asking.insert(id);
        } else if status != NodeStatus::Paused {
            self.asking.remove(&id);
        }
        let change = |counted: NodeStatus| i32::from(status == counted) - i32::from(before == counted);
        self.paused = self.paused.saturating_add_signed(change(NodeStatus::Paused));
        if works {
            self.working = self.working.saturating_add_signed(change(NodeStatus::Running));
            if before == NodeStatus::Running {
                self.worked_until = self.now;
            }
        }
        self.note_status_change(id);
    }

    fn add(&mut self, new: &NewNode) -> Result<()> {
        let id = NodeId(self.nodes.len() as u32 + 1);
        require!(self.ending.is_none(), "{id} is added after the run's end");
        require!(self.runs.contains_key(&new.run), "{id} belongs to no run");
        let run_is_live = new.run == NodeId::ROOT || self[new.run].status == NodeStatus::Running;
        require!(run_is_live, "{id} belongs to a child run that is not running");
        self.check_results_seen(id, new.run, new.results_seen)?;
        match new.call {
            CallSpec::Turn { stage, .. } => {
                let owner = self.known(stage)?;
                require!(owner.run == new.run && owner.is_shown(), "{id} is a turn of no stage of its run");
                self.stage_mut(stage)?.last_turn = Some(id);
            }
            CallSpec::Workflow(_) => drop(self.runs.insert(id, RunState::default())),
            _ => {}
        }
        let node = TreeNode::pending(new.clone(), self.now);
        if node.is_shown() {
            self.counts.add(node.status);
        }
        self.nodes.push(node);
        self.runs.entry(new.run).or_default().nodes.push(id);
        if self[id].is_stage() && self.is_held(id) {
            self.set_status(id, NodeStatus::Paused);
        }
        Ok(())
    }

    fn start(&mut self, id: NodeId) -> Result<()> {
        let (node, now, claims) = (self.known(id)?, self.now, self.claims);
        require!(node.status == NodeStatus::Pending, "{id} starts while it is {}", node.status);
        let asks = node.call.kind() == NodeKind::Prompt;
        if matches!(node.call, CallSpec::Workflow(_)) && node.started_at.is_none() {
            self.runs.entry(id).or_default().began_ms = self.elapsed_ms;
        }
        self.set_status(id, if asks { NodeStatus::AwaitingInput } else { NodeStatus::Running });
        let node = self.node_mut(id);
        (node.attempts, node.cut_off) = (node.attempts + 1, true);
        node.started_at.get_or_insert(now);
        node.stage.iter_mut().for_each(|stage| _ = stage.started_in.get_or_insert(claims));
        Ok(())
    }

    fn stop(&mut self, id: NodeId) -> Result<()> {
        require!(self.known(id)?.status == NodeStatus::Running, "{id} stops without having started");
        self.set_status(id, NodeStatus::Pending);
        Ok(())
    }

    fn answer(&mut self, id: NodeId, answer: &Json) -> Result<()> {
        require!(self.asking.remove(&id), "{id} is answered without having asked");
        if let Some(asked) = &mut self.stage_mut(id)?.model_question {
            asked.answer = Some(answer.clone());
        }
        if self[id].status == NodeStatus::AwaitingInput {
            self.set_status(id, NodeStatus::Pending);
        }
        Ok(())
    }

    fn settle(&mut self, id: NodeId, outcome: &Outcome) -> Result<()> {
        let node = self.unsettled(id)?;
        let fits = match outcome {
            Outcome::Value(_) => matches!(node.call.kind(), NodeKind::Tool | NodeKind::Prompt),
            Outcome::Answer(_) => node.is_stage(),
            Outcome::Ending(_) => node.call.kind() == NodeKind::Workflow,
            _ => true,
        };
        require!(fits, "{id} has another kind of call's result");
        let completed = outcome.status() == NodeStatus::Completed;
        require!(!completed || node.attempts > 0, "{id} completes without having started");
        if let CallSpec::Workflow(_) = node.call {
            require!(self.open_nodes(id).is_empty(), "the child run {id} ends before its calls");
        }
        let shown = node.is_shown() && node.is_authored();
        let (results_seen, earlier) = (node.results_seen, node.ended_at.map(|_| node.order));
        let log = &mut self.runs.entry(node.run).or_default().log;
        let order = log.version();
        log.push(id, results_seen, shown, earlier);
        self.set_status(id, outcome.status());
        if self.is_child_run(id) {
            self.open_gate(id);
            let took_ms = self.elapsed_in(id, self.now);
            self.runs.entry(id).or_default().took_ms = took_ms;
        }
        let (now, claims) = (self.now, self.claims);
        let node = self.node_mut(id);
        node.cut_off &= match outcome {
            Outcome::Failed(error) => error.is_any(&[Code::OutcomeUnknown, Code::ToolTimeout]),
            _ => !completed,
        };
        (node.outcome, node.order, node.ended_at, node.settled_in) =
            (Some(outcome.clone()), order, Some(now), claims);
        self.crashes_without_progress = 0;
        Ok(())
    }

    fn reopen(&mut self, nodes: &[NodeId]) -> Result<()> {
        require!(self.is_open(), "it is resumed after it ended for good");
        (self.ending, self.crashes_without_progress) = (None, 0);
        for &id in nodes {
            let node = self.known(id)?;
            let may_run_again = node.status != NodeStatus::Completed || self.is_child_run(id);
            require!(node.is_settled() && may_run_again, "{id} is retried without having failed");
            if let (NodeStatus::Completed, order) = (node.status, node.order) {
                self.provenance_mut(id)?.first_order.get_or_insert(order);
            }
            self.reopened_at = Some(self.now);
            self.set_status(id, NodeStatus::Pending);
            let node = self.node_mut(id);
            node.failures = 0;
            node.stage.iter_mut().for_each(|stage| stage.is_bound = false);
            let had_answer =
                matches!(node.outcome.take(), Some(Outcome::Failed(error)) if error.is(Code::OutputFailed));
            if let Some(stage) = node.stage.as_mut().filter(|_| node.attempts > 0 && !had_answer) {
                stage.mailbox.interrupt();
            }
        }
        Ok(())
    }

    fn release(&mut self, crashed: bool) {
        (self.owner, self.waiting) = (None, Waiting::default());
        self.crashes_without_progress += u32::from(crashed);
        let was_working = self.working > 0;
        let running = self.nodes().filter(|(_, node)| node.status == NodeStatus::Running);
        for id in running.map(|(id, _)| id).collect::<Vec<_>>() {
            self.set_status(id, NodeStatus::Pending);
        }
        if crashed && was_working {
            self.worked_until = self.now.saturating_add(super::CLOCK_INTERVAL_MS);
        }
    }

    fn pause(&mut self, scope: &PauseScope) -> Result<()> {
        self.close_gates(scope);
        for id in self.stages_in(scope) {
            let running = self.unsettled(id)?.status == NodeStatus::Running;
            let stage = self.stage_mut(id)?;
            if running {
                stage.mailbox.interrupt();
            }
            self.set_status(id, NodeStatus::Paused);
        }
        Ok(())
    }

    fn unpause(&mut self, scope: &PauseScope) -> Result<()> {
        self.open_gates(scope);
        for id in self.stages_in(scope) {
            if self.known(id)?.status == NodeStatus::Paused {
                let asks = self.asking.contains(&id);
                self.set_status(id, if asks { NodeStatus::AwaitingInput } else { NodeStatus::Pending });
            }
        }
        Ok(())
    }
}
