//! The graph, and the lists that open from it.

use super::pty::{DOWN, ENTER, ESC, LEFT, RIGHT, Terminal, UP, ctrl};
use super::{GREEN, start};
use crate::support::{Reply, World};

#[test]
fn it_follows_a_run_that_another_process_owns_and_leaving_stops_nothing() {
    let world = World::with_fixture();
    let owner = start(&world, &["diamond"]);
    let mut terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&[
        "diamond",
        "2 completed · 1 running",
        "─ a ─",
        "─ b ─",
        "━ c ━",
        "╭─────────",
        "┴",
        "▼",
    ]);
    let [a, b, c] = ["─ a ─", "─ b ─", "━ c ━"].map(|card| terminal.place_of(card));
    assert!(a.0 < b.0 && b.0 == c.0 && b.1 < a.1 && a.1 < c.1, "{a:?} {b:?} {c:?}");
    assert_eq!(terminal.colour_of("✓ completed"), GREEN);
    terminal.press(&["q"]).shows(&["running diamond r"]);
    terminal.exits(0);

    let terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["1 running"]);
    world.open_gate("c");
    terminal.shows(&["4 completed", " d ", "2 parents"]);
    assert_eq!(owner.finish().exits(0).stdout, "d\n");
}

#[test]
fn keys_and_the_mouse_move_through_it_and_open_nodes() {
    let world = World::with_fixture();
    world.open_gate("c");
    world.json(0, &["run", "diamond", "--id", "r"]);
    let mut terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["━ a ━"]);
    let moves = [
        (DOWN, "b"),
        (RIGHT, "c"),
        (DOWN, "d"),
        ("k", "c"),
        (LEFT, "b"),
        (UP, "a"),
        ("j", "b"),
        ("G", "d"),
        ("gg", "a"),
    ];
    for (keys, card) in moves {
        terminal.press(&[keys]).shows(&[&format!("━ {card} ━")]);
    }
    terminal.press(&[ENTER]).shows(&["diamond › a", "result", "A tool has no chat"]);
    terminal.press(&[&ctrl('x')]).click("─ c ─").shows(&["diamond › c"]);
    terminal.press(&[ESC]).shows(&["━ c ━"]).press(&["i"]).shows(&["outputs"]);
    terminal.press(&[ESC, "?"]).shows(&["follow the work"]).press(&[ESC, "h"]);
    terminal.exits(0);
}

#[test]
fn ten_thousand_nodes_fold_into_groups_that_open_into_a_searchable_list() {
    let world = World::with_fixture();
    world.json(0, &["run", "waves", "n=5000", "--id", "r"]);
    let terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["10,000 completed", "double ×5,000", "▼", "q leave"]);
    assert_eq!(terminal.text().matches("double ×5,000").count(), 2);
    terminal.press(&[DOWN, ENTER]).shows(&["waves › double", "NAME", "5,000"]);
    terminal.press(&["7777"]).shows(&["Nothing matches"]);
    terminal.press(&[&ctrl('u'), "n10000"]).shows(&["1 of 5,000"]).press(&[ENTER]).shows(&["result", "9998"]);
}

#[test]
fn a_failure_is_named_and_can_be_found() {
    let world = World::with_fixture();
    world.model.script(|request| match request.prompt().as_str() {
        "Study bad" => Reply::refusal(400, "it is too much"),
        _ => Reply::text("fine"),
    });
    world.json(1, &["run", "branching", r#"names=["good","bad"]"#, "--id", "r"]);
    let terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["✗ failed", "━ bad ━", "it is too much", "15 tokens"]);
    terminal.press(&["/", "failed"]).shows(&["1 of 3"]).press(&[ENTER]);
    terminal.shows(&["branching › bad", "Study bad", "it is too much", "Read-only"]);
}

#[test]
fn it_pauses_a_run_and_resumes_it_even_once_its_owner_is_gone() {
    let world = World::with_fixture();
    let owner = start(&world, &["diamond"]);
    let mut terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["2 completed", "p pause"]).press(&["p"]).shows(&["‖ paused", "r resume"]);
    assert_eq!(world.status("r")["status"], "paused");
    terminal.press(&["r"]).shows(&["Resumed.", "p pause"]);
    owner.crash();
    terminal.shows(&["✗ crashed", "■ stopped"]).press(&["r"]).shows(&["in the background"]).press(&["q"]);
    terminal.exits(0);
    world.open_gate("c");
    assert_eq!(world.json(0, &["wait", "r"])["status"], "completed");
}
