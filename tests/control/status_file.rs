//! The `status.json` in a run's folder.

use super::*;
use crate::support::until;

const ATOMIC: &str = ".atomic/extensions/workflow/config.json";

fn in_file(world: &World) -> Option<Value> {
    let text = std::fs::read_to_string(world.project.join(".callboard/runs/ask-r/status.json")).ok()?;
    Some(serde_json::from_str(&text).expect("the file is always whole"))
}

#[test]
fn it_follows_a_run_with_and_without_an_owner() {
    let (world, _gate) = streaming();
    world.write(ATOMIC, r#"{"statusFile": true}"#);
    let process = world.start(&["run", "ask", "text=Work", "--id", "r"]);
    let shows = |status: &str| until(status, || in_file(&world).is_some_and(|run| run["status"] == status));
    shows("running");
    world.json(0, &["pause", "r"]);
    shows("paused");
    world.json(0, &["quit", "r"]);
    process.finish().exits(3);
    assert_eq!(in_file(&world), Some(world.status("r")));
    world.json(0, &["cancel", "r"]);
    assert_eq!(in_file(&world).unwrap()["status"], "cancelled");
}

#[test]
fn it_is_kept_only_when_valid_settings_ask_for_it() {
    for (toml, atomic, is_kept) in [
        ("", "{}", false),
        ("runs.status_file = true", "{}", true),
        ("runs.status_file = false", r#"{"statusFile": true}"#, false),
        ("", r#"{"statusFile": true, "persistRuns": false, "resumeInFlight": "never"}"#, true),
        ("", r#"{"statusFile": true, "resumeInFlight": "sometimes"}"#, false),
    ] {
        let world = World::with_fixture();
        world.write("callboard.toml", toml);
        world.write(ATOMIC, atomic);
        let run = world.json(0, &["run", "ask", "text=Work", "--id", "r"]);
        assert_eq!(in_file(&world), is_kept.then_some(run), "{toml} over {atomic}");
    }
}
