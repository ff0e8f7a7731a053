//! Forking every row of a batch.

use std::collections::BTreeSet;

use callboard_engine::event::{self, RunOptions};
use callboard_engine::{Code, Digest, Error, HasCode, Raise, Result};
use callboard_sdk::Workflow;
use callboard_sdk::runtime::{Edit, Launchable, now};
use callboard_store::{BatchRow, BatchTerms, MemberFilter, RowInfo};
use futures::future::join_all;

use super::admit::batch_id;
use super::projection::remaining;
use crate::fork::{ForkOrigin, NewFolder};
use crate::project::Evidence;
use crate::refusal::id_taken;
use crate::{Client, Fork, ForkPlan, RunHandle};

/// How many rows are replayed at once to find what has changed.
const AT_ONCE: u32 = 64;

/// Reads a batch's rows as the origins of their forks.
struct Origins<'a> {
    client: &'a Client,
    batch: &'a BatchRow,
    fork: &'a Fork,
    workflow: Workflow,
    options: RunOptions,
    after: u32,
    /// The stages to redo that no row has had so far.
    unmatched: Vec<&'a String>,
    /// The edits of input files that the rows may have made themselves.
    own_edits: BTreeSet<Edit>,
}

impl Client {
    pub(crate) async fn plan_batch_fork(&self, batch: &BatchRow, fork: &Fork) -> Result<Vec<ForkPlan>> {
        let (mut origins, mut plans) = (Origins::new(self, batch, fork).await?, Vec::new());
        let groups = self.store().await?.tally(batch.key).await?;
        let plan = |origin: &ForkOrigin| ForkPlan {
            remaining: remaining(&origin.tree, &groups),
            ..origin.describe()
        };
        while let Some(page) = origins.next().await? {
            plans.extend(page.iter().map(|(origin, _)| plan(origin)));
        }
        Ok(plans)
    }

    /// A new batch with a budget of its own. Its rows keep their hashes, so the same file carries it on.
    pub(crate) async fn fork_batch(&self, batch: BatchRow, fork: Fork) -> Result<RunHandle> {
        let (store, old, id) = (self.store().await?, &batch.terms.launch, batch_id(fork.id.clone())?);
        let origin = Digest::of([&old.id]);
        let (same, here) = (store.batch_by_id(&id).await?, self.forked_here(old, &fork));
        same.iter()
            .try_for_each(|same| self.check_repeat(&same.terms.launch, &here, &Evidence::of_fork(&id)))?;
        match same {
            Some(same) if same.terms.launch.uid != origin => return Err(id_taken(&id)),
            Some(same) if same.owner.is_live() => return Ok(RunHandle::remote(self, id)),
            Some(same) => return self.resume_batch(same, fork.resume).await,
            None if store.run_by_id(&id).await?.is_some() => return Err(id_taken(&id)),
            None => {}
        }
        let mut origins = Origins::new(self, &batch, &fork).await?;
        let (mut new, unshared) = (fork.resume.options.clone(), fork.inherits(&old.options));
        if let Some(name) = &old.options.shared_budget {
            new.budget = new.budget.or(store.budget(name).await?.unwrap_or_default());
        }
        let resume = fork.resume.clone().workflow(&origins.workflow).budget(new.budget);
        let options = self.batch_options(&id, Some(&origins.workflow), new, unshared).await?;
        let launch = event::LaunchRecord { id: id.clone(), uid: origin, options, at: now(), ..here };
        let code = Some(origins.workflow.code(&self.settings().home));
        let terms = BatchTerms { launch, code, edited_file: None, ..batch.terms.clone() };
        let (mut transaction, key) = self.claim_batch(&terms, None).await?.ok_or_else(|| id_taken(&id))?;
        let (mut listed, mut folders) = (Vec::new(), Vec::new());
        while let Some(page) = origins.next().await? {
            for (origin, listing) in page {
                let hash = origin.row.id[old.id.len()..].split('-').next().unwrap_or_default();
                let (id, options) = (format!("{id}{hash}"), terms.launch.options.clone());
                let (run, folder) =
                    self.admit_fork(&mut transaction, &origin, id, options, Some(key)).await?;
                listed.push((run, listing));
                folders.push(folder);
            }
        }
        transaction.list(key, &listed).await?;
        folders.into_iter().for_each(NewFolder::keep);
        self.begin_batch(transaction, key, terms, resume, Vec::new()).await
    }
}

impl<'a> Origins<'a> {
    async fn new(client: &'a Client, batch: &'a BatchRow, fork: &'a Fork) -> Result<Self> {
        let (workflow, options) = client.fork_terms(&batch.terms.launch, fork).await?;
        let cwd = client.relocated(&batch.terms.launch).cwd;
        let own_edits = if fork.changed { client.edits(batch, &cwd).await?.0 } else { BTreeSet::new() };
        Ok(Self {
            client,
            batch,
            fork,
            workflow,
            options,
            own_edits,
            after: 0,
            unmatched: fork.from.iter().collect(),
        })
    }

    async fn next(&mut self) -> Result<Option<Vec<(ForkOrigin, RowInfo)>>> {
        let store = self.client.store().await?;
        let rows = self.client.load_rows(self.batch.key, MemberFilter::All, self.after, AT_ONCE).await?;
        let Some((last, _)) = rows.last() else {
            let id = &self.batch.terms.launch.id;
            // The rows also come to an end if the batch is deleted meanwhile.
            store.batch_by_key(self.batch.key).await?.ok_or_else(|| callboard_store::no_such_run(id))?;
            let Some(stage) = self.unmatched.first() else { return Ok(None) };
            let error = Error::new(Code::StageNotFound, format!("no row of {id} has a stage {stage:?}"));
            let help = format!("`callboard results {id}` lists its runs, and `callboard stages` theirs");
            return Err(error.with_help(help));
        };
        self.after = last.place;
        let mut origins = Vec::new();
        for (member, tree) in rows {
            // A row may not have come as far as the stage.
            let (tree, mut fork) = (tree?, self.fork.clone());
            fork.from.retain(|stage| !tree.select(stage).is_err_and(|error| error.is(Code::StageNotFound)));
            self.unmatched.retain(|stage| !fork.from.contains(stage));
            let (client, workflow, options) = (self.client, &self.workflow, &self.options);
            let own_edits = Some(&self.own_edits);
            origins.push(async move {
                Ok((
                    client.origin(member.run, tree, &fork, workflow, options, own_edits).await?,
                    member.listing,
                ))
            });
        }
        join_all(origins).await.into_iter().collect::<Result<_>>().map(Some)
    }
}
