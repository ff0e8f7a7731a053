//! Keeping credentials out of the journal, and saying so where that alters a workflow's data.

use super::RunMachine;
use crate::Json;
use crate::event::{Event, Outcome};
use crate::mask::{self, MARK};

impl RunMachine {
    /// Every event comes through here before it changes the tree, from which bodies get their results.
    pub(super) fn mask(&mut self, event: &mut Event) {
        if !self.mask.apply(event) {
            return;
        }
        let what = match &*event {
            Event::Settled { outcome: Outcome::Value(_), .. } => "a call's result",
            Event::Settled { outcome: Outcome::Answer(_), .. } => "a stage's answer",
            Event::Settled { outcome: Outcome::Ending(ending), .. } | Event::Ended(ending)
                if ending.outputs.as_ref().is_some_and(is_masked) =>
            {
                "a workflow's outputs"
            }
            _ => return,
        };
        self.warn(mask::warning(what));
    }

    /// Whoever launched the run has masked its inputs, and may not have been able to save a warning.
    pub(super) fn warn_of_masked_inputs(&mut self) {
        if is_masked(&self.tree.launch.inputs) {
            self.warn(mask::warning("a workflow's inputs"));
        }
    }
}

fn is_masked(value: &Json) -> bool {
    value.as_str().contains(MARK)
}
