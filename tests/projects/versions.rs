//! A batch says when its rows come from older code.

use super::{BATCH, PROFILE, asking, assert_says};
use crate::batches::column;
use crate::support::{Reply, World};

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
fn a_repeat_after_an_edit_of_a_prompt_file_says_so_and_runs_no_finished_body() {
    let read = "require('node:fs').readFileSync('verb.txt')";
    for (top, in_body, warning) in [("0", read, "read an older verb.txt"), (read, "top", "older code")] {
        let world = World::new().with_node();
        let body = format!(
            "require('node:fs').appendFileSync('effects.log', company + '\\n');
            return {{ result: await ask('profile', {in_body} + company) }};"
        );
        world.write_profile(PROFILE, "", &body);
        world.write(PROFILE, format!("const top = {top}; {}", world.read(PROFILE)));
        world.write("verb.txt", "Profile ");
        world.write("in.csv", "company\nAcme\nBolt\n");
        assert_is_silent(&world, BATCH);
        world.write("verb.txt", "Profile ");
        assert_is_silent(&world, BATCH);
        world.write("verb.txt", "Describe ");
        for command in [BATCH, &["results", "companies"]] {
            assert_says(&world.cli(command).exits(0), warning);
        }
        assert_eq!(world.effects().len(), 2);
        assert_is_silent(&world, &["fork", "companies", "--changed", "--id", "new"]);
        assert_eq!(column(&world, "new", "/outputs/result"), ["re: Describe Acme", "re: Describe Bolt"]);
    }
}

#[test]
fn a_repeat_notices_an_edit_of_a_file_in_reads_or_of_one_that_only_a_middle_row_read() {
    let world = World::new().with_node();
    let body = "const verb = company === 'Bolt' ? require('node:fs').readFileSync('verb.txt') : 'Profile ';
        const reads = company === 'Cobb' ? ['instructions.md'] : [];
        return { result: (await ctx.task('profile', { prompt: verb + company, reads })).text };";
    world.write_profile(PROFILE, "", body);
    world.write("older.md", "Be thorough");
    world.write("verb.txt", "Profile ");
    world.write("instructions.md", "Be brief");
    world.write("in.csv", "company\nAcme\nBolt\nCobb\nDunn\n");
    assert_is_silent(&world, &[BATCH, &["--jobs", "1"]].concat());
    world.write("instructions.md", "Be brief");
    assert_is_silent(&world, BATCH);
    world.write("verb.txt", "Describe ");
    assert_says(&world.cli(BATCH).exits(0), "read an older verb.txt");
    world.write("verb.txt", "Profile ");
    std::fs::rename(world.project.join("older.md"), world.project.join("instructions.md")).unwrap();
    assert_says(&world.cli(BATCH).exits(0), "read an older instructions.md");
    assert_is_silent(&world, &["fork", "companies", "--changed", "--id", "new"]);
    let redone: Vec<_> = world.model.requests().iter().skip(4).map(|request| request.last()).collect();
    assert!(redone.len() == 1 && redone[0].contains("Cobb"), "{redone:?}");
}

#[test]
fn what_the_rows_write_in_a_folder_that_they_read_is_no_edit() {
    let world = World::new().with_node();
    let body = "return { result: (await ctx.task('port', { prompt: company, reads: ['src'], tools: ['write'] })).text };";
    world.write_profile(PROFILE, "", body);
    world.write("src/main.py", "old");
    world.write("in.csv", "company\nAcme\nBolt\nCobb\n");
    world.model.script(|request| {
        let path = format!("src/{}.py", request.prompt().split_whitespace().last().unwrap());
        match request.turn() {
            0 => Reply::call("write", serde_json::json!({ "path": path, "content": "new" })),
            _ => Reply::text("done"),
        }
    });
    assert_is_silent(&world, &[BATCH, &["--jobs", "1"]].concat());
    assert!(world.project.join("src/Cobb.py").exists());
    assert_is_silent(&world, BATCH);
    assert_is_silent(&world, &["fork", "companies", "--changed", "--id", "new"]);
    assert_eq!(world.model.requests().len(), 6);
    world.write("src/main.py", "edited");
    assert_says(&world.cli(BATCH).exits(0), "read an older src");
}

#[test]
fn rows_with_no_saved_version_count_as_unchanged() {
    let world = with_finished_batch();
    world.sql("UPDATE callboard.runs SET code = NULL");
    world.write_profile(PROFILE, "", &asking("Describe"));
    assert_is_silent(&world, BATCH);
}

#[test]
fn a_fork_says_which_rows_reuse_an_older_tool_s_result_until_that_is_redone() {
    let world = World::new().with_node();
    let write = |word: &str| {
        let body = format!(
            "return {{ result: await ctx.tool('label', {{ company }}, () => '{word} ' + company) }};"
        );
        world.write_profile(PROFILE, "", &body);
    };
    write("OLD");
    world.write("in.csv", "company\nAcme\nBolt\n");
    assert_is_silent(&world, BATCH);
    assert_is_silent(&world, &["fork", "companies", "--changed", "--model", "openai/other"]);
    write("NEW");
    world.write("in.csv", "company\nAcme\nBolt\nCobb\n");
    assert_says(&world.cli(BATCH).exits(0), "--from TOOL");
    for (origin, id) in [("companies", "b"), ("b", "c")] {
        for command in [&["fork", origin, "--changed", "--id", id][..], &["results", id]] {
            let finished = world.cli(command).exits(0);
            assert_says(&finished, "2 of 3 finished rows reuse tool results from older code of profile");
            assert_says(&finished, "\"label\"");
            assert_says(&finished, &format!("`callboard fork {id} --from TOOL`"));
        }
    }
    assert_is_silent(&world, &["fork", "c", "--from", "label", "--id", "d"]);
    assert_eq!(column(&world, "d", "/outputs/result"), ["NEW Acme", "NEW Bolt", "NEW Cobb"]);
}

#[test]
fn a_repeat_with_another_model_counts_the_rows_of_the_first() {
    let world = with_finished_batch();
    assert_is_silent(&world, &[BATCH, &["--model", "openai/scripted"]].concat());
    world.write("in.csv", "company\nAcme\nBolt\nCobb\nDunn\n");
    for command in [&[BATCH, &["--model", "openai/other"]].concat()[..], &["results", "companies"]] {
        assert_says(
            &world.cli(command).exits(0),
            "3 of 4 finished rows came from another model than openai/other",
        );
    }
    assert_is_silent(&world, &["fork", "companies", "--changed"]);
    assert_eq!(world.model.requests().iter().filter(|request| request.model() == "other").count(), 4);
}
