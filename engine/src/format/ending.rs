//! How a run ended. [`crate::ending`] decides that.

use serde::{Deserialize, Serialize};

use crate::{Error, Json, RunStatus};

/// The end of a run, root or child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: RunStatus,
    pub resumable: bool,
    pub outputs: Option<Json>,
    pub error: Option<Error>,
    /// Whether the body left by `exit`, in which case outputs may be missing.
    pub exited: bool,
    pub exit_reason: Option<String>,
}
