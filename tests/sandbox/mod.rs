//! The sandbox.

mod builtins;
#[cfg(target_os = "linux")]
mod commands;
mod entries;
#[cfg(target_os = "linux")]
mod files;
mod links;
#[cfg(target_os = "linux")]
mod machine;
mod modes;
mod reports;
mod script;
#[cfg(target_os = "linux")]
mod work;
