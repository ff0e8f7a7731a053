//! Carrying out what the machine has decided.

use callboard_engine::machine::{Attempt, Effect, Input};
use callboard_engine::replay::{Replay, Settlement};
use callboard_engine::{NodeMap, NodeStatus};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Asked, Results, RunPlace, Work};
use ractor::ActorCell;

use super::Root;
use crate::budget::StageAccounts;
use crate::protocol::RootMessage;
use crate::{job, run, stage, tool};

/// A wide wave starts this many actors at a time. Quick ones end before the next are made, and the first
/// requests go out before the last are prepared.
const DISPATCH_AT_ONCE: usize = 64;

impl Root {
    pub(super) fn perform_immediate(&mut self) {
        let effects = self.machine.take_immediate();
        self.perform(effects);
    }

    pub(super) fn perform(&mut self, effects: Vec<Effect>) {
        let mut results = NodeMap::<Results>::default();
        let is_dispatching = !self.due.is_empty();
        for effect in effects {
            match effect {
                Effect::Dispatch(attempt) => {
                    self.due.push_back((attempt, self.budgets.join(self.machine.tree(), attempt.node)))
                }
                Effect::Abort(node) => {
                    // Tell an external agent to hold its queued messages first, or it would start on them.
                    let is_paused = self.machine.tree()[node].status == NodeStatus::Paused;
                    if self.external_agents.get(&node).is_some_and(|external| !(is_paused && external.hold()))
                    {
                        self.external_agents.remove(&node);
                    }
                    self.waiting_stages.remove(&node);
                    self.budgets.remove_child(node);
                    self.workers.remove(&node).iter().for_each(ActorCell::kill);
                    self.bodies.remove(&node).iter().for_each(|body| body.kill());
                }
                Effect::Continue(attempt, entries) => {
                    if self.waiting_stages.get(&attempt.node).is_some_and(|(waiting, _)| *waiting == attempt)
                    {
                        self.waiting_stages.remove(&attempt.node).map(|(_, stage)| stage.send(entries));
                    }
                }
                Effect::WaitToRetry(node, wait) => {
                    drop(self.me.send_after(wait, move || Input::Wake(node).into()))
                }
                Effect::CheckTimeAfter(run, wait) => self.budgets.set_timer(&self.me, run, wait),
                Effect::Deliver(node) => {
                    self.workers.remove(&node);
                    self.external_agents.remove(&node);
                    self.budgets.remove_child(node);
                    let tree = self.machine.tree();
                    if !tree[node].is_authored() {
                        self.subagent_work.remove(&tree[node].key.identity);
                        continue;
                    }
                    let asked = self.asked.remove(&node);
                    if let Some(Asked { work: Work::Stage(work), .. }) = &asked
                        && work.has_temporary_worktree()
                    {
                        tokio::spawn(callboard_workspace::worktree::remove(tree, self.scope.dir(), node));
                    }
                    let result = asked.map(|asked| asked.waiter).zip(Settlement::of(tree, node, false));
                    results.entry(tree[node].run).or_default().extend(result);
                }
                Effect::Alert(node) => {
                    self.external_agents.get(&node).iter().for_each(|external| external.alert())
                }
                Effect::Notify => self.observer.notice_saved(),
                Effect::Acknowledge(command, verdict) => {
                    self.waiting_senders.remove(&command).map(|sender| sender.send(verdict));
                }
            }
        }
        for (run, results) in results {
            self.bodies.get(&run).map(|body| body.cast(results));
        }
        if !is_dispatching {
            self.dispatch_some();
        }
    }

    pub(super) fn dispatch_some(&mut self) {
        for left in (0..DISPATCH_AT_ONCE).rev() {
            let Some((attempt, accounts)) = self.due.pop_front() else { return };
            // `DispatchMore` must come after these actors have had a turn. Tokio runs tasks in the order of their
            // spawning, except that the very last goes first, so this one is spawned last but one.
            if left == 0 && !self.due.is_empty() {
                let me = self.me.clone();
                tokio::spawn(async move { me.cast(RootMessage::DispatchMore).ok() });
            }
            self.dispatch(attempt, accounts);
        }
    }

    pub(super) fn start_body(&mut self, supervisor: &ActorCell, run: (Workflow, RunPlace)) {
        let (id, replay) = (run.1.run, Replay::of(self.machine.tree(), run.1.run));
        self.bodies.insert(id, run::spawn(supervisor, self.me.clone(), self.scope.clone(), run, replay));
    }

    fn dispatch(&mut self, attempt: Attempt, accounts: StageAccounts) {
        let (id, tree) = (attempt.node, self.machine.tree());
        let asked = self.asked.get(&id).map(|asked| &asked.work);
        let work = asked.or_else(|| self.subagent_work.get(&tree[id].key.identity));
        let (Some(work), Some(body)) = (work, self.bodies.get(&tree[id].run)) else { return };
        if !self.machine.is_running(attempt) {
            return;
        }
        let (root, scope, supervisor) = (self.me.clone(), self.scope.clone(), body.get_cell());
        let worker = match work {
            Work::Tool(work) => {
                let (key, work) = (tree[id].key, work.clone());
                job::spawn(&supervisor, move |_| tool::attempt(root, scope, attempt, key, work))
            }
            Work::Stage(work) => {
                let context = stage::StageContext::new(root, scope, tree, attempt, work.clone());
                let context = stage::StageContext {
                    external: self.external_agents.get(&id).cloned(),
                    accounts,
                    ..context
                };
                // Boxed, so that the actors of tools need no room for a stage's future.
                job::spawn(&supervisor, |me| Box::pin(context.run(me)))
            }
            Work::Child(child) => {
                let (workflow, place) = (**child).clone();
                let place = place.of_child(tree, id);
                self.budgets.add_child(tree, id, &workflow);
                self.check_child_time(id);
                return self.start_body(&supervisor, (workflow, place));
            }
            Work::Question => return,
        };
        self.workers.insert(id, worker);
    }
}
