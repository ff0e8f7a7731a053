//! Starting a run, or carrying one on, in this process or through a queue.

pub(crate) mod admission;
pub(crate) mod availability;
pub(crate) mod budget;
mod launch;
pub(crate) mod queue;
mod resume;
mod revision;
