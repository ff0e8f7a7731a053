//! What a caller asks for: the builders that [`Client`](crate::Client)'s methods take.

mod batch;
mod fork;
mod launch;
mod resume;

pub use batch::Batch;
pub(crate) use batch::RowSource;
pub use fork::Fork;
pub use launch::Launch;
pub use resume::Resume;
