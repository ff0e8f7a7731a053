//! Finding the stages that would now ask something else, or another model.

use callboard_actors::{RunScope, rehearse};
use callboard_engine::event::{self, Outcome, RunOptions, StageAnswer};
use callboard_engine::fork::{Plan, Reason};
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, ErrorKind, NodeId, Raise, Result};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{RunPlace, StageWork};
use callboard_store::RunKey;

use super::files::NewFolder;
use crate::Client;

impl Client {
    /// Replays `workflow` on the results of `origin`, in a folder of its own that is then removed.
    pub(crate) async fn changes(
        &self,
        origin: &Tree,
        workflow: &Workflow,
        options: &RunOptions,
    ) -> Result<Vec<(NodeId, Reason)>> {
        let id = format!("rehearsal-{}", uuid::Uuid::new_v4());
        let launch =
            event::LaunchRecord { id, options: options.clone(), ..self.relocated_for_fork(&origin.launch) };
        let (moved, whole) = (self.folder_move(origin, &launch), Plan::whole(origin));
        let tree = Tree::load(whole.journal(launch, &moved.paths)?.0)?;
        let _folder = NewFolder::copy(origin, &whole, moved).await?;
        let (services, store) = (self.0.services.clone(), self.store().await?.clone());
        // No run has this key, so nothing can be read or written under it.
        let scope = RunScope::new(services, store, RunKey(0), &tree, false);
        let place = RunPlace::root(&tree.launch, workflow.resolve_inputs(&tree.launch.inputs)?);
        let place = RunPlace { id: origin.launch.id.clone(), ..place };
        let mut changes = Vec::new();
        let compare = |id: NodeId, work: &StageWork| {
            if let Some(Outcome::Answer(answer)) = &tree[id].outcome
                && self.has_other_model(answer, work, options)
            {
                changes.push((id, Reason::ModelChanged));
            }
        };
        let rehearsed = rehearse(&tree, scope, (workflow.clone(), place), compare).await?;
        changes.extend(rehearsed.differing.iter().map(|&id| (id, Reason::PromptChanged)));
        let is_reached = |id: &NodeId| rehearsed.reached.contains(id) || rehearsed.differing.contains(id);
        let unreached: Vec<_> = origin.saved_results().filter(|id| !is_reached(id)).collect();
        let earlier_error = origin.ending.as_ref().and_then(|ending| ending.error.as_ref());
        if let Some(error) = rehearsed.error.filter(|_| !unreached.is_empty())
            && earlier_error.is_none_or(|earlier| earlier.code != error.code)
        {
            let message = format!("the workflow now fails before it reaches all its saved results: {error}");
            return Err(Error::new(Code::WorkflowFailed, message)
                .with_kind(ErrorKind::Usage)
                .with_help("correct the workflow, or name what to redo with --from"));
        }
        changes.extend(unreached.into_iter().map(|id| (id, Reason::NotReached)));
        Ok(changes)
    }

    /// Whether the model that would be asked first is not the one that was.
    fn has_other_model(&self, answer: &StageAnswer, work: &StageWork, options: &RunOptions) -> bool {
        let candidates = self.candidates(&work.model_choice(), options);
        let Some(now) = candidates.ok().and_then(|candidates| candidates.into_iter().next()) else {
            return true;
        };
        match answer.model_attempts.first() {
            Some(first) => {
                first.model != now.id || first.thinking.as_deref() != now.thinking.map(|level| level.as_str())
            }
            None => answer.model != now.id,
        }
    }
}
