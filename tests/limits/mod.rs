//! Input without end, and output with nowhere to go.

mod disks;
mod scripts;
mod sizes;

use std::process::Command;

use crate::support::{Finished, Process, World};

/// Runs a shell `script`, in which `"$0"` is the binary.
fn shell(world: &World, script: &str) -> Finished {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).arg(&world.binary).current_dir(&world.project).env_clear().envs(&world.env);
    Process::start(&mut command).finish()
}
