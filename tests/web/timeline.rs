//! The spans that a journal folds into, on a clock that the test sets.

use callboard_engine::ending::Ending;
use callboard_engine::event::{CallSpec, Event, LaunchRecord, NewNode};
use callboard_engine::machine::{Attempt, BodyInput, CallPolicy, Input, RunMachine, StageReport};
use callboard_engine::tree::Tree;
use callboard_engine::{CallKey, Digest, Error, NodeId, Phase, codec};

#[test]
fn a_change_of_phase_causes_no_commit_and_is_saved_with_the_next() {
    let launch = LaunchRecord::default();
    let mut frames = vec![codec::encode(&vec![Event::Launched(Box::new(launch))])];
    let mut machine = RunMachine::new(Tree::load(&frames).unwrap(), 0);
    let mut commits = |now, inputs: Vec<Input>| {
        inputs.into_iter().for_each(|input| machine.handle(now, input).unwrap());
        machine.take_commit(now).map(|(commit, _)| frames.push(codec::encode(&commit.events))).is_some()
    };
    let body = |input| Input::Body(NodeId::ROOT, input);
    let (key, call) = (CallKey { identity: Digest::default(), ordinal: 1 }, CallSpec::Stage { prompt: None });
    let (node, new) =
        (NodeId(1), NewNode { run: NodeId::ROOT, key, name: "a".into(), call, results_seen: 0 });
    assert!(commits(
        0,
        vec![Input::Claim { owner: "owner".into(), code: Digest::default() }, body(BodyInput::Declare(new))]
    ));
    assert!(commits(
        10,
        vec![body(BodyInput::Await { node, prompt: None, policy: CallPolicy::default(), notes: None })]
    ));

    let attempt = Attempt { node, number: 1 };
    for (at, phase) in [
        (10, Phase::RateLimited),
        (20, Phase::Model),
        (30, Phase::Tool),
        (40, Phase::Model),
        (40, Phase::Tool),
    ] {
        assert!(!commits(at, vec![Input::Entered(attempt, phase)]));
    }
    assert!(commits(
        50,
        vec![Input::StageReported(attempt, Vec::new(), StageReport::Failed(Error::msg("no")))]
    ));
    let finish = body(BodyInput::Finish(Box::new(Ending::failed(Error::msg("no")))));
    assert!(commits(55, vec![Input::Entered(attempt, Phase::Model), finish]));
    assert!(commits(90, vec![Input::Resume { retry_unknown: false, on_change: Default::default() }]));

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
