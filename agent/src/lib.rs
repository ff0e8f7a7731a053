//! The model providers and agent tools of callboard. This crate talks to the world, one call at a time, and
//! knows nothing of runs or actors. Start at [`Agent`].
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

mod acp;
mod adapter;
mod agent;
mod catalog;
mod compact;
mod config;
mod dry_run;
mod error;
mod http;
mod limiter;
mod mcp;
mod model;
mod outage;
mod presets;
mod prices;
mod program;
mod provider;
mod rate_estimate;
mod route;
mod secrets;
mod token_bounds;
mod toolbox;
mod tools;
mod transcript;
mod window;
mod wire;

pub use adapter::{Adapter, AdapterSession, Opening, QueueHold, Session, Turn};
pub use agent::Agent;
pub use compact::{Compacted, SUMMARY_TOKENS};
pub use config::AgentConfig;
pub use error::{ModelError, ModelErrorKind, Recovery};
pub use model::{BuildRequest, Model, ModelActivity, ModelCall, Request};
pub use route::rate_refusals;
pub use secrets::{IN_STAGE, Private, mask_for};
pub use token_bounds::TokenBounds;
pub use toolbox::ToolChoice;
pub use window::estimate_tokens;
