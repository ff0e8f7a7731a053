//! What a queue's workers take, give back and take over.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::builtins::cast;
use crate::support::{Gate, Process, Reply, World, until};

fn warning(run: &Value) -> Option<&str> {
    let warnings = run["warnings"].as_array()?;
    warnings.iter().find(|warning| warning["code"] == "NO_WORKER")?["message"].as_str()
}

#[test]
fn a_launch_while_two_workers_start_runs_once() {
    let world = World::with_fixture();
    world.open_gate("second");
    let _workers = [(); 2].map(|()| Process::start(&mut world.worker_command(&[])));
    let launches = [(); 2].map(|()| world.start(&["run", "steps", "--queue", "q", "--id", "r"]));
    launches.into_iter().for_each(|launch| drop(launch.finish().exits(0)));
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "first second third");
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

#[test]
fn a_worker_takes_the_oldest_of_its_own_queue_as_it_has_room() {
    let world = World::with_fixture();
    world.json(0, &["run", "held", "--queue", "other", "--id", "elsewhere"]);
    ["c", "a", "b"].into_iter().for_each(|id| drop(world.enqueue("held", id)));
    let _worker = world.worker(&["--jobs", "1"]);
    world.until_effect("c");
    assert_eq!((&world.status("a")["status"], warning(&world.status("a"))), (&json!("pending"), None));
    world.open_gate("held");
    world.until_count("completed", 3);
    assert_eq!(world.effects(), ["c", "a", "b"]);
    assert_eq!(world.status("elsewhere")["status"], "pending");
}

#[test]
fn status_says_when_no_worker_can_take_a_run() {
    let mut world = World::with_fixture();
    assert!(warning(&world.enqueue("idle", "r")).unwrap().contains("has no worker"));
    let fixture = std::mem::replace(&mut world.binary, env!("CARGO_BIN_EXE_callboard").into());
    let _stranger = world.worker(&[]);
    world.binary = fixture;
    assert!(warning(&world.status("r")).unwrap().contains("takes idle"));
    assert_eq!(world.json(2, &["run", "idle", "--queue", "a b"])["error"]["code"], "INVALID_QUEUE");
}

#[test]
fn a_drain_lets_a_call_finish_and_requeues_the_rest_unpaused() {
    let world = World::with_fixture();
    let gate = world.model.hold(|request| Reply::text(request.prompt()));
    let old = world.worker(&[]);
    world.enqueue("two-replies", "r");
    world.model.until_requests(1);
    old.signal(Signal::SIGTERM);
    until("it drains", || old.stderr().contains("draining"));
    gate.open();
    old.finish().exits(0);
    let run = world.status("r");
    assert_eq!((&run["status"], &run["counts"]["completed"]), (&json!("pending"), &json!(1)));
    let _new = world.worker(&[]);
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "First, Second");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn a_call_that_outlasts_the_drain_is_cut_off_and_runs_again() {
    let world = World::with_fixture();
    let old = world.worker(&["--drain", "50ms"]);
    world.enqueue("held", "r");
    world.until_effect("r");
    old.signal(Signal::SIGTERM);
    old.finish().exits(0);
    assert_eq!(world.status("r")["status"], "pending");
    world.open_gate("held");
    let _new = world.worker(&[]);
    world.json(0, &["wait", "r"]);
    assert_eq!(world.effects(), ["r", "r"]);
}

#[test]
fn a_frozen_workers_run_is_taken_over_once_its_lease_is_out() {
    let world = World::with_fixture().with_env("CALLBOARD_LEASE", "1s");
    let frozen = world.worker(&[]);
    world.enqueue("steps", "r");
    world.until_effect("second");
    frozen.freeze();
    world.open_gate("second");
    let _other = world.worker(&[]);
    world.json(0, &["wait", "r"]);
    frozen.signal(Signal::SIGCONT);
    until("it learns of it", || frozen.stderr().contains("RUN_TAKEN_OVER"));
    assert_eq!(world.effects(), ["first", "second", "second", "third"]);
}

#[test]
fn a_worker_that_has_just_arrived_does_not_believe_an_expired_lease() {
    let world = World::with_fixture().with_env("CALLBOARD_LEASE", "1s");
    let late = world.worker(&["--jobs", "1"]);
    world.enqueue("held", "r");
    world.until_effect("r");
    late.freeze();
    world.until_count("crashed", 1);
    let world = world.with_env("CALLBOARD_LEASE", "1h");
    let _new = world.worker(&[]);
    world.enqueue("held", "younger");
    world.until_effect("younger");
    assert_eq!(world.effects(), ["r", "younger"]);
}

#[test]
fn a_run_that_waits_for_an_answer_gives_up_its_slot() {
    let world = World::with_fixture();
    world.open_gate("held");
    world.open_gate("after");
    let _worker = world.worker(&["--jobs", "1"]);
    world.enqueue("approval", "asks");
    world.enqueue("held", "next");
    world.json(0, &["wait", "next"]);
    let run = world.status("asks");
    assert_eq!((&run["status"], &run["owner"]), (&json!("running"), &Value::Null));
    world.until_count("waiting", 1);
    world.json(0, &["send", "asks", run["awaitingInput"][0]["stageId"].as_str().unwrap(), "Ada"]);
    assert_eq!(world.json(0, &["wait", "asks"])["outputs"]["result"], "Ada");
    assert_eq!(world.effects(), ["before", "next", "after"]);
}

#[test]
fn a_paused_run_gives_up_its_slot_and_a_resume_requeues_it() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("ok"));
    let _worker = world.worker(&[]);
    world.enqueue("two-replies", "r");
    world.model.until_requests(1);
    world.json(0, &["pause", "r"]);
    world.until_run("r", "its worker lets go", |run| run["status"] == "paused" && run["owner"].is_null());
    gate.open();
    // A command with no model could not have run it itself.
    Process::start(world.command(&["resume", "r"]).env_remove("OPENAI_BASE_URL")).finish().exits(0);
    assert_eq!(world.json(0, &["wait", "r"])["outputs"]["result"], "ok, ok");
}

#[test]
fn a_run_that_kills_its_workers_is_blocked_and_its_neighbour_is_not() {
    let world = World::with_fixture();
    world.enqueue("poison", "poison");
    world.enqueue("held", "innocent");
    world.open_gate("poison");
    let mut worker = Process::start(&mut world.worker_command(&[]));
    let mut deaths = 0;
    until("the run is blocked", || {
        if worker.has_ended() {
            (worker, deaths) = (Process::start(&mut world.worker_command(&[])), deaths + 1);
        }
        // Once it has the worker to itself, it has to end for the other to get a turn.
        if deaths >= 5 || (deaths >= 3 && worker.stderr().contains("run=\"innocent\"")) {
            world.open_gate("held");
        }
        world.status("poison")["status"] == "blocked"
    });
    assert_eq!(world.status("poison")["error"]["code"], "TOO_MANY_CRASHES");
    world.json(0, &["wait", "innocent"]);
    assert!(world.stages("innocent")[0]["attempts"].as_u64().unwrap() <= 5);
    world.open_gate("antidote");
    assert_eq!(world.json(0, &["resume", "--status", "blocked", "--queue", "other"]), json!([]));
    assert_eq!(world.json(0, &["resume", "--status", "blocked", "--queue", "q"])[0]["runId"], "poison");
    assert_eq!(world.json(0, &["wait", "poison"])["outputs"]["result"], "cured");
}

#[test]
fn a_built_in_moves_to_a_worker_with_another_folder_and_an_empty_disk() {
    let (world, never) = (World::new(), Gate::default());
    let start = |machine: &str| {
        let project = world.write(&format!("{machine}/README"), "").with_file_name("");
        (Process::start(world.command(&["worker", "--queue", "q"]).current_dir(&project)), project)
    };
    cast::play(&world, move |role, request| {
        (role == "synthesize").then(|| cast::oblige(request).held_by(&never))
    });
    world.json(0, &["run", "fan-out-and-synthesize", "prompt=Why?", "--queue", "q", "--id", "r"]);
    let (first, disk) = start("first");
    until("only the synthesis is left", || !cast::asked(&world, "synthesize").is_empty());
    first.crash();
    std::fs::remove_dir_all(disk).unwrap();
    cast::play(&world, |_, _| None);
    let (_second, disk) = start("second");
    let run = world.json(0, &["wait", "r"]);
    assert!(std::path::Path::new(run["dir"].as_str().unwrap()).starts_with(&disk), "{run:#}");
    let synthesis = world.model.requests().pop().unwrap();
    assert!(!synthesis.last().contains("/first/"), "{}", synthesis.last());
    assert!(world.read(run["outputs"]["manifest_path"].as_str().unwrap()).contains("/second/"));
    let stages = world.stages("r");
    assert!(
        stages.iter().all(|stage| stage["attempts"] == 1 || stage["name"] == "synthesize"),
        "{stages:#?}"
    );
}

#[test]
fn a_tool_that_blocks_node_for_three_leases_runs_once() {
    let world = World::new().with_env("CALLBOARD_LEASE", "1s");
    world.write(
        ".callboard/workflows/stall.ts",
        r#"import { spawnSync } from "node:child_process";
        import { workflow } from "callboard";
        export default workflow({ name: "stall", description: "", outputs: {}, run: async (ctx) => {
            await ctx.tool("stall", {}, () => spawnSync("sh", ["-c", "echo ran >> effects.log; sleep 3"]).status);
            return {};
        }});"#,
    );
    let _workers = [(); 2].map(|()| world.worker(&[]));
    world.enqueue("stall", "r");
    world.json(0, &["wait", "r"]);
    assert_eq!(world.effects(), ["ran"]);
}
