//! Questions in runs that have somebody to answer at one time and nobody at another.

use crate::support::World;

#[test]
fn a_headless_failure_that_the_body_caught_is_replayed() {
    let world = World::with_fixture();
    let process = world.start(&["run", "presumed", "--id", "r"]);
    world.until_effect("default");
    process.crash();
    world.open_gate("default");
    world.json(0, &["resume", "r", "--detach"]);
    let run = world.until_run("r", "it ends or asks", |run| {
        run["status"] == "completed" || run["awaitingInput"][0].is_object()
    });
    assert_eq!(run["outputs"]["result"], "default", "{run}");
    assert_eq!(world.each("r", "status"), ["input failed", "default completed"]);
}

#[test]
fn a_question_that_failed_its_run_is_asked_again_and_then_stays_open() {
    let world = World::with_fixture();
    assert_eq!(world.json(1, &["run", "consent", "--id", "r"])["error"]["stageName"], "confirm");
    world.json(0, &["resume", "r", "--detach"]);
    let asked = world.until_run("r", "it asks", |run| run["awaitingInput"][0].is_object());
    world.json(0, &["quit", "r"]);
    let blocked = world.json(3, &["resume", "r"]);
    assert_eq!(blocked["error"]["code"], "UI_UNAVAILABLE");
    assert_eq!(blocked["awaitingInput"], asked["awaitingInput"]);
    world.json(0, &["send", "r", "confirm", "yes"]);
    assert_eq!(world.json(0, &["resume", "r"])["outputs"]["result"], "true");
    assert_eq!(world.each("r", "status"), ["confirm completed"]);
}
