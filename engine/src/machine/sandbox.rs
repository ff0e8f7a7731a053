//! Saving what a stage may do, and what it did. Neither takes a commit of its own: each goes with the next
//! one, which comes before the stage's next tool call.

use std::path::PathBuf;
use std::sync::Arc;

use super::RunMachine;
use crate::NodeId;
use crate::actions::Action;
use crate::event::Event;
use crate::sandbox::{StageSetup, saved_path};

impl RunMachine {
    pub(super) fn set_up(&mut self, node: NodeId, setup: Arc<StageSetup>, imports: &[PathBuf]) {
        let (cwd, known) = (&self.tree.launch.cwd, &self.tree.imports);
        let new = imports.iter().filter(|file| !known.contains(file.strip_prefix(cwd).unwrap_or(file)));
        let new: Vec<_> = new.map(|file| saved_path(file, cwd)).collect();
        if !new.is_empty() {
            self.defer(Event::Imports(new));
        }
        if self.tree[node].binding_setup() != Some(&setup) {
            self.defer(Event::SetUp { node, setup });
        }
    }

    pub(super) fn acted(&mut self, node: NodeId, actions: Vec<Action>) {
        let warnings: Vec<_> = actions.iter().filter_map(Action::warning).collect();
        self.defer(Event::Acted { node, actions });
        warnings.into_iter().for_each(|warning| self.flag(node, warning));
    }

    fn defer(&mut self, event: Event) {
        self.tree.apply(&event).expect("the event is about a stage that has started");
        self.draft.weight += event.weight();
        self.deferred.push(event);
    }
}
