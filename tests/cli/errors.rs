//! Bad input gets a coded error with a next step, and leaves no run.

use std::net::TcpListener;

use serde_json::json;

use super::{assert_has, refusal};
use crate::support::World;

#[test]
fn bad_input_leaves_no_run() {
    let world = World::with_fixture();
    world.write("nan.json", "{\n  \"count\": NaN\n}");
    world.write("list.json", "[1]");
    world.write("picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    let cases: &[(&[&str], &str, &str)] = &[
        (&["run", "ehco"], "WORKFLOW_NOT_FOUND", "did you mean echo?"),
        (&["run", "./absent.ts"], "WORKFLOW_NOT_FOUND", "absent.ts"),
        (&["run", "echo", "txet=a"], "INVALID_INPUTS", "did you mean \"text\"?"),
        (&["run", "echo", "count=many"], "INVALID_INPUTS", "expected integer"),
        (&["run", "echo", "count=0"], "INVALID_INPUTS", "minimum"),
        (&["run", "loud"], "INVALID_INPUTS", "required input \"name\""),
        (&["run", "loud", "name=two", "words"], "INVALID_INPUTS", "name=\"two words\""),
        (&["run", "echo", "{text: 1}"], "INVALID_INPUTS", "not valid JSON"),
        (
            &["run", "echo", "--inputs", "nan.json"],
            "INVALID_INPUTS",
            "line 2 column 12, near `\"count\": NaN`",
        ),
        (&["run", "echo", "--inputs", "-"], "INVALID_INPUTS", "stdin is empty"),
        (&["run", "echo", "--inputs", "list.json"], "INVALID_INPUTS", "not a JSON object"),
        (&["run", "echo", "--inputs", "-", "text=@-"], "INVALID_INPUTS", "stdin"),
        (&["run", "echo", "--inputs", "."], "FILE_UNREADABLE", "directory"),
        (&["run", "echo", "text=@alice"], "FILE_UNREADABLE", "@@"),
        (&["run", "echo", "text=@picture.png"], "FILE_NOT_TEXT", "picture.png"),
        (&["run", "echo", "--id", "../x"], "INVALID_RUN_ID", "../x"),
        (&["run", "echo", "--tools", "read,teleport"], "TOOL_UNAVAILABLE", "teleport"),
        (&["run", "echo", "--concurrency", "0"], "INVALID_USAGE", "callboard run --help"),
        (&["run", "echo", "--modle", "x"], "INVALID_USAGE", "--model"),
        (&["stauts"], "INVALID_USAGE", "status"),
        (&["db"], "INVALID_USAGE", "callboard db --help"),
        (&["status", "absent"], "RUN_NOT_FOUND", "absent"),
        (&["resume", "../x"], "RUN_NOT_FOUND", "../x"),
        (&["stages", "%"], "RUN_NOT_FOUND", "%"),
    ];
    for (args, code, part) in cases {
        assert_has(&refusal(&world, args, 2, code), &[part]);
    }
    assert_eq!(world.json(0, &["status"]), json!([]));
    assert!(!world.project.join(".callboard/runs").exists());
}

#[test]
fn people_get_an_error_on_stderr() {
    let refused = World::with_fixture().cli(&["run", "ehco"]).exits(2);
    assert_eq!(refused.stdout, "");
    assert_has(&refused.stderr, &["error[WORKFLOW_NOT_FOUND]: there is no workflow", "help: did you mean"]);
}

#[test]
fn a_built_in_is_refused_without_a_model() {
    let world = World::new().without_env("OPENAI_BASE_URL").without_env("CALLBOARD_MODEL");
    let words = refusal(&world, &["run", "fan-out-and-synthesize", "prompt=Why?"], 5, "NO_MODEL");
    assert_has(&words, &["OPENAI_BASE_URL"]);
    assert_eq!(world.json(0, &["status"]), json!([]));
}

#[test]
fn a_database_that_hangs_up_is_an_error_that_keeps_the_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://me:opensesame@{}/db", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let world = World::with_fixture().with_env("CALLBOARD_DATABASE_URL", url);
    for args in [&["run", "echo"][..], &["status"], &["db", "status"]] {
        assert!(!refusal(&world, args, 5, "DATABASE_UNAVAILABLE").contains("opensesame"));
    }
}

#[test]
fn an_id_is_taken_only_by_other_inputs() {
    let world = World::with_fixture();
    let first = world.json(0, &["run", "ask", "text=a", "--id", "one"]);
    assert_eq!(world.json(0, &["run", "ask", "text=a", "--id", "one"])["outputs"], first["outputs"]);
    assert_eq!(world.model.requests().len(), 1);
    refusal(&world, &["run", "ask", "text=b", "--id", "one"], 4, "RUN_ID_TAKEN");
    world.json(0, &["run", "echo", "any=0.1", "--id", "exact"]);
    refusal(&world, &["run", "echo", "any=0.10000000000000000001", "--id", "exact"], 4, "RUN_ID_TAKEN");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let world = World::with_fixture();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    for args in [&["run", "echo", "--id", "piped"][..], &["status"], &["completions", "bash"], &["--help"]] {
        let [stdout, stderr] = [(); 2].map(|()| writer.try_clone().unwrap());
        assert!(world.command(args).stdout(stdout).stderr(stderr).status().unwrap().success(), "{args:?}");
    }
    assert_eq!(world.status("piped")["status"], "completed");

    if let Ok(full) = std::fs::File::options().write(true).open("/dev/full") {
        for args in [&["status", "--json"][..], &["--help"]] {
            let lost = world.command(args).stdout(full.try_clone().unwrap()).output().unwrap();
            assert_eq!(lost.status.code(), Some(5), "{args:?}");
            assert_has(&String::from_utf8_lossy(&lost.stderr), &["OUTPUT_FAILED"]);
        }
    }
}
