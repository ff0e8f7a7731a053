//! Telling the machine what has happened, and what the bodies want.

use callboard_engine::NodeId;
use callboard_engine::conversation::Entry;
use callboard_engine::machine::{BodyInput, Input};
use callboard_sdk::runtime::{BodyRequest, Target, Work, now};

use super::restart::Restart;
use super::{Root, Stop};
use crate::protocol::RootMessage;
use crate::services::ResultPhase;

impl Root {
    /// Gives the machine an input, and says whether it was accepted. The machine itself tells of a refusal.
    pub(super) fn feed(&mut self, input: Input) -> bool {
        self.machine.handle(self.now, input).is_ok()
    }

    pub(super) fn handle(&mut self, message: RootMessage) -> Result<(), Stop> {
        self.now = now();
        let machine = &self.machine;
        match message {
            // These cause no effect and no commit.
            RootMessage::Input(input @ (Input::Entered(..) | Input::SetUp(..))) => {
                self.feed(input);
                return Ok(());
            }
            RootMessage::Input(input) => {
                if let Input::ToolEnded(attempt, _) = &input {
                    self.call_step_hook(ResultPhase::Produced, [attempt.node])?;
                    self.workers.remove(&attempt.node);
                }
                self.feed(input);
            }
            RootMessage::Requests(run, requests) => {
                requests.into_iter().for_each(|request| self.take_request(run, request))
            }
            RootMessage::BodiesStopped => self.restart = Some(Restart::Ready),
            RootMessage::StageReported(attempt, entries, report, reply) => {
                if entries.iter().any(|entry| matches!(entry, Entry::Assistant(_))) {
                    self.call_step_hook(ResultPhase::Produced, [attempt.node])?;
                }
                self.feed(Input::StageReported(attempt, entries, report));
                if self.machine.is_running(attempt) {
                    self.waiting_stages.insert(attempt.node, (attempt, reply));
                }
            }
            RootMessage::Delegating(attempt, work) => {
                let is_open = |identity| {
                    machine.subagent(attempt.node, identity).is_none_or(|id| !machine.tree()[id].is_settled())
                };
                let open = work.into_iter().filter(|(identity, _)| is_open(*identity));
                self.subagent_work.extend(open.map(|(identity, work)| (identity, Work::Stage(work))));
            }
            RootMessage::ExternalAgentChanged(attempt, external) if machine.is_running(attempt) => {
                self.external_agents.remove(&attempt.node);
                self.external_agents.extend(external.map(|external| (attempt.node, external)));
            }
            RootMessage::ExternalAgentChanged(..) => {}
            RootMessage::CheckChildTime(child) => self.check_child_time(child),
            RootMessage::CountWaiting => _ = self.feed(Input::Waiting(self.scope.held_requests.read())),
            // Once the run is let go, its sender carries the command out.
            RootMessage::Command(..) if !machine.is_owned() => {}
            RootMessage::Command(envelope, reply) => {
                self.waiting_senders.extend(reply.map(|reply| (envelope.id, reply)));
                self.feed(Input::Command(envelope));
                self.feed(self.budgets.adopt_limits(self.machine.tree()));
            }
            RootMessage::Watched(stage) => {
                self.scope.broadcaster.add_watcher(stage, &self.me, &self.scope.store, self.scope.key);
                return Ok(());
            }
            RootMessage::Inspect(look) => {
                look(machine.tree());
                return Ok(());
            }
            RootMessage::DispatchMore => self.dispatch_some(),
            RootMessage::Flush => {
                self.flush_is_queued = false;
                return self.flush();
            }
            RootMessage::Crash(cause) => return Err(Stop::Crashed(cause)),
            RootMessage::Appended(verdict) => self.appended(verdict)?,
        }
        if self.machine.is_winding_down() {
            self.scope.held_requests.wind_down();
        }
        self.budgets.note_status(self.machine.tree());
        self.perform_immediate();
        // With one body and one call, no other message is on its way that could share the frame.
        if self.bodies.len() + self.workers.len() <= 2 {
            return self.flush();
        }
        if self.in_flight.is_none() && !std::mem::replace(&mut self.flush_is_queued, true) {
            let _ = self.me.cast(RootMessage::Flush);
        }
        Ok(())
    }

    pub(super) fn check_child_time(&mut self, child: NodeId) {
        if let Some(check) = self.budgets.time_check(child) {
            self.feed(check);
        }
    }

    /// Passes a body's request on to the machine, and keeps what it takes to run a call and return its result.
    fn take_request(&mut self, run: NodeId, request: BodyRequest) {
        if !self.machine.accepts_calls(run) || self.restart.is_some() {
            return;
        }
        let (body, next) = (|input| Input::Body(run, input), self.machine.next_node());
        let input = match request {
            BodyRequest::Call(Target::New(new, node), policy, asked, notes) => {
                if self.feed(body(BodyInput::Call(new, policy, notes))) {
                    node.iter().for_each(|node| node.set(next));
                    self.asked.insert(next, asked);
                }
                None
            }
            BodyRequest::Call(Target::Known { node, results_seen, call }, policy, asked, notes) => {
                node.get().map(|node| {
                    self.asked.insert(node, asked);
                    let prompt = call.prompt().map(|prompt| (results_seen, prompt));
                    body(BodyInput::Await { node, prompt, policy, notes })
                })
            }
            BodyRequest::Declare(new, node) => {
                if self.feed(body(BodyInput::Declare(new))) {
                    node.set(next);
                }
                None
            }
            BodyRequest::Send(node, number, message) => {
                node.get().map(|id| body(BodyInput::Send(id, number, message)))
            }
            BodyRequest::Told(node, number, hashes) => {
                node.get().map(|id| body(BodyInput::Told(id, number, hashes)))
            }
            BodyRequest::Abort(node) => node.get().map(|id| body(BodyInput::Abort(id))),
            BodyRequest::Warn(warning) => Some(Input::Warn(warning)),
            BodyRequest::Flag(node, warning) => node.get().map(|id| Input::Flag(id, warning)),
            BodyRequest::FileRead { stage, path, digest, modified } => {
                let reader = stage.map_or(Some(NodeId::ROOT), |stage| stage.get());
                reader.map(|reader| body(BodyInput::FileRead { reader, path, digest, modified }))
            }
            BodyRequest::Input(input) => Some(body(input)),
            BodyRequest::CaughtUp => Some(body(BodyInput::CaughtUp)),
            BodyRequest::Finish(ending) => {
                self.bodies.remove(&run).iter().for_each(|body| body.kill());
                Some(body(BodyInput::Finish(ending)))
            }
            BodyRequest::Replayed(..) | BodyRequest::Differs(..) | BodyRequest::Idle => None,
            BodyRequest::Crash(cause) => {
                let cause = self.scope.secrets().masked(cause);
                tracing::warn!("{cause}; replaying run {}", self.scope.id);
                return self.begin_restart();
            }
        };
        input.map(|input| self.feed(input));
    }

    pub(super) fn call_step_hook(
        &self,
        step: ResultPhase,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> Result<(), Stop> {
        let Some(hook) = &self.scope.services.step_hook else { return Ok(()) };
        // Every node has reached the step, so the hook hears of them all even if it fails for the first.
        let results: Vec<_> = nodes.into_iter().map(|id| hook(step, &self.machine.tree()[id].name)).collect();
        results.into_iter().collect::<Result<_, _>>().map_err(Stop::Crashed)
    }
}
