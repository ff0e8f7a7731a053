//! `run` at a terminal: the form for missing inputs, and `autoAttach`.

use nix::sys::signal::Signal;
use serde_json::json;

use super::pty::{ENTER, ESC, LEFT, Terminal, ctrl};
use crate::support::World;

#[test]
fn a_form_asks_for_missing_inputs_until_they_fit() {
    let world = World::with_fixture();
    let mut terminal = Terminal::open(&world, &["run", "order", "note=no salt", "--id", "r"]);
    terminal.shows(&["dish · text · required", "What to cook", "○ small", "no salt"]);
    terminal.press(&[ENTER]).shows(&["dish is required"]).press(&["42", ENTER, LEFT, ENTER, "0", ENTER]);
    terminal.shows(&["minimum"]).press(&[&ctrl('u'), "3", ENTER]);
    terminal.exits(0);
    assert_eq!(
        world.status("r")["inputs"],
        json!({"dish": "42", "size": "large", "portions": 3, "note": "no salt"})
    );
}

#[test]
fn a_detached_run_gets_what_was_entered() {
    let world = World::with_fixture();
    let mut terminal =
        Terminal::open(&world, &["run", "order", "size=small", "portions=1", "--id", "r", "--detach"]);
    terminal.shows(&["required", "● small"]).press(&["豆腐", ENTER]);
    terminal.exits(0);
    assert_eq!(
        world.json(0, &["wait", "r"])["outputs"],
        json!({"dish": "豆腐", "size": "small", "portions": 1, "note": "none"})
    );
}

#[test]
fn a_form_that_is_left_or_not_wanted_starts_no_run() {
    let world = World::with_fixture();
    let mut terminal = Terminal::open(&world, &["run", "order"]);
    terminal.shows(&["required"]).press(&[ESC]);
    terminal.exits(1).shows(&["no run was started"]);
    for last in ["--no-picker", "--no-input", "dihs=soup"] {
        Terminal::open(&world, &["run", "order", last]).exits(2).shows(&["INVALID_INPUTS"]);
    }
    assert_eq!(world.json(0, &["status"]), json!([]));
}

#[test]
fn auto_attach_shows_the_graph_until_the_run_ends_and_then_what_was_printed() {
    let world = World::with_fixture();
    let mut terminal = Terminal::open(&world, &["run", "shown"]);
    terminal.shows(&["━ first ━"]);
    world.open_gate("first");
    terminal.shows(&["━ second ━"]);
    assert!(!terminal.written().contains("printed by the workflow"));
    world.open_gate("second");
    terminal.exits(0).shows(&["printed by the workflow", "\nsecond\n", "completed shown"]);
}

#[test]
fn leaving_the_view_of_a_launch_goes_on_with_its_progress() {
    let world = World::with_fixture();
    let mut terminal = Terminal::open(&world, &["run", "shown", "--id", "r"]);
    terminal.shows(&["━ first ━"]).press(&["q"]).shows(&["run r", "running: 0/1 done"]);
    ["first", "second"].into_iter().for_each(|gate| world.open_gate(gate));
    terminal.exits(0);
    assert_eq!(world.cli(&["run", "shown"]).exits(0).stdout, "printed by the workflow\nsecond\n");
}

#[test]
fn what_a_workflow_file_prints_waits_for_the_view_and_is_harmless() {
    let world = World::new().with_node();
    let source = r#"import { workflow } from "callboard";
        export default workflow({ description: "", autoAttach: true, inputs: {}, outputs: {}, async run(ctx) {
          for (const question of ["Ready?", "Still?"]) console.log(`\x1b]0;${await ctx.ui.input(question)}`);
          return {};
        } });"#;
    world.write("asks.ts", source);
    let mut terminal = Terminal::open(&world, &["run", "asks.ts"]);
    terminal.shows(&["Ready?", "a answer"]).press(&["a"]).shows(&["Your answer"]).press(&["one", ENTER]);
    terminal.shows(&["in the viewer"]).press(&[ESC]).shows(&["Still?", "a answer"]);
    assert!(!terminal.written().contains("]0;"));
    terminal.press(&["q"]).shows(&[r"\x1b]0;one", "? Still?"]).press(&["two", ENTER]);
    assert!(!terminal.exits(0).shows(&[r"\x1b]0;two"]).written().contains("\x1b]"));
}

#[test]
fn sigterm_in_the_view_of_a_launch_leaves_the_run_resumable() {
    let world = World::with_fixture();
    let mut terminal = Terminal::open(&world, &["run", "shown", "--id", "r"]);
    terminal.shows(&["━ first ━"]).signal(&world, Signal::SIGTERM);
    terminal.exits(3);
    assert_eq!(world.status("r")["status"], "paused");
}
