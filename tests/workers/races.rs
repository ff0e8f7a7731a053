//! Commands that are killed half way, or whose run is deleted under them.

use crate::batches::column;
use crate::support::{Reply, World};

const BATCH: [&str; 6] = ["run", "book", "--each", "in.jsonl", "--id", "b"];

/// A world with the batch `b` and the run `r`, whose stages have failed.
fn with_failures() -> World {
    let world = World::with_fixture();
    world.model.script(|_| Reply::refusal(400, "not today"));
    world.write("in.csv", "company\nA\nB\n");
    world.cli(&["run", "profile", "--each", "in.csv", "--id", "b"]).exits(1);
    world.json(1, &["run", "profile", "company=A", "--id", "r"]);
    world
}

#[test]
fn a_fork_that_is_killed_before_it_is_saved_can_be_repeated() {
    let world = World::with_fixture();
    world.write("in.jsonl", "{}\n{}\n");
    world.cli(&BATCH).exits(0);
    world.json(0, &["run", "book", "--id", "r"]);
    world.sql(
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_advisory_xact_lock(1); RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON callboard.runs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()",
    );
    let folders = || std::fs::read_dir(world.project.join(".callboard/runs")).unwrap().count();
    for (origin, id, copies) in [("r", "r2", 1), ("b", "b2", 2)] {
        let (fork, before) = (["fork", origin, "--from", "edit", "--id", id], folders());
        let holder = world.holding("SELECT pg_advisory_xact_lock(1)");
        let killed = world.start(&fork);
        world.until_lock_waits(1);
        killed.crash();
        world.sql(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
            WHERE datname = current_database() AND wait_event_type = 'Lock'",
        );
        drop(holder);
        assert_eq!(folders(), before + copies);
        world.cli(&fork).exits(0);
        assert_eq!(folders(), before + copies);
    }
    assert_eq!(column(&world, "b2", "/status"), ["completed"; 2]);

    // What a fork has worked in is never replaced.
    world.json(0, &["delete", "r2", "--yes"]);
    assert_eq!(
        world.json(4, &["fork", "r", "--from", "edit", "--id", "r2"])["error"]["code"],
        "RUN_ID_TAKEN"
    );
}

#[test]
fn a_batch_that_is_deleted_during_its_resume_is_not_found() {
    let world = with_failures();
    let holder = world.holding("SELECT 1 FROM callboard.batch_rows FOR UPDATE");
    let delete = world.start(&["delete", "b", "--yes"]);
    world.until_lock_waits(1);
    let resume = world.start(&["--json", "resume", "b"]);
    world.until_lock_waits(2);
    drop(holder);
    delete.finish().exits(0);
    assert_eq!(resume.finish().exits(2).json()["error"]["code"], "RUN_NOT_FOUND");
    assert_eq!(world.sql("SELECT id FROM callboard.batches"), [""; 0]);
}

#[test]
fn what_is_deleted_while_it_is_read_is_not_found() {
    let commands: [(&[&str], _); 4] = [
        (&["resume", "r"], "journal"),
        (&["fork", "r", "--failed"], "journal"),
        (&["status", "b"], "batch_rows"),
        (&["fork", "b", "--failed"], "batch_rows"),
    ];
    for (command, table) in commands {
        let world = with_failures();
        let mut deleter = world.holding(&format!("LOCK callboard.{table}"));
        let reader = world.start(&[&["--json"], command].concat());
        world.until_lock_waits(1);
        for table in ["journal", "batch_rows", "runs", "batches"] {
            deleter.run(&format!("DELETE FROM callboard.{table}")).unwrap();
        }
        deleter.run("COMMIT").unwrap();
        assert_eq!(reader.finish().exits(2).json()["error"]["code"], "RUN_NOT_FOUND", "{command:?}");
        assert_eq!(world.json(0, &["status"]), serde_json::json!([]));
    }
}
