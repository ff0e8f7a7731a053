//! The built-in workflows of callboard. They make only the calls of the public [`Ctx`](callboard_sdk::Ctx), so
//! each is also an example. The little else that they use is in [`callboard_sdk::builtin`].
//!
//! This crate is internal, and may change in any release. Depend on `callboard`.

#![warn(missing_docs)]

#[macro_use]
mod prompt;

mod access;
mod adversarial_verification;
mod browser;
mod classify_and_act;
mod fan_out_and_synthesize;
mod generate_and_filter;
mod goal;
mod loop_until_done;
mod open_claude_design;
mod ralph;
mod tournament;

// What they share.
mod answer;
mod clock;
mod folder;
mod input;
mod review;
mod text;

use callboard_sdk::Workflow;

pub use self::adversarial_verification::adversarial_verification;
pub use self::classify_and_act::classify_and_act;
pub use self::fan_out_and_synthesize::fan_out_and_synthesize;
pub use self::generate_and_filter::generate_and_filter;
pub use self::goal::goal;
pub use self::loop_until_done::loop_until_done;
pub use self::open_claude_design::open_claude_design;
pub use self::ralph::ralph;
pub use self::tournament::tournament;

/// Every built-in workflow.
pub fn all() -> Vec<Workflow> {
    vec![
        classify_and_act(),
        fan_out_and_synthesize(),
        adversarial_verification(),
        generate_and_filter(),
        tournament(),
        loop_until_done(),
        goal(),
        ralph(),
        open_claude_design(),
    ]
}
