use nix::sys::signal::Signal;

use super::pty::Terminal;
use crate::support::World;

#[test]
fn trust_is_asked_for_once_and_again_when_a_setting_changes() {
    let world = World::untrusted();
    world.write_noisy_workflow(".callboard/workflows/review.ts", "review");
    world.write("callboard.toml", "notices.command = 'echo one'");
    let mut declined = Terminal::open(&world, &["list"]);
    declined.shows(&["workflows/review.ts", "echo one", "Trust it?"]).press(&["n\r"]);
    assert_eq!(declined.exits(2).written().matches("Trust it?").count(), 1);
    assert!(world.effects().is_empty());

    let mut agreed = Terminal::open(&world, &["inputs", "review"]);
    agreed.shows(&["Trust it?"]).press(&["y\r"]);
    agreed.exits(0).shows(&["run review"]);
    assert!(!Terminal::open(&world, &["list"]).exits(0).written().contains("Trust it?"));

    world.write("callboard.toml", "notices.command = 'echo two'");
    let mut changed = Terminal::open(&world, &["status"]);
    changed.shows(&["(new) [notices]", "echo two", "Trust it?"]).press(&["y\r"]);
    changed.exits(0);

    // A resume has begun to catch Ctrl-C by the time that it asks.
    world.write("callboard.toml", "");
    world.cli(&["run", "review", "--id", "r"]).exits(1);
    world.cli(&["trust", "--revoke"]).exits(0);
    world.open_gate("go");
    let mut interrupted = Terminal::open(&world, &["resume", "r"]);
    interrupted.shows(&["Trust it?"]).signal(&world, Signal::SIGINT);
    interrupted.exits(2);
    let mut resumed = Terminal::open(&world, &["resume", "r"]);
    resumed.shows(&["Trust it?"]).press(&["y\r"]);
    resumed.exits(0);
}
