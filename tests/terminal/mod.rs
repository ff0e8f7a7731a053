//! The full-screen views, driven by keys in a real pseudo-terminal.

mod chat;
mod graph;
mod launch;
mod pickers;
mod pty;
mod questions;
mod screen;
mod trust;
mod warnings;

use vt100::Color;

use crate::support::{Process, World};

const RED: Color = Color::Idx(1);
const GREEN: Color = Color::Idx(2);
const YELLOW: Color = Color::Idx(3);

/// Starts `workflow` as the run `r` in another process, and waits until it is saved.
fn start(world: &World, workflow: &[&str]) -> Process {
    let owner = world.start(&[&["run", "--id", "r"], workflow].concat());
    world.until_run("r", "it is saved", |_| true);
    owner
}
