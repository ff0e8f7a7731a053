//! Inputs in, events and effects out.
//!
//! A step's output is written `immediate effects ! events > effects that wait for the commit`, leaving out what is
//! empty. Each is named by its variant and its first node. A refusal comes first, in brackets.

use std::sync::Arc;
use std::time::Duration;

use super::Input::{self, *};
use super::{
    Attempt, BodyInput as B, CallPolicy, ConcurrencyLimit, Effect, Environment, Notes, RunMachine,
    StageReport, SubagentCall,
};
use crate::actions::Action;
use crate::budget::{Budget, Enforce, Holder, Tally};
use crate::command::{Command as Order, Delivery, Envelope};
use crate::ending::Ending;
use crate::event::{self, CallSpec, ChildSpec, Event, LaunchRecord, NewNode, Outcome, RunOptions, Warning};
use crate::mailbox::{Boundary, Queue, QueuedMessage};
use crate::mask::Mask;
use crate::message::{Part, Usage};
use crate::question::{Question, QuestionForm};
use crate::retry::Retry;
use crate::signature::Signature;
use crate::tree::Tree;
use crate::{CallKey, Code, Digest, Error, Json, NodeId, Phase, Raise, codec, limits};

const KEY: &str = "a-key-in-the-inputs";
const ROOT: NodeId = NodeId::ROOT;
const TOOL: CallSpec = CallSpec::Tool { once: false, returns_failure: false };
const ONCE: CallSpec = CallSpec::Tool { once: true, returns_failure: false };
const STAGE: CallSpec = CallSpec::Stage { prompt: None };

/// Takes up the run that `journal` holds, and gives it one input a second. In the end, what was saved must
/// fold into the state that the machine has.
#[track_caller]
fn check(environment: Environment, journal: &[Event], steps: Vec<(Input, &str)>) {
    let launch = Event::Launched(Box::new(LaunchRecord {
        id: "r".into(),
        inputs: Json::of(&[KEY]).unwrap(),
        ..LaunchRecord::default()
    }));
    let mut frames = vec![codec::encode(&[&[launch], journal].concat())];
    let mut machine = RunMachine::new(Tree::load(&frames).unwrap(), 0).with_environment(environment);
    let mut wrong = Vec::new();
    for (second, (input, expected)) in (0..).zip(steps) {
        let said = name(&input);
        let refusal = machine.handle(second * 1000, input).err();
        let (commit, _) = machine.take_commit(second * 1000).unzip();
        let commit = commit.unwrap_or_default();
        let mut immediate: Vec<_> = machine.take_immediate().iter().map(effect).collect();
        immediate.sort();
        let is_shown = |event: &&Event| commit.events.len() == 1 || !matches!(event, Event::Clock(_));
        let mut output = Vec::from_iter(refusal.map(|error| format!("[{}]", error.code.to_lowercase())));
        output.extend((!immediate.is_empty()).then(|| immediate.join(" ") + " !"));
        output.extend(commit.events.iter().filter(is_shown).map(event));
        output.extend((!commit.effects.is_empty()).then(|| ">".into()));
        output.extend(commit.effects.iter().map(effect));
        if output.join(" ") != expected {
            wrong.push(format!("step {second}, {said}: {:?}, and not {expected:?}", output.join(" ")));
        }
        frames.push(codec::encode(&commit.events));
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    let (saved, live) = (Tree::load(&frames).unwrap(), machine.tree());
    assert_eq!((saved.status(), saved.counts, &saved.owner), (live.status(), live.counts, &live.owner));
}

/// [`check`] for a new run, which a first step claims.
#[track_caller]
fn check_owned(mut steps: Vec<(Input, &str)>) {
    steps.insert(0, (claim(), "Versioned Claimed"));
    check(Environment::default(), &[], steps);
}

fn name(value: &impl std::fmt::Debug) -> String {
    let text = format!("{value:?}");
    let variant = text.split(|c: char| !c.is_alphabetic()).next().unwrap();
    let node = text.split_once("NodeId(").and_then(|(_, rest)| rest.split(')').next());
    format!("{variant}{}", node.unwrap_or_default())
}

fn event(event: &Event) -> String {
    let code = |error: Option<&Error>| {
        error.map(|error| format!(":{}", error.code.to_lowercase())).unwrap_or_default()
    };
    match event {
        Event::Added(node) => format!("Added:{}", node.name),
        Event::Settled { outcome: Outcome::Failed(error), .. } => name(event) + &code(Some(error)),
        Event::Settled { outcome, .. } => format!("{}:{}", name(event), outcome.status()),
        Event::Ended(ending) => format!("Ended:{}{}", ending.status, code(ending.error.as_ref())),
        Event::Released { crashed: true } => "Crashed".into(),
        Event::Warned(warning) => format!("Warned:{}", warning.code.to_lowercase()),
        Event::Commanded(_) => "Commanded".into(),
        _ => name(event),
    }
}

fn effect(effect: &Effect) -> String {
    match effect {
        Effect::Acknowledge(..) => "Acknowledge".into(),
        Effect::CheckTimeAfter(_, wait) | Effect::WaitToRetry(_, wait) => {
            format!("{}:{wait:?}", name(effect))
        }
        _ => name(effect),
    }
}

fn claim() -> Input {
    Claim { owner: "me".into(), code: Digest::default() }
}

fn resume(retry_unknown: bool) -> Input {
    Resume { retry_unknown, on_change: Default::default() }
}

fn order(id: u128, command: Order) -> Input {
    Command(Envelope { id, command, by: "me".into(), via: "test".into() })
}

fn send(id: u128, stage: &str, text: &str) -> Input {
    order(id, Order::Send { stage: stage.into(), text: text.into(), delivery: Delivery::Auto })
}

fn node(run: NodeId, name: &str, call: CallSpec) -> NewNode {
    let key = CallKey { identity: Digest::of([name]), ordinal: 1 };
    NewNode { run, key, name: name.into(), call, results_seen: 0 }
}

fn body(input: B) -> Input {
    Body(ROOT, input)
}

fn call(name: &str, call: CallSpec) -> Input {
    call_with(name, call, CallPolicy::default())
}

fn call_with(name: &str, call: CallSpec, policy: CallPolicy) -> Input {
    body(B::Call(node(ROOT, name, call), policy, None))
}

fn wait(node: u32) -> Input {
    body(B::Await { node: NodeId(node), prompt: None, policy: CallPolicy::default(), notes: None })
}

fn attempt(node: u32, number: u32) -> Attempt {
    Attempt { node: NodeId(node), number }
}

fn returns(node: u32, number: u32) -> Input {
    ToolEnded(attempt(node, number), Ok(Json::empty_object()))
}

fn report(node: u32, number: u32, report: StageReport) -> Input {
    StageReported(attempt(node, number), Vec::new(), report)
}

fn answers(node: u32, number: u32) -> Input {
    report(node, number, StageReport::Answered(Box::default()))
}

fn fault() -> Error {
    Error::new(Code::ToolFailed, "no")
}

fn finish(run: NodeId, ending: Ending) -> Input {
    Body(run, B::Finish(Box::new(ending)))
}

fn question(form: QuestionForm) -> Box<Question> {
    Box::new(Question { message: "sure?".into(), form })
}

fn child() -> CallSpec {
    CallSpec::Workflow(Box::new(ChildSpec { workflow: "child".into(), inputs: Json::empty_object() }))
}

/// The journal of an owner that died during its first call.
fn cut_off(call: CallSpec) -> [Event; 4] {
    let claimed = Event::Claimed { owner: "dead".into() };
    [
        Event::Versioned(Digest::default()),
        claimed,
        Event::Added(node(ROOT, "a", call)),
        Event::Started(NodeId(1)),
    ]
}

fn unowned(journal: &[Event], steps: Vec<(Input, &str)>) {
    check(Environment::default(), journal, steps);
}

#[test]
fn a_run_without_an_owner_takes_only_settings_commands_and_a_claim() {
    let options = || Configure(Box::new(RunOptions { concurrency: Some(2), ..RunOptions::default() }));
    unowned(
        &[],
        vec![
            (call("a", TOOL), ""),
            (Tick, ""),
            (Release, ""),
            (Restart, ""),
            (Block(fault()), ""),
            (Warn(Warning::new("W", "")), ""),
            (options(), "Configured"),
            (options(), ""),
            (Move("/new".into()), "Moved"),
            (Move("/new".into()), ""),
            (ReopenChildren(Vec::new()), ""),
            (Decline(fault()), "Ended:blocked:tool_failed"),
            (order(1, Order::Quit), "[workflow_terminal] > Acknowledge"),
            (resume(false), "Reopened"),
            (resume(false), ""),
            (claim(), "Versioned Claimed"),
            (Tick, "Clock"),
            (Release, "Released"),
            (Release, ""),
            (claim(), "Claimed"),
        ],
    );
}

#[test]
fn a_tool_is_retried_and_a_stopped_attempt_is_not_heard() {
    let retry = Some(Retry::attempts(2).interval(Duration::from_secs(1)));
    check_owned(vec![
        (call_with("a", TOOL, CallPolicy { retry, ..CallPolicy::default() }), "Added:a Started1 > Dispatch1"),
        (Wake(NodeId(1)), ""),
        (ToolEnded(attempt(1, 1), Err(fault())), "AttemptFailed1 > WaitToRetry1:1s"),
        (returns(1, 1), ""),
        (Wake(NodeId(1)), "Started1 > Dispatch1"),
        (returns(1, 1), ""),
        (ToolEnded(attempt(1, 2), Err(fault())), "Settled1:tool_failed > Deliver1"),
        (wait(1), "> Deliver1"),
        (call("b", TOOL), "Added:b Started2 > Dispatch2"),
        (body(B::Abort(NodeId(2))), "Abort2 ! Settled2:cancelled > Deliver2"),
        (body(B::Abort(NodeId(2))), ""),
        (returns(2, 1), ""),
        (finish(ROOT, Ending::failed(fault())), "Ended:failed:tool_failed Released > Notify"),
        (finish(ROOT, Ending::cancelled()), ""),
        (resume(false), "Resumed Reopened1"),
    ]);
}

#[test]
fn a_takeover_repeats_a_call_unless_it_may_run_only_once() {
    unowned(
        &cut_off(TOOL),
        vec![
            (claim(), "Crashed Claimed"),
            (wait(1), "Started1 > Dispatch1"),
            (Restart, "Abort1 ! Crashed Claimed"),
            (returns(1, 2), ""),
            (wait(1), "Started1 > Dispatch1"),
            (returns(1, 3), "Settled1:completed > Deliver1"),
        ],
    );
    unowned(
        &cut_off(ONCE),
        vec![
            (claim(), "Crashed Claimed"),
            (wait(1), "Settled1:outcome_unknown > Deliver1"),
            (Release, "Released"),
            (resume(true), "Resumed Reopened1"),
            (claim(), "Claimed"),
            (wait(1), "Started1 > Dispatch1"),
        ],
    );
    let mut steps: Vec<_> =
        (0..limits::TAKEOVERS_WITHOUT_PROGRESS).map(|_| (Restart, "Crashed Claimed")).collect();
    steps.push((Restart, "Crashed Ended:blocked:too_many_crashes"));
    check_owned(steps);
}

#[test]
fn a_run_that_winds_down_starts_nothing_and_keeps_its_first_reason() {
    check_owned(vec![
        (call("a", TOOL), "Added:a Started1 > Dispatch1"),
        (Block(fault()), ""),
        (HandOver, ""),
        (call("b", TOOL), "Added:b"),
        (order(1, Order::Resume { stage: None, message: None }), "[run_owned] Commanded > Acknowledge"),
        (returns(1, 1), "Abort2 ! Settled1:completed Ended:blocked:tool_failed Released > Deliver1 Notify"),
    ]);
    check_owned(vec![
        (call("a", STAGE), "Added:a Started1 > Dispatch1"),
        (HandOver, ""),
        (report(1, 1, StageReport::At(Boundary::BeforeRequest)), "Abort1 Abort1 ! Suspended1 Released"),
    ]);
    check_owned(vec![
        (call("a", STAGE), "Added:a Started1 > Dispatch1"),
        (
            report(1, 1, StageReport::Blocked(fault())),
            "Abort1 Abort1 ! Suspended1 Ended:blocked:tool_failed Released > Notify",
        ),
    ]);
}

#[test]
fn a_command_is_carried_out_once() {
    let (pause, go_on) = (|| Order::Pause { stage: None }, || Order::Resume { stage: None, message: None });
    check_owned(vec![
        (call("a", STAGE), "Added:a Started1 > Dispatch1"),
        (call("b", TOOL), "Added:b Started2 > Dispatch2"),
        (order(1, go_on()), "[not_paused] Commanded > Acknowledge"),
        (order(2, pause()), "Abort1 ! Paused Commanded > Acknowledge"),
        (order(1, go_on()), "[not_paused] > Acknowledge"),
        (order(2, pause()), "> Acknowledge"),
        (answers(1, 1), ""),
        (returns(2, 1), "Settled2:completed"),
        (order(3, go_on()), "Unpaused Commanded Started1 > Deliver2 Acknowledge Dispatch1"),
        (send(4, "b", "hi"), "Commanded > Acknowledge"),
        (send(5, "a", "hi"), "Queued1 Commanded > Alert1 Acknowledge"),
        (answers(1, 2), "Delivered1 > Continue1"),
        (order(6, Order::Configure(Box::default())), "Commanded > Acknowledge"),
        (order(7, Order::Quit), "Abort1 Abort1 ! Paused Released Commanded > Acknowledge"),
        (
            order(8, Order::Cancel),
            "Abort1 ! Settled1:cancelled Ended:cancelled Commanded > Notify Acknowledge",
        ),
        (order(9, Order::Cancel), "[workflow_terminal] > Acknowledge"),
    ]);
}

#[test]
fn stages_wait_for_a_slot_and_fail_fast() {
    let limit = Some(ConcurrencyLimit { number: 1, width: 1 });
    let stage = |name| call_with(name, STAGE, CallPolicy { limit, fail_fast: Some(1), retry: None });
    check_owned(vec![
        (stage("a"), "Added:a Started1 > Dispatch1"),
        (stage("b"), "Added:b"),
        (stage("c"), "Added:c"),
        (report(1, 1, StageReport::At(Boundary::Opening)), "Continue1 !"),
        (answers(1, 1), "Settled1:completed Started2 > Deliver1 Dispatch2"),
        (
            report(2, 1, StageReport::Failed(fault())),
            "Abort3 ! Settled2:tool_failed Settled3:skipped > Deliver2 Deliver3",
        ),
    ]);
}

#[test]
fn what_a_stage_tells_of_itself_is_saved_once() {
    let set_up = |number| SetUp(attempt(1, number), Arc::default(), ["/flow.ts".into()].into());
    let refused = Action::Refused { action: "read x".into(), setting: "read".into() };
    let waiting = || Waiting(event::Waiting { rate_limit: 1, budget: 0 });
    check_owned(vec![
        (call("a", STAGE), "Added:a Started1 > Dispatch1"),
        (Entered(attempt(1, 1), Phase::Model), ""),
        (Entered(attempt(1, 2), Phase::Tool), ""),
        (set_up(2), ""),
        (set_up(1), ""),
        (set_up(1), ""),
        (Acted(NodeId(1), vec![Action::Ran("ls".into())]), ""),
        (Wasted(NodeId(1), "model".into(), Usage::default()), "Entered1 Imports SetUp1 Acted1 Spent1"),
        (Acted(NodeId(1), vec![refused]), "Acted1 Flagged1 Warned:sandbox_refused"),
        (waiting(), "Waiting"),
        (waiting(), ""),
        (Warn(Warning::new("W", "")), "Warned:w"),
        (Warn(Warning::new("W", "")), ""),
        (Flag(NodeId(1), Warning::new("W", "")), "Flagged1"),
        (Flag(NodeId(1), Warning::new("W", "")), ""),
    ]);
}

#[test]
fn a_question_waits_for_a_fitting_answer_and_lets_its_run_be_parked() {
    let asks = |number| {
        report(
            2,
            number,
            StageReport::Asks { call_id: "1".into(), question: question(QuestionForm::Input), may_ask: true },
        )
    };
    check_owned(vec![
        (call("q", CallSpec::Prompt(question(QuestionForm::Confirm))), "Added:q Started1 > Notify"),
        (call("a", STAGE), "Added:a Started2 > Dispatch2"),
        (ParkIfIdle, ""),
        (ParkIfIdle, ""),
        (asks(1), "Abort2 ! Asked2 > Notify"),
        (send(1, "a", "yes"), "Answered2 Commanded Started2 > Acknowledge Dispatch2"),
        (asks(2), "Heard2 > Continue2"),
        (answers(2, 2), "Settled2:completed > Deliver2"),
        (ParkIfIdle, ""),
        (ParkIfIdle, "Abort1 ! Released Parked"),
        (send(2, "q", "perhaps"), "[invalid_answer] Commanded > Acknowledge"),
        (
            order(3, Order::Answer { prompt: "other".into(), text: "yes".into() }),
            "[question_not_open] Commanded > Acknowledge",
        ),
        (send(4, "q", "yes"), "Settled1:completed Commanded > Acknowledge"),
    ]);
    let headless = || Environment { headless: true, ..Environment::default() };
    check(
        headless(),
        &cut_off(CallSpec::Prompt(question(QuestionForm::Confirm))),
        vec![
            (claim(), "Crashed Claimed"),
            (
                call("q", CallSpec::Prompt(question(QuestionForm::Confirm))),
                "Added:q Settled2:ui_unavailable > Deliver2",
            ),
            (wait(1), "Abort1 ! Ended:blocked:ui_unavailable Released > Notify"),
        ],
    );
}

#[test]
fn a_stage_gives_way_to_its_subagents() {
    let calls =
        || StageReport::Delegates(vec![SubagentCall { call_id: "1".into(), identity: Digest::default() }]);
    check_owned(vec![
        (call("a", STAGE), "Added:a Started1 > Dispatch1"),
        (report(1, 1, calls()), "Abort1 ! Added:a/subagent-1 Delegated1 Suspended1 Started2 > Dispatch2"),
        (report(2, 1, StageReport::Failed(fault())), "Settled2:tool_failed Started1 > Deliver2 Dispatch1"),
        (report(1, 2, calls()), "Flagged1 Warned:subagent_failed > Continue1"),
    ]);
}

#[test]
fn a_child_run_ends_with_its_calls_and_makes_none_after() {
    let inner = |name| Body(NodeId(1), B::Call(node(NodeId(1), name, TOOL), CallPolicy::default(), None));
    check_owned(vec![
        (call("child", child()), "Added:child Started1 > Dispatch1"),
        (inner("a"), "Added:a Started2 > Dispatch2"),
        (
            finish(NodeId(1), Ending::failed(fault())),
            "Abort2 ! Settled2:cancelled Settled1:child_failed > Deliver1",
        ),
        (inner("b"), ""),
        (Release, "Released"),
        (ReopenChildren(vec![NodeId(1)]), "Reopened1"),
    ]);
}

#[test]
fn a_replay_saves_only_what_is_new() {
    let (stage, digest, signature) = (NodeId(1), Digest::of(["prompt"]), Signature::default);
    let notes = |arguments, output, supersedes| {
        Some(Box::new(Notes { signature: signature(), arguments, output, supersedes }))
    };
    let policy = CallPolicy::default();
    let prompt = || {
        body(B::Await {
            node: stage,
            prompt: Some((0, digest)),
            policy,
            notes: notes(None, Some(digest), Vec::new()),
        })
    };
    let message =
        || QueuedMessage { queue: Queue::FollowUp, content: Part::only_text("hi"), from_author: true };
    let read = |modified| body(B::FileRead { reader: NodeId::ROOT, path: "file".into(), digest, modified });
    let replacement = B::Call(node(ROOT, "b", ONCE), policy, notes(Some("{}".into()), None, vec![stage]));
    check_owned(vec![
        (body(B::Declare(node(ROOT, "a", STAGE))), "Added:a"),
        (prompt(), "Prompted1 Signed1 Output1 Started1 > Dispatch1"),
        (prompt(), ""),
        (body(B::Send(stage, 1, message())), "Queued1"),
        (body(B::Send(stage, 1, message())), ""),
        (body(B::Told(stage, 1, vec![digest])), "Told1"),
        (body(B::Told(stage, 1, vec![digest])), ""),
        (body(B::Told(stage, 1, vec![Digest::default()])), "Flagged1 Warned:call_kept"),
        (read(1), ""),
        (read(0), "FileRead0"),
        (read(0), ""),
        (body(B::Observe(ROOT, Default::default())), "Observed0"),
        (
            body(replacement),
            "Abort1 ! Added:b Signed2 Arguments2 Settled1:skipped Superseded1 Started2 > Deliver1 Dispatch2",
        ),
        (body(B::Drop(vec![stage])), ""),
        (body(B::Reinstate(stage)), "Reinstated1 Reopened1"),
        (body(B::Drop(vec![stage])), "Abort1 ! Settled1:skipped Superseded1"),
        (body(B::Keep(NodeId(2), signature())), "Kept2"),
        (body(B::CaughtUp), "CaughtUp0"),
    ]);
}

#[test]
fn a_run_whose_time_is_up_is_blocked_after_a_grace() {
    let budget = Budget::new().max_time(Duration::from_secs(4)).warn_at_percent(75);
    let limited = Event::Configured(Box::new(RunOptions { budget, ..RunOptions::default() }));
    let cut = "Abort1 ! Ended:blocked:budget_exceeded Released > Notify";
    unowned(
        &[limited],
        vec![
            (claim(), "Versioned Claimed"),
            (call("a", TOOL), "Added:a Started1 > Dispatch1"),
            (CheckTime, "CheckTimeAfter0:1s !"),
            (CheckTime, "CheckTimeAfter0:1s ! Warned:budget_low"),
            (CheckTime, "CheckTimeAfter0:500ms !"),
            (CheckTime, cut),
            (CheckTime, ""),
        ],
    );
    let mark = budget.exceeded(&Tally { elapsed_ms: 4000, ..Tally::default() }).unwrap();
    check_owned(vec![
        (call("a", TOOL), "Added:a Started1 > Dispatch1"),
        (CheckTime, ""),
        (OutOfTime(mark, Holder::Whole("batch".into())), "CheckTimeAfter0:500ms !"),
        (CheckTime, cut),
    ]);
    let (budget, holder) = (
        Budget::new().max_time(Duration::from_secs(2)).warn_at_percent(0),
        Holder::Member { run: "r".into(), workflow: "child".into() },
    );
    check(
        Environment { is_row: true, ..Environment::default() },
        &[],
        vec![
            (claim(), "Versioned Claimed"),
            (call("child", child()), "Added:child Started1 > Dispatch1"),
            (CheckChildTime(NodeId(1), budget, holder.clone()), "CheckTimeAfter1:1s !"),
            (
                CheckChildTime(NodeId(1), budget, holder),
                "Abort1 CheckTimeAfter0:500ms CheckTimeAfter1:500ms ! Ended:failed:budget_exceeded Released > Notify",
            ),
        ],
    );
}

#[test]
fn a_commit_that_outgrows_a_frame_is_split_unless_it_is_the_claim() {
    let mut machine = RunMachine::new(Tree::new(LaunchRecord::default()), 0);
    let large = "x".repeat(limits::FRAME_BYTES);
    let mut commits = |inputs: Vec<Input>| {
        inputs.into_iter().for_each(|input| machine.handle(0, input).unwrap());
        std::iter::from_fn(|| machine.take_commit(0)).count()
    };
    assert_eq!(commits(vec![claim(), call("a", STAGE), send(1, "a", &large), Tick]), 1);
    assert_eq!(commits(vec![send(2, "a", &large), Tick]), 2);
}

#[test]
fn inputs_are_masked_only_before_the_first_call() {
    let mask = || MaskInputs(Mask::new([(KEY.to_owned(), "*".to_owned())]));
    unowned(&[], vec![(mask(), "InputsMasked Warned:secret_masked"), (mask(), "")]);
    unowned(&cut_off(TOOL), vec![(mask(), "Crashed")]);
}
