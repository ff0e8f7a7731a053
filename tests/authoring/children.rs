//! Workflows inside workflows.

use serde_json::json;

use super::{answer_all, asked, assert_error, except, found, graph, never};
use crate::support::{Gate, Reply, World};

const FAMILY: [&str; 5] = [
    "n1 before completed",
    "r.n2:n3 read completed n1",
    "r.n2:n4 ask completed n1",
    "r.n2:n5 sum completed r.n2:n3 r.n2:n4",
    "n6 after completed r.n2:n5",
];

/// The graph with each node's parents sorted, as they are listed in the order that they settled.
fn sorted_graph(world: &World) -> Vec<String> {
    graph(world).iter().map(|line| line.replace("r.n2:n4 r.n2:n3", "r.n2:n3 r.n2:n4")).collect()
}

#[test]
fn a_completed_child_replays_without_its_code_and_shows_as_its_graph() {
    let world = World::with_fixture();
    let process = world.start(&["run", "family", "--id", "r"]);
    world.until_effect("after");
    process.crash();
    world.open_gate("after");
    let outputs = json!({"found": "re: sum cats"});
    assert_eq!(
        found(&world, &["resume", "r"]),
        json!({"workflow": "study", "runId": "r.n2", "status": "completed", "exited": false, "outputs": outputs})
    );
    assert_eq!(world.effects(), ["before", "body of cats", "after", "after"]);
    assert_eq!(asked(&world), ["ask cats", "read cats", "sum cats"]);
    assert_eq!(sorted_graph(&world), FAMILY);
    assert_eq!(world.json(0, &["status"]).as_array().unwrap().len(), 1, "a child is not listed");
    assert_error(&world.json(4, &["resume", "r.n2"]), "NOT_PAUSED", "r.n2");
}

#[test]
fn a_cut_off_child_keeps_its_id_and_runs_only_its_unfinished_calls() {
    let world = World::with_fixture();
    world.open_gate("after");
    except(&world, "sum", never());
    let process = world.start(&["run", "family", "--id", "r"]);
    world.model.until_requests(3);
    process.crash();
    answer_all(&world);
    assert_eq!(found(&world, &["resume", "r"])["runId"], "r.n2");
    assert_eq!(asked(&world), ["ask cats", "read cats", "sum cats", "sum cats"]);
    assert_eq!(sorted_graph(&world), FAMILY);
}

#[test]
fn a_child_with_other_inputs_gets_none_of_the_saved_results() {
    let world = World::with_fixture();
    let process = world.start(&["run", "family", "--id", "r"]);
    world.until_effect("after");
    process.crash();
    ["edited", "after"].into_iter().for_each(|gate| world.open_gate(gate));
    assert_eq!(world.json(3, &["resume", "r"])["error"]["code"], "CALL_CHANGED");
    let run = world.json(0, &["resume", "r", "--redo-changed"]);
    assert_eq!(run["outputs"]["found"]["outputs"]["found"], "re: sum dogs");
    assert_eq!(run["warnings"][0]["message"], "running afresh: workflow:study (its inputs changed since n2)");
}

#[test]
fn parallel_children_keep_their_own_results_in_any_order() {
    let world = World::with_fixture();
    except(&world, "sum dogs", never());
    let process = world.start(&["run", "twins", "--id", "r"]);
    world.until_completed("r", 6);
    world.model.until_requests(6);
    process.crash();
    world.open_gate("edited");
    answer_all(&world);
    assert_eq!(
        found(&world, &["resume", "r"]),
        json!([["r.n2", {"found": "re: sum dogs"}], ["r.n1", {"found": "re: sum cats"}]])
    );
    assert_eq!(
        asked(&world),
        ["ask cats", "ask dogs", "read cats", "read dogs", "sum cats", "sum dogs", "sum dogs"]
    );
    let nodes = world.stages("r");
    let sums: Vec<_> = nodes.iter().filter(|node| node["name"] == "sum").map(|node| &node["id"]).collect();
    assert_eq!(nodes.last().unwrap()["parents"], json!(sums));
}

#[test]
fn a_command_reaches_exactly_one_of_two_nested_namesakes() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    except(&world, "sum", Reply::text("first try").held_by(&gate));
    let process = world.start(&["--json", "run", "twins", "--id", "r"]);
    world.model.until_requests(6);
    let nodes = world.stages("r");
    let of_dogs = nodes.iter().find(|node| node["name"] == "sum" && node["runId"] == "r.n2").unwrap();
    let id = of_dogs["id"].as_str().unwrap();
    assert_error(&world.json(2, &["send", "r", "sum", "Be brief"]), "STAGE_AMBIGUOUS", id);
    let misplaced = id.replace("r.n2:", "r.n1:");
    assert_error(
        &world.json(2, &["send", "r", &misplaced, "Be brief"]),
        "STAGE_NOT_FOUND",
        "run r.n1 has no",
    );
    let sent = world.json(0, &["send", "r", id, "Be brief"]);
    assert_eq!([&sent["runId"], &sent["stageId"]], ["r.n2", id]);
    gate.open();
    let nudged = format!("re: {}", callboard_engine::mailbox::NUDGE);
    assert_eq!(
        process.finish().exits(0).json()["outputs"]["found"],
        json!([["r.n1", {"found": "first try"}], ["r.n2", {"found": nudged}]])
    );
    assert_eq!(world.json(0, &["transcript", "r", id])[2]["text"], "Be brief");
}

#[test]
fn a_failure_in_a_child_leads_to_its_stage_and_a_resume_retries_only_that() {
    let world = World::with_fixture();
    world.open_gate("after");
    except(&world, "sum", Reply::refusal(400, "too vague"));
    let run = world.json(1, &["run", "family", "--id", "r"]);
    assert_error(&run, "CHILD_FAILED", "failed with status");
    assert_eq!([&run["error"]["stageId"], &run["error"]["stageName"]], ["r.n2:n5", "sum"]);
    assert_eq!(graph(&world), ["n1 before completed", "n2 workflow:study failed n1"]);
    assert_eq!(world.stages("r")[1]["error"]["stageId"], "r.n2:n5");
    for command in [&["status", "r"][..], &["stages", "r"], &["stage", "r", "n2"]] {
        let shown = world.cli(command).exits(0).stdout;
        assert!(shown.contains("r.n2:n5"), "{command:?}: {shown}");
    }
    for stage in ["r.n2:n5", "sum"] {
        assert_error(&world.json(0, &["stage", "r", stage]), "MODEL_REJECTED", "too vague");
    }
    answer_all(&world);
    world.json(0, &["resume", "r"]);
    assert_eq!(world.model.requests().len(), 4);
    assert_eq!(sorted_graph(&world), FAMILY);
}

#[test]
fn a_failed_child_that_was_caught_replays_as_that_failure() {
    let world = World::with_fixture();
    except(&world, "sum", Reply::refusal(400, "too vague"));
    let process = world.start(&["run", "forgiving", "--id", "r"]);
    world.until_effect("after");
    process.crash();
    world.open_gate("after");
    answer_all(&world);
    assert_eq!(found(&world, &["resume", "r"]), "CHILD_FAILED");
    assert_eq!(world.effects(), ["body of cats", "after", "after"]);
}

#[test]
fn an_exit_ends_the_child_and_not_its_parent() {
    let world = World::with_fixture();
    except(&world, "Go on", never());
    world.open_gate("check");
    let child = found(&world, &["run", "leaving-child", "--id", "r"]);
    assert_eq!([&child["status"], &child["exitReason"]], ["blocked", "no access"]);
    assert_eq!((&child["exited"], &child["outputs"]), (&json!(true), &json!({})));
    assert_eq!(
        graph(&world),
        ["r.n1:n2 endless skipped", "r.n1:n3 check completed", "n4 after completed r.n1:n3 r.n1:n2"]
    );
    assert_eq!(world.stages("r")[0]["summary"], "workflow-exit: no access");
}

#[test]
fn a_parent_that_exits_or_is_cancelled_stops_its_child() {
    for is_cancelled in [false, true] {
        let world = World::with_fixture();
        except(&world, "sum", never());
        let process = world.start(&["run", "leaving-parent", "--id", "r"]);
        world.model.until_requests(3);
        if is_cancelled {
            world.json(0, &["cancel", "r"]);
        } else {
            world.open_gate("check");
        }
        process.finish().exits(i32::from(is_cancelled));
        let status = |stage| world.json(0, &["stage", "r", stage])["status"].take();
        let boundary = if is_cancelled { "cancelled" } else { "skipped" };
        assert_eq!(["pets", "read", "sum"].map(status), [boundary, "completed", "cancelled"]);
    }
}

#[test]
fn children_nest_up_to_the_limit() {
    let world = World::with_fixture();
    world.json(0, &["run", "nest", "levels=3", "--id", "r"]);
    assert_eq!(graph(&world), ["r.n3:n4 bottom completed"]);
    assert_error(&world.json(1, &["run", "nest", "levels=4"]), "CHILD_FAILED", "maxDepth exceeded (max 4)");
    assert_eq!(world.effects(), ["bottom"]);
}

#[test]
fn a_child_with_bad_inputs_never_starts() {
    let world = World::with_fixture();
    let run = world.json(1, &["run", "echo-in-child", r#"inputs={"outputs":3,"extra":1}"#, "--id", "r"]);
    assert_error(&run, "INVALID_INPUTS", "extra");
    assert_eq!((world.effects().len(), world.stages("r").len()), (0, 0));
}
