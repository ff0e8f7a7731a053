//! What happens before a command runs: explaining bad arguments, and starting the log and the runtime.

pub(crate) mod logging;
pub(crate) mod threads;
pub(crate) mod usage;
