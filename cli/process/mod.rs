//! This process: what a command is given, whether it is in the background, its signals and its exit code.

pub(crate) mod background;
mod context;
mod exit;
mod interrupt;

pub(crate) use context::{Context, asks_for_json};
pub(crate) use exit::Status;
pub(crate) use interrupt::Interrupts;
