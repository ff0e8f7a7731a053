//! Finding the root run, child run or stage that a name means.

use callboard_engine::command::selector_in;
use callboard_engine::tree::Tree;
use callboard_engine::{Code, Error, HasCode, NodeId, NodeStatus, Raise, Result, RunStatus, split_child_id};
use callboard_sdk::runtime::add_help;
use callboard_store::{RunRow, no_such_run};

use crate::Run;
use crate::client::Client;
use crate::refusal::takes_a_root;

impl Client {
    /// The root run that `run` names or is in, and which run of its tree that is.
    pub(crate) async fn locate(&self, run: &str) -> Result<(RunRow, NodeId)> {
        let store = self.store().await?;
        let is_missing = |error: &Error| error.is(Code::RunNotFound);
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
    pub(crate) async fn root(&self, run: &str) -> Result<RunRow> {
        match self.locate(run).await? {
            (row, NodeId::ROOT) => Ok(row),
            (row, child) => Err(takes_a_root(&row, child)),
        }
    }

    /// The tree that `run` is in, and which of its runs that is.
    pub(crate) async fn load_around(&self, run: &str) -> Result<(RunRow, Tree, NodeId)> {
        let (row, run) = self.locate(run).await?;
        let tree = self.store().await?.load(&row).await?;
        Ok((row, tree, run))
    }

    /// What a resume of the run `child` means to its `root`. It only releases a pause: a child never runs alone.
    pub(crate) async fn what_to_release(
        &self,
        child: &str,
        root: &str,
        stage: Option<&str>,
    ) -> Result<String> {
        let (row, tree, child) = self.load_around(child).await?;
        let Run { run_id, status, counts, .. } = Run::in_tree(&row, &tree, child);
        if stage.is_none() && status != RunStatus::Paused && counts.of(NodeStatus::Paused) == 0 {
            return Err(Error::new(Code::NotPaused, format!("the child run {run_id} is {status}"))
                .with_help(format!(
                    "after a crash or a failure, carry on the whole run: `callboard resume {root}`"
                )));
        }
        Ok(selector_in(&run_id, stage))
    }
}

pub(crate) fn conversation_of(tree: &Tree, run: NodeId, stage: &str) -> Result<NodeId> {
    let id = tree.select_one_in(run, stage).map_err(add_help)?;
    if tree[id].is_stage() {
        return Ok(id);
    }
    Err(Error::new(
        Code::NoTranscript,
        format!("{stage:?} is a {}, which has no conversation", tree[id].call.kind()),
    )
    .with_help(format!("`callboard stage {} {}` shows its result", tree.launch.id, tree.graph_id(id))))
}
