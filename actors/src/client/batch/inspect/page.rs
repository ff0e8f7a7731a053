//! The rows of a batch, a page at a time.

use callboard_engine::Result;
use callboard_store::Which;
use serde::Deserialize;

use super::RowResult;
use crate::Client;

/// Which rows of a batch to read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Rows {
    /// Every one.
    #[default]
    All,
    /// Those in flight.
    Running,
    /// Those that could do more.
    Unfinished,
    /// Those that failed, or are blocked for good.
    Failed,
}

impl Client {
    /// Up to `limit` rows of the batch with this whole id, and what the next page comes `after` if there is
    /// one. The first comes after 0.
    #[doc(hidden)]
    pub async fn results_page(
        &self,
        batch: &str,
        rows: Rows,
        after: u32,
        limit: u32,
    ) -> Result<(Vec<RowResult>, Option<u32>)> {
        let which = match rows {
            Rows::All => Which::All,
            Rows::Running => Which::Owned,
            Rows::Unfinished => Which::Open,
            Rows::Failed => Which::Failed,
        };
        let batch = self.batch(batch).await?.key;
        let (rows, last) = self.rows(batch, which, after, limit).await?;
        let Some(last) = last.filter(|_| rows.len() == limit as usize) else { return Ok((rows, None)) };
        let is_last_page = self.store().await?.members(batch, which, last, 1).await?.is_empty();
        Ok((rows, (!is_last_page).then_some(last)))
    }
}
