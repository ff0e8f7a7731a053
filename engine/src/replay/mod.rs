//! Matching a body's calls with those that it made before, and handing results back in order.
//!
//! A call that has a saved call's [signature](crate::signature) gets its result at once ([`SavedCalls::find`]).
//! Any other waits until the body is idle, when [`SavedCalls::compare`] tells a new call from a changed one.

mod call;
mod changes;
mod effects;
mod loops;
mod results;
mod saved;
mod twins;

pub use call::{Fit, Saved, Sought};
pub use changes::{Blocked, Change, Comparison, Cost, Decision};
pub use results::{Basis, Novelty, Results, Settlement};
pub use saved::{Found, SavedCalls};
pub use twins::Timing;

use crate::NodeId;
use crate::tree::Tree;

/// What one run's body did before, and the results that wait to be handed to it.
#[derive(Debug)]
pub struct Replay<W> {
    pub saved: SavedCalls,
    pub results: Results<W>,
}

impl<W> Replay<W> {
    pub fn of(tree: &Tree, run: NodeId) -> Self {
        Self { saved: SavedCalls::of(tree, run), results: Results::of(tree, run) }
    }
}
