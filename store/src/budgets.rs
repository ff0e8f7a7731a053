//! Budgets that many runs share, whichever processes run them.

use callboard_engine::budget::{Amount, Budget, Tally};
use callboard_engine::{Error, Result, codec};
use sqlx::{PgConnection, query, query_as, query_scalar};

use crate::Store;
use crate::connection::unavailable;
use crate::pool::Fetch;

/// One process's dealings with a shared budget, for as long as it has runs that use it.
#[derive(Debug)]
pub struct Share {
    pub budget: String,
    /// Random.
    pub id: String,
    pub executor: String,
}

impl Store {
    /// Creates the budget `name`, or changes those of its limits that `limits` sets.
    pub async fn set_budget(&self, name: &str, limits: Budget) -> Result<()> {
        let mut tx = self.pool.begin().await.map_err(unavailable)?;
        let create =
            query("INSERT INTO callboard.budgets (name, limits) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        create.bind(name).bind(codec::encode(&limits)).execute(&mut *tx).await.map_err(unavailable)?;
        let limits = limits.or(lock(&mut tx, name, 0).await?.0);
        let update = query("UPDATE callboard.budgets SET limits = $2 WHERE name = $1");
        update.bind(name).bind(codec::encode(&limits)).execute(&mut *tx).await.map_err(unavailable)?;
        tx.commit().await.map_err(unavailable)
    }

    /// The limits of the budget `name`, if there is one.
    pub async fn budget(&self, name: &str) -> Result<Option<Budget>> {
        let limits = query_scalar("SELECT limits FROM callboard.budgets WHERE name = $1").bind(name);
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
        let (limits, elapsed_ms) = lock(&mut tx, &share.budget, ran_ms).await?;
        let shares = query_as(include_str!("../sql/shares.sql")).bind(&share.budget).bind(&share.id);
        let shares: Vec<(i64, i64, i64, i64, String, bool)> =
            shares.fetch_all(&mut *tx).await.map_err(unavailable)?;
        let (own, others): (Vec<_>, Vec<_>) = shares.into_iter().partition(|share| share.5);
        let amount = |tokens: i64, nano_usd: i64| Amount { tokens: tokens as u64, nano_usd: nano_usd as u64 };
        let alive = others.iter().filter(|other| !other.4.is_empty() && !is_dead(&other.4));
        let spent = others.iter().map(|other| amount(other.0, other.1)).sum();
        let held = alive.map(|other| amount(other.2, other.3)).sum();
        let Tally { spent, held, .. } = decide(limits, Tally { spent, held, elapsed_ms }, !own.is_empty());
        let figures = [spent.tokens, spent.nano_usd, held.tokens, held.nano_usd].map(bigint);
        let save = query(include_str!("../sql/save_share.sql")).bind(&share.budget).bind(&share.id);
        save.bind(&share.executor).bind(figures).execute(&mut *tx).await.map_err(unavailable)?;
        tx.commit().await.map_err(unavailable)
    }
}

fn is_dead(lock_file: &str) -> bool {
    crate::executors::holder_is_dead(lock_file.as_ref())
}

fn bigint(figure: u64) -> i64 {
    i64::try_from(figure).unwrap_or(i64::MAX)
}

/// Locks a budget and moves its clock on. It gives the limits and the time used.
async fn lock(tx: &mut PgConnection, name: &str, ran_ms: u64) -> Result<(Budget, u64)> {
    let row = query_as(include_str!("../sql/lock_budget.sql")).bind(name).bind(bigint(ran_ms));
    let row: Option<(Vec<u8>, i64)> = row.fetch_optional(tx).await.map_err(unavailable)?;
    let (limits, elapsed_ms) = row.ok_or_else(|| no_such_budget(name))?;
    Ok((codec::decode(&limits)?, elapsed_ms as u64))
}

/// The error for a shared budget that was never set.
pub fn no_such_budget(name: &str) -> Error {
    Error::usage("BUDGET_NOT_FOUND", format!("there is no shared budget {name:?}"))
        .with_help("set it before launching the runs that share it")
}
