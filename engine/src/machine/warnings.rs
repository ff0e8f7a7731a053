//! Recording warnings, among them that masking a credential has altered a workflow's data.

use super::RunMachine;
use crate::event::{Event, Outcome, Warning};
use crate::mask::{self, MARK, Mask};
use crate::{Code, Json, NodeId};

impl RunMachine {
    /// Records `warning`, unless the run already has it.
    pub(super) fn warn(&mut self, warning: Warning) {
        let warning = self.environment.mask.masked(warning);
        if self.is_owned() && self.warned.insert(warning.clone()) {
            self.record(Event::Warned(warning));
        }
    }

    /// Records `warning` on the run, and on the stage whose result it casts doubt on.
    pub(super) fn flag(&mut self, node: NodeId, warning: Warning) {
        let warning = self.environment.mask.masked(warning);
        let stage = self.tree[self.tree.conversation_of(node)].stage.as_ref();
        if stage.is_some_and(|stage| !stage.warnings.contains(&warning)) {
            self.record(Event::Flagged { node, warning: warning.clone() });
            self.warn(warning);
        }
    }

    /// Masks an event before it changes the tree, from which bodies get their results.
    pub(super) fn mask(&mut self, event: &mut Event) {
        if !self.environment.mask.apply(event) {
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

    /// Masks what the launcher could not know for a credential, such as a key that only a worker has. Once the
    /// body has made calls, its inputs have to stay as they are, or a replay would make other calls.
    pub(super) fn mask_inputs(&mut self, secrets: &Mask) {
        let mut inputs = self.tree.launch.inputs.clone();
        if self.tree.nodes().next().is_none() && secrets.apply(&mut inputs) {
            self.record(Event::InputsMasked(inputs));
            let message = "an input held a credential that its launcher did not know, so the saved launch has it \
                           in clear; replace the credential, or prune the run";
            self.record(Event::Warned(Warning::new(Code::SecretMasked, message)));
        }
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
