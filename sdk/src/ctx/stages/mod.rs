//! The calls that run stages. `task` prepares each prompt, and the others build on it.

pub(crate) mod group;
pub(crate) mod handle;
pub(crate) mod paths;
pub(crate) mod reduce;
mod steering;
pub(crate) mod task;
