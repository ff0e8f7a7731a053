//! Where a stage may work. Start at [`Policy`], which confines both the file tools and commands.
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

pub mod beneath;
mod command;
mod effect;
mod environment;
mod locate;
mod logins;
mod names;
mod policy;
pub mod project;
mod repository;
mod rules;
pub mod run_files;
mod scope;
mod temporary;
#[allow(missing_docs)]
pub mod text_file;
mod toolchains;
pub mod trust;
pub mod worktree;
mod writable_folders;

pub use command::{Confined, Confinement, Invocation, Supervisor, confine, confinement};
pub use effect::{SandboxRefusal, ToolEffect};
pub use locate::Located;
pub use policy::Policy;
pub use rules::Access;
pub use scope::SandboxScope;
pub use writable_folders::WritableFolders;
