//! Finding the run or batch that an id, or the start of one, names.

use callboard_engine::{Code, Error, Raise, Result};

use crate::errors::unavailable;
use crate::pool::Fetch;
use crate::runs::select_runs;
use crate::{BatchRow, RunRow, Store, no_such_run};

/// What an id, or the start of one, stands for.
#[derive(Debug)]
pub enum Found {
    Run(Box<RunRow>),
    Batch(Box<BatchRow>),
}

impl Store {
    /// The run with this id, or else the only one whose id starts so.
    pub async fn find_run(&self, prefix: &str) -> Result<RunRow> {
        match self.find(prefix).await? {
            Found::Run(row) => Ok(*row),
            Found::Batch(batch) => {
                let id = batch.terms.launch.id;
                Err(Error::new(Code::RunIsBatch, format!("{id} is a batch, and this takes one run"))
                    .with_help(format!("`callboard results {id}` has the id of each row's run")))
            }
        }
    }

    /// The run or batch with this id, or else the only one whose id starts so.
    pub async fn find(&self, prefix: &str) -> Result<Found> {
        if callboard_engine::check_run_id(prefix).is_err() {
            return Err(no_such_run(prefix));
        }
        // `~` sorts after every character that an id may hold.
        let query = select_runs!("WHERE runs.id >= $1 AND runs.id < $1 || '~' ORDER BY runs.id LIMIT 6");
        let mut rows = query.bind(prefix).all(&self.pool).await.map_err(unavailable)?;
        if rows.first().is_none_or(|first| first.id != prefix)
            && let Some(batch) = self.find_batch(prefix).await?
        {
            return Ok(Found::Batch(Box::new(batch)));
        }
        match &rows[..] {
            [] => Err(no_such_run(prefix)),
            [first, others @ ..] if first.id == prefix || others.is_empty() => {
                Ok(Found::Run(Box::new(rows.swap_remove(0))))
            }
            _ => {
                let ids: Vec<_> = rows.iter().map(|row| row.id.as_str()).collect();
                Err(Error::new(
                    Code::RunAmbiguous,
                    format!("several runs start with {prefix:?}: {}", ids.join(", ")),
                )
                .with_help("give more of the id"))
            }
        }
    }
}
