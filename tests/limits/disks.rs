//! Full disks, closed pipes, and a database that is not as it was left.

use std::fs::File;
use std::process::Stdio;

use super::shell;
use crate::support::World;

const PRINTS: &str = r#"import { workflow } from "callboard";
export default workflow({ description: "", outputs: {}, async run(ctx) {
    for (const i of [1, 2, 3]) {
        await ctx.tool("say", { i }, () => void (console.log("a"), console.error("b"), process.stdout.write("c")));
    }
    return {};
} });"#;

#[test]
fn what_a_workflow_prints_may_go_nowhere() {
    let world = World::new().with_node();
    world.write("prints.ts", PRINTS);
    let closed = Stdio::from(std::io::pipe().unwrap().1);
    let full = File::options().write(true).open("/dev/full").map(Stdio::from);
    for stderr in [closed].into_iter().chain(full) {
        let finished = world.command(&["--json", "run", "prints.ts"]).stderr(stderr).output().unwrap();
        assert!(finished.status.success(), "{finished:?}");
    }
}

#[test]
fn a_starter_that_does_not_fit_is_not_left_in_the_way() {
    let world = World::new();
    let refused = shell(&world, r#"trap "" XFSZ; ulimit -f 0; "$0" --json new mine"#).exits(5).json();
    assert_eq!(refused["error"]["code"], "IO_FAILED");
    assert!(!world.project.join(".callboard/workflows/mine.ts").exists());
}

#[test]
fn a_full_database_says_so_and_takes_the_run_once_there_is_room() {
    let world = World::with_fixture();
    world.json(0, &["status"]);
    world.sql(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON callboard.runs EXECUTE FUNCTION no_room()",
    );
    let refused = world.json(5, &["run", "echo", "--id", "r"]);
    assert!(refused["error"]["help"].as_str().unwrap().contains("free some space"), "{refused}");
    world.sql("DROP FUNCTION no_room CASCADE");
    world.json(0, &["run", "echo", "--id", "r"]);
}

#[test]
fn another_schema_is_no_outage() {
    let world = World::with_fixture();
    world.json(0, &["status"]);
    world.sql("ALTER TABLE callboard.runs RENAME head TO other");
    let stopped = world.json(5, &["run", "echo", "--id", "r"]);
    assert!(stopped["error"]["message"].as_str().unwrap().contains("this build expects"), "{stopped}");
    assert_eq!(world.json(5, &["status"])["error"]["code"], "DATABASE_SCHEMA_MISMATCH");
    world.sql("ALTER TABLE callboard.runs RENAME other TO head");
    world.json(0, &["run", "echo", "--id", "r"]);
}
