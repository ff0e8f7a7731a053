//! One value of every variant of every stored enum, and so of every stored struct.
//!
//! The fields of a value all differ, so that swapping two of one type shows.

use std::sync::Arc;
use std::time::Duration;

use callboard_engine::actions::Action;
use callboard_engine::budget::Budget;
use callboard_engine::command::{Command, CommandRecord, Delivery, Envelope, Handling, Receipt};
use callboard_engine::conversation::{Entry, EntryPage, MessageSource};
use callboard_engine::ending::Ending;
use callboard_engine::error::set_failed_call;
use callboard_engine::event::{
    CallSpec, ChildSpec, Event, LaterOption, LaunchRecord, NewNode, Outcome, PauseScope, RunOptions,
    StageAnswer, Waiting, Warning, model_attempt,
};
use callboard_engine::mailbox::{Boundary, Queue, QueuedMessage};
use callboard_engine::message::{Message, Part, Reply, ToolCall, ToolResult, Usage};
use callboard_engine::question::{Question, QuestionForm};
use callboard_engine::readings::Readings;
use callboard_engine::revision::OnChange;
use callboard_engine::sandbox::{Permissions, SandboxMode, StageSetup, ToolOptions};
use callboard_engine::signature::{Facet, Signature};
use callboard_engine::tree::WorkPeriod;
use callboard_engine::{CallKey, Digest, Error, ErrorKind, Json, NodeId, Phase, RunStatus};

use crate::Ledger;

const NODE: NodeId = NodeId(300);

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}

fn digest() -> Digest {
    Digest::of(["digest"])
}

fn json() -> Json {
    Json::parse(r#"{"é":1.0}"#).unwrap()
}

fn error() -> Error {
    let mut error = Error::refused("CODE", "message").with_help("help");
    (error.name, error.stdout, error.stderr) = (some("name"), some("out"), some("err"));
    (error.exit_code, error.errors) = (Some(-2), vec![Error::failed("C", "cause")]);
    set_failed_call(&mut error, Some(NODE));
    error
}

fn usage() -> Usage {
    let mut usage = Usage::new(3, 2).costing(Some(1 << 40));
    usage.cached_input_tokens = 1;
    usage
}

fn budget() -> Budget {
    Budget::new().max_cost(0.5).max_tokens(7).max_time(Duration::from_secs(1)).warn_at_percent(9)
}

fn setup() -> StageSetup {
    let (read, write, env) = (vec!["read".into()], vec!["write".into()], vec!["ENV".into()]);
    let tools = ToolOptions {
        only: Some(vec!["only".into()]),
        excluded: vec!["excluded".into()],
        has_no_builtins: true,
        has_none: false,
        mcp_allow: Some(vec!["allow".into()]),
        mcp_deny: vec!["deny".into()],
    };
    StageSetup {
        permissions: Permissions { mode: SandboxMode::Workspace, read, write, env, network: true },
        cwd: "cwd".into(),
        worktree: Some("/worktree".into()),
        has_temporary_worktree: false,
        reads: vec!["/reads".into()],
        tools: Some(Box::new(tools)),
    }
}

fn options() -> Box<RunOptions> {
    Box::new(RunOptions {
        model: some("model"),
        concurrency: Some(4),
        tools: Some(vec!["read".into()]),
        queue: some("queue"),
        budget: budget(),
        workflow_budget: Budget::new(),
        shared_budget: some("shared"),
        later: Vec::new(),
    })
}

fn launch() -> Box<LaunchRecord> {
    Box::new(LaunchRecord {
        id: "id".into(),
        uid: digest(),
        workflow: "workflow".into(),
        file: Some("/file".into()),
        inputs: json(),
        cwd: "/cwd".into(),
        options: *options(),
        at: 1 << 41,
    })
}

fn signature() -> Arc<Signature> {
    Arc::new(Signature { call: digest(), facets: vec![(Facet::Thinking, Digest::of(["facet"]))] })
}

fn question() -> Box<Question> {
    Box::new(Question { message: "message".into(), form: QuestionForm::Confirm })
}

fn ending() -> Arc<Ending> {
    Arc::new(Ending {
        status: RunStatus::Failed,
        resumable: true,
        outputs: Some(json()),
        error: Some(error()),
        exited: false,
        exit_reason: some("reason"),
    })
}

fn content() -> Vec<Part> {
    Part::only_text("content")
}

fn record(verdict: Result<Vec<Receipt>, Error>) -> Box<CommandRecord> {
    Box::new(CommandRecord {
        id: 1 << 100,
        action: "action".into(),
        by: "by".into(),
        via: "via".into(),
        verdict,
    })
}

#[test]
fn events_never_change() {
    let (mut ledger, node) = (Ledger::open(), NODE);
    let (key, call) = (CallKey { identity: digest(), ordinal: 2 }, CallSpec::Stage { prompt: None });
    let mut waiting = Waiting::default();
    (waiting.rate_limit, waiting.budget) = (1, 2);
    let message = Box::new(QueuedMessage { queue: Queue::Resume, content: content(), from_author: true });
    let events = [
        Event::Launched(launch()),
        Event::Clock(1 << 41),
        Event::Claimed { owner: "owner".into() },
        Event::Released { crashed: true },
        Event::Configured(options()),
        Event::Added(NewNode { run: node, key, name: "name".into(), call, results_seen: 3 }),
        Event::Prompted { node, results_seen: 3, prompt: digest() },
        Event::Started(node),
        Event::AttemptFailed { node, error: error() },
        Event::Suspended(node),
        Event::Spent { node, model: "model".into(), usage: usage() },
        Event::Settled { node, outcome: Outcome::Cancelled },
        Event::Reopened(vec![node]),
        Event::Warned(Warning::new("CODE", "message")),
        Event::Paused(PauseScope::Run),
        Event::Unpaused(PauseScope::Run),
        Event::Queued { node, message },
        Event::Delivered { node, boundary: Boundary::BeforeRequest },
        Event::Commanded(record(Ok(vec![Receipt { node, handling: Handling::Held }]))),
        Event::Ended(ending()),
        Event::Asked { node, question: question() },
        Event::Answered { node, answer: json() },
        Event::Heard(node),
        Event::Waiting(waiting),
        Event::Delegated { parent: node, subagent: NodeId(301) },
        Event::Parked,
        Event::Moved("/cwd".into()),
        Event::Forked("origin".into()),
        Event::Vacated(3),
        Event::Placed { node, results_seen: 3 },
        Event::Entered { node, phase: Phase::Tool, at: 1 << 41 },
        Event::Versioned(digest()),
        Event::Flagged { node, warning: Warning::new("CODE", "message") },
        Event::Reused { node, usage: Usage::new(10, 5) },
        Event::Resumed { on_change: OnChange::Redo, retries: false },
        Event::Signed { node, signature: signature() },
        Event::Arguments { node, text: "text".into() },
        Event::Kept { node, signature: signature() },
        Event::Superseded { node, by: Some(NodeId(301)) },
        Event::Reinstated(node),
        Event::CaughtUp(node),
        Event::Observed {
            run: node,
            after: NodeId(301),
            readings: Readings { times: vec![(1 << 41, 2)], random: vec![3] },
        },
        Event::Output { node, path: digest() },
        Event::Told { node, message: digest() },
        Event::ReturnedBy { node, code: digest() },
        Event::SetUp { node, setup: Arc::new(setup()) },
        Event::Imports(vec!["file".into()]),
        Event::Acted { node, actions: vec![Action::Ran("command".into())] },
        Event::FileRead { reader: NodeId::ROOT, path: "prompt.md".into(), digest: digest() },
        Event::InputsMasked(Json::empty_object()),
        Event::Inherited {
            run: NodeId::ROOT,
            periods: vec![WorkPeriod {
                node,
                rank: 1,
                name: "name".into(),
                is_tool: true,
                began: 2,
                from: 3,
                to: 4,
                is_cut_off: false,
                output: None,
                reads: vec![("read".into(), digest())],
                changed: vec!["changed".into()],
                may_change_any: true,
            }],
            stops: vec![(5, 6)],
        },
    ];
    ledger.variants("Event", events);
    ledger.variants("OnChange", [OnChange::Usual, OnChange::Redo, OnChange::Keep]);
    let facets = [
        Facet::Tools,
        Facet::Thinking,
        Facet::Folder,
        Facet::ForkSource,
        Facet::Messages,
        Facet::Schema,
        Facet::Model,
    ];
    ledger.variants("Facet", facets);
    ledger.value("a frame of events", &vec![Event::Parked, Event::Commanded(record(Err(error())))]);
    let calls = [
        CallSpec::Stage { prompt: Some(digest()) },
        CallSpec::Turn { stage: node, prompt: digest() },
        CallSpec::Tool { once: true, returns_failure: false },
        CallSpec::Prompt(question()),
        CallSpec::Workflow(Box::new(ChildSpec { workflow: "workflow".into(), inputs: json() })),
    ];
    ledger.variants("Call", calls);
    let answer = StageAnswer {
        text: "text".into(),
        structured: Some(json()),
        model: "model".into(),
        model_attempts: vec![model_attempt("first".into(), some("high"), some("error"))],
        artifacts: vec![Json::null()],
        warnings: vec!["warning".into()],
    };
    let outcomes = [
        Outcome::Value(json()),
        Outcome::Answer(Arc::new(answer)),
        Outcome::Ending(ending()),
        Outcome::Failed(error()),
        Outcome::Skipped("reason".into()),
        Outcome::Cancelled,
    ];
    ledger.variants("Outcome", outcomes);
    ledger.variants("LaterOption", [LaterOption::Sandbox(SandboxMode::Off), LaterOption::ForkOfRow]);
    ledger.variants("SandboxMode", [SandboxMode::ReadOnly, SandboxMode::Workspace, SandboxMode::Off]);
    let actions = [
        Action::Changed("file".into()),
        Action::Ran("command".into()),
        Action::Fetched("host".into()),
        Action::Refused { action: "action".into(), setting: "setting".into() },
    ];
    ledger.variants("Action", actions);
    ledger.variants("Scope", [PauseScope::Run, PauseScope::Stages(vec![node])]);
    let (select, editor) = (QuestionForm::Select(vec!["choice".into()]), QuestionForm::Editor("text".into()));
    ledger
        .variants("Form", [QuestionForm::Input, QuestionForm::Confirm, select, editor, QuestionForm::Custom]);
    ledger.variants("Queue", [Queue::Steer, Queue::FollowUp, Queue::Resume]);
    let answered = Boundary::Answered { structured: true };
    ledger.variants("Boundary", [Boundary::Opening, Boundary::AmongTools, Boundary::BeforeRequest, answered]);
    let kinds = [ErrorKind::Failed, ErrorKind::Usage, ErrorKind::Refused, ErrorKind::Environment];
    ledger.variants("ErrorKind", kinds);
    ledger.value("a workflow's error with one of our codes", &Error::usage("RUN_OWNED", "m"));
    ledger.variants("RunStatus", RunStatus::ALL.iter().copied());
    ledger.variants("Phase", Phase::ALL.iter().copied());
    ledger.close();
}

#[test]
fn conversations_never_change() {
    let mut ledger = Ledger::open();
    let mut reply = Reply::new("text").calling([ToolCall::new("id", "name", "{}")]);
    (reply.thinking, reply.signed, reply.hit_output_limit) = ("thinking".into(), some("signed"), true);
    (reply.model, reply.usage) = ("model".into(), usage());
    let mut result = ToolResult::new("id", "name", content());
    result.is_error = true;
    let messages = || vec![Message::User(content())];
    let entries = [
        Entry::User { content: content(), source: MessageSource::Nudge },
        Entry::Assistant(reply.clone()),
        Entry::ToolStarted { call_id: "id".into() },
        Entry::ToolResult(result.clone()),
        Entry::Inherited(Message::User(content())),
        Entry::Replaced { messages: messages(), model: "model".into(), usage: usage() },
        Entry::StartedOver(messages()),
        Entry::SessionOpened { model: "model".into(), token: some("token") },
        Entry::CutByBudget,
        Entry::Rewound(NODE),
    ];
    ledger.value("a page", &EntryPage { at: 1 << 41, entries: entries[..1].to_vec() });
    ledger.variants("Entry", entries);
    let prompt = MessageSource::Prompt(NODE, digest());
    ledger.variants(
        "Source",
        [
            prompt,
            MessageSource::Steer,
            MessageSource::FollowUp,
            MessageSource::Nudge,
            MessageSource::Correction,
            MessageSource::Chat,
            MessageSource::Continuation,
        ],
    );
    ledger.variants("Message", [Message::User(content()), Message::Assistant(reply), Message::Tool(result)]);
    let image = Part::Image { mime_type: "image/png".into(), data: "AAAA".into() };
    ledger.variants("Part", [Part::Text("text".into()), image]);
    ledger.close();
}

#[test]
fn commands_never_change() {
    use Delivery as D;
    use Handling as H;
    let mut ledger = Ledger::open();
    let commands = [
        Command::Pause { stage: some("stage") },
        Command::Resume { stage: some("stage"), message: some("message") },
        Command::Quit,
        Command::Cancel,
        Command::Send { stage: "stage".into(), text: "text".into(), delivery: D::Steer },
        Command::Answer { prompt: "prompt".into(), text: "text".into() },
        Command::Configure(options()),
    ];
    ledger.variants("Command", commands);
    ledger.value(
        "an envelope",
        &Envelope { id: 1 << 100, command: Command::Quit, by: "by".into(), via: "via".into() },
    );
    ledger
        .variants("Delivery", [D::Auto, D::Answer, D::Prompt, D::Steer, D::FollowUp, D::Resume, D::Message]);
    let noop = H::Noop("reason".into());
    ledger.variants(
        "Handling",
        [H::Answered, H::Steered, H::FollowedUp, H::Paused, H::Resumed, H::Held, H::Chat, noop],
    );
    ledger.close();
}

#[test]
fn the_columns_of_batches_and_budgets_never_change() {
    let mut ledger = Ledger::open();
    ledger.value("a batch's launch", &launch());
    ledger.value("a row's other cells", &json());
    ledger.value("a shared budget", &budget());
    ledger.close();
}
