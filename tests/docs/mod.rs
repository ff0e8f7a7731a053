//! The documentation's examples and links, taken from the pages themselves. `cli/lib.rs` compiles their Rust.

mod commands;
mod files;
mod links;
mod pages;

use std::process::{Command, Stdio};

pub use pages::Page;

use crate::support::{Process, World};

/// Starts a line of shell, with `callboard` on its `PATH`.
pub fn shell(world: &World, line: &str) -> Process {
    let path = format!("{}:{}", world.binary.parent().unwrap().display(), world.env["PATH"]);
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(&world.project).env_clear().envs(&world.env).env("PATH", path);
    Process::start(command.stdin(Stdio::null()))
}
