//! A resumed body takes the same path, and builds the same graph.

use super::Language;
use crate::support::World;

in_both_languages!(a_killed_run_repeats_only_the_call_in_flight,);

fn a_killed_run_repeats_only_the_call_in_flight(language: Language) {
    let world = language(World::new());
    let process = world.start(&["run", "steps", "--id", "r"]);
    world.until_effect("second");
    process.crash();
    let crashed = world.status("r");
    assert!(crashed["status"] == "crashed" && crashed["resumable"] == true, "{crashed}");
    assert!(world.cli(&["status", "r"]).stdout.contains("1/2 done, 1 stopped"));
    world.open_gate("second");
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "first second third");
    assert_eq!(world.effects(), ["first", "second", "second", "third"]);
    assert_eq!(world.each("r", "cached"), ["first true", "second false", "third false"]);
}

#[test]
fn a_race_has_the_same_winner_when_both_results_are_saved() {
    for (winner, loser) in [("left", "right"), ("right", "left")] {
        let world = World::with_fixture();
        world.open_gate(winner);
        let process = world.start(&["run", "race", "--id", "r"]);
        world.until_effect(&format!("{winner} won"));
        world.open_gate(loser);
        world.until_effect("end");
        process.crash();
        world.open_gate("end");
        assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], format!("{winner} won"));
        assert_eq!(world.stages("r").len(), 4);
    }
}

#[test]
fn like_calls_after_timers_are_marked_in_branches_and_not_in_a_loop() {
    let world = World::with_fixture();
    world.open_gate("Acme");
    let [branches, rounds] =
        ["timed-branches", "timed-loop"].map(|name| world.start(&["run", name, "--id", name]));
    ["Acme", "half"].into_iter().for_each(|effect| world.until_effect(effect));
    [branches, rounds].into_iter().for_each(|process| process.crash());
    std::fs::remove_file(world.project.join("gates/Acme")).unwrap();
    ["Bolt", "half"].into_iter().for_each(|gate| world.open_gate(gate));
    let resumed = world.start(&["--json", "resume", "timed-branches"]);
    world.until_effect("Bolt");
    world.open_gate("Acme");
    assert_eq!(resumed.finish().json()["warnings"][0]["code"], "CALL_AMBIGUOUS");
    let run = world.json(0, &["resume", "timed-loop"]);
    assert!(run["outputs"]["result"] == "0 1 2 3" && run["warnings"] == serde_json::json!([]), "{run}");
}

#[test]
fn edges_follow_execution_across_a_crash() {
    let world = World::with_fixture();
    let process = world.start(&["run", "diamond", "--id", "r"]);
    world.until_completed("r", 2);
    process.crash();
    world.open_gate("c");
    world.json(0, &["resume", "r"]);
    assert_eq!(world.each("r", "parents"), ["a []", r#"b ["n1"]"#, r#"c ["n1"]"#, r#"d ["n2","n3"]"#]);
}

#[test]
fn wide_waves_cost_no_edges() {
    let world = World::with_fixture();
    assert_eq!(world.json(0, &["run", "waves", "n=1000", "--id", "r"])["outputs"]["result"], "1998000");
    let last = world.stages("r").pop().unwrap();
    assert_eq!((last["parentCount"].as_u64(), last["parents"].as_array().unwrap().len()), (Some(1000), 100));
    let bytes: u64 = world.sql("SELECT sum(length(frame)) FROM callboard.journal")[0].parse().unwrap();
    assert!(bytes < 2000 * 100, "{bytes} bytes for 2,000 nodes");
}

#[test]
fn values_come_back_as_they_went_in() {
    let world = World::with_fixture();
    let value = r#"{"z":"a\u0000b","half":"\ud83d","a":616581622363398142,"long":1.10000000000000000001}"#;
    world.write("value.txt", value);
    let process = world.start(&["run", "values", "text=@value.txt", "--id", "r"]);
    world.until_effect("end");
    process.crash();
    world.open_gate("end");
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], format!("{value} a\0b"));
}
