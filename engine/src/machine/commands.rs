//! Carrying out commands, whether or not the run has an owner.

use super::{Effect, RunMachine, WindDown};
use crate::command::{Command, CommandRecord, Delivery, Envelope, Handling, Receipt, Verdict};
use crate::ending::Ending;
use crate::error::{NextStep, already_ended};
use crate::event::{CallSpec, Event, Outcome, PauseScope};
use crate::mailbox::{Queue, QueuedMessage};
use crate::message::Part;
use crate::question::Question;
use crate::{Code, Error, NodeId, NodeKind, NodeStatus, Raise, Result, limits};

impl RunMachine {
    /// Carries out a command once, however often it arrives.
    pub(super) fn command(&mut self, envelope: Envelope) -> Result<()> {
        let Envelope { id, command, by, via } = envelope;
        let verdict = self.tree.verdict(id).cloned().unwrap_or_else(|| {
            self.check_not_ended(&command).map_err(|error| self.add_help(error))?;
            let verdict = self.apply_command(&command).map_err(|error| self.add_help(error));
            let record =
                CommandRecord { id, action: command.name().into(), by, via, verdict: verdict.clone() };
            self.record(Event::Commanded(Box::new(record)));
            verdict
        });
        let refusal = verdict.as_ref().err().cloned();
        self.draft.effects.push(Effect::Acknowledge(id, verdict));
        refusal.map_or(Ok(()), Err)
    }

    fn check_not_ended(&self, command: &Command) -> Result<()> {
        let Some(ending) = &self.tree.ending else { return Ok(()) };
        let allowed = match command {
            Command::Cancel => ending.resumable,
            Command::Send { .. } | Command::Answer { .. } => !ending.is_terminal(),
            _ => false,
        };
        if allowed {
            return Ok(());
        }
        let run = self.tree.launch.id.clone();
        let error = already_ended(format!("run {run}"), ending.status);
        Err(if ending.resumable {
            error.with_next_step(NextStep::ResumeOrRelaunch { run })
        } else {
            error.with_help("start a new run; if the work is small and safe, do it directly")
        })
    }

    fn apply_command(&mut self, command: &Command) -> Verdict {
        match command {
            Command::Pause { stage: None } => self.pause(PauseScope::Run),
            Command::Pause { stage: Some(selector) } => {
                let stages = self.open_stages(selector)?;
                self.pause(PauseScope::Stages(stages.clone()));
                return Ok(stages
                    .into_iter()
                    .map(|node| Receipt { node, handling: Handling::Paused })
                    .collect());
            }
            Command::Resume { stage, message } => return self.resume(stage.as_deref(), message.as_deref()),
            Command::Configure(options) => self.configure(options.clone()),
            Command::Quit => {
                self.pause(PauseScope::Run);
                self.release();
            }
            Command::Cancel => {
                self.stop_calls_of(NodeId::ROOT, &Outcome::Cancelled);
                self.end(Ending::cancelled());
            }
            Command::Send { stage, text, delivery } => return self.send(stage, text, *delivery),
            Command::Answer { prompt, text } => return self.answer_prompt(prompt, text),
        }
        Ok(Vec::new())
    }

    /// The unfinished stages and child runs that `selector` names.
    fn open_stages(&self, selector: &str) -> Result<Vec<NodeId>> {
        let tree = &self.tree;
        let named = tree.select(selector)?.0.into_iter().map(|id| tree.speaker(id));
        let mut stages: Vec<_> = named
            .filter(|&id| (tree[id].is_stage() || tree.is_child_run(id)) && !tree[id].is_settled())
            .collect();
        stages.sort();
        stages.dedup();
        if stages.is_empty() {
            return Err(self.nothing_open(selector));
        }
        Ok(stages)
    }

    fn nothing_open(&self, selector: &str) -> Error {
        Error::new(Code::StageNotOpen, format!("{selector:?} names no unfinished stage"))
            .with_next_step(NextStep::SeeStatuses { run: self.tree.launch.id.clone() })
    }

    /// Records the pause before it aborts the stages, so that none of them can start again in between.
    fn pause(&mut self, scope: PauseScope) {
        let stages = self.tree.stages_in(&scope);
        self.record(Event::Paused(scope));
        for id in stages {
            self.slots.leave(id);
            self.immediate.push(Effect::Abort(id));
        }
    }

    /// Releases the paused stages that `selector` names, or the whole run.
    fn resume(&mut self, selector: Option<&str>, message: Option<&str>) -> Verdict {
        let message = message.filter(|text| !text.trim().is_empty());
        limits::check_size("the message", message.map_or(0, str::len))?;
        // This owner is about to block the run whatever it is told, so the sender has to wait and then claim it.
        if let Some(WindDown::Block(cause)) = self.winding_down.as_ref().filter(|_| self.is_owned()) {
            let run = self.tree.launch.id.clone();
            let message = format!("run {run} is finishing its calls in flight: {cause}");
            return Err(Error::new(Code::RunOwned, message).with_next_step(NextStep::WaitThenResume { run }));
        }
        let scope = selector
            .map_or(Ok(PauseScope::Run), |selector| self.open_stages(selector).map(PauseScope::Stages))?;
        let mut stages = self.tree.stages_in(&scope);
        // With no owner nothing is running, so every unfinished stage is being resumed.
        stages.retain(|&id| !self.is_owned() || self.tree[id].status == NodeStatus::Paused);
        if stages.is_empty() && self.is_owned() && !self.tree.has_gate_in(&scope) {
            let run = self.tree.launch.id.clone();
            return Err(Error::new(Code::NotPaused, format!("nothing there is paused in run {run}"))
                .with_next_step(NextStep::WaitOrSend { run }));
        }
        if stages.is_empty() && message.is_some() {
            return Err(Error::new(Code::StageNotOpen, "no stage is there to take the message")
                .with_help("resume without a message, and send it once its stage has been added"));
        }
        if let Some(text) = message {
            stages.iter().for_each(|&id| self.queue(id, Queue::Resume, text));
        }
        if self.tree.has_pause() {
            self.unpause(scope, &stages);
        }
        Ok(stages.into_iter().map(|node| Receipt { node, handling: Handling::Resumed }).collect())
    }

    /// Ends a pause. Each stage then waits for a slot again, as it would after a crash.
    fn unpause(&mut self, scope: PauseScope, stages: &[NodeId]) {
        self.record(Event::Unpaused(scope));
        stages.iter().for_each(|&id| self.wake(id));
        self.slots.take_aside().into_iter().for_each(|id| self.wake(id));
        std::mem::take(&mut self.withheld).into_iter().for_each(|id| self.deliver(id));
    }

    fn queue(&mut self, id: NodeId, queue: Queue, text: &str) {
        let message = QueuedMessage { queue, content: Part::only_text(text), from_author: false };
        self.record(Event::Queued { node: id, message: Box::new(message) });
    }

    fn send(&mut self, selector: &str, text: &str, mut delivery: Delivery) -> Verdict {
        limits::check_size("the message", text.len())?;
        let (mut nodes, is_glob) = self.tree.select(selector)?;
        if is_glob {
            let tree = &self.tree;
            let listens = |id: NodeId| matches!(tree[id].call.kind(), NodeKind::Stage | NodeKind::Prompt);
            nodes.retain(|&id| listens(id) && !tree[tree.speaker(id)].is_settled());
            // What steers some of the matches must not answer the questions of others.
            if delivery == Delivery::Auto && nodes.iter().any(|&id| tree.question(tree.speaker(id)).is_none())
            {
                delivery = Delivery::Message;
                nodes.retain(|&id| tree[id].is_stage());
            }
            if nodes.is_empty() {
                return Err(self.nothing_open(selector));
            }
            limits::check_size(
                "the message, once for each stage,",
                text.len().saturating_mul(nodes.len()) / 8,
            )?;
        }
        // One bad answer refuses the whole command, so look before changing anything.
        for &id in &nodes {
            if let Some(question) = self.question_for(self.tree.speaker(id), delivery) {
                self.accept(question, text)?;
            }
        }
        let receipt = |node| Ok(Receipt { node, handling: self.send_to(node, text, delivery)? });
        nodes.into_iter().map(receipt).collect()
    }

    /// The question that a message with this delivery would answer.
    fn question_for(&self, id: NodeId, delivery: Delivery) -> Option<&Question> {
        self.tree.question(id).filter(|_| matches!(delivery, Delivery::Auto | Delivery::Answer))
    }

    fn send_to(&mut self, named: NodeId, text: &str, delivery: Delivery) -> Result<Handling> {
        use {Delivery as D, NodeStatus as S};
        let id = self.tree.speaker(named);
        if let Some(question) = self.question_for(id, delivery) {
            self.answer(id, self.accept(question, text)?);
            return Ok(Handling::Answered);
        }
        let node = &self.tree[id];
        let noop = |reason: &str| Ok(Handling::Noop(reason.to_owned()));
        match &node.call {
            CallSpec::Prompt(_) if node.is_settled() => return noop("the question is no longer open"),
            CallSpec::Prompt(_) => return noop("a question takes only an answer, once it is asked"),
            CallSpec::Tool { .. } | CallSpec::Workflow(_) => {
                return noop("only stages and questions take messages");
            }
            CallSpec::Stage { .. } | CallSpec::Turn { .. } => {}
        }
        let queue = if matches!(delivery, D::FollowUp | D::Prompt) { Queue::FollowUp } else { Queue::Steer };
        let handling = match (node.status, delivery) {
            (_, D::Answer) => return noop("the stage has no open question"),
            _ if text.trim().is_empty() && node.status != S::Paused => return noop("the message is empty"),
            (S::Paused, D::Auto | D::Message | D::Resume) => {
                if !text.trim().is_empty() {
                    self.queue(id, Queue::Resume, text);
                }
                self.unpause(PauseScope::Stages(vec![id]), &[id]);
                return Ok(Handling::Resumed);
            }
            (_, D::Resume) => return noop("the stage is not paused"),
            _ if text.trim().is_empty() => return noop("the message is empty"),
            (S::Paused | S::Pending | S::AwaitingInput, _) => Handling::Held,
            (S::Running, _) if queue == Queue::Steer => Handling::Steered,
            (S::Running, _) => Handling::FollowedUp,
            (S::Completed, D::Auto | D::Message | D::Prompt | D::FollowUp) => return Ok(Handling::Chat),
            (status, _) => return noop(&format!("the stage is {status}")),
        };
        self.queue(id, queue, text);
        Ok(handling)
    }
}
