//! Showing a run as it goes on, without taking over the screen.

pub(crate) mod foreground;
pub(crate) mod progress;
pub(crate) mod watch;
