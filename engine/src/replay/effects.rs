//! Recognising a `once` tool that an edit has moved into a child run, or out of one.

use super::call::State;
use super::{Saved, SavedCalls, Sought};
use crate::event::CallSpec;
use crate::revision::OnChange;

impl SavedCalls {
    /// The `once` tools that have started and that the body has not asked for, which a child may now call.
    pub fn unclaimed_effects(&self) -> Vec<Saved> {
        let own = self.open_effects().filter(|(index, tool)| self.calls[*index].node == tool.node);
        own.map(|(_, tool)| tool).chain(&self.inherited_effects).cloned().collect()
    }

    /// Takes the [`unclaimed_effects`](Self::unclaimed_effects) of the parent.
    pub fn inherit(&mut self, effects: Vec<Saved>) {
        self.inherited_effects = effects;
    }

    /// The same `once` tool as `sought`, which has started in a run around this one or in a child that is unclaimed.
    pub fn moved_effect(&self, sought: &Sought) -> Option<&Saved> {
        if !matches!(sought.call, CallSpec::Tool { once: true, .. }) {
            return None;
        }
        let below = self.open_effects().filter(|(index, tool)| self.calls[*index].node != tool.node);
        below
            .map(|(_, tool)| tool)
            .chain(&self.inherited_effects)
            .find(|tool| tool.identity == sought.identity)
    }

    fn open_effects(&self) -> impl Iterator<Item = &(usize, Saved)> {
        let may_repeat = self.revision.is_none_or(|revision| revision.approval == Some(OnChange::Redo));
        let all = if may_repeat { &[] } else { &self.effects[..] };
        all.iter().filter(|(index, _)| self.calls[*index].state == State::Unclaimed)
    }
}
