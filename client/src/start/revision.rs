//! Taking a stopped run up with code that may have been edited.

use std::collections::BTreeSet;
use std::time::Duration;

use callboard_actors::Executor;
use callboard_engine::event::{Outcome, Warning};
use callboard_engine::fork::Reason;
use callboard_engine::machine::Input;
use callboard_engine::message::Usage;
use callboard_engine::replay::Cost;
use callboard_engine::revision::{MOST_REDONE, OnChange};
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Json, NodeId, NodeStatus, Result};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Edit, Launchable, ModelChoice, edited_files, has_edited_body_file, too_costly};
use callboard_store::{Claimant, Lease, RunRow, RunSources};

use crate::client::Client;
use crate::control::unowned::{SaveOutcome, UnownedRun};

/// A body that takes longer than this over its saved results waits for something else.
const LONGEST_REHEARSAL: Duration = Duration::from_secs(30);

impl Client {
    /// Has `executor` claim the run to go on with `workflow`. The run is blocked instead if an edit would have too
    /// many stages redone, or if it has no `inputs` that the workflow can run with. Nothing is saved yet.
    pub(crate) async fn claim_with(
        &self,
        run: &mut UnownedRun,
        executor: &Executor,
        workflow: &Workflow,
        inputs: &Result<Json>,
    ) -> Result<()> {
        let (tree, code) = (run.tree(), workflow.code(&self.settings().home));
        let outdated =
            if tree.pending_resume().is_some() { stages_with_edited_files(tree) } else { Vec::new() };
        if tree.code != Some(code) || has_edited_body_file(tree) {
            let changes = self.foreseen_changes(tree, workflow).await;
            let changed = changes.iter().filter(|(_, reason)| *reason == Reason::PromptChanged);
            let redone: Vec<_> =
                changed.map(|&(id, _)| id).filter(|&id| tree.is_finished_stage(id)).collect();
            if tree.pending_resume() == Some(OnChange::Usual) && redone.len() > MOST_REDONE as usize {
                let mut usage = Usage::default();
                redone.iter().for_each(|&id| usage += tree.usage_of_call(id));
                let cost = Cost { changed: (redone.len() as u32, usage), ..Cost::default() };
                return run.handle(Input::Decline(too_costly(&tree.launch.id, cost)));
            }
            run.handle(Input::ReopenChildren(outdated_children(tree, &changes)))?;
        }
        run.handle(Input::Claim { owner: executor.registration.name.clone(), code })?;
        outdated.into_iter().try_for_each(|(stage, warning)| run.handle(Input::Flag(stage, warning)))?;
        inputs.as_ref().err().map_or(Ok(()), |error| run.handle(Input::Block(error.clone())))
    }

    /// Saves such a claim, unless the run has changed since `row` was read.
    pub(crate) async fn save_claim(
        &self,
        run: &mut UnownedRun,
        executor: &Executor,
        row: &RunRow,
    ) -> Result<Option<Lease>> {
        let claimant = Claimant { executor: &executor.registration.id, sources: self.sources_of(run.tree()) };
        Ok(match run.save(&executor.store, row, Some(claimant)).await? {
            SaveOutcome::Written(lease) => Some(lease),
            SaveOutcome::Nothing | SaveOutcome::Overtaken => None,
        })
    }

    /// Where the results of a run that has just been claimed come from.
    fn sources_of(&self, tree: &Tree) -> RunSources {
        let options = &tree.launch.options;
        let default = || Some(self.candidates(&ModelChoice::default(), options).ok()?.first()?.id.clone());
        let model = options.model.as_ref().or(self.settings().model.as_ref()).cloned().or_else(default);
        RunSources { model, outdated_tool: tree.outdated_tool().map(str::to_owned) }
    }

    /// A replay never looks inside a child run that has ended. So if there is one, the code is first rehearsed
    /// on the saved results.
    async fn foreseen_changes(&self, tree: &Tree, workflow: &Workflow) -> Vec<(NodeId, Reason)> {
        if !tree.saved_results().any(|id| tree.is_ended_child(id)) {
            return Vec::new();
        }
        let rehearsal = Box::pin(self.changes(tree, workflow, &tree.launch.options));
        let changes = tokio::time::timeout(LONGEST_REHEARSAL, rehearsal).await.ok().and_then(Result::ok);
        // Without a rehearsal any of them may have changed. Entering one that has not costs nothing.
        let every_child = || tree.saved_results().filter(|&id| tree.is_ended_child(id));
        changes.unwrap_or_else(|| every_child().map(|id| (id, Reason::NotReached)).collect())
    }
}

/// The finished stages that read a file which has been edited since, each with its warning.
fn stages_with_edited_files(tree: &Tree) -> Vec<(NodeId, Warning)> {
    let edited = edited_files(tree, &tree.launch.cwd).into_iter();
    let stages = edited.filter(|&(reader, _)| reader != NodeId::ROOT && tree.is_finished_stage(reader));
    let warn = |(stage, edit): (NodeId, Edit)| {
        let message = format!(
            "a stage that read an older {} is not run again; `fork --from` redoes it",
            edit.input.display()
        );
        (stage, Warning::new(Code::StageReused, message))
    };
    stages.map(warn).collect()
}

/// The ended child runs that have changed, or that the rehearsal did not get through, with what a resume
/// would retry in those that failed.
fn outdated_children(tree: &Tree, changes: &[(NodeId, Reason)]) -> Vec<NodeId> {
    let has_changed = |&&(id, reason): &&(NodeId, Reason)| match reason {
        Reason::NotReached => tree[id].status == NodeStatus::Completed,
        reason => reason == Reason::PromptChanged,
    };
    let around = changes.iter().filter(has_changed).flat_map(|&(id, _)| tree.runs_around(id).chain([id]));
    let is_open_to_it =
        |id: NodeId| tree.runs_around(id).all(|run| !tree[run].is_settled() || tree.is_ended_child(run));
    let outdated = around.filter(|&id| tree.is_ended_child(id) && is_open_to_it(id));
    let mut reopened: BTreeSet<_> = outdated.collect();
    for child in reopened.clone() {
        if let Some(Outcome::Failed(error)) = &tree[child].outcome {
            reopened.extend(tree.retried_in(child, Some(error)));
        }
    }
    reopened.into_iter().collect()
}
