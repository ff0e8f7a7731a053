//! This process: what a command is given, whether it is in the background, its signals and its exit code.

pub(crate) mod background;
pub(crate) mod context;
pub(crate) mod exit;
pub(crate) mod interrupt;
