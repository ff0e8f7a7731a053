//! A command that is refused changes nothing.

use super::BATCH;
use crate::batches::column;
use crate::support::{Reply, World, commit};

/// Every limit, batch and run, and how far each journal goes.
fn saved(world: &World) -> Vec<String> {
    world.sql(
        "SELECT name || limits::text FROM callboard.shared_budgets
        UNION SELECT id || launch_frame::text FROM callboard.batches
        UNION SELECT id || head FROM callboard.runs ORDER BY 1",
    )
}

#[track_caller]
fn assert_refused(world: &World, code: &str, command: &str) {
    let before = saved(world);
    let refused = world.cli(&format!("--json {command}").split(' ').collect::<Vec<_>>());
    assert_eq!(refused.json()["error"]["code"], code, "{command}: {refused:?}");
    assert_eq!(saved(world), before, "{command}");
}

#[test]
fn a_refused_resume_repeat_or_fork_leaves_a_batch_s_limit_as_it_was() {
    let world = World::with_fixture();
    world.write("in.csv", "company\nA\nB\nC\nD\n");
    world.cli(&[BATCH, &["--jobs", "1", "--max-tokens", "30"]].concat()).exits(3);
    let place = column(&world, "companies", "/status").iter().position(|status| status == "blocked").unwrap();
    let (row, batch) = (&column(&world, "companies", "/runId")[place], BATCH.join(" "));
    for (code, command) in [
        ("NO_MODEL", format!("resume {row} --max-tokens 999999 --model nosuch/x")),
        ("STAGE_NOT_FOUND", format!("resume {row} nosuch --max-tokens 999999")),
        ("MODEL_UNPRICED", format!("resume {row} --max-cost 5")),
        ("NO_MODEL", "resume companies --max-tokens 999999 --model nosuch/x".into()),
        ("MODEL_UNPRICED", "resume companies --max-cost 5".into()),
        ("MODEL_UNPRICED", format!("{batch} --max-cost 5")),
        ("STAGE_NOT_FOUND", "fork companies --from nosuch --id copy --max-tokens 5".into()),
    ] {
        assert_refused(&world, code, &command);
    }
    world.cli(&["run", "echo-row", "company=A", "--id", &row.replace("companies", "next")]).exits(0);
    assert_refused(&world, "RUN_ID_TAKEN", "run profile --each in.csv --id next --max-tokens 5");
    world.cli(&["resume", row, "--max-tokens", "999999"]).exits(0);
    world.cli(&["resume", "companies"]).exits(0);
}

#[test]
fn a_refused_release_leaves_a_paused_run_its_options() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("done"));
    let process = world.start(&["run", "profile", "company=A", "--id", "r"]);
    world.model.until_requests(1);
    world.cli(&["pause", "r"]).exits(0);
    let refused = world.json(2, &["resume", "r", "nosuch", "--model", "openai/other"]);
    assert_eq!(refused["error"]["code"], "STAGE_NOT_FOUND");
    gate.open();
    world.cli(&["resume", "r"]).exits(0);
    process.finish().exits(0);
    assert_eq!(world.model.requests().pop().unwrap().model(), "scripted");
}

#[test]
fn a_refused_launch_makes_no_worktree_and_a_refused_fork_no_run() {
    let world = World::new().with_node();
    let fields = "worktreeFromInputs: { gitWorktreeDir: 'company' },";
    world.write_profile(super::PROFILE, fields, &super::asking("Profile"));
    commit(&world, "Begin");
    world.cli(&["run", "profile", "company=../first", "--id", "r"]).exits(0);
    assert_refused(&world, "RUN_ID_TAKEN", "run profile company=../second --id r");
    assert!(world.project.join("../first").is_dir() && !world.project.join("../second").exists());

    world.write(
        super::PROFILE,
        world.read(super::PROFILE).replace("Type.String() },\n", "Type.String({ maxLength: 1 }) },\n"),
    );
    assert_refused(&world, "INVALID_INPUTS", "fork r --from profile --id f");
    assert!(!world.project.join(".callboard/runs/profile-f").exists());
}
