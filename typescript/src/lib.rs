//! Runs TypeScript and JavaScript workflow files.
//!
//! A Node process, the host (`host/`), runs the author's code and forwards each `ctx` call here, where
//! it is made on the same [`Ctx`](callboard_sdk::Ctx) that Rust workflows use. The host decides
//! nothing about a call, so both languages behave alike.
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

pub mod atomic;
mod body;
mod calls;
mod content;
mod custom_tool;
mod declarations;
mod definition;
mod discovery;
mod editor;
mod errors;
mod host;
mod imports;
mod install;
mod lint;
mod options;
mod packages;
mod pool;
mod queries;
mod shortcuts;
mod snapshot;
mod source;
mod trust;
mod typebox;
mod wire;

pub use editor::provide_types;
pub use host::kill_commands;
pub use install::node_version;
pub use lint::{Mention, mentions};
pub use source::WorkflowFiles;
pub use trust::{names_own_workflow, project_files};
