//! Frames whose checksum is right and whose content is not, through the fold and what reads it.

use std::sync::Arc;

use callboard_engine::command::{Command, Delivery, Envelope};
use callboard_engine::conversation::{
    Conversation, Entry, EntryPage, MessageSource, STRUCTURED_OUTPUT, Step, TurnRules,
};
use callboard_engine::ending::Ending;
use callboard_engine::event::{
    CallSpec, ChildSpec, Event, LaunchRecord, NewNode, Outcome, PauseScope, RunOptions,
};
use callboard_engine::graph::Graph;
use callboard_engine::machine::{BodyInput, Input, RunMachine};
use callboard_engine::mailbox::{Boundary, Queue, QueuedMessage};
use callboard_engine::message::{Message, Part, Reply, ToolCall, ToolResult, Usage};
use callboard_engine::question::{Question, QuestionForm};
use callboard_engine::tree::Tree;
use callboard_engine::{CallKey, Digest, Error, Json, NodeId, Phase, codec, limits};
use fastrand::Rng;
use serde::ser::{Serialize, SerializeTuple, Serializer};

use super::mutation::{bytes, pick, rounds};

/// Bytes that are encoded as they are.
struct Raw(Vec<u8>);

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}

/// `frame` with damage that its checksum does not show.
fn forged(random: &mut Rng, frame: &[u8]) -> Vec<u8> {
    let header = codec::encode(&()).len();
    codec::encode(&Raw(bytes(random, &frame[header..])))
}

fn launch() -> LaunchRecord {
    LaunchRecord {
        id: "run".into(),
        uid: Digest::default(),
        workflow: "test".into(),
        file: None,
        inputs: Json::parse(r#"{"a":[1]}"#).unwrap(),
        cwd: "/".into(),
        options: RunOptions::default(),
        at: 0,
    }
}

fn new_node(number: usize, run: NodeId, call: CallSpec, results_seen: u32) -> NewNode {
    let key = CallKey { identity: Digest::of([number.to_string()]), ordinal: 1 };
    NewNode { run, key, name: format!("n{number}").into(), call, results_seen }
}

/// An event about the nodes of `tree`, which may or may not be able to come next.
fn any_event(random: &mut Rng, tree: &Tree) -> Event {
    let count = tree.nodes().len();
    let [node, other] = [(); 2].map(|()| NodeId(random.u32(..=count as u32 + 1)));
    let (results_seen, prompt, large) = (random.u32(..3), Digest::default(), pick(random, &[0, 7, u64::MAX]));
    let question = Box::new(Question { message: "why?".into(), form: QuestionForm::Input });
    let (value, error) = (Json::parse(r#"["a"]"#).unwrap(), Error::msg("no"));
    let child = CallSpec::Workflow(Box::new(ChildSpec { workflow: "w".into(), inputs: value.clone() }));
    let (stage, tool) =
        (CallSpec::Stage { prompt: None }, CallSpec::Tool { once: true, returns_failure: false });
    let call = pick(
        random,
        &[
            stage.clone(),
            stage,
            tool,
            child,
            CallSpec::Turn { stage: node, prompt },
            CallSpec::Prompt(question.clone()),
        ],
    );
    let ending = Arc::new(Ending::failed(error.clone()));
    let outcomes =
        [Outcome::Value(value.clone()), Outcome::Answer(Arc::default()), Outcome::Ending(ending.clone())];
    let scope = pick(random, &[PauseScope::Run, PauseScope::Stages(vec![node])]);
    let message = QueuedMessage { queue: Queue::Steer, content: Part::only_text("hi"), from_author: false };
    match random.u8(..34) {
        0..6 => Event::Added(new_node(count, pick(random, &[NodeId::ROOT, other]), call, results_seen)),
        6..12 => Event::Started(node),
        12..15 => Event::Settled { node, outcome: pick(random, &outcomes) },
        15 => Event::Settled { node, outcome: pick(random, &[Outcome::Failed(error), Outcome::Cancelled]) },
        16 => Event::AttemptFailed { node, error },
        17 => Event::Prompted { node, results_seen, prompt },
        18 => Event::Spent { node, model: "m".into(), usage: Usage::new(large, large).costing(Some(large)) },
        19 => Event::Reopened(vec![node]),
        20 => Event::Paused(scope),
        21 => Event::Unpaused(scope),
        22 => Event::Queued { node, message: Box::new(message) },
        23 => Event::Delivered { node, boundary: Boundary::BeforeRequest },
        24 => Event::Asked { node, question },
        25 => Event::Answered { node, answer: value },
        26 => Event::Heard(node),
        27 => Event::Delegated { parent: node, subagent: other },
        28 => Event::Placed { node, results_seen },
        29 => Event::Entered { node, phase: Phase::Tool, at: large },
        30 => Event::Clock(large),
        31 => Event::Claimed { owner: "owner".into() },
        32 => Event::Released { crashed: random.bool() },
        _ => pick(random, &[Event::Ended(ending), Event::Vacated(1), Event::Parked]),
    }
}

/// Random events that the fold accepts, one a frame.
fn any_journal(random: &mut Rng) -> Vec<Vec<u8>> {
    let (mut tree, mut events) = (Tree::new(launch()), vec![Event::Launched(Box::new(launch()))]);
    for _ in 0..80 {
        let (event, mut next) = (any_event(random, &tree), tree.clone());
        match next.apply(&event) {
            Ok(()) => {
                tree = next;
                events.push(event);
            }
            Err(error) => assert_eq!(error.code, "RUN_CORRUPT"),
        }
    }
    events.into_iter().map(|event| codec::encode(&vec![event])).collect()
}

/// Does what `status`, `stages` and `graph` do with a tree.
fn inspect(tree: &Tree) {
    let mut graph = Graph::new(tree, 100);
    for id in graph.nodes() {
        assert!(graph.parents(id).listed.iter().all(|&parent| tree.get(parent).is_some()));
        assert!(!tree.graph_id(id).is_empty());
        if let Some(Outcome::Value(value)) = &tree[id].outcome {
            assert!(serde_json::to_string(value).is_ok() && !value.pretty().is_empty());
        }
    }
    assert!(tree.timelines().values().flatten().all(|span| span.to.is_none_or(|to| span.from <= to)));
}

#[test]
fn a_forged_journal_is_refused_or_can_be_inspected() {
    rounds(300, |random| {
        let sound = any_journal(random);
        inspect(&Tree::load(&sound).unwrap());
        for _ in 0..10 {
            let (mut frames, place) = (sound.clone(), random.usize(..sound.len()));
            frames[place] = forged(random, &sound[place]);
            match Tree::load(&frames) {
                Ok(tree) => inspect(&tree),
                Err(error) => assert_eq!(error.code, "RUN_CORRUPT"),
            }
        }
    });
}

#[test]
fn a_journal_that_loads_can_be_taken_over_and_commanded() {
    rounds(500, |random| {
        let mut frames = any_journal(random);
        let mut machine = RunMachine::new(Tree::load(&frames).unwrap(), 1);
        machine
            .handle(1, Input::Resume { retry_unknown: random.bool(), on_change: Default::default() })
            .unwrap();
        machine.handle(1, Input::Claim { owner: "heir".into(), code: Digest::default() }).unwrap();
        for id in 0..4 {
            let stage = format!("n{}", random.u8(..6));
            let commands = [
                Command::Pause { stage: None },
                Command::Pause { stage: Some(stage.clone()) },
                Command::Resume { stage: None, message: Some("go".into()) },
                Command::Send { stage, text: "hi".into(), delivery: Delivery::Auto },
                Command::Cancel,
            ];
            let envelope =
                Envelope { id, command: pick(random, &commands), by: "me".into(), via: "cli".into() };
            let _ = machine.handle(1, Input::Command(envelope));
        }
        frames.extend(
            std::iter::from_fn(|| machine.take_commit(1)).map(|(commit, _)| codec::encode(&commit.events)),
        );
        assert_eq!(Tree::load(&frames).unwrap().counts, machine.tree().counts);
    });
}

#[test]
fn a_forged_conversation_is_refused_or_comes_to_a_next_step() {
    let calls = [ToolCall::new("1", "bash", "{}"), ToolCall::new("2", STRUCTURED_OUTPUT, "{}")];
    let entries = [
        Entry::User {
            content: Part::only_text("hi"),
            source: MessageSource::Prompt(NodeId(1), Digest::default()),
        },
        Entry::Assistant(Reply::new("é").calling(calls)),
        Entry::Assistant(Reply::new("done")),
        Entry::ToolStarted { call_id: "1".into() },
        Entry::ToolResult(ToolResult::new("2", STRUCTURED_OUTPUT, Part::only_text("{}"))),
        Entry::StartedOver(vec![Message::User(Part::only_text("again"))]),
    ];
    rounds(5000, |random| {
        let page = EntryPage { at: 1, entries: (0..5).map(|_| pick(random, &entries)).collect() };
        let page = match codec::decode::<EntryPage>(&forged(random, &codec::encode(&page))) {
            Ok(page) => page,
            Err(error) => return assert_eq!(error.code, "RUN_CORRUPT"),
        };
        let (mut conversation, rules) =
            (Conversation::default(), TurnRules { needs_structured: true, max_replies: 9, max_tokens: None });
        page.entries.into_iter().for_each(|entry| conversation.push(entry));
        let mut goes_on = |_: &u8| match conversation.next_step(rules) {
            Step::Add(entry) => {
                conversation.push(entry);
                true
            }
            _ => false,
        };
        assert!((0..50).take_while(&mut goes_on).count() < 50, "it adds entries for ever");
    });
}

#[test]
fn a_length_that_its_frame_could_not_fill_is_refused_unallocated() {
    // 900 MiB as bincode writes it: a mark for four bytes, and those.
    let frame = codec::encode(&Raw([&[252][..], &(900_u32 << 20).to_le_bytes(), b"text"].concat()));
    assert!(codec::decode::<String>(&frame).unwrap_err().message.contains("too short for what it says"));
    assert_eq!(codec::decode::<Vec<Event>>(&frame).unwrap_err().code, "RUN_CORRUPT");
    assert_eq!(codec::decode(&codec::encode(&vec![0_u128; 999])), Ok(vec![0_u128; 999]));
}

#[test]
fn the_millionth_node_is_the_last() {
    let (mut tree, tool) = (Tree::new(launch()), CallSpec::Tool { once: false, returns_failure: false });
    tree.apply(&Event::Vacated(limits::NODES as u32 - 1)).unwrap();
    let mut machine = RunMachine::new(tree, 0);
    machine.handle(0, Input::Claim { owner: "owner".into(), code: Digest::default() }).unwrap();
    let declare = |number| {
        Input::Body(NodeId::ROOT, BodyInput::Declare(new_node(number, NodeId::ROOT, tool.clone(), 0)))
    };
    assert_eq!((machine.next_node(), machine.handle(0, declare(1))), (NodeId(1_000_000), Ok(())));
    let refused = machine.handle(0, declare(2)).unwrap_err();
    assert!(refused.code == "TOO_MANY_NODES" && refused.message.contains("1,000,000"), "{refused:?}");
    assert_eq!(machine.tree().nodes().len(), limits::NODES);
    assert_eq!(machine.tree().ending.as_ref().and_then(|ending| ending.error.as_ref()), Some(&refused));
}
