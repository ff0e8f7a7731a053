//! Changing a run from outside: commands, chats and deletion.

mod chat;
pub(crate) mod commands;
pub(crate) mod prune;
pub(crate) mod unowned;
