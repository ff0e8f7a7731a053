//! A batch says when its rows come from older code.

use super::{BATCH, PROFILE, asking, assert_says};
use crate::support::World;

fn with_finished_batch() -> World {
    let world = World::new().with_node();
    world.write_profile(PROFILE, "", &asking("Profile"));
    world.write("in.csv", "company\nAcme\nBolt\nCobb\n");
    assert_is_silent(&world, BATCH);
    world
}

#[track_caller]
fn assert_is_silent(world: &World, command: &[&str]) {
    let finished = world.cli(command).exits(0);
    assert!(!format!("{finished:?}").contains("ROWS_OUTDATED"), "{finished:?}");
}

#[test]
fn a_repeat_after_an_edit_counts_the_older_rows_until_a_fork_redoes_them() {
    let world = with_finished_batch();
    assert_is_silent(&world, BATCH);
    world.write_profile(PROFILE, "", &asking("Describe"));
    let warning = "finished rows came from older code of profile; `callboard fork companies --changed`";
    assert_says(&world.cli(BATCH).exits(0), &format!("3 of 3 {warning}"));
    world.write("in.csv", "company\nAcme\nBolt\nDunn\n");
    let detached = [BATCH, &["--detach"]].concat();
    for command in [
        BATCH,
        &["status", "companies"],
        &["status", "companies", "--json"],
        &["results", "companies"],
        &detached,
    ] {
        assert_says(&world.cli(command).exits(0), &format!("2 of 3 {warning}"));
    }
    world.cli(&["wait", "companies"]).exits(0);
    assert_is_silent(&world, &["fork", "companies", "--changed", "--id", "new"]);
    assert_is_silent(&world, &["results", "new"]);
    assert_says(&world.cli(&[BATCH, &["--queue", "q"]].concat()).exits(0), &format!("2 of 3 {warning}"));
}

#[test]
fn rows_with_no_saved_version_count_as_unchanged() {
    let world = with_finished_batch();
    world.sql("UPDATE callboard.runs SET code = NULL");
    world.write_profile(PROFILE, "", &asking("Describe"));
    assert_is_silent(&world, BATCH);
}
