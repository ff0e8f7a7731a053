//! A run whose row is locked, refused or damaged holds up no other.

use super::postgres::pooler;
use crate::batches::column;
use crate::support::{RUNTIME, Reply, World, until};

const BATCH: [&str; 8] = ["run", "profile", "--each", "in.csv", "--id", "b", "--jobs", "1"];
const RAISE: &str = "RAISE 'not this one'";

/// Makes a trigger do `action` in place of each `operation` on the runs that meet `condition`.
fn refuse(world: &World, operation: &str, condition: &str, action: &str) {
    world.sql(&format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; END $$;
        CREATE TRIGGER refuse BEFORE {operation} ON callboard.runs FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION refuse()"
    ));
}

#[test]
fn only_the_run_whose_row_is_locked_waits() {
    for is_pooled in [false, true] {
        let world = World::with_fixture();
        let (_pooler, pooled) = pooler(&world);
        world.enqueue_many("held", 8);
        let worker = world.worker_at(&if is_pooled { pooled } else { world.database_url() }, &[]);
        until("all are running", || world.effects().len() == 8);
        let mut holder = world.holding("SELECT 1 FROM callboard.runs WHERE id = 'r3' FOR UPDATE");
        let pid = holder.run("SELECT pg_backend_pid()").unwrap().remove(0);
        world.open_gate("held");
        world.until_count("completed", 7);
        let warning = format!("run r3 waits: another connection to Postgres (pid {pid}) has locked its row");
        until("it says why", || worker.stderr().contains(&warning));
        world.enqueue("held", "later");
        world.json(0, &["wait", "later"]);
        drop(holder);
        world.json(0, &["wait", "r3"]);
        assert_eq!(world.effects().len(), 9);
        assert!(!worker.stderr().contains("not available"), "{}", worker.stderr());
    }
}

#[test]
fn a_lock_on_a_whole_table_is_waited_for_and_named() {
    let world = World::with_fixture();
    let run = world.start(&["run", "steps"]);
    world.until_effect("second");
    let holder = world.holding("LOCK callboard.journal IN SHARE MODE");
    world.open_gate("second");
    until("it says why", || run.stderr().contains("holds a lock"));
    drop(holder);
    assert!(!run.finish().exits(0).stderr.contains("not available"));
    assert_eq!(world.effects(), ["first", "second", "third"]);
}

#[test]
fn a_launch_that_waits_or_is_refused_holds_up_no_other() {
    let world = World::with_fixture();
    world.json(0, &["status"]);
    refuse(&world, "INSERT", "NEW.id = 'r1'", RAISE);
    let client = world.client();
    let launch = |number| {
        let client = client.clone();
        RUNTIME.spawn(async move { client.launch(super::queued("held", number)).await.map(drop) })
    };
    let ended = |launch: tokio::task::JoinHandle<callboard::Result<()>>| RUNTIME.block_on(launch).unwrap();
    let holder = world.holding(
        "INSERT INTO callboard.runs (id, uid, workflow, min_format, status) VALUES ('r0', '', '', 1, 'pending')",
    );
    let [waiting, refused, other] = [0, 1, 2].map(launch);
    ended(other).unwrap();
    assert_eq!(ended(refused).unwrap_err().code, "DATABASE_REFUSED");
    assert!(!waiting.is_finished());
    drop(holder);
    ended(waiting).unwrap();
    RUNTIME.block_on(client.close());
}

#[test]
fn a_run_whose_row_a_trigger_refuses_stops_and_says_why() {
    for action in [RAISE, "RAISE insufficient_privilege", "RETURN NULL"] {
        let world = World::with_fixture();
        let run = world.start(&["--json", "run", "steps", "--id", "r"]);
        world.until_effect("second");
        refuse(&world, "UPDATE", "OLD.id = 'r'", action);
        world.open_gate("second");
        let error = &run.finish().exits(5).json()["error"];
        assert!(error["message"].as_str().unwrap().contains("Postgres refused a statement"), "{error}");
        for command in ["resume", "cancel"] {
            assert_eq!(world.json(5, &[command, "r"])["error"]["code"], "DATABASE_REFUSED", "{action}");
        }
        world.sql("DROP FUNCTION refuse CASCADE");
        world.json(0, &["resume", "r"]);
    }
}

#[test]
fn a_worker_goes_on_past_the_runs_that_a_trigger_refuses() {
    let world = World::with_fixture();
    world.enqueue_many("held", 6);
    let worker = world.worker(&["--jobs", "2"]);
    until("two are running", || world.effects().len() == 2);
    let (running, waiting) = (
        world.effects().remove(0),
        world.sql("SELECT id FROM callboard.runs WHERE owner IS NULL ORDER BY key").remove(0),
    );
    refuse(&world, "UPDATE", &format!("OLD.id IN ('{running}', '{waiting}')"), RAISE);
    world.open_gate("held");
    world.until_count("completed", 4);
    for run in [running, waiting] {
        let names = |line: &str| line.contains("DATABASE_REFUSED") && line.contains(&run);
        until("it says why", || worker.stderr().lines().any(names));
    }
}

#[test]
fn a_batch_goes_on_past_a_row_that_a_trigger_refuses() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nA\nB\nC\n");
    world.json(0, &["status"]);
    refuse(&world, "UPDATE", "OLD.key = 1 AND OLD.head > 1 OR OLD.key = 2", RAISE);
    let error = &world.json(5, &BATCH)["error"];
    assert!(error["message"].as_str().unwrap().starts_with("row 2: "), "{error}");
    assert_eq!(column(&world, "b", "/status"), ["crashed", "pending", "completed"]);
    world.sql("DROP FUNCTION refuse CASCADE");
    world.cli(&BATCH).exits(0);
}

#[test]
fn a_batch_whose_budget_cannot_be_saved_stops_and_says_why() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nA\n");
    world.json(0, &["status"]);
    world.sql("ALTER TABLE callboard.budget_shares ADD CHECK (false)");
    let error = &world.json(5, &[&BATCH[..], &["--max-tokens", "1M"]].concat())["error"];
    assert!(error["message"].as_str().unwrap().contains("budget_shares"), "{error}");
}

#[test]
fn a_crashed_row_that_cannot_be_read_fails_and_holds_no_slot() {
    for is_queued in [false, true] {
        let world = World::with_fixture();
        world.write("in.csv", "company\nA\nB\nC\n");
        let gate = world.model.hold(|_| Reply::text("ok"));
        let first = if is_queued {
            world.cli(&[&BATCH[..], &["--queue", "q"]].concat()).exits(0);
            world.worker(&[])
        } else {
            world.start(&BATCH)
        };
        world.model.until_requests(1);
        first.crash();
        gate.open();
        let flip = "UPDATE callboard.journal SET frame = set_byte(frame, 1, 255 - get_byte(frame, 1))
            WHERE run = 1 AND stream = 0 AND seq = 1";
        world.sql(flip);
        let _worker = is_queued.then(|| world.worker(&[]));
        if is_queued {
            world.cli(&["wait", "b"]).exits(1);
        }
        world.cli(&["resume", "b"]);
        world.cli(&["wait", "b"]).exits(1);
        assert_eq!(column(&world, "b", "/status"), ["failed", "completed", "completed"]);
        assert_eq!(column(&world, "b", "/error/code")[0], "RUN_CORRUPT");

        world.sql(flip);
        world.cli(&["resume", "b"]).exits(0);
        world.cli(&["wait", "b"]).exits(0);
    }
}

#[test]
fn a_queued_row_whose_launch_is_damaged_fails_and_can_be_resumed_once_repaired() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nA\nB\n");
    world.cli(&[&BATCH[..], &["--queue", "q"]].concat()).exits(0);
    let flip =
        "UPDATE callboard.journal SET frame = set_byte(frame, 1, 255 - get_byte(frame, 1)) WHERE run = 1";
    world.sql(flip);
    let _worker = world.worker(&[]);
    world.cli(&["wait", "b"]).exits(1);
    world.sql(flip);
    world.cli(&["resume", "b"]).exits(0);
    world.cli(&["wait", "b"]).exits(0);
}
