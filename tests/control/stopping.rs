//! Commands that meet an owner on its way out.

use crate::support::{Gate, Reply, World, until};

#[test]
fn a_resume_waits_for_an_owner_that_is_finishing_its_last_call() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match request.prompt().as_str() {
        "Item 0" => Reply::text("done").held_by(&held),
        _ => Reply::refusal(401, "bad key"),
    });
    let owner = world.start(&["run", "crowd", "n=2", "--id", "r"]);
    world.model.until_requests(2);
    world.until_run("r", "only the first is left", |run| run["counts"]["running"] == 1);
    world.model.script(|_| Reply::text("done"));

    let resume = world.start(&["resume", "r"]);
    let refusals = "SELECT seq::text FROM callboard.journal WHERE position('RUN_OWNED'::bytea IN frame) > 0";
    until("the owner has said that it is stopping", || !world.sql(refusals).is_empty());
    gate.open();
    owner.finish().exits(3);
    resume.finish().exits(0);
    assert_eq!((world.model.asked("Item 0").len(), world.model.asked("Item 1").len()), (1, 2));
}
