//! Runs that go on in the background.

use std::os::unix::process::CommandExt;

use nix::unistd::{Pid, getsid};
use serde_json::json;

use super::{Control, heard, owner, streaming};
use crate::support::{Process, World};

#[test]
fn a_detached_run_is_admitted_first_and_leaves_the_session() {
    let (world, gate) = streaming();
    let inputs = std::fs::File::open(world.write("inputs.json", r#"{"text": "From stdin"}"#)).unwrap();
    let mut launch = world.command(&["run", "ask", "--inputs", "-", "--detach"]);
    let id = Process::start(launch.stdin(inputs).process_group(0)).finish().exits(0).stdout.trim().to_owned();
    let run = world.status(&id);
    assert_eq!(run["status"], "running");
    assert_eq!(getsid(Some(owner(&run))), Ok::<Pid, _>(owner(&run)));
    gate.open();
    assert_eq!(world.json(0, &["wait", &id])["outputs"]["result"], "reply 0");
    assert_eq!(world.model.requests()[0].prompt(), "From stdin");
    let again = world.json(0, &["run", "ask", "text=From stdin", "--id", &id, "--detach"]);
    assert_eq!((&again["status"], world.model.requests().len()), (&json!("completed"), 1));
}

#[test]
fn a_launch_that_fails_gives_its_own_error_and_leaves_nothing() {
    let world = World::with_fixture();
    for arguments in [
        &["run", "nonesuch"][..],
        &["run", "members", "n=many"],
        &["run", "members", "n=1", "--model", "no/such"],
        &["resume", "r"],
    ] {
        let (here, detached) = (world.cli(arguments), world.cli(&[arguments, &["--detach"]].concat()));
        assert_ne!(here.code, Some(0));
        assert_eq!((detached.code, detached.stderr), (here.code, here.stderr));
    }
    assert_eq!(world.json(0, &["status"]), json!([]));
    assert_eq!(std::fs::read_dir(world.home.join("logs")).unwrap().count(), 0);
}

#[test]
fn a_message_that_releases_an_ownerless_stage_carries_its_run_on() {
    let (world, gate) = streaming();
    world.json(0, &["run", "members", "n=2", "--id", "r", "--detach"]);
    world.model.until_requests(2);
    world.json(0, &["quit", "r"]);
    gate.open();
    let sent = world.json(0, &["send", "r", "member-1", "go on"]);
    assert_eq!((&sent["delivery"], &sent["workflowStatus"]), (&json!("resume"), &json!("running")));
    world.until_run("r", "only the other is left", |run| {
        run["status"] == "paused" && run["counts"]["completed"] == 1
    });
    assert_eq!(heard(&world.model.asked("Task 1")[1]), ["Task 1", "go on"]);
    assert_eq!(world.model.asked("Task 2").len(), 1);
    world.crash_owner();
    world.json(0, &["resume", "r", "--detach"]);
    world.json(0, &["wait", "r"]);
}

#[test]
fn a_run_s_logs_are_deleted_with_it() {
    let (world, gate) = streaming();
    for id in ["r", "r2"] {
        world.json(0, &["run", "ask", "text=Work", "--id", id, "--detach"]);
    }
    world.json(0, &["quit", "r"]);
    world.json(0, &["resume", "r", "--detach"]);
    gate.open();
    let logs =
        |folder: &str| std::fs::read_dir(world.home.join("logs").join(folder)).map_or(0, Iterator::count);
    for id in ["r", "r2"] {
        world.json(0, &["wait", id]);
    }
    assert_eq!(["", "r", "r2"].map(logs), [2, 2, 1]);
    world.json(0, &["delete", "r", "-y"]);
    assert_eq!(["", "r2"].map(logs), [1, 1]);
    world.json(0, &["prune", "--older-than", "0s", "-y"]);
    assert_eq!(logs(""), 0);
}
