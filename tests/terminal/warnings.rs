//! Warnings on a result.

use super::YELLOW;
use super::pty::{DOWN, ENTER, Terminal};
use crate::batches::warnings::{CODE, run_batch, world};

#[test]
fn a_row_and_a_stage_that_completed_with_a_warning_are_marked() {
    let world = world();
    run_batch(&world);
    let terminal = Terminal::open(&world, &["connect", "b"]);
    terminal.shows(&["✓ completed", "! completed"]).press(&[DOWN]).shows(&[CODE]);
    assert_eq!(terminal.colour_of("! completed"), YELLOW);
    terminal.press(&[ENTER]).shows(&["━ draft ━", "2 completed · 1 warning", "! completed", CODE]);
    terminal.press(&[ENTER]).shows(&["› draft", &format!("! {CODE}")]);
}
