//! Builds of different formats on one database, as while workers are upgraded one at a time.

use crate::support::World;

/// Whether each run's row has the newest format in its journal.
const ROWS_MATCH_JOURNALS: &str = "SELECT DISTINCT
    min_format = (SELECT max(get_byte(frame, 0)) FROM callboard.journal WHERE run = key) FROM callboard.runs";

#[test]
fn a_run_has_the_least_format_that_can_read_it() {
    let world = World::with_fixture();
    world.enqueue("steps", "r");
    assert_eq!(world.sql(ROWS_MATCH_JOURNALS), ["t"]);
    let _worker = world.worker(&[]);
    world.until_effect("second");
    assert_eq!(world.sql(ROWS_MATCH_JOURNALS), ["t"]);
    // As if nothing so far had needed any format: the frames to come raise it.
    world.sql("UPDATE callboard.runs SET min_format = 0");
    world.open_gate("second");
    world.json(0, &["wait", "r"]);
    assert_eq!(world.sql("SELECT min_format > 0 FROM callboard.runs"), ["t"]);
    assert_eq!(world.sql("SELECT min(get_byte(frame, 0)) FROM callboard.journal"), ["1"]);
    world.json(0, &["fork", "r", "--from", "third", "--id", "fork"]);
    assert_eq!(world.sql(&format!("{ROWS_MATCH_JOURNALS} WHERE id = 'fork'")), ["t"]);
}

#[test]
fn a_worker_leaves_alone_the_runs_and_batches_of_a_later_release() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nA\nB\n");
    world.cli(&["run", "profile", "--each", "in.csv", "--queue", "q", "--detach", "--id", "b"]).exits(0);
    world.enqueue("held", "later");
    world.sql(
        "UPDATE callboard.batches SET launch_frame = set_byte(launch_frame, 0, 200);
        UPDATE callboard.runs SET min_format = 200 WHERE id = 'later';
        UPDATE callboard.runs SET owner = 'gone' WHERE key = (SELECT min(key) FROM callboard.runs)",
    );
    world.enqueue("held", "r");
    let _worker = world.worker(&[]);
    world.until_effect("r");
    assert_eq!(world.sql("SELECT id FROM callboard.runs WHERE epoch > 1"), ["r"]);
}

#[test]
fn a_command_is_refused_if_either_side_is_too_old() {
    let world = World::with_fixture();
    world.enqueue("held", "r");
    let _worker = world.worker(&[]);
    world.until_effect("r");
    world.sql("UPDATE callboard.executors SET max_format = 0");
    assert_eq!(world.json(4, &["cancel", "r"])["error"]["code"], "OWNER_TOO_OLD");
    world.sql("UPDATE callboard.executors SET max_format = 200; UPDATE callboard.runs SET min_format = 200");
    assert_eq!(world.json(5, &["cancel", "r"])["error"]["code"], "RUN_FORMAT_NEWER");
    assert_eq!(world.sql("SELECT count(*) FROM callboard.messages"), ["0"]);
    world.open_gate("held");
    world.until_count("completed", 1);
}
