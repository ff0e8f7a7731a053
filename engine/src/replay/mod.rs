//! Matching a body's calls with those that it made before, and handing results back in order.
//!
//! A call that has a saved call's [signature](crate::signature) gets its result at once ([`SavedCalls::find`]).
//! Any other waits until the body is idle, when [`SavedCalls::compare`] tells a new call from a changed one.
//!
//! | Term | Meaning |
//! |-|-|
//! | claim | To give a saved call to a call that the body makes now |
//! | index | A saved call's place in [`SavedCalls`] |
//! | order | A result's place among the results of its run, from 0 |
//! | `results_seen` | One more than the order of the latest result that the body had when it made a call |
//! | position | How many results this start of the body has been handed |
//! | mark | A value that a saved call's `results_seen` has if that call followed a given result |

mod call;
mod changes;
mod effects;
mod results;
mod saved;

pub use call::{Fit, Saved, Sought};
pub use changes::{Blocked, Change, Comparison, Cost, Decision};
pub use results::{Basis, FreshResult, ResultQueue, Settlement};
pub use saved::{SavedCalls, SavedMatch, Timing};

use crate::NodeId;
use crate::tree::Tree;

/// What one run's body did before, and the results that wait to be handed to it.
#[derive(Debug)]
pub struct Replay<W> {
    pub saved: SavedCalls,
    pub results: ResultQueue<W>,
    /// In a fork, the calls of the original that it does not reuse.
    pub undone: Vec<crate::tree::WorkPeriod>,
}

impl<W> Replay<W> {
    pub fn of(tree: &Tree, run: NodeId) -> Self {
        Self {
            saved: SavedCalls::of(tree, run),
            results: ResultQueue::of(tree, run),
            undone: tree.run(run).undone.clone(),
        }
    }
}
