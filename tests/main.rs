//! The product, tested as it is used: the real binary, real Postgres and real sockets.

mod support;

mod agents;
mod authoring;
mod batches;
mod builtins;
mod cli;
mod control;
mod docs;
mod durability;
mod fuzz;
mod limits;
mod packages;
mod projects;
mod releases;
mod sandbox;
mod terminal;
mod trust;
mod typescript;
mod web;
mod workers;
