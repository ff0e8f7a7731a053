//! The crate against real sockets, files and processes. Only the models are scripted.

mod adapters;
mod catalog;
mod context;
mod failures;
mod files;
mod fuzz;
mod limits;
mod live;
mod mcp;
#[path = "../../tests/fuzz/mutation.rs"]
mod mutation;
mod outages;
mod protocols;
mod shell;
mod support;
mod truncation;
mod web;
