//! Warnings on a result, wherever a stage or a row is shown.

use serde_json::json;

use super::column;
use crate::support::{Reply, World};

/// The warning on the stage `draft` when its topic is `long`.
pub(crate) const CODE: &str = "REPLY_CUT";

/// A world in which the draft of the topic `long` completes with a warning.
pub(crate) fn world() -> World {
    let world = World::with_fixture();
    world.model.script(|request| match &*request.prompt() {
        "Draft long" if request.turn() == 0 => Reply::text("Half of").cut(),
        _ => Reply::text("Fine"),
    });
    world
}

/// Runs the batch `b`, whose rows 3 and 4 complete with warnings, and gives what it says on stderr.
pub(crate) fn run_batch(world: &World) -> String {
    world.write("a.csv", "topic\nshort\nlong\nunsourced\nnoted\n");
    world.cli(&["run", "draft-and-check", "--each", "a.csv", "--id", "b"]).exits(0).stderr
}

#[test]
fn results_have_each_rows_warnings_but_no_notes_and_when_it_finished() {
    let world = world();
    let said = run_batch(&world);
    let rows =
        [format!("warning[{CODE}]: row 3: "), "warning[NO_SOURCE]: row 4: nothing backs it up".to_owned()];
    for text in [said, world.cli(&["status", "b"]).stdout] {
        assert!(text.contains("4/4 rows done, 2 with warnings"), "{text}");
        assert!(rows.iter().all(|row| text.matches(row).count() == 1), "{text}");
    }
    assert_eq!(world.json(0, &["status"])[0]["batch"]["rowsWithWarnings"], 2);
    assert!(world.cli(&["status"]).stdout.contains("2 with warnings"));
    assert_eq!(column(&world, "b", "/warnings/0/code"), ["", CODE, "NO_SOURCE", ""]);
    assert_eq!(column(&world, "b", "/resultWarnings/0/stageName"), ["", "draft", "", ""]);

    let table = world.cli(&["results", "b"]).exits(0).stdout;
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> =
        table.deserialize().map(Result::unwrap).collect();
    let codes: Vec<_> = rows.iter().map(|row| row["warnings"].split(':').next().unwrap()).collect();
    assert_eq!(codes, ["", CODE, "NO_SOURCE", ""]);
    assert!(rows[1]["warnings"].contains("draft"));
    let times = column(&world, "b", "/createdAt").into_iter().zip(column(&world, "b", "/finishedAt"));
    for (row, (created, finished)) in rows.iter().zip(times) {
        let [created, finished] = [created, finished].map(|time| time.parse::<u64>().unwrap());
        let written = humantime::parse_rfc3339(&row["finished_at"]).unwrap();
        assert!(finished >= created);
        assert_eq!(written.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs(), finished / 1000);
    }
}

#[test]
fn a_row_that_has_not_finished_has_no_time() {
    let world = world();
    world.write("a.csv", "topic\nshort\n");
    world.cli(&["run", "draft-and-check", "--each", "a.csv", "--id", "b", "--queue", "q"]).exits(0);
    assert_eq!(column(&world, "b", "/finishedAt"), [""]);
}

#[test]
fn a_stages_warning_is_on_that_stage_and_in_its_runs_closing_lines() {
    let world = world();
    let ran = world.cli(&["run", "draft-and-check", "topic=long", "--id", "r"]).exits(0);
    for said in [ran.stderr, world.cli(&["wait", "r"]).stderr] {
        assert!(
            said.contains("2/2 done, 1 warning") && said.contains(&format!("has warnings ({CODE})")),
            "{said}"
        );
    }
    let stages = world.stages("r");
    assert!(stages[0]["warnings"][0]["code"] == CODE && stages[1]["warnings"] == json!([]), "{stages:?}");
    let table = world.cli(&["stages", "r"]).stdout;
    assert_eq!(table.lines().map(|line| line.contains(CODE)).collect::<Vec<_>>(), [false, true, false]);
    for command in [&["stage", "r", "draft"][..], &["status", "r"]] {
        assert_eq!(world.cli(command).stdout.matches(&format!("warning[{CODE}]")).count(), 1);
    }
    assert!(!world.cli(&["stage", "r", "check"]).stdout.contains(CODE));
}

#[test]
fn a_fork_has_the_warnings_of_the_stages_that_it_keeps() {
    let world = world();
    run_batch(&world);
    world.model.script(|_| Reply::text("Whole"));
    for (from, expected, count) in [("check", CODE, "2 with warnings"), ("draft", "", "1 with warnings")] {
        let said = world.cli(&["fork", "b", "--from", from, "--id", from]).exits(0).stderr;
        assert_eq!(column(&world, from, "/warnings/0/code"), ["", expected, "NO_SOURCE", ""]);
        assert!(said.contains(count), "{said}");
    }
}
