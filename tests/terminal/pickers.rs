//! Bare `connect` and bare `resume`.

use super::pty::{ENTER, ESC, Terminal, ctrl};
use super::{GREEN, RED, YELLOW};
use crate::support::{Process, Reply, World};

/// Starts a run that stays in its tool `c`.
fn stuck(world: &World, id: &str) -> Process {
    let owner = world.start(&["run", "diamond", "--id", id]);
    world.until_completed(id, 2);
    owner
}

#[test]
fn the_run_picker_is_live_and_filters() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=about owls", "--id", "ended"]);
    let _first = stuck(&world, "first");
    let mut terminal = Terminal::open(&world, &["connect"]);
    terminal.shows(&["unfinished runs", "first", "running", "2/3"]).hides("ended");
    let _second = stuck(&world, "second");
    terminal.shows(&["second", "▌ first"]).press(&["k"]).shows(&["▌ second"]);
    terminal.press(&["a"]).shows(&["ended"]).press(&["/owls"]).shows(&["1 of 3", "▌ ended"]);
    terminal.press(&[ENTER]).shows(&["━ ask ━"]).press(&[ESC]).shows(&["1 of 3"]).press(&[ESC, ESC]);
    terminal.exits(0);
}

#[test]
fn the_resume_picker_names_and_colours_statuses_deletes_and_resumes() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "done"]);
    world.model.script(|request| Reply::refusal(request.prompt().parse().unwrap(), "no"));
    world.json(1, &["run", "ask", "text=400", "--id", "broke"]);
    world.json(3, &["run", "ask", "text=401", "--id", "keyless"]);
    stuck(&world, "cut").crash();
    let _owners = ["rests", "dropped", "busy"].map(|id| stuck(&world, id));
    world.json(0, &["quit", "rests"]);
    world.json(0, &["cancel", "dropped"]);

    let mut terminal = Terminal::open(&world, &["resume"]);
    let statuses = ["paused", "crashed", "blocked", "failed", "completed"];
    assert_eq!(statuses.map(|status| terminal.colour_of(status)), [YELLOW, RED, RED, RED, GREEN]);
    assert!(statuses.map(|status| terminal.place_of(status).0).is_sorted(), "the newest is first");
    assert!(!terminal.text().contains("busy") && !terminal.text().contains("dropped"));

    terminal.press(&["done"]).shows(&["1 of 5", "open read-only"]).press(&[ENTER]).shows(&["━ ask ━"]);
    terminal
        .press(&[ESC, &ctrl('u'), "cut", &ctrl('d')])
        .shows(&["Delete cut and all"])
        .press(&["n"])
        .hides("Delete cut");
    assert_eq!(world.status("cut")["status"], "crashed");
    terminal.press(&[&ctrl('d'), "y"]).shows(&["Deleted cut"]);
    assert_eq!(world.json(2, &["status", "cut"])["error"]["code"], "RUN_NOT_FOUND");

    world.open_gate("c");
    terminal.press(&[&ctrl('u'), "rests", ENTER]);
    terminal.exits(0).shows(&["completed diamond rests"]);
}

#[test]
fn a_batch_opens_into_its_rows() {
    let world = World::with_fixture();
    world.write("rows.csv", "text\nowls\nbats\n");
    world.cli(&["run", "ask", "--each", "rows.csv", "--id", "b"]).exits(0);
    let terminal = Terminal::open(&world, &["connect", "b"]);
    terminal.shows(&["text=owls", "text=bats"]).press(&["j", ENTER]).shows(&["━ ask ━", "re: bats"]);
}

#[test]
fn what_cannot_be_shown_is_refused_in_words() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    for args in [&["connect"][..], &["connect", "r"], &["attach", "r", "ask"]] {
        assert_eq!(world.json(2, args)["error"]["code"], "NO_TERMINAL");
    }
    let refusals: [(&[&str], &str); 3] = [
        (&["connect", "absent"], "RUN_NOT_FOUND"),
        (&["attach", "r", "absent"], "STAGE_NOT_FOUND"),
        (&["connect", "r", "--no-input"], "NO_TERMINAL"),
    ];
    for (args, code) in refusals {
        Terminal::open(&world, args).exits(2).shows(&[code]);
    }
    Terminal::open(&world, &["resume", "--no-input"]).exits(0).shows(&["no run of this project is waiting"]);
}
