//! Budgets that many runs share, whichever processes run them.

use callboard_engine::budget::{Amount, Budget, Tally};
use callboard_engine::{Code, Error, Raise, Result, codec};
use sqlx::postgres::PgRow;
use sqlx::{FromRow, PgConnection, Row, query, query_as, query_scalar};

use crate::errors::unavailable;
use crate::lock_file::holder_is_dead;
use crate::parameters::bigint;
use crate::pool::{Fetch, LONGEST_SILENCE, timed};
use crate::{Store, Transaction};

/// One process's part of a shared budget, kept for as long as it has runs that use the budget.
#[derive(Debug)]
pub struct Share {
    pub budget: String,
    /// A random id.
    pub id: String,
    pub executor: String,
}

/// What one share has used.
struct ShareUsage {
    spent: Amount,
    /// Nothing, if its executor is dead.
    held: Amount,
    is_own: bool,
}

impl FromRow<'_, PgRow> for ShareUsage {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let figure = |name: &str| row.try_get::<i64, _>(name).map(|figure| figure as u64);
        let held = Amount { tokens: figure("held_tokens")?, nano_usd: figure("held_nano_usd")? };
        let lock_file = row.try_get::<Option<&str>, _>("lock_file")?;
        let is_alive = lock_file.is_some_and(|file| !holder_is_dead(file.as_ref()));
        Ok(Self {
            spent: Amount { tokens: figure("spent_tokens")?, nano_usd: figure("spent_nano_usd")? },
            held: if is_alive { held } else { Amount::default() },
            is_own: row.try_get("is_own")?,
        })
    }
}

impl Store {
    /// Creates the budget `name`, or changes those of its limits that `limits` sets.
    pub async fn set_budget(&self, name: &str, limits: Budget) -> Result<()> {
        let mut tx = self.pool.begin().await.map_err(unavailable)?;
        set(tx.connection(), name, limits).await?;
        tx.commit().await.map_err(unavailable)
    }

    /// The limits of the budget `name`, if there is one.
    pub async fn budget(&self, name: &str) -> Result<Option<Budget>> {
        let limits = query_scalar("SELECT limits FROM callboard.shared_budgets WHERE name = $1").bind(name);
        let limits: Option<Vec<u8>> = limits.optional(&self.pool).await.map_err(unavailable)?;
        limits.map(|limits| codec::decode(&limits)).transpose()
    }

    /// Shows `decide` the limits and what all other shares have used, and saves what it says that this
    /// one has spent and holds. No other share is balanced meanwhile. `ran_ms` is how long this share's
    /// runs have been running since it was last balanced. `decide` is also told whether the budget
    /// already has this share.
    pub async fn balance(
        &self,
        share: &Share,
        ran_ms: u64,
        decide: impl FnOnce(Budget, Tally, bool) -> Tally,
    ) -> Result<()> {
        let mut tx = self.pool.begin().await.map_err(unavailable)?;
        let (limits, elapsed_ms) = lock(tx.connection(), &share.budget, ran_ms).await?;
        let shares = query_as(include_str!("../sql/shares.sql")).bind(&share.budget).bind(&share.id);
        let shares: Vec<ShareUsage> = timed(LONGEST_SILENCE, shares.fetch_all(tx.connection())).await?;
        let (own, others): (Vec<_>, Vec<_>) = shares.into_iter().partition(|share| share.is_own);
        let spent = others.iter().map(|other| other.spent).sum();
        let held = others.iter().map(|other| other.held).sum();
        let Tally { spent, held, .. } = decide(limits, Tally { spent, held, elapsed_ms }, !own.is_empty());
        let figures = [spent.tokens, spent.nano_usd, held.tokens, held.nano_usd].map(bigint);
        let save = query(include_str!("../sql/save_share.sql")).bind(&share.budget).bind(&share.id);
        timed(LONGEST_SILENCE, save.bind(&share.executor).bind(figures).execute(tx.connection())).await?;
        tx.commit().await.map_err(unavailable)
    }
}

impl Transaction {
    /// As [`Store::set_budget`]. The budget stays locked until the transaction ends.
    pub async fn set_budget(&mut self, name: &str, limits: Budget) -> Result<()> {
        set(&mut self.0, name, limits).await
    }
}

async fn set(connection: &mut PgConnection, name: &str, limits: Budget) -> Result<()> {
    let create =
        query("INSERT INTO callboard.shared_budgets (name, limits) VALUES ($1, $2) ON CONFLICT DO NOTHING");
    timed(LONGEST_SILENCE, create.bind(name).bind(codec::encode(&limits)).execute(&mut *connection)).await?;
    let limits = limits.or(lock(connection, name, 0).await?.0);
    let update = query("UPDATE callboard.shared_budgets SET limits = $2 WHERE name = $1");
    timed(LONGEST_SILENCE, update.bind(name).bind(codec::encode(&limits)).execute(&mut *connection)).await?;
    Ok(())
}

/// Locks a budget and moves its clock on. It gives the limits and the time used.
async fn lock(connection: &mut PgConnection, name: &str, ran_ms: u64) -> Result<(Budget, u64)> {
    let row = query_as(include_str!("../sql/lock_budget.sql")).bind(name).bind(bigint(ran_ms));
    let row: Option<(Vec<u8>, i64)> = timed(LONGEST_SILENCE, row.fetch_optional(connection)).await?;
    let (limits, elapsed_ms) = row.ok_or_else(|| no_such_budget(name))?;
    Ok((codec::decode(&limits)?, elapsed_ms as u64))
}

/// The error for a shared budget that was never set.
pub fn no_such_budget(name: &str) -> Error {
    Error::new(Code::BudgetNotFound, format!("there is no shared budget {name:?}"))
        .with_help("set it before launching the runs that share it")
}
