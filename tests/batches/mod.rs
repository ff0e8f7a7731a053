//! Forks, batches, the files that batches read, and the guide that uses them all.

mod files;
mod forks;
mod guide;
mod pruning;
mod rows;
pub(crate) mod warnings;

use crate::support::{World, plain};

/// The first line of the last message of each request after the first `skipped`, sorted.
fn asked_after(world: &World, skipped: usize) -> Vec<String> {
    let first_line = |text: String| text.lines().next().unwrap_or_default().to_owned();
    let mut asked: Vec<_> =
        world.model.requests()[skipped..].iter().map(|request| first_line(request.last())).collect();
    asked.sort();
    asked
}

/// One field of each row of a batch, as text.
pub(crate) fn column(world: &World, batch: &str, pointer: &str) -> Vec<String> {
    let rows = world.cli(&["results", batch, "--format", "jsonl"]).exits(0).json_lines();
    rows.iter().map(|row| row.pointer(pointer).map(plain).unwrap_or_default()).collect()
}
