//! Child runs, named by their own ids.

use callboard_engine::command::selector_in;
use callboard_engine::event::{Call, Outcome};
use callboard_engine::tree::{Node, Tree};
use callboard_engine::{Error, NodeId, NodeKind, NodeStatus, Result, RunStatus, message, split_child_id};
use callboard_store::{RunRow, no_such_run};

use super::Client;
use crate::runtime::now;
use crate::view::MOST_ACTIVE;
use crate::{Failure, OpenQuestion, Run};

impl Client {
    /// The root run that `run` names or is in, and which run of its tree that is.
    pub(super) async fn locate(&self, run: &str) -> Result<(RunRow, NodeId)> {
        let store = self.store().await?;
        let is_missing = |error: &Error| error.code == "RUN_NOT_FOUND";
        match (store.find_run(run).await, split_child_id(run)) {
            (Err(error), Some((root, child))) if is_missing(&error) => match store.find_run(root).await {
                Ok(row) if store.load(&row).await?.is_child_run(child) => Ok((row, child)),
                Err(error) if error.is_database_down() => Err(error),
                _ => Err(no_such_run(run)),
            },
            (found, _) => Ok((found?, NodeId::ROOT)),
        }
    }

    /// The run that `run` names, which must be a root.
    pub(super) async fn root(&self, run: &str) -> Result<RunRow> {
        match self.locate(run).await? {
            (row, NodeId::ROOT) => Ok(row),
            (row, child) => Err(takes_a_root(&row, child)),
        }
    }

    /// The tree that `run` is in, and which of its runs that is.
    pub(super) async fn load_around(&self, run: &str) -> Result<(RunRow, Tree, NodeId)> {
        let (row, run) = self.locate(run).await?;
        let tree = self.store().await?.load(&row).await?;
        Ok((row, tree, run))
    }

    /// What a resume of the run `child` means to its `root`. It only releases a pause: a child never runs alone.
    pub(super) async fn what_to_release(
        &self,
        child: &str,
        root: &str,
        stage: Option<&str>,
    ) -> Result<String> {
        let Run { run_id, status, counts, .. } = self.watch(child).await?.run();
        if stage.is_none() && status != RunStatus::Paused && counts.of(NodeStatus::Paused) == 0 {
            return Err(Error::refused("NOT_PAUSED", format!("the child run {run_id} is {status}"))
                .with_help(format!(
                    "after a crash or a failure, carry on the whole run: `callboard resume {root}`"
                )));
        }
        Ok(selector_in(&run_id, stage))
    }
}

pub(super) fn takes_a_root(row: &RunRow, child: NodeId) -> Error {
    let root = &row.id;
    Error::usage("RUN_IS_CHILD", format!("{root}.{child} is a child run, and this takes a whole run"))
        .with_help(format!("name {root}; `callboard pause {root}.{child}` holds only the child"))
}

/// How `run`, the root or a child, stands.
pub(super) fn view(row: &RunRow, tree: &Tree, run: NodeId) -> Run {
    let root = Run::of(tree, row.live_owner.as_deref(), now());
    let Some(boundary @ Node { call: Call::Workflow(child), .. }) = tree.get(run) else { return root };
    let inside = || tree.nodes().filter(|(_, node)| node.is_shown() && tree.is_within(node.run, run));
    let working = inside()
        .filter(|(_, node)| node.status == NodeStatus::Running && node.call.kind() != NodeKind::Workflow);
    let active_stages: Vec<_> = working.take(MOST_ACTIVE).map(|(_, node)| node.name.to_string()).collect();
    let has_pause = inside()
        .any(|(id, node)| node.status == NodeStatus::Paused || (!node.is_settled() && tree.is_held(id)));
    let (mut ending, mut error) = (None, None);
    let status = match &boundary.outcome {
        Some(Outcome::Ending(ended)) => {
            (ending, error) = (Some(ended), ended.error.as_ref());
            ended.status
        }
        Some(Outcome::Failed(failure)) => {
            // The boundary's own error only wraps the child's.
            error = failure.errors.first().or(Some(failure));
            RunStatus::Failed
        }
        Some(Outcome::Skipped(_)) => RunStatus::Skipped,
        Some(_) => RunStatus::Cancelled,
        None if root.status != RunStatus::Running && root.status != RunStatus::Paused => {
            error = tree.ending.as_ref().and_then(|ending| ending.error.as_ref());
            root.status
        }
        None if tree.is_held(run) || (has_pause && active_stages.is_empty()) => RunStatus::Paused,
        None if root.owner.is_none() => root.status,
        None => RunStatus::Running,
    };
    let mut usage = message::Usage::default();
    inside().filter_map(|(_, node)| node.stage.as_ref()).for_each(|stage| usage += stage.usage);
    let until = boundary.ended_at.filter(|_| boundary.is_settled());
    let until = until.unwrap_or_else(|| if status == RunStatus::Running { now() } else { tree.now });
    let asking = tree.asking().filter(|&id| tree.is_within(id, run));
    Run {
        run_id: tree.run_id(run),
        name: child.workflow.clone(),
        status,
        resumable: status == RunStatus::Paused,
        inputs: child.inputs.clone(),
        outputs: ending.and_then(|ending| ending.outputs.clone()),
        error: error.map(|error| Failure::of(error, Some(tree))),
        exited: ending.is_some_and(|ending| ending.exited),
        exit_reason: ending.and_then(|ending| ending.exit_reason.clone()),
        created_at: boundary.added_at,
        elapsed_ms: until.saturating_sub(boundary.started_at.unwrap_or(until)).min(root.elapsed_ms),
        usage: usage.into(),
        counts: inside().map(|(_, node)| (node.status, 1)).collect(),
        active_stages,
        awaiting_input: asking.filter_map(|id| OpenQuestion::of(tree, id)).collect(),
        owner: root.owner.clone().filter(|_| !boundary.is_settled()),
        forked_from: None,
        ..root
    }
}
