//! Leaving a batch to a queue's workers.

use callboard_engine::{Code, HasCode, Result, codec};
use callboard_store::{BatchKey, BatchTerms, Member, MemberFilter};
use futures::{StreamExt, TryStreamExt, stream};

use super::control::AT_ONCE;
use super::{PAGE, has_no_listener};
use crate::{Client, Resume, RunHandle};

impl Client {
    /// Puts the rows that have stopped back on the queue. Those that have not begun are on it already,
    /// and get the batch's options from their worker.
    pub(super) async fn requeue_rows(
        &self,
        batch: BatchKey,
        terms: &BatchTerms,
        resume: Resume,
    ) -> Result<RunHandle> {
        let (store, mut after) = (self.store().await?, 0);
        let resume = Resume { options: terms.launch.options.clone(), ..resume };
        store.wake_workers().await;
        loop {
            let rows = store.members(batch, MemberFilter::Begun, after, PAGE).await?;
            let Some(last) = rows.last() else { break };
            after = last.place;
            let requeues: Vec<_> = rows.into_iter().map(|row| self.requeue_row(row, &resume)).collect();
            stream::iter(requeues).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        }
        Ok(RunHandle::remote(self, terms.launch.id.clone()))
    }

    async fn requeue_row(&self, row: Member, resume: &Resume) -> Result<()> {
        let mut resumed = self.resume_run(row.run.clone(), resume.clone()).await;
        if has_no_listener(&resumed) {
            let row = self.store().await?.refresh(&row.run).await?;
            resumed = self.resume_run(row, Resume { message: None, ..resume.clone() }).await;
        }
        match resumed {
            // It is running, or has ended or been deleted meanwhile.
            Err(error) if error.is_any(&[Code::RunOwned, Code::RunNotFound]) || error.is_already_ended() => {
                Ok(())
            }
            // It has been marked as failed.
            Err(error) if codec::is_damaged(&error) => Ok(()),
            resumed => resumed.map(drop),
        }
    }
}
