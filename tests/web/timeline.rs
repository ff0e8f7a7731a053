//! The spans that a journal folds into, on a clock that the test sets.

use callboard_engine::ending::Ending;
use callboard_engine::event::{Call, Event, Launch, NewNode};
use callboard_engine::machine::{Attempt, CallPolicy, Report, RunMachine};
use callboard_engine::tree::Tree;
use callboard_engine::{CallKey, Digest, Error, NodeId, Phase, codec};

#[test]
fn a_change_of_phase_causes_no_commit_and_is_saved_with_the_next() {
    let launch = Launch::default();
    let mut frames = vec![codec::encode(&vec![Event::Launched(Box::new(launch))])];
    let mut machine = RunMachine::new(Tree::load(&frames).unwrap(), 0);
    let mut commits = |machine: &mut RunMachine| {
        machine.take_commit().map(|(commit, _)| frames.push(codec::encode(&commit.events))).is_some()
    };
    machine.claim("owner");
    let (key, call) = (CallKey { identity: Digest::default(), ordinal: 1 }, Call::Stage { prompt: None });
    let node =
        machine.add(NewNode { run: NodeId::ROOT, key, name: "a".into(), call, results_seen: 0 }).unwrap();
    machine.at(10).ask(node, CallPolicy::default());
    assert!(commits(&mut machine));

    let attempt = Attempt { node, number: 1 };
    for (at, phase) in [(10, Phase::RateLimited), (20, Phase::Model), (30, Phase::Tool), (40, Phase::Model)] {
        machine.at(at).enter(attempt, phase);
        assert!(!commits(&mut machine));
    }
    machine.enter(attempt, Phase::Tool);
    machine.at(50).stage_reported(attempt, Vec::new(), Report::Failed(Error::msg("no")));
    machine.at(55).enter(attempt, Phase::Model);
    machine.finish(NodeId::ROOT, Ending::failed(Error::msg("no")));
    machine.at(90).reopen(false, Default::default());
    assert!(commits(&mut machine));

    let spans = Tree::load(&frames).unwrap().timelines().remove(&node).unwrap();
    let spans: Vec<_> = spans.iter().map(|span| (span.phase, span.from, span.to)).collect();
    let expected = [
        (Phase::Waiting, 0, Some(10)),
        (Phase::RateLimited, 10, Some(20)),
        (Phase::Model, 20, Some(30)),
        (Phase::Tool, 30, Some(50)),
        (Phase::Waiting, 90, None),
    ];
    assert_eq!(spans, expected);
}
