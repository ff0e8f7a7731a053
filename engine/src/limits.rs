//! The limits that keep a run readable, and the errors that name them.

use crate::error::NextStep;
use crate::{Code, Error, Raise, Result};

/// The most bytes in one input, result, reply or message.
pub const VALUE_BYTES: usize = 32 << 20;
/// The deepest nesting of arrays and objects in a value.
pub const JSON_DEPTH: usize = 100;
/// The most nodes in a run's tree.
pub const NODES: usize = 1_000_000;
/// The most rows in a batch.
pub const ROWS: usize = 1_000_000;
/// The most takeovers in a row of a run that crashes before it saves anything.
pub const TAKEOVERS_WITHOUT_PROGRESS: u32 = 5;
/// The size at which a frame is closed and another begun.
pub(crate) const FRAME_BYTES: usize = 8 << 20;

/// Refuses `what` if it is larger than [`VALUE_BYTES`].
pub fn check_size(what: &str, bytes: usize) -> Result<()> {
    if bytes <= VALUE_BYTES {
        return Ok(());
    }
    Err(Error::new(Code::ValueTooLarge, format!("{what} has {bytes} bytes, over the limit of 32 MiB"))
        .with_help("put large data in a file and pass its path"))
}

/// The error for a call that would be one node too many.
pub fn too_many_nodes() -> Error {
    Error::new(Code::TooManyNodes, "this run has reached the limit of 1,000,000 nodes")
        .with_next_step(NextStep::SplitIntoBatch)
}

/// The error for a batch with one row too many.
pub fn too_many_rows() -> Error {
    Error::new(Code::TooManyRows, "the batch is over the limit of 1,000,000 rows")
        .with_help("split the file, and run a batch for each part")
}
