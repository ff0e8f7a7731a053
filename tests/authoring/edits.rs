//! Resuming a run whose workflow has been edited.

use serde_json::json;

use super::asked;
use crate::support::World;

/// Crashes the workflow at its last step, and opens the gate by which it acts as edited.
fn edit(world: &World, workflow: &str) {
    let process = world.start(&["run", workflow, "--id", "r"]);
    world.until_effect("after");
    process.crash();
    ["edited", "after"].into_iter().for_each(|gate| world.open_gate(gate));
}

#[test]
fn stages_of_one_name_find_their_results_by_prompt() {
    let world = World::with_fixture();
    edit(&world, "namesakes");
    let run = world.json(0, &["resume", "r"]);
    assert_eq!(run["outputs"]["found"], json!(["re: new", "re: c", "re: a", "re: b"]));
    assert_eq!(asked(&world), ["a", "b", "c", "new"]);
    assert_eq!(run["warnings"], json!([]));
}

#[test]
fn a_changed_prompt_blocks_the_same_program_until_it_is_redone_or_kept() {
    let dropped = json!({"code": "RESULTS_UNUSED", "message": "the workflow no longer needed the saved results of dropped"});
    for (choice, plan, code, message) in [
        (
            "--redo-changed",
            "re: Plan well",
            "CALLS_REDONE",
            "running afresh: plan (its prompt changed since n1)",
        ),
        (
            "--keep-changed",
            "re: Plan",
            "CALL_KEPT",
            "the saved result of plan (n1) is kept, although its prompt changed",
        ),
    ] {
        let world = World::with_fixture();
        edit(&world, "rewritten");
        assert_eq!(world.json(3, &["resume", "r"])["error"]["code"], "CALL_CHANGED");
        let said = world.cli(&["resume", "r", choice]).exits(0).stderr;
        let run = world.status("r");
        assert_eq!(run["outputs"]["found"], json!([plan, "re: added"]));
        assert_eq!(run["warnings"], json!([{"code": code, "message": message}, dropped]));
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn a_body_that_reads_the_clock_and_random_numbers_resumes_for_free() {
    let world = World::with_fixture();
    edit(&world, "stamped");
    let found = world.json(0, &["resume", "r"])["outputs"]["found"].take();
    let mut prompts: Vec<String> = serde_json::from_value(found.clone()).unwrap();
    prompts.sort();
    assert_eq!(prompts, asked(&world));
    assert_ne!(found[0], found[1]);
}
