//! The spans that a journal folds into, on a clock that the test sets.

use callboard_engine::conductor::{Attempt, Conductor, Report, Terms};
use callboard_engine::ending::Ending;
use callboard_engine::event::{Call, Event, Launch, NewNode};
use callboard_engine::tree::Tree;
use callboard_engine::{CallKey, Digest, Error, NodeId, Phase, codec};

#[test]
fn a_change_of_phase_causes_no_commit_and_is_saved_with_the_next() {
    let launch = Launch::default();
    let mut frames = vec![codec::encode(&vec![Event::Launched(Box::new(launch))])];
    let mut conductor = Conductor::new(Tree::load(&frames).unwrap(), 0);
    let mut commits = |conductor: &mut Conductor| {
        conductor.take_commit().map(|(commit, _)| frames.push(codec::encode(&commit.events))).is_some()
    };
    conductor.claim("owner");
    let (key, call) = (CallKey { identity: Digest::default(), ordinal: 1 }, Call::Stage { prompt: None });
    let node = conductor.add(NewNode { run: NodeId::ROOT, key, name: "a".into(), call, saw: 0 }).unwrap();
    conductor.at(10).ask(node, Terms::default());
    assert!(commits(&mut conductor));

    let attempt = Attempt { node, number: 1 };
    for (at, phase) in [(10, Phase::RateLimited), (20, Phase::Model), (30, Phase::Tool), (40, Phase::Model)] {
        conductor.at(at).enter(attempt, phase);
        assert!(!commits(&mut conductor));
    }
    conductor.enter(attempt, Phase::Tool);
    conductor.at(50).stage_reported(attempt, Vec::new(), Report::Failed(Error::msg("no")));
    conductor.at(55).enter(attempt, Phase::Model);
    conductor.finish(NodeId::ROOT, Ending::failed(Error::msg("no")));
    conductor.at(90).reopen(false, Default::default());
    assert!(commits(&mut conductor));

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
