//! Answering in the viewer.

use serde_json::json;

use super::pty::{DOWN, ENTER, ESC, Terminal, ctrl};
use crate::support::{Reply, World};

#[test]
fn each_kind_of_question_is_a_node_that_takes_its_answer() {
    let world = World::with_fixture();
    world.json(0, &["run", "interview", "--id", "r", "--detach"]);
    let mut terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["? awaiting input", "Colour?", "a answer"]).press(&["a"]).shows(&["1 red", "2 green"]);
    terminal.press(&[&ctrl('c')]);
    terminal.exits(0);
    assert_eq!(world.status("r")["awaitingInput"][0]["message"], "Colour?", "leaving answers nothing");

    let terminal = Terminal::open(&world, &["connect", "r"]);
    terminal.shows(&["Colour?"]).press(&[ENTER]).shows(&["2 green"]).press(&[DOWN, ENTER]);
    terminal.shows(&["? Colour?", r#"tester answered "green" in the viewer"#]);
    terminal.press(&[ESC]).shows(&["Sure?"]).press(&["a"]).shows(&["2 no"]).press(&["n", ENTER]);
    terminal.shows(&["answered false"]).press(&[ESC]).shows(&["editor", "a answer"]);
    terminal.press(&["a"]).shows(&["❯ a draft"]).press(&[", edited", ENTER]).shows(&["✓ completed"]);
    assert_eq!(
        world.json(0, &["wait", "r"])["outputs"].as_object().unwrap().values().next().unwrap(),
        "green false a draft, edited"
    );
}

#[test]
fn only_an_answer_from_the_viewer_leaves_a_note_which_the_model_never_sees() {
    let world = World::with_fixture();
    world.model.script(|request| match request.turn() {
        turn @ (0 | 1) => Reply::call("ask_user_question", json!({"question": format!("Question {turn}?")})),
        _ => Reply::text("thanks"),
    });
    world.json(0, &["run", "ask", "text=Work", "--id", "r", "--detach"]);
    world.until_run("r", "it asks", |run| run["awaitingInput"][0].is_object());
    world.json(0, &["send", "r", "ask", "by command"]);
    let terminal = Terminal::open(&world, &["attach", "r", "ask"]);
    terminal
        .shows(&["? Question 1?", "Your answer"])
        .press(&["\t", "by the way", ENTER])
        .shows(&["held · steer"]);
    terminal.press(&["by hand", ENTER]).shows(&["thanks", r#"answered "by hand" in the viewer"#]);
    assert_eq!(terminal.text().matches("in the viewer").count(), 1);
    world.json(0, &["wait", "r"]);
    let last = world.model.requests().pop().unwrap();
    assert!(
        last.texts("tool")[1].contains("by hand") && last.texts("user").contains(&"by the way".to_owned())
    );
    assert!(!last.0["messages"].to_string().contains("viewer"));
}
