//! The command line, as people and scripts use it.

mod advice;
mod config;
mod errors;
mod foreground;
mod inputs;
mod inspect;
mod upkeep;

use crate::support::World;

/// Checks that a command is refused with this exit code, error code and a next step, and gives its words.
#[track_caller]
fn refusal(world: &World, args: &[&str], exit: i32, code: &str) -> String {
    let error = &world.json(exit, args)["error"];
    assert_eq!(error["code"], code, "{args:?}: {error}");
    let [message, help] = ["message", "help"].map(|part| error[part].as_str().unwrap());
    assert!(!message.is_empty() && !help.is_empty(), "{args:?}: {error}");
    format!("{message}\n{help}")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

/// `text` as Windows programs save it: with CRLF, as UTF-8 or with a byte order mark.
fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let text = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.into_bytes(),
        marked.into_bytes(),
    ]
}
