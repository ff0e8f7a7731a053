//! A new run that does part of an old one again, and reuses the rest.

mod changes;
mod files;

use std::collections::BTreeSet;
use std::sync::Arc;

use callboard_engine::event::{self, Event, RunOptions};
use callboard_engine::fork::{Plan, Reason};
use callboard_engine::tree::Tree;
use callboard_engine::{Digest, NodeId, NodeKind, NodeStatus, Result, check_run_id, codec, message};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Edit, Launchable, add_help, edited_files, now};
use callboard_store::{Admission, BatchKey, FrameRow, RunKey, RunRow, Transaction};
pub(crate) use files::NewFolder;
use serde::Serialize;

use crate::client::Client;
use crate::handle::RunHandle;
use crate::project::Evidence;
use crate::refusal::id_taken;
use crate::start::admission::prepare;
use crate::start::budget::merge_options;
use crate::{Fork, Usage};

/// How many conversations are in memory at once.
const CONVERSATIONS_AT_ONCE: usize = 200;

/// What a fork would do.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ForkPlan {
    /// The original run.
    pub run_id: String,
    /// The nodes that it would do again.
    pub redo: Vec<Redo>,
    /// How many results it would reuse.
    pub reused: usize,
    /// What the nodes to be done again used the first time.
    pub usage: Usage,
    /// What a row that had not completed would use besides, going by the rows of its batch that had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remaining: Option<Usage>,
}

/// A node that a fork does again.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Redo {
    /// Its id in the original run.
    pub id: String,
    /// Its name.
    pub name: String,
    /// What it does.
    pub kind: NodeKind,
    /// Why its result is not reused.
    pub reason: Reason,
}

/// A run, with the nodes that a fork of it starts from.
pub(crate) struct ForkOrigin {
    pub row: RunRow,
    pub tree: Tree,
    chosen: Vec<(NodeId, Reason)>,
}

impl ForkOrigin {
    pub fn plan(&self) -> Plan<'_> {
        Plan::new(&self.tree, self.chosen.iter().copied())
    }

    pub fn describe(&self) -> ForkPlan {
        let (tree, plan, mut usage) = (&self.tree, self.plan(), message::Usage::default());
        let redone = tree.nodes().filter(|(id, node)| node.is_authored() && !plan.reuses(*id));
        redone.for_each(|(id, _)| usage += tree.usage_of_call(id));
        let describe = |(id, reason): (NodeId, Reason)| {
            let (name, kind) = (tree[id].name.to_string(), tree[id].call.kind());
            Redo { id: tree.graph_id(tree.conversation_of(id)), name, kind, reason }
        };
        let redo = plan.redone().map(describe).collect();
        ForkPlan {
            run_id: self.row.id.clone(),
            redo,
            reused: plan.reused().count(),
            usage: usage.into(),
            remaining: None,
        }
    }
}

impl Client {
    /// What [`Self::fork`] would do to the run, or to each run of a batch. It pays for nothing.
    pub async fn plan_fork(&self, run: &str, fork: &Fork) -> Result<Vec<ForkPlan>> {
        if let Some(batch) = self.store().await?.find_batch(run).await? {
            return self.for_project_of(&batch.terms.launch)?.plan_batch_fork(&batch, fork).await;
        }
        let (row, tree) = self.load(run).await?;
        let client = self.for_project_of(&tree.launch)?;
        let (workflow, options) = client.fork_terms(&tree.launch, fork).await?;
        Ok(vec![client.origin(row, tree, fork, &workflow, &options, None).await?.describe()])
    }

    /// Saves a new run that reuses this one's results, except those that `fork` names, and starts it in
    /// this process. It has a copy of the run's folder, and the original is left as it is. The fork of a
    /// batch is a batch.
    pub async fn fork(&self, run: &str, fork: Fork) -> Result<RunHandle> {
        fork.id.iter().try_for_each(|id| check_run_id(id))?;
        if let Some(batch) = self.store().await?.find_batch(run).await? {
            return self.for_project_of(&batch.terms.launch)?.fork_batch(batch, fork).await;
        }
        let (row, tree) = self.load(run).await?;
        self.for_project_of(&tree.launch)?.fork_run(row, tree, fork).await
    }

    async fn fork_run(&self, row: RunRow, tree: Tree, fork: Fork) -> Result<RunHandle> {
        let (store, here) = (self.store().await?, self.forked_here(&tree.launch, &fork));
        let (origin_id, id) =
            (row.id.clone(), fork.id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string()));
        let (workflow, options) = self.fork_terms(&tree.launch, &fork).await?;
        if store.run_by_id(&id).await?.is_none() {
            self.check_options(workflow.needs_model(), &options, None).await?;
            let origin = self.origin(row, tree, &fork, &workflow, &options, None).await?;
            let mut transaction = store.transaction().await?;
            let (_, folder) = self.admit_fork(&mut transaction, &origin, id.clone(), options, None).await?;
            // If the original has been deleted meanwhile, its conversations were not all there to copy.
            store.refresh(&origin.row).await?;
            if fork.queue.is_none() {
                prepare(&workflow, &here).await?;
            }
            // A commit whose reply is lost may have been saved.
            folder.keep();
            transaction.commit().await?;
            store.wake_workers().await;
        }
        let (row, tree) = self.load(&id).await?;
        if tree.forked_from() != Some(&origin_id) {
            return Err(id_taken(&id));
        }
        self.check_repeat(&tree.launch, &here, &Evidence::of_fork(&id))?;
        drop(tree);
        self.take_over_or_follow(row, &fork.resume.workflow(&workflow)).await
    }

    /// What [`Self::check_repeat`] needs of a fork of `origin` by this client.
    pub(crate) fn forked_here(&self, origin: &event::LaunchRecord, fork: &Fork) -> event::LaunchRecord {
        event::LaunchRecord { options: fork.inherits(&origin.options), ..self.relocated_for_fork(origin) }
    }

    /// The workflow as it is now, and the options that the fork runs with.
    pub(crate) async fn fork_terms(
        &self,
        launch: &event::LaunchRecord,
        fork: &Fork,
    ) -> Result<(Workflow, RunOptions)> {
        let (options, _) = merge_options(fork.resume.options.clone(), fork.inherits(&launch.options));
        Ok((self.workflow_of(&self.relocated_for_fork(launch), &fork.resume).await?, options))
    }

    /// For a row, `by_batch` has the edits that the other rows may have made.
    pub(crate) async fn origin(
        &self,
        row: RunRow,
        tree: Tree,
        fork: &Fork,
        workflow: &Workflow,
        options: &RunOptions,
        by_batch: Option<&BTreeSet<Edit>>,
    ) -> Result<ForkOrigin> {
        let mut chosen = Vec::new();
        if fork.changed && tree.counts.total() > 0 {
            chosen = Box::pin(self.changes(&tree, workflow, options)).await?;
            let cwd = self.relocated(&tree.launch).cwd;
            let mut edits = edited_files(&tree, &cwd);
            edits.retain(|(_, edit)| by_batch.is_none_or(|own| !own.contains(edit)));
            let readers = edits.into_iter().map(|(reader, _)| reader);
            chosen.extend(readers.filter(|&id| id != NodeId::ROOT).map(|id| (id, Reason::FileChanged)));
        }
        if fork.failed {
            let failed =
                tree.nodes().filter(|(_, node)| node.status == NodeStatus::Failed && node.is_authored());
            chosen.extend(failed.map(|(id, _)| (id, Reason::Failed)));
        }
        for stage in &fork.from {
            chosen.extend(tree.select(stage).map_err(add_help)?.0.into_iter().map(|id| (id, Reason::Named)));
        }
        Ok(ForkOrigin { row, tree, chosen })
    }

    /// Adds the fork to `transaction`, waiting for an owner, and copies its files.
    pub(crate) async fn admit_fork(
        &self,
        transaction: &mut Transaction,
        origin: &ForkOrigin,
        id: String,
        mut options: RunOptions,
        batch: Option<BatchKey>,
    ) -> Result<(RunKey, NewFolder)> {
        if origin.row.batch.is_some() && batch.is_none() {
            options.later.push(event::LaterOption::ForkOfRow);
        }
        let (tree, plan, uid) = (&origin.tree, origin.plan(), Digest::of([uuid::Uuid::new_v4()]));
        let (queue, here) = (options.queue.clone(), self.relocated_for_fork(&tree.launch));
        let launch = event::LaunchRecord { id: id.clone(), uid, options, at: now(), ..here };
        let (moved, cwd) = (self.folder_move(tree, &launch), batch.is_none().then(|| launch.cwd.clone()));
        let (frames, summary) = plan.journal(launch, &moved.paths)?;
        let mut frames = frames.into_iter();
        let (workflow, frame) = (tree.launch.workflow.clone(), frames.next().unwrap_or_default());
        let admission = Admission { id, uid: uid.to_string(), workflow, cwd, queue, owner: None, frame };
        let key = transaction.admit(std::slice::from_ref(&admission), batch).await?.pop().flatten();
        let (key, mut head) = (key.ok_or_else(|| id_taken(&admission.id))?, frames.len() as i64);
        let row = |stream, seq, frame| FrameRow { stream, seq, frame: Arc::new(frame) };
        let stages: Vec<_> = plan.reused().filter(|&id| tree[id].is_stage()).collect();
        for stages in stages.chunks(CONVERSATIONS_AT_ONCE) {
            let mut rows = Vec::new();
            for (&stage, pages) in
                stages.iter().zip(self.store().await?.conversations(&origin.row, stages).await?)
            {
                let pages = plan.conversation(pages, &moved.paths);
                rows.extend(pages.iter().zip(0..).map(|(page, seq)| row(stage, seq, codec::encode(page))));
            }
            head = rows.iter().map(|row| row.seq).fold(head, i64::max);
            transaction.write(key, &rows).await?;
        }
        // A page is numbered by the frame that it came with, so there are as many frames as any stage has pages.
        let frames = frames.chain(std::iter::repeat(codec::encode::<[Event]>(&[])));
        for (seq, frame) in (1..=head).zip(frames) {
            transaction.write(key, &[row(NodeId::ROOT, seq, frame)]).await?;
        }
        transaction.set_head(key, head, &summary).await?;
        Ok((key, NewFolder::copy(tree, &plan, moved).await?))
    }
}
