//! The state machine of one run: inputs go in, and events and effects come out.
//!
//! [`RunMachine::handle`] turns an [`Input`] at once into events, which change the tree, and effects. Most effects
//! wait in a [`Commit`] until its events are saved. Those that stop work, set a timer, or let a stage go on when
//! there is nothing to save are immediate.
//!
//! | A run that is | On | Becomes |
//! |-|-|-|
//! | blocked or failed | `Resume` | unowned, with its failed calls pending |
//! | unowned | `Claim` | owned; blocked if it keeps crashing with nothing saved |
//! | unowned | `Decline` | blocked |
//! | unowned | anything from a body, stage, tool or timer | no different: its sender is late |
//! | owned | `Block`, `HandOver`, a limit on time | winding down: nothing more starts |
//! | winding down | any of those again | no different: the first reason holds |
//! | winding down | the end of its last call, or of the grace after a limit on time | blocked; unowned after `HandOver` |
//! | owned | `Release`, the command `Quit`, a second `ParkIfIdle` while idle | unowned |
//! | owned | `Restart` | owned anew, with its running calls pending |
//! | owned | `Finish` of the root's body | ended |
//! | not ended for good | the command `Cancel` | ended |
//! | in any state | a command that it has had before | no different: the verdict is repeated |
//!
//! | A node that is | On | Becomes |
//! |-|-|-|
//! | not there yet | `Declare`, `Call` | pending; paused if it is a stage of a paused run |
//! | pending, and waited for | a free slot | running; awaiting input if it is a question |
//! | running | `ToolEnded`, `StageReported` with an answer or a failure, a child's `Finish` | settled |
//! | running | a failure with a retry left, a call of subagents, a lost owner | pending |
//! | running | `StageReported` with a question | awaiting input |
//! | awaiting input | an answer | settled; pending if it is a stage |
//! | an unsettled stage | the command `Pause`, and then `Resume` | paused, and then as it was or pending |
//! | unsettled | `Abort`, `Drop`, the end of its run or of its fail-fast group | settled |
//! | in any state | the result of an attempt that has been stopped | no different |
//! | settled | `Await` | no different: its outcome is delivered again |

mod commands;
mod commit;
mod input;
mod ownership;
mod questions;
mod revising;
mod sandbox;
mod slots;
mod subagents;
#[cfg(test)]
mod tests;
mod time_limits;
mod warnings;
mod work;

use std::collections::{HashMap, HashSet, VecDeque};

pub use commit::{Attempt, Commit, Effect, Summary};
pub use input::{BodyInput, CallPolicy, Input, Notes, StageReport, SubagentCall};
use ownership::WindDown;
pub use slots::ConcurrencyLimit;
use slots::Slots;

use crate::error::{Wording, add_help};
use crate::event::{CallSpec, Event, LaunchRecord, Outcome, Warning};
use crate::mailbox::Queue;
use crate::mask::Mask;
use crate::tree::Tree;
use crate::{Error, Json, NodeId, NodeMap, NodeStatus, Result, limits};

/// A run's tree, and the state that is not saved because a replay rebuilds it: who waits for what.
#[derive(Debug)]
pub struct RunMachine {
    tree: Tree,
    now: u64,
    environment: Environment,
    slots: Slots,
    /// The unsettled nodes that a body has waited for since the run was claimed.
    awaited: NodeMap<CallPolicy>,
    /// The members of each fail-fast group that has not failed.
    groups: HashMap<(NodeId, u32), HashSet<NodeId>>,
    /// Outcomes that a pause keeps from their bodies.
    withheld: Vec<NodeId>,
    warned: HashSet<Warning>,
    winding_down: Option<WindDown>,
    /// When a run whose time is up stops waiting for its calls in flight.
    cut_off_at: Option<u64>,
    /// The time of the last event and the number of awaited nodes, if the last `ParkIfIdle` found the run idle.
    idle_at: Option<(u64, usize)>,
    retry_unknown: bool,
    /// The commit that is being filled.
    draft: Commit,
    /// Events that are not worth a commit of their own, and are saved with the next.
    deferred: Vec<Event>,
    /// Commits that were closed because they were as large as a frame may be, oldest first.
    full: VecDeque<(Commit, Summary)>,
    /// The first commit is saved by the one statement that claims the run, so it is never split.
    may_split: bool,
    immediate: Vec<Effect>,
}

/// What the machine has to know of the process that runs the workflow.
#[derive(Debug)]
pub struct Environment {
    /// The credentials to keep out of the journal.
    pub mask: Mask,
    /// Whether the run is a row of a batch.
    pub is_row: bool,
    /// Whether there is nobody to answer questions.
    pub headless: bool,
    /// Words the next steps of the errors that it records.
    pub wording: Wording,
    /// Refuses a person's answer that the workflow's language cannot hold.
    pub check_answer: fn(&LaunchRecord, &Json) -> Result<()>,
}

impl Default for Environment {
    fn default() -> Self {
        let (mask, is_row, headless) = Default::default();
        Self { mask, is_row, headless, wording: |step| format!("{step:?}"), check_answer: |_, _| Ok(()) }
    }
}

impl RunMachine {
    /// Takes up a run that has no live owner.
    pub fn new(tree: Tree, now: u64) -> Self {
        let mut machine = Self {
            now: tree.now,
            warned: tree.warnings.iter().cloned().collect(),
            tree,
            environment: Environment::default(),
            slots: Slots::default(),
            awaited: NodeMap::default(),
            groups: HashMap::new(),
            withheld: Vec::new(),
            winding_down: None,
            cut_off_at: None,
            idle_at: None,
            retry_unknown: false,
            draft: Commit::default(),
            deferred: Vec::new(),
            full: VecDeque::new(),
            may_split: false,
            immediate: Vec::new(),
        };
        // Dated by the dead owner's last event, so that the time since then is not counted as work.
        if machine.is_owned() {
            machine.record(Event::Released { crashed: true });
        }
        Self { now, ..machine }
    }

    pub fn with_environment(self, environment: Environment) -> Self {
        Self { environment, ..self }
    }

    fn add_help(&self, error: Error) -> Error {
        add_help(error, self.environment.wording)
    }

    /// Takes one input, at the time `now`.
    ///
    /// Two inputs can be refused: a command, whose sender also gets the refusal through [`Effect::Acknowledge`], and
    /// a call beyond [`limits::NODES`], which fails the run.
    pub fn handle(&mut self, now: u64, input: Input) -> Result<()> {
        if self.draft.weight > limits::FRAME_BYTES && self.may_split {
            self.full.push_back((std::mem::take(&mut self.draft), Summary::of(&self.tree)));
        }
        self.now = now;
        use {BodyInput as B, Input::*};
        match input {
            Resume { retry_unknown, on_change } => self.reopen(retry_unknown, on_change),
            Configure(options) => self.configure(options),
            Move(cwd) if cwd == self.tree.launch.cwd => {}
            Move(cwd) => self.record(Event::Moved(cwd)),
            MaskInputs(secrets) => self.mask_inputs(&secrets),
            ReopenChildren(children) if children.is_empty() => {}
            ReopenChildren(children) => self.record(Event::Reopened(children)),
            Claim { owner, code } => {
                if self.tree.code != Some(code) {
                    self.record(Event::Versioned(code));
                }
                self.claim(owner);
            }
            Decline(error) => self.decline(error),
            Command(envelope) => return self.command(envelope),

            // The rest was on its way when the run was let go. The next owner does that work again.
            _ if !self.is_owned() => {}
            Block(error) => self.wind_down(WindDown::Block(error)),
            HandOver => self.wind_down(WindDown::HandOver),
            Release => self.release(),
            ParkIfIdle => self.park_if_idle(),
            Restart => self.restart(),
            Tick => self.apply(Event::Clock(now)),

            Body(run, _) if !self.accepts_calls(run) => {}
            Body(_, B::Declare(node)) => _ = self.add_call(node)?,
            Body(_, B::Call(node, policy, notes)) => {
                let node = self.add_call(node)?;
                self.await_call(node, policy, notes);
            }
            Body(_, B::Await { node, prompt, policy, notes }) => {
                prompt.into_iter().for_each(|(results_seen, prompt)| self.prompt(node, results_seen, prompt));
                self.await_call(node, policy, notes);
            }
            Body(_, B::Send(node, number, message)) => self.queue_from_body(node, number, message),
            Body(_, B::Told(node, number, hashes)) => self.note_message(node, number, &hashes),
            Body(_, B::Abort(node)) => self.stop(node, Outcome::Cancelled),
            Body(_, B::Keep(node, signature)) => {
                self.record(Event::Kept { node, signature: signature.into() })
            }
            Body(_, B::Reinstate(node)) => self.reinstate(node),
            Body(_, B::Drop(nodes)) => nodes.into_iter().for_each(|node| self.supersede(node, None)),
            Body(run, B::CaughtUp) => self.record(Event::CaughtUp(run)),
            Body(run, B::Observe(after, readings)) => self.record(Event::Observed { run, after, readings }),
            Body(_, B::FileRead { reader, path, digest, modified }) => {
                self.note_file_read(reader, &path, digest, modified)
            }
            Body(run, B::Finish(ending)) => self.finish(run, *ending),

            ToolEnded(attempt, _) | Entered(attempt, _) | SetUp(attempt, ..) if !self.is_running(attempt) => {
            }
            ToolEnded(attempt, result) => self.tool_ended(attempt.node, result),
            Wake(node) => self.wake(node),
            StageReported(attempt, entries, report) => {
                let delegates = matches!(report, StageReport::Delegates(_));
                self.stage_reported(attempt, entries, report);
                if delegates && self.environment.headless {
                    self.tree
                        .with_subagents(attempt.node)
                        .into_iter()
                        .for_each(|id| self.refuse_if_asking(id));
                }
            }
            Entered(Attempt { node, .. }, phase) => {
                self.tree.change_phase(node, Some(phase), now);
                self.deferred.push(Event::Entered { node, phase, at: now });
            }
            SetUp(attempt, setup, imports) => self.set_up(attempt.node, setup, &imports),
            Acted(node, actions) => self.acted(node, actions),
            Wasted(node, model, usage) => self.record(Event::Spent { node, model, usage }),
            Waiting(waiting) if waiting == self.tree.waiting => {}
            Waiting(waiting) => self.record(Event::Waiting(waiting)),
            Warn(warning) => self.warn(warning),
            Flag(node, warning) => self.flag(node, warning),

            CheckTime => self.check_time(),
            CheckChildTime(child, budget, holder) => self.check_child_time(child, budget, &holder),
            OutOfTime(mark, holder) => {
                self.run_out(mark, &holder);
                self.check_time();
            }
        }
        Ok(())
    }

    /// The effects that wait for no commit.
    pub fn take_immediate(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.immediate)
    }

    /// Starts whatever may start at the time `now`, and gives the next commit. Ask again once that one is saved.
    pub fn take_commit(&mut self, now: u64) -> Option<(Commit, Summary)> {
        (self.now, self.may_split) = (now, true);
        if let Some(full) = self.full.pop_front() {
            return Some(full);
        }
        if self.is_owned() {
            self.start_waiting();
            self.finish_winding_down();
        }
        if !self.draft.events.is_empty() || !self.draft.pages.is_empty() {
            self.draft.events.append(&mut self.deferred);
        }
        let draft = std::mem::take(&mut self.draft);
        let is_empty = draft.events.is_empty() && draft.pages.is_empty() && draft.effects.is_empty();
        (!is_empty).then(|| (draft, Summary::of(&self.tree)))
    }

    /// The run with every input so far, which may be ahead of its journal.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn is_owned(&self) -> bool {
        self.tree.owner.is_some()
    }

    /// Whether stages should give up requests that have not gone out.
    pub fn is_winding_down(&self) -> bool {
        self.winding_down.is_some()
    }

    /// Whether the body of `run` may still make calls.
    pub fn accepts_calls(&self, run: NodeId) -> bool {
        self.is_owned() && self.tree.get(run).is_none_or(|child| child.status == NodeStatus::Running)
    }

    /// Whether nothing has stopped `attempt` since it started.
    pub fn is_running(&self, attempt: Attempt) -> bool {
        let node = &self.tree[attempt.node];
        node.status == NodeStatus::Running && node.attempts == attempt.number
    }

    /// The id that the next new node gets.
    pub fn next_node(&self) -> NodeId {
        NodeId(self.tree.nodes().len() as u32 + 1)
    }

    /// Masks an event, dates it, folds it into the tree and adds it to the draft.
    fn record(&mut self, mut event: Event) {
        self.mask(&mut event);
        self.sync_clock();
        self.apply(event);
    }

    fn sync_clock(&mut self) {
        if self.now != self.tree.now {
            self.apply(Event::Clock(self.now));
        }
    }

    fn apply(&mut self, event: Event) {
        if let Err(error) = self.tree.apply(&event) {
            // Saving it would damage the journal. The run crashes instead, and can be resumed.
            panic!("the run's machine made an impossible event: {error}");
        }
        self.add_to_draft(event);
    }

    fn add_to_draft(&mut self, event: Event) {
        if let Event::Queued { node, message } = &event
            && message.queue == Queue::Steer
        {
            self.draft.effects.push(Effect::Alert(*node));
        }
        self.draft.needs_flush |= match &event {
            Event::Clock(_) | Event::Added(_) | Event::Prompted { .. } | Event::Waiting(_) => false,
            Event::Signed { .. } | Event::Arguments { .. } | Event::FileRead { .. } => false,
            Event::Output { .. } | Event::Told { .. } | Event::ReturnedBy { .. } => false,
            Event::Started(node) => {
                matches!(self.tree[*node].call, CallSpec::Tool { once: true, .. } | CallSpec::Prompt(_))
            }
            _ => true,
        };
        self.draft.weight += event.weight();
        self.draft.events.append(&mut self.deferred);
        self.draft.events.push(event);
    }
}
