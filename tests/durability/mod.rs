//! What is saved, what is replayed, and who owns a run.

/// Gives a world the workflow `steps`.
type Language = fn(World) -> World;

/// Makes two tests of each scenario: one on the Rust fixture, and one on a workflow file.
macro_rules! in_both_languages {
    ($($scenario:ident),* $(,)?) => {
        mod rust {
            $(#[test] fn $scenario() { super::$scenario(|world| world.using_example("fixture")) })*
        }
        mod typescript {
            $(#[test] fn $scenario() { super::$scenario(crate::support::World::with_steps_file) })*
        }
    };
}

mod damage;
mod ownership;
mod questions;
mod replay;
mod stages;
mod tools;

use crate::support::World;
