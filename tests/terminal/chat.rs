//! A stage's chat, while it runs and afterwards.

use callboard_engine::mailbox::NUDGE;
use nix::sys::signal::Signal;
use serde_json::json;

use super::pty::{ENTER, ESC, Terminal, ctrl};
use super::start;
use crate::support::{Gate, Reply, World};

/// What the user had said by the model's last request.
fn heard(world: &World) -> Vec<String> {
    let mut said = world.model.requests().pop().unwrap().texts("user");
    said.retain(|text| text != NUDGE);
    said
}

#[test]
fn a_paused_stage_holds_messages_and_then_streams_from_another_process() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("first half, second part"));
    let owner = start(&world, &["ask", "text=Work"]);
    world.model.until_requests(1);
    let terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal
        .shows(&["running", "Work", "● first half,", "esc pause"])
        .press(&[ESC])
        .shows(&["‖ paused", "enter resume"]);
    terminal.press(&["go left", &ctrl('s'), "then rest", &ctrl('f')]);
    terminal.shows(&["held · steer", "go left", "held · follow-up", "then rest"]);
    assert_eq!((&world.stages("r")[0]["held"], world.model.requests().len()), (&json!(2), 1));

    terminal.press(&[ENTER]).shows(&["● first half,", "writing"]);
    assert!(!terminal.text().contains("second part"));
    terminal.press(&["faster", ENTER]).shows(&["queued · steer", "faster"]);
    gate.open();
    owner.finish().exits(0);
    terminal.shows(&["✓ completed", "first half, second part"]).hides("queued");
    assert_eq!(heard(&world), ["Work", "go left", "faster", "then rest"]);
}

#[test]
fn tool_calls_are_brief_until_questions_for_and_replies_are_rendered() {
    let world = World::with_fixture();
    world.write("notes.txt", "one\ntwo\nthree\nfour\nfive\nlast line\n");
    world.model.script(|request| match request.turn() {
        0 => Reply::call("read", json!({"path": "notes.txt"})),
        _ => Reply::text("- **bold** point"),
    });
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal.shows(&["✓ read notes.txt", "three", "more lines (ctrl+o)", "• bold point"]).hides("last line");
    terminal.press(&[&ctrl('o')]).shows(&[r#""path": "notes.txt""#, "last line"]);
    let has_mouse = || terminal.screen().mouse_protocol_mode() != vt100::MouseProtocolMode::None;
    assert!(has_mouse());
    terminal.press(&[&ctrl('t')]).shows(&["copy mode"]);
    assert!(!has_mouse());
}

#[test]
fn a_chat_after_the_end_changes_nothing_and_esc_holds_its_message() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let state = || (world.status("r"), world.stages("r"), world.cli(&["events", "r"]).stdout);
    let (before, _never) = (state(), world.model.hold(|_| Reply::text("well, let me think")));
    let terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal
        .shows(&["re: Work", "Ask about its work"])
        .press(&["Why?", ENTER])
        .shows(&["● well, let", "esc stop"]);
    terminal.press(&[ESC]).shows(&["held until your next message", "Why?"]).hides("well, let");
    world.model.script(|request| Reply::text(format!("re: {}", request.last())));
    terminal.press(&["And how?", ENTER]).shows(&["re: And how?"]).hides("held until");
    assert_eq!(heard(&world), ["Work", "Why?", "And how?"]);
    assert_eq!(state(), before);
}

#[test]
fn a_draft_outlasts_the_view_and_the_viewer() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let mut terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal
        .shows(&["re: Work"])
        .press(&["\x1b[200~half a\rthought\x1b[201~", &ctrl('x')])
        .shows(&["━ ask ━"]);
    terminal.press(&[ENTER]).shows(&["❯ half a", "  thought"]).press(&[&ctrl('c')]);
    terminal.exits(0);
    Terminal::open(&world, &["attach", "r", "ask"]).shows(&["❯ half a", "  thought"]);
    assert_eq!(world.model.requests().len(), 1, "a pasted line end sends nothing");
}

#[test]
fn a_draft_outlasts_a_closed_terminal_and_another_viewer() {
    let world = World::with_fixture();
    world.json(0, &["run", "household", "--id", "r"]);
    let mut other = Terminal::open(&world, &["attach", "r", "member-1"]);
    other.shows(&["Ask about"]);
    let terminal = Terminal::open(&world, &["attach", "r", "member-2"]);
    terminal
        .shows(&["Ask about"])
        .press(&["a thought"])
        .shows(&["❯ a thought"])
        .signal(&world, Signal::SIGHUP);
    other.press(&["another", &ctrl('c')]);
    other.exits(0);
    Terminal::open(&world, &["attach", "r", "member-2"]).shows(&["❯ a thought"]);
    let mut terminal = Terminal::open(&world, &["attach", "r", "member-1"]);
    terminal.shows(&["❯ another", "re: Task 1"]).press(&[ENTER]).shows(&["re: another"]).press(&[&ctrl('c')]);
    terminal.exits(0);
    Terminal::open(&world, &["attach", "r", "member-1"]).shows(&["re: another", "Ask about"]);
}

#[test]
fn a_chat_that_is_stopped_or_left_at_once_keeps_its_message() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let _never = world.model.hold(|_| Reply::text("let me think"));
    let mut terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal.shows(&["Ask about"]).press(&["Why?", ENTER, ESC, &ctrl('o')]).shows(&["ctrl+o less", "Why?"]);
    terminal.press(&["How?", ENTER, &ctrl('c')]);
    terminal.exits(0);
    Terminal::open(&world, &["attach", "r", "ask"]).shows(&["Why?", "How?"]);
}

#[test]
fn messages_that_a_silent_owner_has_not_confirmed_are_kept_on_leaving() {
    let world = World::with_fixture();
    let _never = world.model.hold(|_| Reply::text("slow work"));
    let owner = start(&world, &["ask", "text=Work"]);
    world.model.until_requests(1);
    let mut terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal.shows(&["Steer this stage"]);
    owner.freeze();
    terminal.press(&["first", ENTER, "second", ENTER, "third", &ctrl('c')]);
    terminal.exits(0).shows(&["OWNER_SILENT"]);
    Terminal::open(&world, &["attach", "r", "ask"]).shows(&["❯ first", "   second", "   third"]);
}

#[test]
fn enter_resumes_a_paused_stage_whose_run_has_no_process() {
    let world = World::with_fixture();
    let gate = world.model.hold(|_| Reply::text("slow work"));
    let owner = start(&world, &["ask", "text=Work"]);
    world.model.until_requests(1);
    world.json(0, &["quit", "r"]);
    owner.finish().exits(3);
    gate.open();
    let terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal.shows(&["Enter resumes it"]).press(&["Go on", ENTER]).shows(&["✓ completed"]);
    world.json(0, &["wait", "r"]);
    assert_eq!(heard(&world), ["Work", "Go on"]);
}

#[test]
fn a_further_turn_of_a_stage_is_steered_like_its_first() {
    let (world, gate) = (World::with_fixture(), Gate::default());
    let held = gate.clone();
    world.model.script(move |request| match request.turn() {
        0 => Reply::text("first"),
        _ => Reply::text("later").held_by(&held),
    });
    let owner = start(&world, &["twice"]);
    world.model.until_requests(2);
    let terminal = Terminal::open(&world, &["attach", "r"]);
    terminal.shows(&["NAME", "talk", "running"]).press(&[ENTER]).shows(&["Two", "Steer this stage"]);
    terminal.press(&["Three", ENTER]).shows(&["queued · steer"]);
    gate.open();
    owner.finish().exits(0);
    assert_eq!(heard(&world), ["One", "Two", "Three"]);
}

#[test]
fn a_stage_of_a_child_run_chats_too() {
    let world = World::with_fixture();
    world.json(0, &["run", "household", "--id", "r"]);
    let terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&[" member-1 ", " own "]).click(" member-2 ").shows(&["re: Task 2", "Ask about"]);
    terminal.press(&["Why?", ENTER]).shows(&["re: Why?"]);
    assert_eq!(heard(&world), ["Task 2", "Why?"]);
}

#[test]
fn a_conversation_that_is_damaged_or_missing_is_explained_and_not_replaced() {
    let world = World::with_fixture();
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let harms = [
        (r"UPDATE callboard.journal SET frame = '\x01ff' WHERE stream > 0", "cannot be read"),
        ("DELETE FROM callboard.journal WHERE stream > 0", "is missing"),
    ];
    for (harm, reason) in harms {
        world.sql(harm);
        let mut terminal = Terminal::open(&world, &["attach", "r", "ask"]);
        terminal.shows(&["re: Work", "Read-only", reason]).press(&["Why?", ENTER, &ctrl('c')]);
        terminal.exits(0);
    }
    assert_eq!(world.model.requests().len(), 1);
}
