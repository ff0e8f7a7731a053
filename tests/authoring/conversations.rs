//! Further turns, forks, groups of stages and the choice of models.

use serde_json::json;

use super::{answer_all, asked, assert_error, except, found, graph, never};
use crate::support::{Reply, World};

#[test]
fn further_turns_are_saved_one_by_one_and_add_no_nodes() {
    let world = World::with_fixture();
    except(&world, "three", never());
    let process = world.start(&["run", "chat", "--id", "r"]);
    world.model.until_requests(3);
    process.crash();
    answer_all(&world);
    assert_eq!(found(&world, &["resume", "r"]), json!(["re: one", "re: two", "re: three"]));
    assert_eq!(asked(&world), ["one", "three", "three", "two"]);
    let last = world.model.requests().pop().unwrap();
    assert_eq!(last.texts("user"), ["one", "two", "three"]);
    assert_eq!(last.texts("assistant"), ["re: one", "re: two"]);
    assert_eq!(graph(&world), ["n1 chat completed", "n4 after completed n1"]);
}

#[test]
fn a_failed_further_turn_is_all_that_a_resume_repeats() {
    let world = World::with_fixture();
    except(&world, "two", Reply::refusal(400, "no"));
    assert_eq!(world.json(1, &["run", "chat", "--id", "r"])["error"]["stageId"], "n1");
    answer_all(&world);
    assert_eq!(found(&world, &["resume", "r"]), json!(["re: one", "re: two", "re: three"]));
    assert_eq!(world.model.requests().len(), 4);
}

#[test]
fn forks_start_from_a_copy_even_when_its_file_is_gone() {
    let world = World::with_fixture();
    let process = world.start(&["run", "branches", "--id", "r"]);
    world.until_effect("between");
    process.crash();
    assert!(world.read("sessions/r.n1.jsonl").contains("re: Learn"));
    std::fs::remove_dir_all(world.project.join("sessions")).unwrap();
    world.open_gate("between");
    assert_eq!(found(&world, &["resume", "r"]), json!(world.project.join("sessions/r.n1.jsonl")));
    let mut heard: Vec<_> =
        world.model.requests().iter().map(|request| request.texts("user").join(" ")).collect();
    heard.sort();
    assert_eq!(heard, ["Learn", "Learn left", "Learn right", "fresh"]);
}

#[test]
fn settled_steps_give_their_errors_and_replay_them() {
    let world = World::with_fixture();
    except(&world, "bad", Reply::refusal(400, "no"));
    let process = world.start(&["run", "harvest", "name=settled", "--id", "r"]);
    world.until_effect("after");
    process.crash();
    world.open_gate("after");
    answer_all(&world);
    assert_eq!(found(&world, &["resume", "r"]), json!(["MODEL_REJECTED", "re: good", "MODEL_REJECTED"]));
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn without_fail_fast_every_step_runs_and_a_resume_retries_the_failed() {
    let world = World::with_fixture();
    world.open_gate("after");
    except(&world, "bad", Reply::refusal(400, "no"));
    let run = world.json(1, &["run", "harvest", "name=all", "--id", "r"]);
    assert_error(&run, "PARALLEL_FAILED", "2 parallel steps failed");
    assert_eq!(graph(&world), ["n1 bad one failed", "n2 good completed", "n3 bad two failed"]);
    answer_all(&world);
    assert_eq!(found(&world, &["resume", "r"]), json!(["re: bad one", "re: good", "re: bad two"]));
    assert_eq!(world.model.asked("good").len(), 1);
}

#[test]
fn each_model_is_tried_once_in_order_and_then_the_default() {
    let world = World::with_fixture();
    world.model.script(|request| match request.model() {
        "first" => Reply::refusal(404, "no such model"),
        "second" => Reply::refusal(401, "not with this key"),
        _ => Reply::text("here"),
    });
    let attempts = json!([["openai/first", false], ["openai/second", false], ["openai/scripted", true]]);
    assert_eq!(
        found(&world, &["run", "fallback", "--id", "r"]),
        json!({"model": "openai/scripted", "attempts": attempts, "current": "openai/scripted"})
    );
    let requests = world.model.requests();
    assert_eq!(
        requests.iter().map(|request| request.model()).collect::<Vec<_>>(),
        ["first", "first", "second", "scripted"],
        "a 404 is followed by a probe"
    );
    assert_eq!(world.status("r")["warnings"][0]["code"], "MODEL_FALLBACK");
}

#[test]
fn a_404_blocks_the_run_only_if_a_probe_gets_it_too() {
    let world = World::with_fixture();
    world.model.script(|request| match request.prompt().as_str() {
        "Go" => Reply::refusal(404, "no route"),
        _ => Reply::text("OK"),
    });
    assert_error(&world.json(1, &["run", "job", "text=Go"]), "MODEL_FAILED", "no route");
    world.model.script(|_| Reply::refusal(404, "no route"));
    assert_error(&world.json(3, &["run", "job", "text=Go"]), "UNKNOWN_MODEL", "no route");
}

#[test]
fn the_last_model_s_error_fails_the_stage() {
    let world = World::with_fixture();
    world.model.script(|request| Reply::refusal(400, &format!("{} says no", request.model())));
    assert_error(&world.json(1, &["run", "fallback"]), "MODEL_REJECTED", "scripted says no");
}

#[test]
fn a_dry_run_walks_the_graph_and_asks_no_model_that_a_stage_names() {
    let world = World::with_fixture();
    let children = found(&world, &["run", "twins", "--model", "dry-run", "--id", "r"]);
    assert!(children[0][1]["found"].as_str().unwrap().starts_with("[dry run]"), "{children}");
    assert_eq!(world.stages("r").len(), 7);
    let named = found(&world, &["run", "fallback", "--model", "dry-run"]);
    assert_eq!([&named["model"], &named["current"]], ["dry-run"; 2]);
    assert_eq!(world.model.requests().len(), 0);
}
