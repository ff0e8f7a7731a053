//! What a newcomer is told at each of the usual wrong turns.

use super::{assert_has, refusal};
use crate::support::{Gate, Reply, World};

#[test]
fn a_wrong_command_line_leads_to_the_right_one() {
    let world = World::new();
    let cases: &[(&[&str], &str)] = &[
        (&["tournament"], "callboard run tournament"),
        (&["init"], "callboard new NAME"),
        (&["stop", "r"], "callboard quit RUN"),
        (&["run", "tournament", "--prompt", "x"], "prompt=VALUE"),
        (&["run", "tournament", "--prompt=x"], "prompt=VALUE"),
        (&["run", "tournament", "prompt=x", "--dry-run"], "--model dry-run"),
        (&["send", "r", "Be brief"], "callboard send <RUN> <STAGE>"),
    ];
    for (args, advice) in cases {
        let said = refusal(&world, args, 2, "INVALID_USAGE");
        assert_has(&said, &[advice]);
        assert!(!said.contains("'-- --"), "{said}");
    }
}

#[test]
fn a_list_says_how_it_is_given() {
    let shown = World::new().cli(&["inputs", "classify-and-act"]).exits(0).stdout;
    assert_has(&shown, &["categories=@FILE"]);
}

#[test]
fn a_repeated_id_says_that_nothing_ran() {
    let (world, run) = (World::with_fixture(), ["run", "ask", "text=a", "--id", "r"]);
    assert!(!world.cli(&run).exits(0).stderr.contains("already"));
    assert_has(&world.cli(&run).exits(0).stderr, &["had already ended", "another --id"]);
}

#[test]
fn nothing_in_a_crashed_run_is_said_to_be_running() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    world.model.script(move |_| Reply::text("never whole").held_by(&gate));
    let run = world.start(&["run", "ask", "text=a", "--id", "r"]);
    world.model.until_requests(1);
    run.crash();
    assert_has(&world.cli(&["status", "r"]).stdout, &["crashed", "1 stopped"]);
    assert_has(&world.cli(&["stages", "r"]).stderr, &["has crashed", "resume r"]);
}

#[test]
fn a_queued_run_says_how_to_follow_it() {
    let queued = World::with_fixture().cli(&["run", "echo", "--id", "r", "--queue", "q"]).exits(0);
    assert_has(&queued.stderr, &["wait r"]);
}
