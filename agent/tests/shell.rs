use std::path::Path;
use std::process::Stdio;

use callboard_sdk::ToolOutput;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const STRAY: &str = "trap '' TERM; sleep 999 & echo $! > pid.tmp; mv pid.tmp pid";
const HOST_FOLDER: &str = "CALLBOARD_TEST_HOST_FOLDER";

async fn bash(cwd: &Path, arguments: Value) -> ToolOutput {
    let env = [
        ("OPENAI_API_KEY", KEY),
        ("COPY", KEY),
        ("CALLBOARD_DATABASE_URL", "postgres://db"),
        ("KEPT", "yes"),
    ];
    call(&agent("", &env), cwd, "bash", arguments).await
}

async fn stray_starts(folder: &Path) -> String {
    until("the stray has started", || folder.join("pid").exists()).await;
    std::fs::read_to_string(folder.join("pid")).unwrap().trim().to_owned()
}

fn is_running(pid: &str) -> bool {
    let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[tokio::test]
async fn bash_reports_output_and_status_without_secrets() {
    let folder = TempDir::new().unwrap();
    let run =
        async |command: &str| bash(folder.path(), json!({"command": command, "env": {"OWN": "mine"}})).await;
    assert_eq!(
        ok(run("echo $KEPT $OWN ${OPENAI_API_KEY-no} ${COPY-no} ${CALLBOARD_DATABASE_URL-no}").await),
        "yes mine no no no\n"
    );
    assert_eq!(ok(run(&format!("cat; echo {KEY}")).await), "[secret]\n");
    fails(run("echo out; echo err >&2; exit 3").await, "out\nerr\n[exit status: 3]");
    for lines in [5000, 500_000] {
        let text = ok(run(&format!("seq {lines}")).await);
        assert!(
            text.starts_with("1\n2\n")
                && text.ends_with(&format!("\n{lines}\n"))
                && text.contains("cut here")
        );
        assert!(text.len() <= 50_000 && text.lines().count() <= 3002);
    }
}

#[tokio::test]
async fn no_process_outlives_its_call() {
    for ending in ["exit", "time-out", "cancel"] {
        let folder = TempDir::new().unwrap();
        let waits = format!("{STRAY}; wait");
        match ending {
            "exit" => assert_eq!(ok(bash(folder.path(), json!({"command": STRAY})).await), "(no output)"),
            "time-out" => {
                fails(bash(folder.path(), json!({"command": waits, "timeout": 2})).await, "time limit")
            }
            _ => tokio::select! {
                output = bash(folder.path(), json!({"command": waits})) => panic!("{output:?}"),
                pid = stray_starts(folder.path()) => assert!(!pid.is_empty()),
            },
        }
        let pid = stray_starts(folder.path()).await;
        until("the stray has gone", || !is_running(&pid)).await;
    }
}

/// Runs itself again as the executor that is killed.
#[tokio::test]
async fn no_process_outlives_a_killed_executor() {
    if let Some(folder) = std::env::var_os(HOST_FOLDER) {
        bash(Path::new(&folder), json!({"command": format!("{STRAY}; wait")})).await;
        return;
    }
    let folder = TempDir::new().unwrap();
    let mut executor = tokio::process::Command::new(std::env::current_exe().unwrap());
    executor.arg("no_process_outlives_a_killed_executor").env(HOST_FOLDER, folder.path());
    let mut executor = executor.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let pid = stray_starts(folder.path()).await;
    assert!(is_running(&pid));
    executor.kill().await.unwrap();
    until("the stray has gone", || !is_running(&pid)).await;
}
