//! Which of a run's warnings cast doubt on its result.

use std::collections::HashSet;

use super::Tree;
use crate::event::Warning;
use crate::{Code, HasCode, NodeId};

/// The warnings that are only about how a run went. Any other code counts, an author's own included.
const NOTES: &[Code] = &[
    Code::BudgetLow,
    Code::CallsRedone,
    Code::DefaultModel,
    Code::NotDisplayed,
    Code::NoWorker,
    Code::ProjectGone,
    Code::ResultsUnused,
    Code::UnknownOption,
    Code::WindowUnknown,
    Code::WorktreeGone,
    Code::WorktreeIgnored,
    Code::WorktreePatch,
];

impl Warning {
    /// Whether it is only about how a run went, and casts no doubt on its result.
    pub fn is_note(&self) -> bool {
        NOTES.iter().any(|note| self.is(*note))
    }
}

impl Tree {
    /// What casts doubt on its result: the warnings of the whole run, then those of each stage.
    pub fn result_warnings(&self) -> impl Iterator<Item = (Option<NodeId>, &Warning)> {
        let own =
            self.warnings.iter().filter(|warning| !warning.is_note() && !self.flagged.contains(warning));
        // Most runs have no flag, and need no pass over their nodes.
        let nodes = self.nodes().take(if self.flagged.is_empty() { 0 } else { usize::MAX });
        let nodes = nodes.filter(|(id, node)| !node.warnings().is_empty() && !self.is_in_superseded(*id));
        let of_stages = nodes.flat_map(|(id, node)| node.warnings().iter().map(move |flag| (Some(id), flag)));
        own.map(|warning| (None, warning)).chain(of_stages)
    }

    /// Its warnings in order, without those that were on stages whose results have been replaced.
    pub fn current_warnings(&self) -> impl Iterator<Item = &Warning> {
        let counted: HashSet<_> = self.result_warnings().map(|(_, warning)| warning).collect();
        self.warnings
            .iter()
            .filter(move |warning| counted.contains(warning) || !self.flagged.contains(warning))
    }
}
