//! A row that is stopped by a cause of its own stops no other.

use super::{BATCH, PROFILE, asking, assert_says};
use crate::batches::column;
use crate::support::{Reply, World};

/// Bolt takes ten replies, and any other company one.
const BODY: &str = "for (let n = 0; n < (company === 'Bolt' ? 9 : 0); n++) await ask('more', `More ${n}`);
    return { result: await ask('profile', `Profile ${company}`) };";

fn with_rows() -> World {
    let world = World::new().with_node();
    world.write("in.csv", "company\nAcme\nBolt\nCobb\nDunn\n");
    world.write_price(".", 10);
    world
}

#[track_caller]
fn assert_only_bolt_is_blocked(world: &World, code: &str) {
    let ended = world.cli(&["wait", "companies"]).exits(3);
    assert_says(&ended, "error[ROWS_BLOCKED]: 1 of 4 rows are blocked");
    assert_says(&world.cli(&["status", "companies"]), "[ROW_BLOCKED]: row 3: ");
    assert_eq!(column(world, "companies", "/status"), ["completed", "blocked", "completed", "completed"]);
    assert_eq!(column(world, "companies", "/error/code")[1], code);
}

#[track_caller]
fn assert_only_bolt_is_over_budget(world: &World) {
    assert_says(&world.cli(&["wait", "companies"]).exits(1), "error[ROWS_FAILED]");
    assert_eq!(column(world, "companies", "/status"), ["completed", "failed", "completed", "completed"]);
    assert_eq!(column(world, "companies", "/error/code")[1], "BUDGET_EXCEEDED");
}

#[test]
fn a_row_that_passes_its_workflow_s_budget_stops_no_other_here_or_on_a_queue() {
    for queue in [&[][..], &["--queue", "q"]] {
        let world = with_rows();
        world.write_profile(PROFILE, "budget: { maxCost: 0.5 },", BODY);
        let serve = || queue.first().map(|_| world.start(&["worker", "--queue", "q"]));
        let worker = serve();
        world.cli(&[BATCH, &["--jobs", "1"], queue].concat());
        assert_only_bolt_is_over_budget(&world);
        drop(worker);

        world.write_profile(PROFILE, "budget: { maxCost: 50 },", BODY);
        let _worker = serve();
        world.cli(&["resume", "companies"]).exits(0);
        world.cli(&["wait", "companies"]).exits(0);
        assert_eq!(world.model.requests().len(), 13);
    }
}

#[test]
fn nor_does_one_that_passes_a_child_s_budget() {
    let world = with_rows();
    world.write_profile("child.ts", "budget: { maxCost: 0.5 },", BODY);
    let body = "return (await ctx.workflow(child, { inputs: { company } })).outputs;";
    world.write_profile(PROFILE, "", body);
    world.write(PROFILE, format!("import child from '../../child.ts'; {}", world.read(PROFILE)));
    world.cli(&[BATCH, &["--jobs", "1"]].concat()).exits(1);
    assert_only_bolt_is_over_budget(&world);
}

#[test]
fn nor_does_one_whose_prompt_is_larger_than_the_batch_s_whole_budget() {
    let world = with_rows();
    world.write_profile(
        PROFILE,
        "",
        "return { result: await ask('profile', 'word '.repeat(company === 'Bolt' ? 20000 : 1)) };",
    );
    world.cli(&[BATCH, &["--jobs", "1", "--max-tokens", "5000"]].concat()).exits(1);
    assert_only_bolt_is_over_budget(&world);
}

#[test]
fn nor_does_one_whose_inputs_the_workflow_now_refuses() {
    let world = with_rows();
    world.write_profile(PROFILE, "", &asking("Profile"));
    world.model.script(|_| Reply::refusal(400, "no"));
    world.cli(&[BATCH, &["--jobs", "1"]].concat()).exits(1);
    world.model.script(|_| Reply::text("fine"));
    world.write(
        PROFILE,
        world.read(PROFILE).replace("company: Type.String()", "company: Type.String({ pattern: '^[^B]' })"),
    );
    world.cli(&["resume", "companies"]).exits(3);
    assert_only_bolt_is_blocked(&world, "INVALID_INPUTS");
}

#[test]
fn nor_does_one_whose_call_has_changed() {
    let world = with_rows();
    let charging = |amount: u32| {
        let charge = format!("await ctx.tool('charge', {{ amount: {amount} }}, () => 1, {{ once: true }});");
        world.write_profile(PROFILE, "", &format!("if (company === 'Bolt') {charge} {}", asking("Profile")));
    };
    charging(10);
    world.model.script(|_| Reply::refusal(400, "no"));
    world.cli(&[BATCH, &["--jobs", "1"]].concat()).exits(1);
    world.model.script(|_| Reply::text("fine"));
    charging(20);
    world.cli(&["resume", "companies"]).exits(3);
    assert_only_bolt_is_blocked(&world, "CALL_CHANGED");
    world.cli(&["resume", "companies", "--redo-changed"]).exits(0);
}

#[test]
fn a_cause_that_all_share_holds_the_batch_and_is_the_one_that_it_names() {
    let world = with_rows();
    world.write_profile(PROFILE, "budget: { maxCost: 0.5 },", BODY);
    world.model.script(|request| match request.prompt().contains("Cobb") {
        true => Reply::refusal(401, "bad key"),
        false => Reply::text("fine"),
    });
    world.cli(&[BATCH, &["--jobs", "1"]].concat()).exits(3);
    assert_eq!(column(&world, "companies", "/status"), ["completed", "failed", "blocked", "pending"]);
    assert_eq!(world.newest()["error"]["code"], "MODEL_AUTH");
}
