//! `fork`: what it redoes, what it reuses, and that the original stays as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::asked_after;
use crate::support::{Gate, Reply, World, files_under};

/// A world in which the run `r` of `book` has completed, after five requests.
fn with_book() -> World {
    let world = World::with_fixture();
    world.json(0, &["run", "book", "--id", "r"]);
    world
}

fn redone(world: &World, args: &[&str]) -> Vec<String> {
    let plan = world.json(0, &[&["fork", "--dry-run"], args].concat());
    let say =
        |node: &Value| format!("{} {}", node["name"].as_str().unwrap(), node["reason"].as_str().unwrap());
    plan["redo"].as_array().unwrap().iter().map(say).collect()
}

#[test]
fn a_fork_redoes_a_stage_of_a_child_and_what_follows_in_a_folder_of_its_own() {
    let world = with_book();
    let (old, new) =
        (world.project.join(".callboard/runs/book-r"), world.project.join(".callboard/runs/book-r2"));
    let before = (files_under(&old), world.status("r"), world.stages("r"));
    let plan = redone(&world, &["r", "--from", "chapter-2"]);
    assert_eq!(plan, ["chapter-2 named", "edit follows", "ending follows", "print follows"]);
    let fork = world.json(0, &["fork", "r", "--from", "chapter-2", "--id", "r2"]);
    // The draft is as the outline left it, although the original's ending wrote over it.
    assert_eq!(asked_after(&world, 5), ["chapter-2", "edit", "ending after re: outline"]);
    assert_eq!(world.effects(), ["folder", "print", "print"]);
    assert_eq!((&fork["usage"]["inputTokens"], &fork["warnings"]), (&json!(30), &json!([])));
    assert_eq!(fork["forkedFrom"], "r");
    assert_eq!(world.read(new.join("index.txt")), format!("kept in {}", new.display()));
    assert!(world.model.requests()[5..].iter().all(|request| !request.prompt().contains("book-r/")));
    assert_eq!((files_under(&old), world.status("r"), world.stages("r")), before);

    let parents = |run: &str| {
        let stages = world.stages(run);
        let name = |id: &Value| stages.iter().find(|stage| stage["id"] == *id).unwrap()["name"].to_string();
        let of = |stage: &Value| stage["parents"].as_array().unwrap().iter().map(name).collect();
        stages
            .iter()
            .map(|stage| (stage["name"].to_string(), of(stage)))
            .collect::<BTreeMap<_, BTreeSet<_>>>()
    };
    assert_eq!(parents("r2"), parents("r"));
    world.cli(&["delete", "r", "-y"]).exits(0);
    assert!(world.cli(&["transcript", "r2", "chapter-1"]).exits(0).stdout.contains("re: chapter-1"));
    assert_eq!(redone(&world, &["r2", "--changed"]), [""; 0]);
    assert_eq!(redone(&world, &["r2", "--from", "end*"]), ["ending named", "print follows"]);
}

#[test]
fn changed_finds_new_prompts_and_models_and_a_dry_run_calls_nothing() {
    let world = with_book();
    let runs = world.project.join(".callboard/runs");
    let before = files_under(&runs);
    assert_eq!(redone(&world, &["r", "--changed"]), [""; 0]);
    assert_eq!(redone(&world, &["r", "--changed", "--model", "openai/other"])[0], "outline modelChanged");
    world.write("prompts/outline", "a new outline");
    assert_eq!(redone(&world, &["r", "--changed"])[..2], ["outline promptChanged", "chapter-1 follows"]);
    std::fs::remove_file(world.project.join("prompts/outline")).unwrap();
    world.write("prompts/edit", "edit harder");
    assert_eq!(
        redone(&world, &["r", "--changed"]),
        ["edit promptChanged", "ending follows", "print follows"]
    );
    assert_eq!((world.model.requests().len(), world.effects().len(), files_under(&runs)), (5, 2, before));
    assert_eq!(world.json(0, &["status"]).as_array().unwrap().len(), 1);

    world.json(0, &["fork", "r", "--changed", "--id", "f"]);
    assert_eq!(asked_after(&world, 5), ["edit harder", "ending after re: outline"]);
    world.json(0, &["fork", "r", "--changed", "--id", "f"]);
    assert_eq!(world.model.requests().len(), 7, "the same id starts nothing new");
    assert_eq!(world.json(4, &["fork", "f", "--changed", "--id", "r"])["error"]["code"], "RUN_ID_TAKEN");

    world.open_gate("new-step");
    assert_eq!(redone(&world, &["f", "--changed"])[0], "chapter-1 notReached");
    assert!(!world.effects().contains(&"new-step".to_owned()));
}

#[test]
fn a_changed_turn_carries_on_the_turns_before_it() {
    let world = World::with_fixture();
    world.json(0, &["run", "three-turns", "--id", "r"]);
    world.write("prompts/second", "another second");
    world.json(0, &["fork", "r", "--changed"]);
    let requests = world.model.requests();
    assert_eq!(requests.len(), 5);
    assert_eq!(requests[4].texts("user"), ["first", "another second", "third"]);
}

#[test]
fn a_turn_that_names_the_runs_folder_has_not_changed() {
    let world = World::with_fixture();
    world.open_gate("name-folder");
    world.json(0, &["run", "three-turns", "--id", "r"]);
    assert!(world.model.requests()[2].last().ends_with("three-turns-r"));
    assert_eq!(redone(&world, &["r", "--changed"]), [""; 0]);
}

#[test]
fn failed_redoes_failures_that_a_completed_run_built_on() {
    let world = World::with_fixture();
    let answer = |prompt: String| Reply::text(prompt.to_uppercase());
    world.model.script(move |request| match request.prompt() {
        prompt if prompt == "ask a" => Reply::refusal(400, "no"),
        prompt => answer(prompt),
    });
    assert_eq!(
        world.json(0, &["run", "survey", "--id", "r"])["outputs"]["result"],
        "SUM NOTHING, ASK B, ASK C"
    );
    world.model.script(move |request| answer(request.prompt()));
    let asked = world.model.requests().len();
    assert_eq!(world.json(0, &["fork", "r", "--failed"])["outputs"]["result"], "SUM ASK A, ASK B, ASK C");
    assert_eq!(asked_after(&world, asked), ["ask a", "sum ASK A, ASK B, ASK C"]);
}

#[test]
fn a_fork_of_a_failed_child_keeps_its_work_and_survives_a_crash() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    world.model.script(|request| match request.prompt().starts_with("edit") {
        true => Reply::refusal(400, "no"),
        false => Reply::text(request.prompt()),
    });
    world.json(1, &["run", "book", "--id", "r"]);
    let (asked, held) = (world.model.requests().len(), gate.clone());
    world.model.script(move |_| Reply::text("fine").held_by(&held));
    let fork = world.start(&["fork", "r", "--failed", "--id", "f"]);
    world.model.until_requests(asked + 1);
    fork.crash();
    gate.open();
    world.json(0, &["resume", "f"]);
    assert_eq!(asked_after(&world, asked), ["edit", "edit", "ending after outline"]);
    assert_eq!(world.status("r")["status"], "failed");
}

#[test]
fn a_built_in_is_forked_with_its_reports() {
    let world = World::new();
    world.write("items.txt", "Acme\nBolt\n");
    let first =
        world.json(0, &["run", "fan-out-and-synthesize", "prompt=Study", "items=@items.txt", "--id", "r"]);
    assert_eq!(redone(&world, &["r", "--changed"]), [""; 0]);
    let fork = world.json(0, &["fork", "r", "--from", "synthesize", "--id", "f"]);
    assert_eq!(world.model.requests().len(), 4);
    let report = |run: &Value| PathBuf::from(run["outputs"]["branch_artifact_paths"][1].as_str().unwrap());
    assert!(report(&fork).starts_with(fork["dir"].as_str().unwrap()));
    assert_eq!(world.read(report(&fork)), world.read(report(&first)));
}

#[test]
fn two_wide_waves_are_forked() {
    let world = World::with_fixture();
    world.json(0, &["run", "two-waves", "n=10000", "--id", "r"]);
    let plan = world.json(0, &["fork", "r", "--from", "first-7", "--changed", "--dry-run"]);
    assert_eq!((plan["redo"].as_array().unwrap().len(), &plan["reused"]), (10_001, &json!(9999)));
    assert_eq!(world.json(0, &["fork", "r", "--from", "first-7"])["counts"]["completed"], 20_000);
}

#[test]
fn a_fork_that_names_nothing_is_refused() {
    let world = with_book();
    assert_eq!(world.json(2, &["fork", "r"])["error"]["code"], "INVALID_USAGE");
    assert_eq!(world.json(2, &["fork", "r", "--from", "nonesuch"])["error"]["code"], "STAGE_NOT_FOUND");
    assert_eq!(world.json(0, &["status"]).as_array().unwrap().len(), 1);
}

#[test]
fn another_image_is_a_changed_prompt() {
    let world = World::with_fixture();
    world.json(0, &["run", "caption", "--id", "r"]);
    assert_eq!(redone(&world, &["r", "--changed"]), [""; 0]);
    world.write("prompts/AAAA", "BBBB");
    assert_eq!(redone(&world, &["r", "--changed"]), ["caption promptChanged"]);
}
