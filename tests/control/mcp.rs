//! `callboard mcp`, as the official TypeScript client sees it.

use std::io::Write;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};

use serde_json::{Value, json};

use super::{Control, column, heard, streaming};
use crate::support::{Process, Reply, World, until_some};

struct Mcp {
    process: Process,
    input: ChildStdin,
    calls: usize,
}

impl Mcp {
    fn start(world: &World, flags: &[&str]) -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert!(
            root.join("node_modules/@modelcontextprotocol/client").exists(),
            "run `npm ci`, or `scripts/test`"
        );
        let mut node = Command::new("node");
        node.arg(root.join("tests/control/mcp-client.js")).arg(&world.binary).arg("mcp").args(flags);
        let mut process = Process::start(
            node.current_dir(&world.project).env_clear().envs(&world.env).stdin(Stdio::piped()),
        );
        Self { input: process.child.stdin.take().unwrap(), process, calls: 0 }
    }

    fn exchange(&mut self, arguments: &Value) -> Value {
        writeln!(self.input, "{arguments}").unwrap();
        self.calls += 1;
        until_some("the server answers", || {
            assert!(!self.process.has_ended());
            serde_json::from_str(self.process.stdout().lines().nth(self.calls - 1)?).ok()
        })
    }

    #[track_caller]
    fn call(&mut self, arguments: Value) -> Value {
        let result = self.exchange(&arguments);
        assert_ne!(result["isError"], true, "{result}");
        result["structuredContent"].clone()
    }

    #[track_caller]
    fn refusal(&mut self, arguments: Value) -> Value {
        let result = self.exchange(&arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["structuredContent"].clone()
    }

    fn close(self) {
        drop(self.input);
        self.process.finish().exits(0);
    }
}

#[test]
fn an_agent_finds_launches_and_controls_a_run_that_outlives_it() {
    let (world, gate) = streaming();
    let mut mcp = Mcp::start(&world, &[]);
    let schema = mcp.exchange(&Value::Null)["tools"][0]["inputSchema"]["properties"].clone();
    assert_eq!(
        (schema["action"]["enum"].as_array().unwrap().len(), &schema["delivery"]["enum"][4]),
        (16, &json!("followUp"))
    );
    assert_eq!((&schema["inputs"]["type"], &schema["tail"]["type"]), (&json!("object"), &json!("integer")));
    assert!(
        column(mcp.call(json!({"action": "list"}))["workflows"].as_array().unwrap(), "name")
            .contains(&"members")
    );
    assert_eq!(mcp.call(json!({"action": "inputs", "workflow": "members"}))["inputs"][0]["name"], "n");
    let models = mcp.call(json!({"action": "models"}))["models"].as_array().unwrap().clone();
    assert_eq!(
        column(models.iter().filter(|model| model["isCurrent"] == true), "fullId"),
        ["openai/scripted"]
    );
    assert_eq!(models[0]["availableThinkingLevels"][0], "off");

    let run = mcp.call(json!({"workflow": "ask", "inputs": {"text": "Work"}}));
    assert_eq!(run["status"], "running");
    world.model.until_requests(1);
    assert_eq!(mcp.call(json!({"action": "wait", "timeoutSeconds": 0.05}))["timedOut"], true);
    assert_eq!(mcp.call(json!({"action": "send", "stageId": "ask", "text": "a"}))["delivery"], "steer");
    assert_eq!(mcp.call(json!({"action": "pause", "stageId": "ask"}))["status"], "paused");
    assert_eq!(mcp.call(json!({"action": "stage", "stageId": "ask"}))["held"], 1);
    assert_eq!(mcp.call(json!({"action": "resume", "text": "b"}))["status"], "running");
    world.model.until_requests(2);
    assert_eq!(mcp.call(json!({"action": "quit", "all": true}))["runs"][0]["status"], "paused");
    assert_eq!(
        mcp.call(json!({"action": "status", "statusFilter": "paused"}))["runs"][0]["runId"],
        run["runId"]
    );
    assert_eq!(mcp.call(json!({"action": "stages", "statusFilter": "running"}))["total"], 0);
    assert!(
        mcp.exchange(&json!({"action": "stages", "format": "text"}))["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("ID")
    );
    let no_argument = format!("--c\0{}", "c".repeat(200_000));
    assert_eq!(mcp.call(json!({"action": "resume", "message": no_argument}))["status"], "running");
    mcp.close();

    gate.open();
    world.json(0, &["wait", run["runId"].as_str().unwrap()]);
    assert_eq!(heard(&world.model.requests()[2]), ["Work", "a", "b", &no_argument]);
    let events = world.cli(&["events", run["runId"].as_str().unwrap(), "--json"]).json_lines();
    assert_eq!(column(events.iter().filter(|event| event["kind"] == "resume"), "via"), ["mcp", "mcp"]);
    let mut mcp = Mcp::start(&world, &[]);
    let id = &run["runId"];
    let pointer = mcp.call(json!({"action": "transcript", "runId": id, "stageId": "ask"}));
    assert_eq!(
        world.read(pointer["transcriptPath"].as_str().unwrap()).lines().count(),
        pointer["entryCount"]
    );
    assert_eq!(
        mcp.call(json!({"action": "stages", "runId": id}))["stages"][0]["transcriptPath"],
        pointer["transcriptPath"]
    );
    let tail = mcp.call(json!({"action": "transcript", "runId": id, "stageId": "ask", "tail": 1}));
    assert_eq!((&tail["entries"][0]["text"], &tail["truncated"]), (&json!("reply 1"), &json!(true)));
    let refused = mcp.refusal(json!({"action": "send", "runId": id, "stageId": "nonesuch", "text": "hi"}));
    assert_eq!(
        ["code", "delivery", "workflowStatus"].map(|key| &refused[key]),
        ["WORKFLOW_TERMINAL", "rejected", "completed"]
    );
}

#[test]
fn a_question_ends_a_wait_and_only_a_server_that_may_answers_it() {
    let world = World::with_fixture();
    world.json(0, &["run", "approve", "--id", "r", "--detach"]);
    let mut barred = Mcp::start(&world, &["--no-answers"]);
    let waited = barred.call(json!({"action": "wait"}));
    let prompt = &waited["awaitingInput"][0]["promptId"];
    assert_eq!((&waited["timedOut"], prompt), (&json!(false), &json!("n1")));
    assert_eq!(
        barred.refusal(json!({"action": "send", "promptId": prompt, "text": "yes"}))["code"],
        "ANSWERS_DISABLED"
    );
    assert_eq!(barred.call(json!({"action": "send", "stageId": "confirm", "text": "yes"}))["status"], "noop");
    let mut mcp = Mcp::start(&world, &[]);
    let missed = mcp.call(json!({"action": "send", "promptId": "n9", "response": true}));
    assert_eq!(["status", "code"].map(|key| &missed[key]), ["noop", "QUESTION_NOT_OPEN"]);
    assert_eq!(&mcp.call(json!({"action": "stages"}))["stages"][0]["question"]["promptId"], prompt);
    assert_eq!(
        mcp.call(json!({"action": "send", "promptId": prompt, "response": true}))["delivery"],
        "answer"
    );
    assert_eq!(mcp.call(json!({"action": "wait", "runId": "r"}))["outputs"]["result"], "true");
    assert_eq!(column(&world.events("answered"), "via"), ["mcp"]);
    assert_eq!(mcp.call(json!({"action": "wait", "runId": "r", "timeoutSeconds": 0}))["timedOut"], false);
    assert_eq!(
        mcp.call(json!({"action": "status"}))["runs"][0]["tools"],
        json!([{"id": "n2", "name": "shipped", "status": "completed"}])
    );
}

#[test]
fn bad_calls_and_bad_settings_are_results() {
    let world = World::with_fixture();
    let mut mcp = Mcp::start(&world, &[]);
    for (arguments, code) in [
        (json!({}), "INVALID_USAGE"),
        (json!({"action": "explode"}), "INVALID_USAGE"),
        (json!({"action": "list", "extra": 1}), "INVALID_USAGE"),
        (json!({"workflow": "--help"}), "WORKFLOW_NOT_FOUND"),
        (json!({"workflow": "a\0b"}), "INVALID_USAGE"),
        (json!({"action": "status", "runId": "nonesuch"}), "RUN_NOT_FOUND"),
    ] {
        assert_eq!(mcp.refusal(arguments)["code"], code);
    }
    let reloaded = mcp.call(json!({"action": "reload", "reason": "to see"}));
    assert_eq!(
        (&reloaded["reason"], &reloaded["workflowCount"]),
        (&json!("to see"), &world.json(0, &["reload"])["workflowCount"])
    );
    world.write("callboard.toml", "not toml");
    assert_eq!(mcp.refusal(json!({"action": "reload"}))["outcome"], "failed");
    assert_eq!(mcp.call(json!({"action": "status"}))["runs"], json!([]));
    let inside = world.with_env("CALLBOARD_IN_STAGE", "1");
    assert_eq!(Mcp::start(&inside, &[]).refusal(json!({"action": "list"}))["code"], "INSIDE_STAGE");
}

#[test]
fn an_agent_that_names_a_workflow_does_not_trust_its_project() {
    let world = World::untrusted();
    world.write_noisy_workflow(".callboard/workflows/review.ts", "review");
    let mut mcp = Mcp::start(&world, &[]);
    assert!(mcp.call(json!({"action": "list"})).to_string().contains("UNTRUSTED"));
    for workflow in ["review", ".callboard/workflows/review.ts"] {
        assert_eq!(mcp.refusal(json!({"workflow": workflow}))["code"], "UNTRUSTED");
    }
    assert!(world.effects().is_empty());
    mcp.close();
}

#[test]
fn the_person_who_starts_the_server_chooses_the_sandbox_and_its_caller_cannot() {
    let world = World::new();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("write", json!({"path": "new.txt", "content": ""})),
        _ => Reply::text("Done"),
    });
    let mut mcp = Mcp::start(&world, &["--sandbox", "read-only"]);
    let mut launch = json!({"workflow": "loop-until-done", "inputs": {"prompt": "Work"}});
    let run = mcp.call(launch.clone());
    let ended = world.cli(&["--json", "wait", run["runId"].as_str().unwrap()]).json();
    assert_eq!(ended["actions"]["refusals"][0]["setting"], "--sandbox workspace");
    launch["sandbox"] = "off".into();
    assert_eq!(mcp.refusal(launch)["code"], "INVALID_USAGE");
    mcp.close();
}
