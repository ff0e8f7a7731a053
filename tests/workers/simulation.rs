//! Several executors on the real engine, with a model of Postgres, in an order that a seed decides.
//!
//! Any step may come next: a claim, even of a live owner's run; a write; its reply, or the loss of it; a
//! call's end; a command; a drain; a crash of an executor or of Postgres. `SEED=N` runs one seed.

use std::collections::{HashMap, HashSet};

use callboard_engine::command::{Command, Delivery, Envelope, Handling};
use callboard_engine::conversation::{Entry, EntryPage};
use callboard_engine::ending::Ending;
use callboard_engine::event::{CallSpec, Event, LaunchRecord, NewNode, Outcome, RunOptions, StageAnswer};
use callboard_engine::machine::{
    Attempt, BodyInput, CallPolicy, Commit, Effect, Input, RunMachine, StageReport,
};
use callboard_engine::mailbox::Boundary;
use callboard_engine::message::Part;
use callboard_engine::tree::Tree;
use callboard_engine::{CallKey, Digest, Json, NodeId, codec};

/// The body makes these calls, a wave at a time.
const WAVES: [&[&str]; 3] = [&["tool-1", "once-1", "stage-1"], &["stage-2", "tool-2"], &["once-2"]];
/// After this many steps the faults stop, and the run must end.
const STORM: u64 = 400;

type Checked<T = ()> = Result<T, String>;

#[derive(Clone)]
struct Frame {
    events: Vec<u8>,
    pages: Vec<EntryPage>,
    is_flushed: bool,
}

/// The run's row and journal, under the rules of `callboard.append` and of a claim.
struct Database {
    epoch: u32,
    frames: Vec<Frame>,
    checks_epoch: bool,
}

struct Executor {
    epoch: u32,
    machine: RunMachine,
    now: u64,
    /// The journal as it believes it to be.
    frames: Vec<Frame>,
    in_flight: Option<Vec<Effect>>,
    /// Whether Postgres took the write, if it has said.
    reply: Option<bool>,
    calls: Vec<(Attempt, Boundary)>,
    waves_begun: usize,
    awaited: HashSet<NodeId>,
}

/// What an observer outside callboard has seen.
#[derive(Default)]
struct Witness {
    dispatched: HashSet<(u32, String, u32)>,
    results: HashMap<String, (u32, Outcome)>,
    acknowledged: HashSet<u128>,
}

impl Frame {
    fn of(commit: &Commit) -> Self {
        let pages = commit.pages.values().cloned().collect();
        Self { events: codec::encode(&commit.events), pages, is_flushed: commit.needs_flush }
    }
}

impl Database {
    fn tree(&self) -> Checked<Tree> {
        Tree::load(self.frames.iter().map(|frame| &frame.events)).map_err(|error| error.to_string())
    }

    fn claim(&mut self, now: u64) -> Checked<Option<Executor>> {
        let tree = self.tree()?;
        if !tree.is_open() {
            return Ok(None);
        }
        let mut machine = RunMachine::new(tree, now);
        machine.handle(now, Input::Resume { retry_unknown: false, on_change: Default::default() }).unwrap();
        machine.handle(now, Input::Claim { owner: "simulated".into(), code: Digest::default() }).unwrap();
        self.frames.extend(machine.take_commit(now).map(|(commit, _)| Frame::of(&commit)));
        self.epoch += 1;
        let (frames, epoch) = (self.frames.clone(), self.epoch);
        let (in_flight, reply, calls, waves_begun, awaited) = Default::default();
        Ok(Some(Executor { epoch, machine, now, frames, in_flight, reply, calls, waves_begun, awaited }))
    }

    /// Takes the frames that it lacks, those lost in a crash included.
    fn append(&mut self, epoch: u32, frames: &[Frame]) -> bool {
        let is_owner = epoch == self.epoch || !self.checks_epoch;
        if is_owner {
            self.frames.extend(frames.iter().skip(self.frames.len()).cloned());
        }
        is_owner
    }

    fn crash(&mut self) {
        while self.frames.pop_if(|frame| !frame.is_flushed).is_some() {}
    }
}

impl Executor {
    fn feed(&mut self, input: Input) {
        self.machine.handle(self.now, input).unwrap();
    }

    fn run_body(&mut self, witness: &mut Witness) -> Checked {
        if !self.awaited.is_empty() || !self.machine.accepts_calls(NodeId::ROOT) {
            return Ok(());
        }
        let Some(wave) = WAVES.get(self.waves_begun) else {
            // Any ending that is for good will do.
            self.feed(Input::Body(NodeId::ROOT, BodyInput::Finish(Box::new(Ending::cancelled()))));
            return Ok(());
        };
        self.waves_begun += 1;
        for &name in *wave {
            let known = self.machine.tree().nodes().find(|(_, node)| &*node.name == name).map(|(id, _)| id);
            let id = known.unwrap_or_else(|| {
                let key = CallKey { identity: Digest::of([name]), ordinal: 1 };
                let call = match name.starts_with("stage") {
                    true => CallSpec::Stage { prompt: Some(key.identity) },
                    false => CallSpec::Tool { once: name.starts_with("once"), returns_failure: true },
                };
                let (id, node) = (
                    self.machine.next_node(),
                    NewNode { run: NodeId::ROOT, key, name: name.into(), call, results_seen: 0 },
                );
                self.feed(Input::Body(NodeId::ROOT, BodyInput::Declare(node)));
                id
            });
            if self.machine.tree()[id].is_settled() {
                self.see(id, witness)?;
            } else {
                self.awaited.insert(id);
                let call =
                    BodyInput::Await { node: id, prompt: None, policy: CallPolicy::default(), notes: None };
                self.feed(Input::Body(NodeId::ROOT, call));
            }
        }
        Ok(())
    }

    fn see(&mut self, id: NodeId, witness: &mut Witness) -> Checked {
        self.awaited.remove(&id);
        let node = &self.machine.tree()[id];
        let outcome = node.outcome.clone().ok_or("a result was delivered before there was one")?;
        let (_, first) =
            witness.results.entry(node.name.to_string()).or_insert((self.epoch, outcome.clone()));
        if *first == outcome { Ok(()) } else { Err(format!("the result of {} changed", node.name)) }
    }

    fn dispatch(&mut self, attempt: Attempt, witness: &mut Witness) -> Checked {
        let name = self.machine.tree()[attempt.node].name.to_string();
        if witness.results.get(&name).is_some_and(|(saved_in, _)| *saved_in <= self.epoch) {
            return Err(format!("{name} was computed again"));
        }
        let is_once = name.starts_with("once");
        let (epoch, number) = if is_once { (0, 0) } else { (self.epoch, attempt.number) };
        if !witness.dispatched.insert((epoch, name.clone(), number)) {
            return Err(format!("{name} was dispatched twice"));
        }
        self.calls.push((attempt, Boundary::BeforeRequest));
        Ok(())
    }

    fn perform(&mut self, effects: Vec<Effect>, witness: &mut Witness) -> Checked {
        for effect in effects {
            match effect {
                Effect::Dispatch(attempt) if self.machine.is_running(attempt) => {
                    self.dispatch(attempt, witness)?
                }
                Effect::Continue(attempt, _) => {
                    self.calls.push((attempt, Boundary::Answered { structured: false }))
                }
                Effect::Abort(node) => self.calls.retain(|(attempt, _)| attempt.node != node),
                Effect::Deliver(node) => self.see(node, witness)?,
                Effect::Acknowledge(id, Ok(receipts)) => {
                    let is_saved = |handling| matches!(handling, Handling::Steered | Handling::Held);
                    witness
                        .acknowledged
                        .extend(receipts.into_iter().any(|it| is_saved(it.handling)).then_some(id));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn end_a_call(&mut self, random: &mut fastrand::Rng) {
        if self.calls.is_empty() {
            return;
        }
        let ((attempt, boundary), value) =
            (self.calls.swap_remove(random.usize(..self.calls.len())), random.u32(..));
        let report = match boundary {
            _ if !self.machine.tree()[attempt.node].is_stage() => {
                return self.feed(Input::ToolEnded(attempt, Json::of(&value)));
            }
            Boundary::BeforeRequest => StageReport::At(boundary),
            _ => StageReport::Answered(Box::new(StageAnswer {
                text: value.to_string(),
                ..StageAnswer::default()
            })),
        };
        self.feed(Input::StageReported(attempt, Vec::new(), report));
    }

    /// Takes the reply to its write, and makes the next. False once it has stopped.
    fn advance(&mut self, witness: &mut Witness) -> Checked<bool> {
        match self.reply.take() {
            Some(false) => return Ok(false),
            Some(true) => {
                let effects = self.in_flight.take().unwrap_or_default();
                self.perform(effects, witness)?;
            }
            None => {}
        }
        self.run_body(witness)?;
        if self.in_flight.is_none() {
            match self.machine.take_commit(self.now) {
                Some((commit, _)) => {
                    self.frames.push(Frame::of(&commit));
                    self.in_flight = Some(commit.effects);
                }
                None => return Ok(self.machine.is_owned()),
            }
        }
        Ok(true)
    }
}

fn simulate(seed: u64, checks_epoch: bool) -> Checked {
    let (mut random, mut witness) = (fastrand::Rng::with_seed(seed), Witness::default());
    let launch = LaunchRecord {
        id: "r".into(),
        options: RunOptions { queue: Some("q".into()), ..RunOptions::default() },
        ..LaunchRecord::default()
    };
    let events = codec::encode(&vec![Event::Launched(Box::new(launch))]);
    let frames = vec![Frame { events, pages: Vec::new(), is_flushed: true }];
    let mut database = Database { epoch: 1, frames, checks_epoch };
    let (mut executors, mut messages) = ([const { None::<Executor> }; 3], 0);
    for now in 0..STORM * 10 {
        let is_owned = executors.iter().flatten().any(|executor| executor.epoch == database.epoch);
        let (slot, storms) = (&mut executors[random.usize(..3)], now < STORM);
        let Some(executor) = slot else {
            if !is_owned || (storms && random.u8(..25) == 0) {
                *slot = database.claim(now)?;
            }
            if !is_owned && slot.is_none() {
                return check_messages(&database, &witness, messages);
            }
            continue;
        };
        executor.now = now;
        let mut goes_on = true;
        match random.u8(..if storms { 100 } else { 80 }) {
            0..30 => goes_on = executor.advance(&mut witness)?,
            30..55 if executor.in_flight.is_some() => {
                executor.reply = Some(database.append(executor.epoch, &executor.frames));
            }
            55..80 => executor.end_a_call(&mut random),
            80..85 => executor.reply = None,
            85..87 => goes_on = false,
            87..89 => database.crash(),
            89 => executor.feed(Input::HandOver),
            90 => executor.feed(Input::Release),
            91.. if executor.machine.is_owned() => {
                // A sender that has no verdict yet leaves its command for the next owner too.
                messages += u128::from(random.bool());
                let (stage, text) = (format!("stage-{}", 1 + messages % 2), messages.to_string());
                let command = Command::Send { stage, text, delivery: Delivery::Steer };
                let envelope = Envelope { id: messages, command, by: "".into(), via: "".into() };
                let _ = executor.machine.handle(now, Input::Command(envelope));
            }
            _ => {}
        }
        let immediate = executor.machine.take_immediate();
        executor.perform(immediate, &mut witness)?;
        slot.take_if(|_| !goes_on);
    }
    Err("the run never ended".into())
}

fn check_messages(database: &Database, witness: &Witness, messages: u128) -> Checked {
    let tree = database.tree()?;
    let entries = database.frames.iter().flat_map(|frame| &frame.pages).flat_map(|page| &page.entries);
    let delivered = entries
        .filter_map(|entry| if let Entry::User { content, .. } = entry { Some(content) } else { None });
    let left = tree.nodes().flat_map(|(_, node)| &node.stage).flat_map(|stage| stage.mailbox.messages());
    let all: Vec<_> = delivered.chain(left.map(|message| &message.content)).collect();
    for id in 0..=messages {
        let times = all.iter().filter(|content| ***content == Part::only_text(id.to_string())).count();
        if times > 1 || (times == 0 && witness.acknowledged.contains(&id)) {
            return Err(format!("message {id} arrived {times} times"));
        }
    }
    let changed = tree
        .nodes()
        .find(|(_, node)| node.outcome.as_ref() != witness.results.get(&*node.name).map(|it| &it.1));
    changed.map_or(Ok(()), |(_, node)| Err(format!("the journal has another result for {}", node.name)))
}

#[test]
fn no_order_of_faults_breaks_a_guarantee() {
    let only = std::env::var("SEED").ok().map(|seed| seed.parse().unwrap());
    for seed in only.map_or(0..2000, |seed| seed..seed + 1) {
        let outcome = std::panic::catch_unwind(|| simulate(seed, true));
        assert_eq!(outcome.unwrap_or_else(|_| Err("a panic".into())), Ok(()), "SEED={seed}");
    }
}

#[test]
fn the_simulation_fails_without_the_epoch_check() {
    let faults: Vec<_> = (0..200).filter_map(|seed| simulate(seed, false).err()).collect();
    for kind in ["changed", "dispatched twice"] {
        assert!(faults.iter().any(|fault| fault.contains(kind)), "no {kind:?} in {faults:?}");
    }
}
