//! The rows of a batch, one by one or a page at a time.

use callboard_engine::tree::Tree;
use callboard_engine::{Error, Json, Result};
use callboard_store::{BatchKey, Member, MemberFilter};
use futures::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::PAGE;
use crate::{Client, Run};

/// One row of a batch.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RowResult {
    /// Its number in the spreadsheet, or its line in JSON Lines.
    pub row: u32,
    /// Its run, whose `warnings` are only those that bear on its result.
    #[serde(flatten)]
    pub run: Run,
    /// Its cells that are no inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_columns: Option<Json>,
}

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
    /// Those that completed with a warning on their result.
    Warned,
}

impl RowResult {
    fn new(row: u32, mut run: Run, other_columns: Option<Json>) -> Self {
        run.warnings.retain(|warning| !warning.is_note());
        Self { row, run, other_columns }
    }
}

impl Client {
    /// The rows of a batch, in the order of its file. A run that is no batch is one row.
    pub fn results<'a>(&'a self, run: &'a str) -> impl Stream<Item = Result<RowResult>> + Send + 'a {
        let pages = stream::try_unfold(Some((None, 0)), move |cursor| async move {
            let Some((batch, after)) = cursor else { return Ok::<_, Error>(None) };
            let batch = match batch {
                Some(batch) => batch,
                None => match self.store().await?.find_batch(run).await? {
                    Some(batch) => batch.key,
                    None => {
                        let only = RowResult::new(1, self.status(run).await?, None);
                        return Ok(Some((vec![only], None)));
                    }
                },
            };
            let (rows, last) = self.rows(batch, MemberFilter::All, after, PAGE).await?;
            Ok(last.map(|last| (rows, Some((Some(batch), last)))))
        });
        pages.map_ok(|rows| stream::iter(rows.into_iter().map(Ok))).try_flatten()
    }

    /// Up to `limit` rows after the place `after`, and the place of the last.
    pub(super) async fn rows(
        &self,
        batch: BatchKey,
        which: MemberFilter,
        after: u32,
        limit: u32,
    ) -> Result<(Vec<RowResult>, Option<u32>)> {
        let loaded = self.load_rows(batch, which, after, limit).await?;
        let last = loaded.last().map(|(last, _)| last.place);
        let rows = loaded.into_iter().map(|(Member { run, listing, .. }, tree)| {
            RowResult::new(listing.number, Run::of_row(&run, tree), listing.others)
        });
        Ok((rows.collect(), last))
    }

    /// Up to `limit` rows after the place `after`, each with its tree or why that cannot be read.
    pub(super) async fn load_rows(
        &self,
        batch: BatchKey,
        which: MemberFilter,
        after: u32,
        limit: u32,
    ) -> Result<Vec<(Member, Result<Tree>)>> {
        let store = self.store().await?;
        let members = store.members(batch, which, after, limit).await?;
        let runs: Vec<_> = members.iter().map(|member| &member.run).collect();
        let trees = if runs.is_empty() { Vec::new() } else { store.load_all(&runs).await? };
        Ok(members.into_iter().zip(trees).collect())
    }
}

/// Up to `limit` rows of the batch with this whole id, and what the next page comes `after` if there is
/// one. The first comes after 0.
pub async fn results_page(
    client: &Client,
    batch: &str,
    rows: Rows,
    after: u32,
    limit: u32,
) -> Result<(Vec<RowResult>, Option<u32>)> {
    let which = match rows {
        Rows::All => MemberFilter::All,
        Rows::Running => MemberFilter::Owned,
        Rows::Unfinished => MemberFilter::Open,
        Rows::Failed => MemberFilter::Failed,
        Rows::Warned => MemberFilter::Warned,
    };
    let batch = client.batch(batch).await?.key;
    let (rows, last) = client.rows(batch, which, after, limit).await?;
    let Some(last) = last.filter(|_| rows.len() == limit as usize) else { return Ok((rows, None)) };
    let is_last_page = client.store().await?.members(batch, which, last, 1).await?.is_empty();
    Ok((rows, (!is_last_page).then_some(last)))
}
