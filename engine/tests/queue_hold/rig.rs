//! The actors and the database, as plain data that a test moves one step at a time.

use std::collections::{BTreeMap, VecDeque};

use callboard_engine::command::{Envelope, Verdict};
use callboard_engine::conversation::{Conversation, Entry, MessageSource, Step, TurnRules};
use callboard_engine::event::{CallSpec, ChildSpec, Event, LaunchRecord, NewNode};
use callboard_engine::machine::{
    Attempt, BodyInput, CallPolicy, Commit, ConcurrencyLimit, Effect, Input, RunMachine, StageReport,
};
use callboard_engine::mailbox::Boundary;
use callboard_engine::message::{Message, Part, Reply, ToolResult};
use callboard_engine::question::{ASK_USER_QUESTION, Question, QuestionForm};
use callboard_engine::tree::Tree;
use callboard_engine::{CallKey, Digest, Json, NodeId, codec};

/// A child run, which has all stages but the first.
pub const CHILD: NodeId = NodeId(1);
pub const STAGES: [NodeId; 4] = [NodeId(2), NodeId(3), NodeId(4), NodeId(5)];

/// What survives a crash.
pub struct Disk {
    frames: Vec<Vec<u8>>,
    pub conversations: BTreeMap<NodeId, Vec<Entry>>,
}

/// What the world outside sees.
pub enum Seen {
    Request(NodeId, Vec<Message>),
    Acknowledged(u128, Verdict),
}

/// A process that owns the run.
pub struct Owner {
    pub machine: RunMachine,
    in_flight: Option<Commit>,
    actors: BTreeMap<NodeId, Actor>,
    /// Sent by stages, which may have been stopped since, and not yet read by the root.
    reports: VecDeque<(Attempt, Vec<Entry>, StageReport)>,
    pub seen: Vec<Seen>,
}

struct Actor {
    attempt: Attempt,
    conversation: Conversation,
    unsaved: Vec<Entry>,
    has_mail: bool,
    is_asking: bool,
}

pub fn command(machine: &mut RunMachine, envelope: Envelope) -> Verdict {
    let id = envelope.id;
    machine.handle(0, Input::Command(envelope))?;
    machine.tree().verdict(id).unwrap().clone()
}

impl Disk {
    pub fn new() -> Self {
        let launch = LaunchRecord { id: "run".into(), ..LaunchRecord::default() };
        let add = |id: NodeId, run, kind: &str, call| {
            let key = CallKey { identity: Digest::of([id.to_string()]), ordinal: 1 };
            Event::Added(NewNode { run, key, name: format!("{kind}-{id}").into(), call, results_seen: 0 })
        };
        let child = Box::new(ChildSpec { workflow: "child".into(), inputs: Json::empty_object() });
        let mut events = vec![
            Event::Launched(Box::new(launch)),
            add(CHILD, NodeId::ROOT, "child", CallSpec::Workflow(child)),
            Event::Started(CHILD),
        ];
        let run_of = |id| if id == STAGES[0] { NodeId::ROOT } else { CHILD };
        events.extend(STAGES.map(|id| add(id, run_of(id), "stage", CallSpec::Stage { prompt: None })));
        Self { frames: vec![codec::encode(&events)], conversations: STAGES.map(|id| (id, Vec::new())).into() }
    }

    pub fn tree(&self) -> Tree {
        Tree::load(&self.frames).unwrap()
    }

    fn save(&mut self, commit: &Commit) {
        self.frames.push(codec::encode(&commit.events));
        for (stage, page) in &commit.pages {
            self.conversations.get_mut(stage).unwrap().extend(page.entries.clone());
        }
    }

    /// Carries out a command as its sender does when the run has no owner.
    pub fn command(&mut self, envelope: Envelope) -> Verdict {
        let mut machine = RunMachine::new(self.tree(), 0);
        let receipts = command(&mut machine, envelope)?;
        machine.take_commit(0).iter().for_each(|(commit, _)| self.save(commit));
        Ok(receipts)
    }
}

impl Owner {
    /// Takes the run as it is, paused or not. Two of the child's stages fit under their limit.
    pub fn claim(disk: &mut Disk) -> Self {
        let mut machine = RunMachine::new(disk.tree(), 0);
        machine.handle(0, Input::Resume { retry_unknown: false, on_change: Default::default() }).unwrap();
        machine.handle(0, Input::Claim { owner: "owner".into(), code: Digest::default() }).unwrap();
        disk.save(&machine.take_commit(0).unwrap().0);
        let policy =
            CallPolicy { limit: Some(ConcurrencyLimit { number: 0, width: 2 }), ..CallPolicy::default() };
        for node in STAGES {
            let call = BodyInput::Await { node, prompt: None, policy, notes: None };
            machine.handle(0, Input::Body(NodeId::ROOT, call)).unwrap();
        }
        Self { machine, in_flight: None, actors: BTreeMap::new(), reports: VecDeque::new(), seen: Vec::new() }
    }

    /// Sends a commit, or learns that the one in flight is saved. False if there is none.
    pub fn commit(&mut self, disk: &mut Disk) -> bool {
        let Some(commit) = self.in_flight.take() else {
            self.in_flight = self.machine.take_commit(0).map(|(commit, _)| commit);
            return self.in_flight.is_some();
        };
        disk.save(&commit);
        self.perform(commit.effects, disk);
        true
    }

    pub fn crash(self, disk: &mut Disk, commit_got_through: bool) {
        self.in_flight.iter().filter(|_| commit_got_through).for_each(|commit| disk.save(commit));
    }

    pub fn read_report(&mut self) {
        if let Some((attempt, entries, report)) = self.reports.pop_front() {
            self.machine.handle(0, Input::StageReported(attempt, entries, report)).unwrap();
        }
    }

    /// Ends the stage's request, if it has one under way.
    pub fn reply(&mut self, stage: NodeId, reply: Reply) {
        if let Some(actor) = self.actors.get_mut(&stage).filter(|actor| actor.is_asking) {
            actor.is_asking = false;
            actor.add(Entry::Assistant(reply));
            self.advance(stage);
        }
    }

    /// What follows each input.
    pub fn act_at_once(&mut self, disk: &Disk) {
        let effects = self.machine.take_immediate();
        self.perform(effects, disk);
    }

    fn perform(&mut self, effects: Vec<Effect>, disk: &Disk) {
        for effect in effects {
            match effect {
                Effect::Dispatch(attempt) if self.machine.is_running(attempt) => {
                    let mut conversation = Conversation::default();
                    disk.conversations[&attempt.node]
                        .iter()
                        .for_each(|entry| conversation.push(entry.clone()));
                    let actor = Actor {
                        attempt,
                        conversation,
                        unsaved: Vec::new(),
                        has_mail: false,
                        is_asking: false,
                    };
                    assert!(self.actors.insert(attempt.node, actor).is_none(), "a stage has two actors");
                    self.advance(attempt.node);
                }
                Effect::Abort(stage) => drop(self.actors.remove(&stage)),
                Effect::Continue(attempt, mail) => {
                    if let Some(actor) =
                        self.actors.get_mut(&attempt.node).filter(|actor| actor.attempt == attempt)
                    {
                        mail.into_iter().for_each(|entry| actor.conversation.push(entry));
                        self.advance(attempt.node);
                    }
                }
                Effect::Acknowledge(id, verdict) => self.seen.push(Seen::Acknowledged(id, verdict)),
                _ => {}
            }
        }
    }

    /// Takes a stage to its next report or request.
    fn advance(&mut self, stage: NodeId) {
        let actor = self.actors.get_mut(&stage).unwrap();
        let prompt = MessageSource::Prompt(stage, Digest::default());
        let rules = TurnRules { needs_structured: false, max_replies: u32::MAX, max_tokens: None };
        let report = loop {
            if !actor.conversation.has_prompt(prompt) {
                actor.add(Entry::User { content: Part::only_text("the prompt"), source: prompt });
                break StageReport::At(Boundary::Opening);
            }
            match (actor.conversation.next_step(rules), std::mem::take(&mut actor.has_mail)) {
                (Step::RunTools(calls), _) if calls[0].name == ASK_USER_QUESTION => {
                    let question = Box::new(Question { message: "which?".into(), form: QuestionForm::Input });
                    break StageReport::Asks { call_id: calls[0].id.clone(), question, may_ask: true };
                }
                (Step::RunTools(calls), _) => {
                    actor.add(Entry::ToolResult(ToolResult::new(&calls[0].id, "", Vec::new())));
                    if calls.len() > 1 {
                        break StageReport::At(Boundary::AmongTools);
                    }
                }
                (Step::Ask, false) => break StageReport::At(Boundary::BeforeRequest),
                (Step::Ask, true) => {
                    actor.is_asking = true;
                    return self.seen.push(Seen::Request(stage, actor.conversation.messages().to_vec()));
                }
                (Step::Answer { .. }, _) => break StageReport::Answered(Box::default()),
                (step, _) => panic!("{step:?}"),
            }
        };
        actor.has_mail = !matches!(report, StageReport::At(Boundary::AmongTools) | StageReport::Asks { .. });
        self.reports.push_back((actor.attempt, std::mem::take(&mut actor.unsaved), report));
    }
}

impl Actor {
    fn add(&mut self, entry: Entry) {
        self.unsaved.push(entry.clone());
        self.conversation.push(entry);
    }
}
