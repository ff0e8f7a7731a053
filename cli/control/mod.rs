//! Acting on runs, in the same way from the commands, the viewers and the MCP server.

pub(crate) mod builder;
pub(crate) mod detach;
pub(crate) mod sending;
pub(crate) mod targets;
