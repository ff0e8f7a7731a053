//! Finding out whether a batch's finished rows would still make the same calls, when its code is the same.
//!
//! A prompt may come from a file or a variable, which the code's version does not cover.

use callboard_engine::Result;
use callboard_engine::fork::Reason;
use callboard_store::{BatchRow, Which};

use crate::{Client, Workflow};

impl Client {
    /// The id of a finished row that would not. It tries the first and the last to finish, and the one found before.
    pub(super) async fn changed_row(&self, batch: &BatchRow, workflow: &Workflow) -> Result<Option<String>> {
        let (store, code) = (self.store().await?, workflow.code(self.settings()));
        let ends = store.members(batch.key, Which::FirstAndLastCompleted, 0, 2).await?;
        let ids = batch.terms.changed_row.iter().cloned().chain(ends.into_iter().map(|row| row.run.id));
        for id in ids {
            let Some(row) = store.run_by_id(&id).await? else { continue };
            // A row of older code has a warning of its own.
            let Some(tree) = store.load(&row).await.ok().filter(|tree| tree.code == Some(code)) else {
                continue;
            };
            let changes = self.rehearse_in_time(&tree, workflow).await;
            if changes.is_none_or(|all| all.iter().any(|(_, reason)| *reason != Reason::ModelChanged)) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}
