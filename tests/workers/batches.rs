//! One batch on many workers.

use serde_json::{Value, json};

use crate::batches::column;
use crate::support::{Process, Reply, World, until};

const HERE: [&str; 6] = ["run", "profile", "--each", "in.csv", "--id", "b"];
const ROWS: &str = "company\nA\nB\nC\nD\nE\nF\n";

fn with_rows() -> World {
    let world = World::with_fixture();
    world.write("in.csv", ROWS);
    world
}

#[track_caller]
fn enqueue(world: &World, options: &[&str]) -> String {
    world.cli(&[&HERE[..], &["--queue", "q"], options].concat()).exits(0).stderr
}

fn batch(world: &World) -> Value {
    world.json(0, &["status"]).as_array().unwrap().iter().find(|run| run["runId"] == "b").unwrap().clone()
}

fn claims(worker: &Process) -> usize {
    worker.stderr().matches("claimed").count()
}

/// Shows that the workers are looking for work: they take a run that is younger than every row.
fn overtake(world: &World, id: &str) {
    world.open_gate("held");
    world.enqueue("held", id);
    world.json(0, &["wait", id]);
}

#[test]
fn a_queued_batch_warns_of_unused_columns_as_any_other_does() {
    let world = World::with_fixture();
    world.write("in.csv", "company,remark\nA,new\n");
    let told = enqueue(&world, &[]);
    assert!(told.contains(r#"warning[COLUMNS_UNUSED]: profile has no input for "remark""#), "{told}");
}

#[test]
fn a_batch_spreads_over_the_workers_and_is_paused_and_resumed_as_one() {
    let world = with_rows();
    let gate = world.model.hold(|request| Reply::text(request.prompt()));
    assert!(enqueue(&world, &[]).contains("NO_WORKER"));
    assert_eq!(batch(&world)["status"], "pending");
    let workers = [(); 2].map(|()| world.worker(&["--jobs", "2"]));
    world.model.until_requests(4);
    until("each has two rows", || workers.iter().all(|worker| claims(worker) == 2));
    world.cli(&["pause", "b"]).exits(0);
    gate.open();
    overtake(&world, "younger");
    world.cli(&["wait", "b"]).exits(3);
    assert_eq!(
        column(&world, "b", "/status"),
        ["paused", "paused", "paused", "paused", "pending", "pending"]
    );
    let alone = world.cli(&["resume", &column(&world, "b", "/runId")[5]]).exits(0);
    assert!(alone.stderr.contains("its batch is held"), "{alone:?}");
    let resumed = world.json(0, &["resume", "--status", "paused", "--queue", "q", "--model", "openai/other"]);
    assert_eq!((resumed.as_array().unwrap().len(), &resumed[0]["runId"]), (1, &json!("b")));
    world.cli(&["wait", "b"]).exits(0);
    let models: Vec<_> =
        world.model.requests()[4..].iter().map(|request| request.model().to_owned()).collect();
    assert_eq!(models, ["other"; 6]);
    enqueue(&world, &[]);
    assert_eq!((batch(&world)["status"].clone(), world.model.requests().len()), (json!("completed"), 10));
    assert_eq!(world.json(4, &[&HERE[..], &["--queue", "other"]].concat())["error"]["code"], "RUN_ID_TAKEN");
}

#[test]
fn jobs_caps_the_rows_in_flight_on_all_workers_and_cancel_ends_the_rest() {
    let world = with_rows();
    world.model.hold(|request| Reply::text(request.prompt()));
    let _workers = [(); 3].map(|()| world.worker(&[]));
    enqueue(&world, &["--jobs", "2"]);
    world.model.until_requests(2);
    overtake(&world, "younger");
    assert_eq!(batch(&world)["batch"]["rows"], json!({"pending": 4, "running": 2}));
    world.cli(&["cancel", "b"]).exits(0);
    world.cli(&["wait", "b"]).exits(1);
    assert_eq!(
        (column(&world, "b", "/status"), world.model.requests().len()),
        (vec!["cancelled".into(); 6], 2)
    );
}

#[test]
fn one_budget_holds_the_batch_on_every_worker_until_it_is_raised() {
    let world = with_rows();
    let _workers = [(); 2].map(|()| world.worker(&[]));
    enqueue(&world, &["--jobs", "1", "--max-tokens", "30"]);
    assert!(world.cli(&["wait", "b"]).exits(3).stderr.contains("resume b --max-tokens"));
    overtake(&world, "younger");
    assert_eq!(world.model.requests().len(), 2);
    assert_eq!(column(&world, "b", "/status")[5], "pending");
    world.cli(&["resume", "b", "--max-tokens", "1000"]).exits(0);
    world.cli(&["wait", "b"]).exits(0);
    assert_eq!(world.model.requests().len(), 6);
}

#[test]
fn a_worker_does_not_charge_a_batch_for_a_deleted_one_of_the_same_id() {
    let world = with_rows();
    let _worker = world.worker(&[]);
    for _ in 0..2 {
        enqueue(&world, &["--limit", "2", "--jobs", "1", "--max-tokens", "30"]);
        world.cli(&["wait", "b"]).exits(0);
        world.cli(&["delete", "b", "-y"]).exits(0);
    }
    assert_eq!(world.model.requests().len(), 4);
}

#[test]
fn a_batch_that_was_tried_here_goes_to_a_queue_without_the_rows_that_have_left_its_file() {
    let world = with_rows();
    world.model.script(|request| match request.prompt().as_str() {
        "Profile B" => Reply::refusal(400, "no"),
        prompt => Reply::text(prompt),
    });
    world.cli(&[&HERE[..], &["--limit", "2"]].concat()).exits(1);
    let tried = world.model.requests().len();
    world.model.script(|request| Reply::text(request.prompt()));
    enqueue(&world, &[]);
    world.write("in.csv", "company\nA\nB\nF\nG\n");
    enqueue(&world, &[]);
    let _worker = world.worker(&["--jobs", "1"]);
    world.cli(&["wait", "b"]).exits(0);
    overtake(&world, "younger");
    let asked: Vec<_> = world.model.requests()[tried..].iter().map(|request| request.prompt()).collect();
    assert_eq!(asked, ["Profile B", "Profile F", "Profile G"]);
    // Without `--queue`, the command waits for the workers.
    world.write("in.csv", ROWS);
    world.cli(&HERE).exits(0);
    assert_eq!(world.model.requests().len(), tried + 6);
}

#[test]
fn the_rows_of_a_killed_worker_go_to_another() {
    let world = with_rows();
    let gate = world.model.hold(|request| Reply::text(request.prompt()));
    let first = world.worker(&[]);
    enqueue(&world, &["--jobs", "2"]);
    world.model.until_requests(2);
    first.crash();
    let waiting = world.start(&["wait", "b"]);
    gate.open();
    let _second = world.worker(&[]);
    waiting.finish().exits(0);
    assert_eq!(world.model.requests().len(), 8);
}

#[test]
fn a_fork_runs_here_unless_it_is_given_a_queue() {
    let world = with_rows();
    let worker = world.worker(&[]);
    enqueue(&world, &["--limit", "2"]);
    world.cli(&["wait", "b"]).exits(0);
    worker.crash();
    world.cli(&["fork", "b", "--from", "profile", "--id", "here"]).exits(0);
    let row = world.json(0, &["fork", &column(&world, "b", "/runId")[0], "--from", "profile"]);
    assert_eq!((&row["status"], &row["queue"]), (&json!("completed"), &Value::Null));
    world.cli(&["fork", "b", "--from", "profile", "--id", "there", "--queue", "q"]).exits(0);
    assert_eq!(world.model.requests().len(), 5);
    let _worker = world.worker(&[]);
    world.cli(&["wait", "there"]).exits(0);
    assert_eq!(world.model.requests().len(), 7);
}

#[test]
fn a_row_that_once_held_the_batch_does_not_hold_it_when_it_is_blocked_for_good() {
    let world = with_rows();
    world.model.script(|_| Reply::text("dead end"));
    let _worker = world.worker(&["--jobs", "1"]);
    enqueue(&world, &["--max-tokens", "30"]);
    world.cli(&["wait", "b"]).exits(3);
    world.cli(&["resume", "b", "--max-tokens", "1000"]).exits(0);
    world.cli(&["wait", "b"]).exits(1);
    assert_eq!(world.model.requests().len(), 6);
}

#[test]
fn a_running_row_that_leaves_the_file_is_quit_and_goes_on_when_it_comes_back() {
    let world = with_rows();
    let gate = world.model.hold(|request| Reply::text(request.prompt()));
    let _worker = world.worker(&[]);
    enqueue(&world, &["--limit", "1"]);
    world.model.until_requests(1);
    let row = column(&world, "b", "/runId").remove(0);
    world.write("in.csv", "company\nB\n");
    enqueue(&world, &[]);
    assert_eq!(world.status(&row)["status"], "paused");
    gate.open();
    world.write("in.csv", ROWS);
    world.cli(&HERE).exits(0);
    assert_eq!(world.status(&row)["status"], "completed");
}

#[test]
fn the_planner_knows_of_a_large_batch_as_soon_as_it_is_saved() {
    let world = World::with_fixture();
    world.write("in.csv", format!("company\n{}", "A\n".repeat(2000)));
    enqueue(&world, &[]);
    assert_eq!(world.sql("SELECT reltuples FROM pg_class WHERE oid = 'callboard.runs'::regclass"), ["2000"]);
}

#[test]
fn a_row_that_cannot_be_read_holds_up_no_other() {
    let world = with_rows();
    world.model.script(|request| Reply::text(request.prompt()));
    enqueue(&world, &["--jobs", "1"]);
    world.sql("UPDATE callboard.journal SET frame = '' WHERE run = (SELECT min(key) FROM callboard.runs)");
    let worker = world.worker(&["--jobs", "2"]);
    until("the other rows are done", || worker.stderr().matches("released").count() == 5);
    assert!(worker.stderr().contains("RUN_CORRUPT"));
}

#[test]
fn a_batch_of_a_later_release_is_refused_and_hides_no_run() {
    let world = with_rows();
    enqueue(&world, &[]);
    world.enqueue("held", "r");
    world.sql("UPDATE callboard.batches SET launch_frame = set_byte(launch_frame, 0, 200)");
    assert_eq!(world.json(5, &["resume", "b"])["error"]["code"], "RUN_FORMAT_NEWER");
    assert_eq!(world.json(0, &["status"])[0]["runId"], "r");
}
