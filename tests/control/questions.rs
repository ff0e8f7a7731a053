//! Questions to a person, from a workflow's code and from its models.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{Control, column};
use crate::support::{Process, Reply, World, until};

#[test]
fn identical_questions_each_get_their_own_answer_across_a_restart() {
    let world = World::with_fixture();
    world.json(0, &["run", "triplets", "--id", "r", "--detach"]);
    let asked = world.until_questions(3);
    world.crash_owner();
    let ids = column(&asked, "stageId");
    assert_eq!(world.send(ids[2], "third", "auto"), "answer");
    world.json(0, &["resume", "r", "--detach"]);
    assert_eq!(world.json(4, &["send", "r", ids[2], "again"])["status"], "noop");
    world.send(ids[1], "", "auto");
    world.send(ids[0], "first", "answer");
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "first  third");
    assert_eq!(world.events("awaiting_input").len(), 3, "none was asked twice");
}

#[test]
fn a_wrong_answer_is_refused_and_the_right_one_is_on_record() {
    let world = World::with_fixture();
    world.json(0, &["run", "interview", "--id", "r", "--detach"]);
    for (question, wrong, right) in [("select", "blue", "green"), ("confirm", "maybe", "no")] {
        assert_eq!(world.until_questions(1)[0]["promptKind"], question);
        assert_eq!(world.json(2, &["send", "r", question, wrong])["error"]["code"], "INVALID_ANSWER");
        world.send(question, right, "auto");
    }
    assert_eq!(world.until_questions(1)[0]["initial"], "a draft");
    world.send("editor", "--final", "auto");
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "green false --final");
    let answers = world.events("answered");
    assert_eq!(column(&answers, "message"), ["\"green\"", "false", "\"--final\""]);
    assert_eq!((&answers[0]["by"], &answers[0]["via"]), (&json!("tester"), &json!("cli")));
}

#[test]
fn an_answer_while_paused_is_kept_until_the_resume() {
    let world = World::with_fixture();
    world.json(0, &["run", "approve", "--id", "r", "--detach"]);
    world.until_questions(1);
    world.json(0, &["pause", "r"]);
    assert_eq!(world.json(0, &["send", "r", "confirm", "true"])["workflowStatus"], "paused");
    world.json(0, &["quit", "r"]);
    assert!(world.effects().is_empty());
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "true");
}

#[test]
fn a_headless_run_has_nobody_to_ask() {
    let world = World::with_fixture();
    assert_eq!(world.json(1, &["run", "approve"])["error"]["code"], "UI_UNAVAILABLE");
    world.json(0, &["run", "approve", "--id", "r", "--detach", "--no-input"]);
    assert_eq!(world.json(1, &["wait", "r"])["error"]["code"], "UI_UNAVAILABLE");
    world.json(0, &["run", "ask", "text=Work"]);
    assert!(!world.model.requests()[0].tools().contains(&"ask_user_question"));
}

#[test]
fn a_model_s_question_is_saved_and_never_asked_twice() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        0 => Reply::call("ask_user_question", json!({"question": "Which?", "options": ["this", "that"]}))
            .and_call("ask_user_question", json!({"options": 1}))
            .and_call("ask_user_question", json!({"question": "Why?"})),
        _ => Reply::text("done"),
    });
    world.json(0, &["run", "ask", "text=Work", "--id", "r", "--detach"]);
    let first = world.until_questions(1).remove(0);
    assert_eq!(
        (&first["choices"], &world.stages("r")[0]["status"]),
        (&json!(["this", "that"]), &json!("awaiting_input"))
    );
    world.crash_owner();
    let blocked = world.json(3, &["resume", "r"]);
    assert_eq!((&blocked["error"]["code"], &blocked["awaitingInput"][0]), (&json!("UI_UNAVAILABLE"), &first));
    world.json(0, &["resume", "r", "--detach"]);
    world.json(2, &["send", "r", "ask", "neither"]);
    assert_eq!(world.send("ask", "that", "auto"), "answer");
    assert_ne!(world.until_questions(1)[0]["promptId"], first["promptId"]);
    world.json(0, &["quit", "r"]);
    assert_eq!(world.send("ask", "because", "auto"), "answer");
    world.json(0, &["resume", "r"]);
    let (requests, asked) = (world.model.requests(), world.events("awaiting_input"));
    assert_eq!((requests.len(), column(&asked, "message")), (2, vec!["Which?", "Why?"]));
    let results = requests[1].texts("tool");
    assert!(
        results[0].ends_with("that") && results[1].contains("`question`") && results[2].ends_with("because"),
        "{results:?}"
    );
}

#[test]
fn a_foreground_run_asks_at_its_terminal() {
    let world = World::with_fixture().with_env("EDITOR", "printf ' and more' >>");
    let mut terminal = Command::new("python3");
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(&world.binary).args([
        "run",
        "interview",
        "--id",
        "r",
    ]);
    let mut process = Process::start(
        terminal.current_dir(&world.project).env_clear().envs(&world.env).stdin(Stdio::piped()),
    );
    let mut keys = process.child.stdin.take().unwrap();
    let mut answer = |asked: &str, typed: &str| {
        until(&format!("it shows {asked}"), || process.stdout().contains(asked));
        keys.write_all(typed.as_bytes()).unwrap();
    };
    answer("2) green", "blue\n");
    answer("answer one of", "2\n");
    answer("Sure?", "");
    world.send("confirm", "yes", "auto");
    answer("opens your editor", "\n");
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "green true a draft and more");
}
