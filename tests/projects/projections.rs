//! What a trial and its forks say that the whole file would take.

use super::{BATCH, PROFILE, assert_says};
use crate::support::World;

/// Four replies a row, of which the last is a further turn of a stage.
fn write_prompts(world: &World, second: &str, last: &str) {
    let body = format!(
        "await ask('one', company); await ask('two', '{second}');
        const stage = ctx.stage('talk'); await stage.prompt('Begin'); await stage.prompt('{last}');
        return {{ result: company }};"
    );
    world.write_profile(PROFILE, "", &body);
}

fn with_rows(rows: u32) -> World {
    let world = World::new().with_node();
    world.write("in.csv", (0..rows).fold("company\n".to_owned(), |file, row| format!("{file}C{row}\n")));
    world.write_price(".", 10);
    write_prompts(&world, "Second", "Last");
    world
}

#[test]
fn a_fork_and_a_fork_of_that_project_the_whole_cost_of_a_row() {
    const WHOLE: &str = "all 25 rows would take about 1.5k tokens and $10.00";
    let world = with_rows(25);
    assert_says(&world.cli(&[BATCH, &["--limit", "2"]].concat()).exits(0), WHOLE);
    for (origin, id, second, cost) in [("companies", "b", "Second", "$0.20"), ("b", "c", "Other", "$0.60")] {
        write_prompts(&world, second, "Edited");
        let plan = world.cli(&["fork", origin, "--changed", "--dry-run"]).exits(0);
        assert_says(&plan, &format!("tokens and {cost}\n"));
        assert_says(&plan, WHOLE);
        assert_says(&world.cli(&["fork", origin, "--changed", "--id", id]).exits(0), WHOLE);
    }
    let more = ["run", "profile", "--each", "in.csv", "--id", "c", "--limit", "3"];
    assert_says(&world.cli(&more).exits(0), WHOLE);
}

#[test]
fn a_dry_run_counts_the_rows_that_a_budget_kept_from_starting() {
    let world = with_rows(5);
    let stopped = world.cli(&[BATCH, &["--jobs", "1", "--max-cost", "0.6"]].concat()).exits(3);
    assert_says(&stopped, "all 5 rows would take about 300 tokens and $2.00");
    write_prompts(&world, "Other", "Last");
    let plan = world.cli(&["fork", "companies", "--changed", "--dry-run"]).exits(0);
    assert_says(&plan, "with the 4 rows that have not completed, it would take about 270 tokens and $1.80");
    world.cli(&["fork", "companies", "--changed", "--max-cost", "off"]).exits(0);
    assert_eq!(world.newest()["usage"]["costUsd"], 1.8);
}

#[test]
fn rows_that_failed_raise_a_projection_and_never_lower_it() {
    for (replies, cost) in [(3, "$10.00"), (0, "$4.00")] {
        let world = with_rows(40);
        let body = format!(
            "if (company === 'C0') return {{ result: await ask('one', company) }};
            for (let i = 0; i < {replies}; i++) await ask(`try-${{i}}`, company);
            throw new Error('no luck');"
        );
        world.write_profile(PROFILE, "", &body);
        let trial = world.cli(&[BATCH, &["--limit", "4"]].concat()).exits(1);
        assert_says(&trial, "all 40 rows would take about");
        assert_says(&trial, &format!("tokens and {cost}"));
    }
}
