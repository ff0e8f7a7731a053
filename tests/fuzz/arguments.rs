//! `key=value`, and the flags that take times, counts and money.

use serde_json::Value;

use super::mutation::{pick, rounds, text};
use crate::support::World;

/// Runs `echo` with one more argument, and gives its outputs, or nothing if it was refused as bad usage.
fn echo(world: &World, argument: &str) -> Option<Value> {
    let finished = world.cli(&["--json", "run", "echo", argument]);
    let mut result = finished.json();
    match finished.code {
        Some(0) => return Some(result["outputs"].take()),
        Some(2) => assert!(result["error"]["help"].is_string(), "{argument:?}: {result}"),
        // A budget may be too small to run anything.
        code => assert!(code == Some(3) && argument.starts_with("--max-"), "{argument:?}: {finished:?}"),
    }
    None
}

#[test]
fn text_arrives_as_it_was_typed_and_other_words_run_or_are_refused() {
    let world = World::with_fixture();
    let words =
        ["count=12", "flag=true", "mode=1", r#"names=["a","b"]"#, "numbers=[1.5]", r#"{"any": {"a": 1}}"#];
    rounds(20, |random| {
        let typed = text(random, &["a=b c", "12", "@@x", "{\"a\": 1}"]).replace('\0', "");
        let escaped = if typed.starts_with('@') { "@" } else { "" };
        assert_eq!(echo(&world, &format!("text={escaped}{typed}")).unwrap()["text"], typed);
        echo(&world, &text(random, &words).replace('\0', ""));
    });
}

#[test]
fn any_budget_runs_or_is_refused() {
    let world = World::with_fixture();
    let flags =
        [("time", "1h 30m"), ("time", "2years"), ("time", "1.5s"), ("tokens", "1.5k"), ("cost", "$2.50")];
    rounds(30, |random| {
        let (flag, sample) = pick(random, &flags);
        echo(&world, &format!("--max-{flag}={}", text(random, &[sample]).replace('\0', "")));
    });
}
