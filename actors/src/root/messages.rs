//! Telling the machine what has happened, and what the bodies want.

use callboard_engine::NodeId;
use callboard_engine::ending::Ending;
use callboard_engine::event::{Call, NewNode};
use callboard_engine::machine::Report;
use callboard_sdk::runtime::{NodeRef, Notes, Request, Target, Work, now};

use super::restart::Restart;
use super::{Root, Stop};
use crate::protocol::RootMessage;

impl Root {
    pub(super) fn handle(&mut self, message: RootMessage) -> Result<(), Stop> {
        self.check_tripwire(&message)?;
        let now = now();
        let machine = self.machine.at(now);
        match message {
            RootMessage::Requests(run, requests) => {
                requests.into_iter().for_each(|request| self.grant(run, request, now));
            }
            RootMessage::BodiesStopped => self.restart = Some(Restart::Ready),
            RootMessage::ToolEnded(attempt, result) => {
                self.workers.remove(&attempt.node);
                machine.tool_ended(attempt, result);
            }
            RootMessage::StageReported(attempt, entries, report, reply) => {
                let delegates = matches!(report, Report::Delegates(_));
                machine.stage_reported(attempt, entries, report);
                if delegates && self.scope.headless {
                    let stages = machine.tree().with_subagents(attempt.node);
                    stages.into_iter().for_each(|id| machine.refuse_if_asking(id));
                }
                if machine.is_running(attempt) {
                    self.waiting_stages.insert(attempt.node, (attempt, reply));
                }
            }
            RootMessage::Delegating(attempt, subagent_work) => {
                let is_open = |identity| {
                    machine.subagent(attempt.node, identity).is_none_or(|id| !machine.tree()[id].is_settled())
                };
                let open = subagent_work.into_iter().filter(|(identity, _)| is_open(*identity));
                self.subagent_work.extend(open.map(|(identity, work)| (identity, Work::Stage(work))));
            }
            RootMessage::Hosting(attempt, guest) if machine.is_running(attempt) => {
                self.guests.remove(&attempt.node);
                self.guests.extend(guest.map(|guest| (attempt.node, guest)));
            }
            RootMessage::Hosting(..) => {}
            RootMessage::Wasted(stage, model, usage) => machine.wasted(stage, &model, usage),
            RootMessage::WatchTime(NodeId::ROOT) => self.watch_time(),
            RootMessage::WatchTime(child) => self.watch_child_time(child),
            RootMessage::RanOut(mark) => {
                self.shared_budget.iter().for_each(|shared| machine.run_out(mark, &shared.purse().holder));
                self.watch_time();
            }
            RootMessage::CountWaiting => machine.set_waiting(self.scope.traffic.read()),
            RootMessage::Warn(warning) => machine.warn(warning),
            RootMessage::Flag(stage, warning) => machine.flag(stage, warning),
            RootMessage::Wake(node) => machine.wake(node),
            // Once the run is let go, its sender carries the command out.
            RootMessage::Command(..) if !machine.is_owned() => {}
            RootMessage::Command(envelope, reply) => {
                self.waiting_senders.extend(reply.map(|reply| (envelope.id, reply)));
                let _ = machine.command(envelope);
                self.adopt_budget();
            }
            RootMessage::WindDown(reason) => machine.wind_down(reason),
            RootMessage::Tick => machine.mark_time(),
            RootMessage::Entered(attempt, phase) => {
                machine.enter(attempt, phase);
                return Ok(());
            }
            RootMessage::SetUp(attempt, setup, imports) => {
                machine.set_up(attempt, setup, &imports);
                return Ok(());
            }
            RootMessage::Acted(stage, actions) => machine.acted(stage, actions),
            RootMessage::Watched(stage) => {
                self.scope.audience.add_watcher(stage, &self.me, &self.scope.store, self.scope.key);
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
        self.publish_standing();
        let immediate = self.machine.take_immediate();
        self.perform(immediate);
        // With one body and one call, no other message is on its way that could share the frame.
        if self.bodies.len() + self.workers.len() <= 2 {
            return self.flush();
        }
        if self.in_flight.is_none() && !std::mem::replace(&mut self.flush_is_queued, true) {
            let _ = self.me.cast(RootMessage::Flush);
        }
        Ok(())
    }

    fn grant(&mut self, run: NodeId, request: Request, now: u64) {
        let machine = self.machine.at(now);
        if !machine.accepts_calls(run) || self.restart.is_some() {
            return;
        }
        match request {
            Request::Call(target, policy, asked, notes) => {
                let id = match target {
                    Target::New(new, node) => self.add(new, node),
                    Target::Known {
                        node,
                        results_seen,
                        call: Call::Stage { prompt: Some(prompt) } | Call::Turn { prompt, .. },
                    } => node.get().inspect(|&id| machine.prompt(id, results_seen, prompt)),
                    Target::Known { node, .. } => node.get(),
                };
                if let Some(id) = id {
                    notes.into_iter().for_each(|notes| self.take_notes(id, *notes));
                    self.asked.insert(id, asked);
                    self.machine.ask(id, policy);
                    if self.scope.headless {
                        self.machine.refuse_if_asking(id);
                    }
                }
            }
            Request::Declare(new, node) => drop(self.add(new, Some(node))),
            Request::Send(node, number, message) => {
                if let Some(id) = node.get() {
                    machine.author_sent(id, number, message);
                }
            }
            Request::Told(node, number, hashes) => {
                node.get().into_iter().for_each(|id| machine.note_message(id, number, &hashes))
            }
            Request::Abort(node) => node.get().into_iter().for_each(|id| machine.author_aborted(id)),
            Request::Warn(warning) => machine.warn(warning),
            Request::Flag(node, warning) => machine.flag(node, warning),
            Request::Keep(node, signature) => machine.keep_for(node, signature),
            Request::Reinstate(node) => machine.reinstate(node),
            Request::Drop(nodes) => nodes.into_iter().for_each(|node| machine.supersede(node, None)),
            Request::CaughtUp => machine.caught_up(run),
            Request::FileRead { path, digest, modified } => machine.note_file_read(&path, digest, modified),
            Request::Observe(after, readings) => machine.observe(run, after, readings),
            Request::Finish(ending) => {
                machine.finish(run, *ending);
                self.bodies.remove(&run).iter().for_each(|body| body.kill());
            }
            Request::Replayed(..) | Request::Differs(..) | Request::Idle => {}
            Request::Crash(cause) => {
                let cause = self.scope.secrets().masked(cause);
                tracing::warn!("{cause}; replaying run {}", self.scope.id);
                self.begin_restart();
            }
        }
    }

    fn take_notes(&mut self, id: NodeId, Notes { signature, arguments, output, supersedes }: Notes) {
        self.machine.sign(id, signature);
        arguments.into_iter().for_each(|text| self.machine.describe(id, text));
        output.into_iter().for_each(|path| self.machine.note_output(id, path));
        for (place, saved) in supersedes.into_iter().enumerate() {
            self.machine.supersede(saved, (place == 0).then_some(id));
        }
    }

    fn add(&mut self, new: NewNode, node: Option<NodeRef>) -> Option<NodeId> {
        let added =
            self.machine.add(new).map_err(|limit| self.machine.finish(NodeId::ROOT, Ending::failed(limit)));
        added.ok().inspect(|&id| node.iter().for_each(|node| node.set(id)))
    }
}
