//! Upgrading a database that older processes may still be using.

use std::fs::File;

use crate::support::{World, until};

const VERSIONS: &str = "SELECT max(version) FROM callboard.migrations";

/// The rows of every table.
const CONTENTS: &str = "
    SELECT string_agg(query_to_xml(format('TABLE callboard.%I', tablename), true, false, '')::text, '' ORDER BY tablename)
    FROM pg_tables WHERE schemaname = 'callboard'";

fn stored_by_0_1() -> World {
    let world = World::new();
    world.sql(include_str!("0.1.0.sql"));
    world.sql("UPDATE callboard.executors SET lease_until = least(lease_until, now())");
    world
}

fn lease(name: &str, lock_file: &str) -> String {
    format!(
        "INSERT INTO callboard.executors VALUES ('{name}', '{name}', '{lock_file}', now() + interval '1 hour')"
    )
}

#[test]
fn the_upgrade_is_refused_while_an_older_process_holds_a_lease() {
    let world = stored_by_0_1();
    let (held, free) = (world.write("held.lock", ""), world.write("free.lock", ""));
    let lock = File::open(&held).unwrap();
    lock.lock().unwrap();
    world.sql(&lease("here (pid 1)", held.to_str().unwrap()));
    world.sql(&lease("dead (pid 2)", free.to_str().unwrap()));
    world.sql(&lease("elsewhere (pid 3)", "/no/such.lock"));
    let error = &world.json(5, &["status"])["error"];
    assert_eq!(error["code"], "UPGRADE_BLOCKED");
    assert!(error["message"].as_str().unwrap().ends_with(" on elsewhere (pid 3), here (pid 1)"), "{error}");
    assert_eq!(world.sql(VERSIONS), ["1"]);

    lock.unlock().unwrap();
    world.sql("UPDATE callboard.executors SET lease_until = now() WHERE id LIKE 'elsewhere%'");
    world.sql("CREATE VIEW mine AS SELECT id, status, owner FROM callboard.run_overview");
    assert_eq!(world.status("finished")["status"], "completed");
    assert_eq!(world.sql("SELECT status FROM mine WHERE id = 'crashed'"), ["crashed"]);
}

#[test]
fn an_older_process_that_is_just_taking_its_lease_stops_the_upgrade() {
    let world = stored_by_0_1();
    let database = world.sql("SELECT current_database()").remove(0);
    world.sql(&format!("ALTER DATABASE {database} SET default_transaction_isolation = 'repeatable read'"));
    let mut starting = world.session();
    starting.run(&format!("BEGIN; {}", lease("late (pid 1)", "/no/such.lock"))).unwrap();
    let upgrade = world.start(&["--json", "status"]);
    let waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'callboard.executors'::regclass";
    until("the upgrade waits for it", || !world.sql(waiting).is_empty());
    starting.run("COMMIT").unwrap();
    assert_eq!(upgrade.finish().exits(5).json()["error"]["code"], "UPGRADE_BLOCKED");
    assert_eq!(world.sql(VERSIONS), ["1"]);
}

#[test]
fn after_the_upgrade_no_write_of_0_1_changes_anything() {
    let world = stored_by_0_1();
    world.sql(
        "INSERT INTO callboard.runs (id, uid, workflow, batch, format, status)
        VALUES ('rows.unstarted', 'uid', 'survey', 1, 1, 'pending')",
    );
    let (mut old, mut writes) = (world.session(), Vec::new());
    let before = old.run(CONTENTS).unwrap();
    for write in include_str!("0.1.0-writes.txt").split("\n\n").skip(1) {
        old.run(&format!("BEGIN;\n{write}")).unwrap_or_else(|error| panic!("{error} in {write}"));
        assert!(old.run(CONTENTS).unwrap() != before, "this did nothing even before the upgrade: {write}");
        old.run("ROLLBACK").unwrap();
        writes.push(write);
    }
    assert_eq!(writes.len(), 21);

    world.json(0, &["status"]);
    let upgraded = old.run(CONTENTS).unwrap();
    for write in writes {
        let _ = old.run(write.trim_end().lines().last().unwrap());
        let _ = world.session().run(write);
        assert!(old.run(CONTENTS).unwrap() == upgraded, "{write}");
    }
}

#[test]
fn a_run_that_a_worker_of_0_1_gave_up_is_abandoned_and_impossible_rows_are_refused() {
    let world = stored_by_0_1();
    world.sql("UPDATE callboard.runs SET queue = 'night', owner = '' WHERE id = 'crashed'");
    assert_eq!(world.status("crashed")["status"], "crashed");
    assert_eq!(world.sql("SELECT id FROM callboard.runs WHERE abandoned AND owner IS NULL"), ["crashed"]);
    assert_eq!(
        world.sql("SELECT status FROM callboard.run_overview WHERE id = 'crashed' AND resumable"),
        ["crashed"]
    );
    for (change, constraint) in [
        ("batches SET owner = 'one', queue = 'night'", "owner_or_queue"),
        ("batches SET blocked_run = 1, blocked_epoch = NULL", "blocked_run_has_epoch"),
        ("executors VALUES ('one', 'one', '', now(), 'night')", "worker_has_workflows"),
    ] {
        let verb = if change.contains("SET") { "UPDATE" } else { "INSERT INTO" };
        let refusal = world.session().run(&format!("{verb} callboard.{change}")).unwrap_err();
        assert!(refusal.to_string().contains(constraint), "{refusal}");
    }
    // Whatever takes the run clears the mark.
    world.json(0, &["pause", "crashed"]);
    assert!(world.sql("SELECT id FROM callboard.runs WHERE abandoned").is_empty());
}

#[test]
fn a_database_is_refused_if_this_build_cannot_work_with_its_migrations() {
    let world = World::new();
    world.json(0, &["status"]);
    world.sql("INSERT INTO callboard.migrations SELECT max(version) + 1, now(), 'later', false FROM callboard.migrations");
    world.json(0, &["status"]);
    world.sql("UPDATE callboard.migrations SET breaking = true WHERE checksum = 'later'");
    assert_eq!(world.json(5, &["status"])["error"]["code"], "DATABASE_SCHEMA_NEWER");
    world.sql("UPDATE callboard.migrations SET checksum = 'other' WHERE version = 2");
    let error = &world.json(5, &["status"])["error"];
    assert_eq!(error["code"], "DATABASE_SCHEMA_MISMATCH");
    assert!(error["message"].as_str().unwrap().contains("migration 2"), "{error}");
}
