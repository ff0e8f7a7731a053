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
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

mod activity;
mod broadcaster;
mod budget;
mod executor;
mod external_agent;
mod held_requests;
mod job;
mod observer;
mod protocol;
mod rehearsal;
mod root;
mod run;
mod run_sandbox;
mod scope;
mod services;
mod stage;
mod stand_in;
mod telemetry;
mod tool;

pub use activity::StageActivity;
pub use executor::Executor;
pub use observer::RunObserver;
pub use protocol::{RootMessage, RootRef, inspect};
pub use rehearsal::rehearse;
pub use root::RunStart;
pub use scope::RunScope;
pub use services::{ResultPhase, RuntimeSettings, Services, StepHook};
pub use stage::{AskUser, Subagent, answer_chat};
pub use telemetry::{Exporter, Meter};
