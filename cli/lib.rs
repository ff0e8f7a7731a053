//! A durable executor for multi-stage LLM-agent workflows.
//!
//! [`App`] gives your own binary the whole command line, with your workflows in it. [`Client`]
//! launches, inspects and controls runs from code. A workflow's body works through [`Ctx`].

mod app;
mod ask;
mod commands;
mod context;
mod csv_list;
mod detach;
mod diagram;
mod exit;
mod foreground;
mod inputs;
mod interrupt;
mod logging;
mod mcp;
mod output;
mod progress;
#[cfg(doctest)]
mod readme;
mod report;
mod table;
mod targets;
mod terminal;
pub mod testing;
mod threads;
mod units;
mod watch;
mod web;

pub use app::App;
pub use callboard_actors::*;
pub use callboard_typescript::WorkflowFiles;
pub use callboard_workflows as builtin;
pub use threads::runtime;

/// glibc's allocator grows a thread's heap a page at a time, which slows the start of a wide fan-out.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Compiles and runs the code in the guide.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct RustGuide;
