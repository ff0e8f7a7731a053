//! What each release stored, which every later one has to open and resume.
//!
//! `<version>.sql` is a dump of runs in every state, and `<version>.json` is what that version printed
//! about them. Neither ever changes. [`record`] makes them.

mod record;
mod upgrade;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Reply, Request, World};

/// Every column, index, constraint, view and function, as text.
const SCHEMA: &str = "
    SELECT concat_ws(' ', table_name, column_name, udt_name, domain_name, collation_name, is_nullable, column_default)
        FROM information_schema.columns WHERE table_schema = 'callboard'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'callboard'
    UNION SELECT viewname || definition FROM pg_views WHERE schemaname = 'callboard'
    UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'callboard'::regnamespace
    UNION SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'callboard'::regnamespace
    ORDER BY 1";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases")
}

fn project() -> World {
    let world = World::new().with_node();
    world.write(".callboard/workflows/survey.ts", include_str!("survey.ts"));
    world.write("notes.txt", "tides");
    world.model.script(reply);
    world
}

fn reply(request: &Request) -> Reply {
    match (request.prompt().split(' ').next(), request.turn()) {
        (Some("Plan"), 0) => Reply::structured(json!({"steps": 3})),
        (Some("Study"), 0) => Reply::call("read", json!({"path": "notes.txt"})),
        _ => Reply::text("found"),
    }
}

/// The documents that a command prints.
fn printed(world: &World, command: &str) -> Value {
    let args: Vec<_> = ["--json"].into_iter().chain(command.split(' ')).collect();
    let stdout = world.cli(&args).exits(0).stdout;
    serde_json::Deserializer::from_str(&stdout).into_iter::<Value>().map(Result::unwrap).collect()
}

/// Checks each release's dump, restored beside a project that has moved.
fn for_each_release(check: impl Fn(&World, &Path)) {
    let files = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let dumps: Vec<_> = files.filter(|file| file.extension().is_some_and(|kind| kind == "sql")).collect();
    assert!(!dumps.is_empty());
    for dump in dumps {
        let world = project();
        world.sql(&std::fs::read_to_string(&dump).unwrap());
        // Its leases had run out, also for a machine whose clock is behind the one that made it.
        world.sql("UPDATE callboard.executors SET lease_until = least(lease_until, now())");
        check(&world, &dump);
    }
}

/// Fields may be added, but none may go or change.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, then)| assert_holds(&now[key], then, &format!("{place}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, &format!("{place}[]")));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn stored_runs_read_as_they_did() {
    for_each_release(|world, dump| {
        let then = std::fs::read(dump.with_extension("json")).unwrap();
        for (command, then) in serde_json::from_slice::<BTreeMap<String, Value>>(&then).unwrap() {
            assert_holds(&printed(world, &command), &then, &command);
        }
    });
}

#[test]
fn stored_runs_go_on_and_redo_nothing() {
    for_each_release(|world, _| {
        let _worker = world.start(&["worker", "--queue", "night"]);
        world.write(".callboard/runs/fan-out-and-synthesize-builtin/manifest.json", "");
        world.json(0, &["send", "asking", "confirm", "yes"]);
        for run in ["finished", "paused", "failed", "crashed", "blocked", "asking", "rows", "builtin"] {
            world.cli(&["resume", run, "--max-tokens", "off"]).exits(0);
        }
        for run in ["finished", "paused", "failed", "crashed", "blocked", "asking", "queued"] {
            let values = r#"{"z":"\u0000","a":"\ud800"}"#;
            let outputs =
                json!({"values": values, "steps": 3, "found": "found", "approved": run == "asking"});
            let run = world.json(0, &["wait", run]);
            assert_eq!(run["outputs"], outputs);
            assert!(!run.to_string().contains("CALLS_REDONE"), "{run}");
        }
        assert_eq!(world.effects(), ["queued"]);

        let turns = |prompt| world.model.asked(prompt).iter().map(Request::turn).collect::<Vec<_>>();
        assert_eq!(world.model.asked("Plan ").len(), 1, "only the queued run had no plan");
        for cut_off in ["Study failed", "Study crashed", "Study blocked", "Study failed row"] {
            assert_eq!(BTreeSet::from_iter(turns(cut_off)), [1].into(), "{cut_off} goes on where it was");
        }
        for saved in ["Study finished", "Study asking", "Study good row"] {
            assert_eq!(turns(saved), [0; 0], "{saved} is asked again");
        }
        let said = world.model.asked("Study paused").pop().unwrap().texts("user");
        let held: Vec<_> = said.iter().filter(|text| text.starts_with("Held")).collect();
        assert_eq!(held, ["Held steer", "Held follow-up"]);
        let attempts: Vec<_> = world.stages("builtin").iter().map(|node| node["attempts"].clone()).collect();
        assert_eq!(attempts, [1, 1, 2, 1], "only the branch that was cut off runs again");
    });
}

#[test]
fn a_stored_stage_that_was_cut_off_goes_on_confined() {
    for_each_release(|world, _| {
        world.model.script(|request| match request.turn() {
            1 => Reply::call("write", json!({"path": "new.txt", "content": ""}))
                .and_call("write", json!({"path": "../outside.txt", "content": ""})),
            _ => Reply::text("found"),
        });
        world.cli(&["resume", "rows"]).exits(0);
        assert!(!world.project.join("new.txt").exists(), "a row is read-only");
        assert_eq!(world.json(0, &["resume", "crashed"])["actions"]["files"], json!(["new.txt"]));
        assert!(!world.project.join("../outside.txt").exists());
    });
}

/// So a change to a released migration, which stored databases would never get, fails here.
#[test]
fn a_stored_schema_migrates_to_that_of_a_new_database() {
    let schema = |world: &World| {
        world.json(0, &["status"]);
        world.sql(SCHEMA)
    };
    let new = schema(&World::new());
    assert!(new.len() > 50, "{new:#?}");
    for_each_release(|world, _| assert_eq!(schema(world), new));
}
