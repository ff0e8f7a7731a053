//! Keeping one run's trouble from the others whose frames share its statement.
//!
//! A commit that succeeds pays nothing for this: the run to blame is looked for only after a failure.

use std::time::Duration;

use callboard_engine::error::database_locked;
use callboard_engine::{Code, HasCode, Result};

use crate::errors::unavailable;
use crate::parameters::column;
use crate::pool::{Fetch, LONGEST_SILENCE};
use crate::{Append, Appended, DedicatedConnection, RunKey, Store, retry};

const LOCKED: &str = include_str!("../sql/locked.sql");

/// How often a statement that has met a lock is sent again, before the lock counts as one on a whole table.
const LOCK_TRIES: u32 = 10;
/// Callboard's own locks on a row last less than this.
const WORTH_A_WARNING: Duration = Duration::from_secs(1);

type Locked = (i64, String, Option<i32>);

impl DedicatedConnection {
    /// Like [`Self::append`], but frames that Postgres refuses cost only their own run. A run whose row is
    /// locked gets no verdict: send its frames again after [`Store::until_unlocked`].
    pub async fn append_or_isolate(&mut self, batch: &[&Append]) -> Result<Vec<Option<Appended>>> {
        let (mut verdicts, mut parts) = (vec![None; batch.len()], vec![Vec::from_iter(0..batch.len())]);
        let mut lock_tries = 0;
        while let Some(mut part) = parts.pop() {
            let appends = column(&part, |&place| batch[place]);
            match self.append(&appends).await {
                Ok(written) => part.iter().zip(written).for_each(|(&place, it)| verdicts[place] = Some(it)),
                Err(error) if error.is(Code::DatabaseLocked) && lock_tries < LOCK_TRIES => {
                    let query = sqlx::query_as(LOCKED).bind(column(&appends, |append| append.lease.key.0));
                    let locked: Vec<Locked> = self.fetch(LONGEST_SILENCE, query).await?;
                    lock_tries += u32::from(locked.is_empty());
                    part.retain(|&place| locked.iter().all(|(key, ..)| *key != batch[place].lease.key.0));
                    parts.extend((!part.is_empty()).then_some(part));
                }
                Err(error) if error.is_database_down() => return Err(error),
                Err(error) if part.len() == 1 => verdicts[part[0]] = Some(Appended::Refused(error)),
                Err(_) => parts.extend([part.split_off(part.len() / 2), part]),
            }
        }
        Ok(verdicts)
    }
}

impl Store {
    /// Waits until no other transaction has the run's row locked, and says so in the log if that takes long.
    pub async fn until_unlocked(&self, run: RunKey) {
        let look = || async {
            let query = sqlx::query_as::<_, Locked>(LOCKED).bind([run.0]);
            query.optional(&self.pool).await.map_err(unavailable)
        };
        let wait = || retry(|| async { look().await?.map_or(Ok(()), |_| Err(database_locked())) });
        // Any other error is for the write that follows to report.
        if tokio::time::timeout(WORTH_A_WARNING, wait()).await.is_err()
            && let Ok(Some((_, run, holder))) = retry(look).await
        {
            let holder = holder.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
            let code = Code::DatabaseLocked;
            tracing::warn!(%code, "run {run} waits: another connection to Postgres{holder} has locked its row");
            let _ = wait().await;
            tracing::warn!("run {run} is no longer locked; carrying on");
        }
    }
}
