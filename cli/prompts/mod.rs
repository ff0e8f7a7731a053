//! Questions to the person at the terminal.

pub(crate) mod ask;
pub(crate) mod trust;
