//! Noticing that a saved result may have gone to the wrong one of two identical calls.
//!
//! A replay repeats the order of results, but not that of timers and other waits outside `ctx`. So when one
//! branch has taken a saved result, and another then makes the same call without having needed any later result,
//! either may be its owner. Equal values prove nothing: a rival that runs again and returns the saved value is
//! most likely the owner.

use std::collections::HashMap;

use super::SavedCalls;
use crate::replay::call::{Saved, Sought};
use crate::replay::results::Basis;
use crate::signature::Signature;

/// When a call is made, as far as that tells which branch of the body makes it.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How many results the body has been handed.
    pub position: u32,
    /// The number of the wake from outside `ctx` that led to the call, unless the last result did.
    pub wake: Option<u32>,
    pub basis: Basis,
    /// The least `results_seen` that the call can have had in an earlier start of the body.
    pub least_results_seen: u32,
    /// Whether it follows a wake, and the replay has stopped holding results for the calls that first preceded them.
    pub is_out_of_step: bool,
}

/// The last call with each signature that took a saved result which another call could own.
#[derive(Debug, Default)]
pub(super) struct Claims(HashMap<Signature, Claim>);

#[derive(Clone, Copy, Debug)]
struct Claim {
    index: usize,
    /// Calls with the same position and wake are made in one go, and so always in the same order.
    made: (u32, Option<u32>),
    /// Whether it directly followed the same results as the saved call, so that no other call can have come first.
    is_in_place: bool,
}

impl SavedCalls {
    /// The saved call whose result an earlier call has taken, if `sought` may be its owner. Call it after
    /// [`Self::find`], with the saved call that it has `found`.
    pub fn contested_by(&mut self, sought: &Sought, timing: Timing, found: Option<&Saved>) -> Option<Saved> {
        let made = (timing.position, timing.wake);
        let earlier = self.claims.0.get(&sought.signature).copied();
        if let Some(saved) = found.filter(|saved| saved.has_results) {
            let is_in_place = timing.wake.is_none() && timing.basis.marks().contains(&saved.results_seen);
            let has_twin = || saved.hash().is_some_and(|hash| self.listed(hash).next().is_some());
            if !is_in_place || (earlier.is_none_or(|claim| claim.is_in_place) && has_twin()) {
                let claim = Claim { index: self.index_of(saved.node), made, is_in_place };
                self.claims.0.insert(sought.signature.clone(), claim);
            }
        }
        let claim = earlier.filter(|claim| claim.made != made)?;
        let taken = &self.calls[claim.index];
        let may_own = if claim.is_in_place {
            timing.wake.is_some() && found.is_some_and(|saved| saved.results_seen == taken.results_seen)
        } else {
            timing.least_results_seen <= taken.results_seen
        };
        let is_harmless = found.is_some_and(|saved| saved.outcome() == taken.outcome());
        (may_own && !is_harmless).then(|| taken.clone())
    }
}
