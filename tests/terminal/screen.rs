//! Sizes, wide characters, hostile text, and giving the terminal back.

use nix::sys::signal::Signal;
use serde_json::json;

use super::pty::{DOWN, ENTER, ESC, Terminal};
use crate::support::{Reply, World, until};

#[test]
fn cards_keep_their_shape_with_wide_characters_at_any_size() {
    let world = World::with_fixture();
    let names = json!(["東京の天気予報をとても詳しく調べる担当", "🦉 owls", "c", "d", "last"]);
    world.json(0, &["run", "branching", &format!("names={names}"), "--id", "r"]);
    let terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["━ plan ━", "more"]);
    terminal.resize(160, 40);
    terminal.shows(&["東京の天気", "…", "🦉 owls", "last", "publish", "q leave"]).hides("more");
    let (screen, (row, _)) = (terminal.screen(), terminal.place_of("東京"));
    let at = |row, column| screen.cell(row, column).unwrap().contents();
    let corners: Vec<_> = (0..160).filter(|column| at(row, *column) == "╮").collect();
    assert!(corners.len() == 5 && corners.iter().all(|column| at(row + 1, *column) == "│"), "{corners:?}");

    terminal.resize(20, 5);
    terminal.shows(&["too small"]);
    terminal.resize(30, 10);
    for (keys, part) in
        [(DOWN, "━ c ━"), (ENTER, "ctrl+x back"), (ESC, "q leave"), ("/", "NAME"), (ESC, "q leave")]
    {
        terminal.press(&[keys]).shows(&[part]);
    }
    terminal.resize(80, 24);
    terminal.press(&["k", "k"]).shows(&["━ 東京の天気", "q leave"]);
}

#[test]
fn no_text_from_a_model_a_tool_or_a_name_controls_the_terminal() {
    const TEXT: &str = "a\x1b]0;owned\x07\u{9b}2J\x1b[41mz";
    let world = World::with_fixture();
    world.write("notes.txt", TEXT);
    world.model.script(|request| match request.turn() {
        0 => Reply::call("read", json!({"path": "notes.txt"})).and_call(TEXT, TEXT),
        _ => Reply::text(format!("{TEXT} &#27;]0;entity&#7;")),
    });
    world.json(1, &["run", "loud", &format!("name={TEXT}"), "--id", "r"]);
    let mut terminal = Terminal::open(&world, &["connect"]);
    terminal.resize(120, 50);
    let spelled = r"a\x1b]0;owned\x07";
    terminal
        .shows(&[spelled, "WORKFLOW"])
        .press(&[ENTER])
        .shows(&[spelled, "▼"])
        .press(&["i"])
        .shows(&["LOUD"]);
    terminal
        .press(&[ESC, "/"])
        .shows(&[spelled, "NAME"])
        .press(&[DOWN, ENTER])
        .shows(&["✓ read", r"\x1b]0;entity"]);
    until("the prompt, the file, the call and the reply show", || {
        terminal.text().matches(spelled).count() >= 4
    });
    terminal.press(&[&format!("\x1b[200~{TEXT}\x1b[201~")]).shows(&["❯ a"]).press(&["\x03"]);
    let written = terminal.exits(0).written();
    for sequence in ["\x1b]", "\x07", "\u{9b}", "\x1b[41m"] {
        assert!(!written.contains(sequence), "{sequence:?} got through");
    }
}

#[test]
fn a_panic_gives_the_terminal_back_and_is_then_reported() {
    let world = World::with_fixture().with_env("FIXTURE_FAULTY_MODEL", "1");
    world.json(0, &["run", "ask", "text=Work", "--id", "r", "--model", "faulty/any"]);
    let mut terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal.shows(&["fine so far", "Ask about"]).press(&["More", ENTER]);
    terminal.exits(101).shows(&["panicked", "the provider has a bug"]);
}

#[test]
fn sigterm_gives_the_terminal_back_and_no_color_is_honoured() {
    let world = World::with_fixture().with_env("NO_COLOR", "1");
    world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
    let mut terminal = Terminal::open(&world, &["connect", "r"]);
    assert_eq!(terminal.shows(&["━ ask ━"]).colour_of("✓ completed"), vt100::Color::Default);
    terminal.signal(&world, Signal::SIGTERM);
    terminal.exits(0);
}
