//! One owner at a time, whatever happens to processes and to Postgres.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Language;
use crate::support::{Process, World, until};

in_both_languages!(
    of_eight_racing_resumes_exactly_one_dispatches,
    racing_first_launches_of_one_id_make_one_run,
    a_frozen_owner_that_wakes_after_a_takeover_writes_nothing,
    a_late_owner_that_nobody_replaced_still_owns,
    a_run_outlasts_a_crash_of_postgres_and_starts_nothing_meanwhile,
);

const JOURNAL: &str =
    "SELECT count(*) || ' ' || md5(string_agg(frame, '' ORDER BY stream, seq)) FROM callboard.journal";

fn of_eight_racing_resumes_exactly_one_dispatches(language: Language) {
    let world = language(World::new());
    let process = world.start(&["run", "steps", "--id", "r"]);
    world.until_effect("second");
    process.crash();
    let mut racers: Vec<_> = (0..8).map(|_| world.start(&["resume", "r", "--json"])).collect();
    until("seven have given up", || {
        racers.iter_mut().map(Process::has_ended).filter(|ended| *ended).count() == 7
    });
    world.open_gate("second");
    let ends: Vec<_> = racers.into_iter().map(Process::finish).collect();
    let refused = ends.iter().filter(|end| end.code == Some(4) && end.json()["error"]["code"] == "RUN_OWNED");
    assert_eq!((refused.count(), ends.iter().filter(|end| end.code == Some(0)).count()), (7, 1), "{ends:#?}");
    assert_eq!(world.effects(), ["first", "second", "second", "third"]);
}

fn racing_first_launches_of_one_id_make_one_run(language: Language) {
    let world = language(World::with_private_postgres());
    world.open_gate("second");
    let racers: Vec<_> = (0..4).map(|_| world.start(&["run", "steps", "--id", "r", "--json"])).collect();
    for racer in racers {
        assert_eq!(racer.finish().exits(0).json()["outputs"]["result"], "first second third");
    }
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

fn a_frozen_owner_that_wakes_after_a_takeover_writes_nothing(language: Language) {
    let world = language(World::new());
    let frozen =
        Process::start(world.command(&["run", "steps", "--id", "r", "--json"]).env("CALLBOARD_LEASE", "1s"));
    world.until_effect("second");
    frozen.freeze();
    world.until_run("r", "its lease has run out", |run| run["status"] == "crashed");
    world.open_gate("second");
    world.json(0, &["resume", "r"]);
    let journal = world.sql(JOURNAL);
    frozen.signal(Signal::SIGCONT);
    assert_eq!(frozen.finish().exits(4).json()["error"]["code"], "RUN_TAKEN_OVER");
    assert_eq!(world.sql(JOURNAL), journal);
    assert_eq!(world.effects(), ["first", "second", "second", "third"]);
}

fn a_late_owner_that_nobody_replaced_still_owns(language: Language) {
    let world = language(World::new()).with_env("CALLBOARD_LEASE", "1s");
    let late = world.start(&["run", "steps", "--id", "r"]);
    world.until_effect("second");
    late.freeze();
    world.until_run("r", "its lease has run out", |run| run["status"] == "crashed");
    late.signal(Signal::SIGCONT);
    world.open_gate("second");
    late.finish().exits(0);
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

fn a_run_outlasts_a_crash_of_postgres_and_starts_nothing_meanwhile(language: Language) {
    let world = language(World::with_private_postgres());
    let process = world.start(&["run", "steps", "--id", "r", "--json"]);
    world.until_effect("second");
    let postgres = Pid::from_raw(world.json(0, &["db", "status"])["pid"].as_i64().unwrap() as i32);
    kill(postgres, Signal::SIGQUIT).unwrap();
    until("Postgres is down", || world.cli(&["db", "status", "--json"]).json()["running"] == false);
    world.open_gate("second");
    until("the run has noticed", || process.stderr().contains("\nwarning: Postgres is not available"));
    assert_eq!(world.effects(), ["first", "second"]);
    world.cli(&["db", "start"]).exits(0);
    assert_eq!(process.finish().exits(0).json()["outputs"]["result"], "first second third");
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

#[test]
fn frames_that_postgres_lost_before_a_flush_are_sent_again() {
    let world = World::with_fixture();
    let process = world.start(&["run", "steps", "--id", "r"]);
    world.until_effect("second");
    // The last frame holds only the second step's start, which a crash of Postgres may take back.
    world.sql("DELETE FROM callboard.journal WHERE seq = (SELECT head FROM callboard.runs); UPDATE callboard.runs SET head = head - 1");
    world.open_gate("second");
    process.finish().exits(0);
    assert_eq!(world.status("r")["counts"]["completed"], 3);
}

#[test]
fn a_run_that_keeps_crashing_without_progress_is_blocked() {
    let world = World::with_fixture();
    for start in 1..=6 {
        let process = world.start(&["run", "keyed", "--id", "r"]);
        until("the tool has started again", || world.effects().len() == start);
        process.crash();
    }
    assert_eq!(world.json(3, &["resume", "r"])["error"]["code"], "TOO_MANY_CRASHES");
    world.open_gate("send");
    world.json(0, &["resume", "r"]);
}
