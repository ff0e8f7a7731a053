//! The actors. They decide nothing: they ask the engine, commit, and then act.
//!
//! ```text
//! Executor (one a process: heartbeat, inbox)
//! ├─ Journal writer (group commit for all its runs)
//! └─ Root (holds the lease; the one writer of its tree)
//!    └─ Run (a body)
//!       ├─ Stage ── Tool (each call that the model makes)
//!       ├─ Tool (each ctx.tool)
//!       └─ Run (a child's body) ── Stage, Tool, Run …
//! ```

mod audience;
mod executor;
mod former;
mod heartbeat;
mod job;
mod protocol;
mod purse;
mod rehearsal;
mod root;
mod run;
mod run_sandbox;
mod scope;
mod shared_budget;
mod stage;
mod status_file;
mod tool;
mod traffic;
mod writer;

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use executor::Executor;
pub(crate) use job::contain;
pub(crate) use protocol::{
    Asked, NodeRef, Notes, Purpose, Request, RootMessage, StageWork, Target, ToolFn, ToolWork, Work,
};
pub(crate) use rehearsal::rehearse;
pub(crate) use root::{Point, RootRef, RunStart, Tripwire};
pub(crate) use run::Alarm;
pub(crate) use run_sandbox::RunSandbox;
pub(crate) use scope::{RunScope, Services, run_dir, run_dir_in, transcript_path};
pub(crate) use stage::{AskUser, Subagent, chat_tools, system_prompt, write_output};
pub(crate) use status_file::StatusFile;

/// A file that is in a fork's folder until a run starts there. A fork that was killed before it was saved
/// leaves such a folder behind, and its repeat may replace that.
pub(crate) const UNUSED_COPY: &str = ".unused-copy";

/// Milliseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
