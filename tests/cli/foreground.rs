//! Progress, and interrupts.

use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use super::assert_has;
use crate::support::{Gate, Process, Reply, World, until};

/// Runs a command on a pseudo-terminal. What is written to it is typed, and its stdout is the screen.
fn at_a_terminal(world: &World, args: &[&str]) -> Process {
    let relay = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut command = Command::new("python3");
    command.args(["-c", relay]).arg(&world.binary).args(args).current_dir(&world.project);
    Process::start(command.env_clear().envs(&world.env).env("TERM", "xterm").stdin(Stdio::piped()))
}

fn is_coloured(screen: &str) -> bool {
    let is_colour =
        |rest: &str| rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m');
    screen.split("\x1b[").skip(1).any(is_colour)
}

#[test]
fn a_terminal_shows_progress_and_ctrl_c_leaves_the_run_resumable() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match request.prompt().trim_start_matches("Item ").parse() {
        Ok(30..) => Reply::text("late").held_by(&held),
        _ => Reply::text("early"),
    });
    let mut run = at_a_terminal(&world, &["run", "wide", "n=40", "--id", "wide"]);
    until("the figures are drawn", || run.stdout().contains("30/40 done, 10 running, 450 tokens"));
    run.child.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    let screen = run.finish().exits(3).stdout;
    assert_has(&screen, &["item, item, item and 7 more", &format!("{} resume wide", world.binary.display())]);
    assert!(is_coloured(&screen));

    assert_eq!(world.status("wide")["status"], "paused");
    assert_eq!(world.json(0, &["resume"])[0]["runId"], "wide");
    gate.open();
    assert_eq!(world.cli(&["resume", "wi"]).exits(0).stdout, "46\n");
    assert_eq!(world.model.asked("Item 29").len(), 1);
    assert_eq!(world.cli(&["--json", "resume"]).exits(0).stdout, "[]\n");
}

#[test]
fn no_color_is_honoured_at_a_terminal() {
    let world = World::with_fixture().with_env("NO_COLOR", 1);
    let run = at_a_terminal(&world, &["run", "steps"]);
    until("progress is shown", || run.stdout().contains("1/2 done, 1 running"));
    world.open_gate("second");
    let screen = run.finish().exits(0).stdout;
    assert_has(&screen, &["first second third"]);
    assert!(!is_coloured(&screen), "{screen:?}");
}

#[test]
fn without_a_terminal_progress_is_plain_and_sigterm_quits() {
    let world = World::with_fixture();
    let run = world.start(&["run", "steps", "--json"]);
    until("a line of progress", || run.stderr().contains("running: 1/2 done, 1 running"));
    let id = run.stderr().lines().next().unwrap().strip_prefix("run ").unwrap().to_owned();
    run.signal(Signal::SIGTERM);
    let stopped = run.finish().exits(3);
    assert_eq!(
        (&stopped.json()["runId"], &stopped.json()["status"]),
        (&id.as_str().into(), &"paused".into())
    );
    assert_has(&stopped.stderr, &[&format!(" resume {id}")]);
    assert!(!stopped.stderr.contains(['\x1b', '\r']));
}

#[test]
fn an_interrupt_ends_the_command_while_postgres_is_away() {
    let world = World::with_private_postgres().using_example("fixture");
    let [patient, hasty] =
        ["patient", "hasty"].map(|id| world.start(&["run", "steps", "--id", id, "--json"]));
    ["patient", "hasty"].iter().for_each(|id| world.until_completed(id, 1));
    world.cli(&["db", "stop"]).exits(0);
    patient.signal(Signal::SIGINT);
    hasty.signal(Signal::SIGINT);
    // As `timeout` does.
    patient.signal(Signal::SIGINT);
    hasty.signal(Signal::SIGTERM);
    let [patient, hasty] = [patient, hasty].map(|run| run.finish().exits(3));
    assert_has(&patient.stderr, &["the database has not answered", " resume patient"]);
    assert!(!hasty.stderr.contains("the database has not answered"), "{}", hasty.stderr);
    assert_eq!(hasty.json()["resumable"], true);

    world.open_gate("second");
    assert_eq!(world.cli(&["resume", "hasty"]).exits(0).stdout, "first second third\n");
}

#[test]
fn many_warnings_of_a_kind_are_summed_up() {
    let stderr = World::with_fixture().cli(&["run", "noisy"]).exits(0).stderr;
    assert_has(&stderr, &["noise 2", "97 more", "the one that matters"]);
    assert!(!stderr.contains("noise 3"), "{stderr}");
}

#[test]
fn logs_go_to_stderr_when_asked_for() {
    let world = World::with_fixture().with_env("CALLBOARD_LOG", "debug");
    let run = world.cli(&["run", "ask", "text=a", "--json"]).exits(0);
    assert_eq!(run.json()["status"], "completed");
    assert_has(&run.stderr, &["DEBUG"]);
}
